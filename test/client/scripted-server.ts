// A server of one Namespace, and of ConfigMaps whose every byte a test decides.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

const varint = (n: number): number[] => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);

export function part(number: number, ...content: (Buffer | string)[]): Buffer {
  const bytes = Buffer.concat(content.map((it) => Buffer.from(it)));
  return Buffer.concat([
    Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]),
    bytes,
  ]);
}

const enveloped = (kind: string, ...body: Buffer[]) =>
  Buffer.concat([Buffer.from('k8s\0'), part(1, part(1, 'v1'), part(2, kind)), part(2, ...body)]);

export const configMap = (name: string, version: number, more = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: 'default', uid: name, resourceVersion: String(version) },
  ...more,
});

/** `future` is a field of a later Kubernetes. */
export function encode({ metadata, data = {}, future }): Buffer {
  const { name = '', namespace = '', uid = '', resourceVersion, managedFields } = metadata;
  const entries = (number: number, map = {}) =>
    Object.entries<string>(map).map(([key, value]) => part(number, part(1, key), part(2, value)));
  const more = [
    ...entries(12, metadata.annotations),
    ...(managedFields ? [part(17, managedFields)] : []),
  ];
  return Buffer.concat([
    part(1, part(1, name), part(3, namespace), part(5, uid), part(6, resourceVersion), ...more),
    ...entries(2, data),
    ...(future ? [part(99, future)] : []),
  ]);
}

export function listOf(items, version: number, next = ''): Buffer {
  const encoded = items.map((it) => part(2, encode(it)));
  return enveloped('ConfigMapList', part(1, part(2, String(version)), part(3, next)), ...encoded);
}

export function frameOf(type: string, object): Buffer {
  const raw =
    type === 'ERROR'
      ? enveloped('Status', Buffer.from([6 << 3, ...varint(object.code)]))
      : enveloped('ConfigMap', encode(object));
  const frame = Buffer.concat([Buffer.alloc(4), part(1, type), part(2, part(1, raw))]);
  frame.writeUInt32BE(frame.length - 4);
  return frame;
}

export interface Call {
  verb: 'list' | 'watch' | 'stream';
  protobuf: boolean;
  from: string | null;
  response: ServerResponse;
  token: string | null;
  list(items, version: number, next?: string): void;
  event(type: string, object): void;
  refuse(code: number): void;
}

export async function scriptedServer(answer: (call: Call) => void, contentType?: string) {
  const calls: string[] = [];
  const server = createServer((request, response) => {
    const { pathname, searchParams: query } = new URL(request.url!, 'http://server');
    const json = (code: number, body) =>
      void response
        .writeHead(code, { 'content-type': 'application/json' })
        .end(JSON.stringify(body));
    if (pathname.endsWith('/namespaces')) {
      if (query.has('sendInitialEvents')) return json(422, {});
      if (query.has('watch')) return response.flushHeaders();
      const metadata = { name: 'default', uid: 'default', resourceVersion: '1' };
      return json(200, { metadata, items: [{ metadata }] });
    }
    if (!pathname.endsWith('/configmaps')) return json(200, {});
    // The check of the server's history at a resume has its own tests.
    if (query.get('limit') === '1') return json(400, {});
    const verb = query.has('sendInitialEvents') ? 'stream' : query.has('watch') ? 'watch' : 'list';
    const protobuf = request.headers.accept!.includes('protobuf');
    const from = query.get('resourceVersion');
    calls.push([verb, protobuf ? 'protobuf' : 'json', from].filter(Boolean).join(' '));
    response.setHeader(
      'content-type',
      contentType ?? `application/${protobuf ? 'vnd.kubernetes.protobuf' : 'json'}`,
    );
    if (verb === 'watch') response.flushHeaders();
    answer({
      verb,
      protobuf,
      from,
      response,
      token: query.get('continue'),
      list: (items, version, next) =>
        protobuf
          ? void response.end(listOf(items, version, next))
          : json(200, { metadata: { resourceVersion: String(version), continue: next }, items }),
      event: (type, object) =>
        void response.write(
          protobuf ? frameOf(type, object) : `${JSON.stringify({ type, object })}\n`,
        ),
      refuse: (code) => json(code, { kind: 'Status', code }),
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const connection = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  return { connection, calls };
}
