import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Client } from '../client/types.js';
import { HUB } from '../definition/entries.js';
import { stringifyJson } from '../objects/json.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { WebhookHost } from '../runtime/operator.js';
import { AbortScope } from '../support/abort.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { errorFields } from '../support/log.js';
import { tenfoldBuckets, type Counter, type Metrics } from '../support/metrics.js';
import { createLiveClient } from '../tracking/live-client.js';
import { answerAdmission } from './admission.js';
import { BadReview, readReview } from './body.js';
import type { Call } from './call.js';
import { answerConversion } from './conversion.js';
import { HeapBudget } from './heap-budget.js';
import type { OwnUpdates } from './own-updates.js';
import type { Webhooks } from './registry.js';

interface Route {
  readonly timeout: number;
  readonly defects: Counter;
  /** The JSON of the reply, in pieces. */
  answer(call: Call): Promise<readonly Buffer[]>;
}

// Added to a webhook's timeout, so that the API server gives up first and applies the failure
// policy. Our own timeout would be a denial.
const timeoutMarginMs = 2000;
const conversionTimeout = 30_000;

/** Answers HTTP requests for the webhooks. */
export function webhookHandler(
  webhooks: Webhooks,
  host: WebhookHost,
  ownUpdates: OwnUpdates,
): RequestListener {
  const { admission, conversion } = webhooks;
  const { requests, inFlight, latency, ...defects } = metricsOf(host.metrics);
  const routes = new Map<string, Route>();
  // One for each type, since an admission handler may wait for a read that needs a conversion.
  const heaps = { admission: new HeapBudget(), conversion: new HeapBudget() };
  for (const webhook of admission) {
    const answer = async (call: Call): Promise<Buffer[]> => [
      Buffer.from(stringifyJson(await answerAdmission(webhook, call, ownUpdates, heaps.admission))),
    ];
    routes.set(webhook.path, { timeout: webhook.timeout, defects: defects.admission, answer });
  }
  for (const { path } of conversion) {
    const sharing = conversion.filter((webhook) => webhook.path === path);
    const answer = (call: Call): Promise<Buffer[]> =>
      answerConversion(sharing, call, heaps.conversion);
    routes.set(path, { timeout: conversionTimeout, defects: defects.conversion, answer });
  }
  for (const [webhook, route] of routes) {
    for (const code of ['200', '500']) requests.inc({ webhook, code }, 0);
    inFlight.set({ webhook }, 0);
    route.defects.inc({}, 0);
  }

  return (request, response) => {
    const webhook = request.url!.split('?', 1)[0]!;
    const route = routes.get(webhook);
    if (!route) return send(response, 404, 'no webhook has this path');
    const started = performance.now();
    inFlight.inc({ webhook });
    const redactor = host.redactor.scope();
    const log = redactor.logger(host.log.child({ webhook }));
    void respond(route, request, response, { ...host, log, redactor }).then(() => {
      inFlight.inc({ webhook }, -1);
      requests.inc({ webhook, code: String(response.statusCode) });
      latency.observe({ webhook }, (performance.now() - started) / 1000);
    });
  };
}

async function respond(
  route: Route,
  request: IncomingMessage,
  response: ServerResponse,
  { client, log, redactor, flags }: WebhookHost,
): Promise<void> {
  const tooLate = (cause: string): Error =>
    Object.assign(new KubeloopError(cause), { name: 'TimeoutError' });
  const scope = new AbortScope().abortAfter(route.timeout + timeoutMarginMs, () =>
    tooLate(`the webhook did not answer within ${route.timeout} ms`),
  );
  response.once('close', () => {
    if (!response.writableEnded) scope.abort(tooLate('the caller stopped waiting for the webhook'));
  });
  try {
    const review = await route.answer({
      ctx: { live: liveClient(client, redactor), log, flags, signal: scope.signal },
      redactor,
      read: (limits) => readReview(request, limits),
      countPanic: () => route.defects.inc(),
    });
    send(response, 200, review);
  } catch (error) {
    log.error(errorFields(error), 'Webhook failed');
    send(response, error instanceof BadReview ? error.code : 500, redactor.scrub(messageOf(error)));
  } finally {
    scope.release();
  }
}

/** A client that shows the redactor each Secret that it returns. */
function liveClient(client: Client, redactor: SecretRedactor): Client {
  return createLiveClient({
    options: { name: HUB, namespace: undefined, redactor },
    client,
    async call(work) {
      const result = await work();
      redactor.addFrom(result);
      return result;
    },
    noteError: () => {},
  });
}

function send(response: ServerResponse, code: number, body: string | readonly Buffer[]): void {
  const plain = typeof body === 'string';
  const pieces = plain ? [Buffer.from(`${body}\n`)] : body;
  response.statusCode = code;
  response.setHeader('content-type', plain ? 'text/plain; charset=utf-8' : 'application/json');
  response.setHeader(
    'content-length',
    pieces.reduce((sum, { length }) => sum + length, 0),
  );
  for (const piece of pieces.slice(0, -1)) response.write(piece);
  response.end(pieces.at(-1));
}

/** Under controller-runtime's names. */
function metricsOf(metrics: Metrics) {
  const prefix = 'controller_runtime_webhook';
  return {
    requests: metrics.counter({
      name: `${prefix}_requests_total`,
      help: 'Webhook requests, by HTTP status.',
      labels: ['webhook', 'code'],
    }),
    inFlight: metrics.gauge({
      name: `${prefix}_requests_in_flight`,
      help: 'Webhook requests being answered.',
      labels: ['webhook'],
    }),
    latency: metrics.histogram({
      name: `${prefix}_latency_seconds`,
      help: 'Time taken to answer a webhook request.',
      labels: ['webhook'],
      buckets: tenfoldBuckets,
    }),
    admission: metrics.counter({
      name: `${prefix}_panics_total`,
      help: 'Programming errors thrown in admission webhooks.',
    }),
    conversion: metrics.counter({
      name: 'controller_runtime_conversion_webhook_panics_total',
      help: 'Programming errors thrown in conversion webhooks.',
    }),
  };
}
