import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { createLogger } from 'kubeloop';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { Requester } from '../../src/client/requester.js';
import { createTracer } from '../../src/runtime/tracing.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = await createTracer();
beforeEach(() => exporter.reset());

async function serve(answer: RequestListener, options = {}) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const requester = new Requester(
    { server: `http://me:password@127.0.0.1:${port}/prefix/` },
    { log: createLogger(), userAgent: 'test', cluster: 'east', tracer, ...options },
  );
  onTestFinished(() => {
    requester.close();
    server.close().closeAllConnections();
  });
  const request = { method: 'GET', path: '/api/v1/pods', action: { verb: 'list' } } as const;
  const send = (more = {}) => requester.send({ ...request, ...more }).catch((error) => error);
  return { server, port, send };
}

const json = { 'content-type': 'application/json' };
const outcomes = () =>
  exporter
    .getFinishedSpans()
    .map(({ status, attributes }) => [status.code, attributes['error.type']]);

test('a request is a client span with the attributes of the HTTP conventions', async () => {
  let traceparent;
  const { port, send } = await serve((request, response) => {
    traceparent = request.headers.traceparent;
    response.writeHead(200, json).end('{}');
  });
  await send({ query: { limit: '5' } });
  const [span] = exporter.getFinishedSpans();
  expect(span).toMatchObject({
    name: 'GET',
    kind: SpanKind.CLIENT,
    status: { code: SpanStatusCode.UNSET },
  });
  expect(span!.attributes).toEqual({
    'http.request.method': 'GET',
    'http.response.status_code': 200,
    'url.full': `http://127.0.0.1:${port}/prefix/api/v1/pods?limit=5`,
    'server.address': '127.0.0.1',
    'server.port': port,
    'k8s.cluster.name': 'east',
  });
  expect(traceparent).toContain(span!.spanContext().spanId);
});

test("each try has a span, and a refusal fails it without the server's words", async () => {
  const codes = [429, 503, 422];
  const { send } = await serve((_request, response) => {
    response
      .writeHead(codes.shift()!, { ...json, 'retry-after': '0' })
      .end('{"message":"private"}');
  });
  expect((await send()).message).toContain('private');
  const spans = exporter.getFinishedSpans();
  expect(spans.map((it) => it.attributes['http.request.resend_count'])).toEqual([undefined, 1, 2]);
  expect(outcomes()).toEqual(['429', '503', '422'].map((type) => [SpanStatusCode.ERROR, type]));
  expect(spans.flatMap((it) => [...it.events, it.status.message ?? []].flat())).toEqual([]);
});

test('a broken connection fails its try, though the next one succeeds', async () => {
  let tries = 0;
  const { send } = await serve((request, response) => {
    if (tries++ === 0) request.socket.destroy();
    else response.writeHead(200, json).end('{}');
  });
  await send();
  expect(outcomes()).toEqual([
    [SpanStatusCode.ERROR, 'Interrupted'],
    [SpanStatusCode.UNSET, undefined],
  ]);
});

test('error.type tells silence from a closed port', async () => {
  const { server, send } = await serve(() => {}, { timeouts: { request: 200 } });
  await send();
  await once(server.close(), 'close');
  await send();
  expect(outcomes()).toEqual(
    ['timeout', 'ECONNREFUSED'].map((type) => [SpanStatusCode.ERROR, type]),
  );
});

test('a request that its caller cancels is no error', async () => {
  const caller = new AbortController();
  const { send } = await serve(() => caller.abort('enough'));
  expect(await send({ signal: caller.signal })).toBe('enough');
  expect(outcomes()).toEqual([[SpanStatusCode.UNSET, undefined]]);
});
