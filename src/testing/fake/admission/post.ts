import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { field, isRecord, parseJson, stringifyJson, type Fields } from '../../../objects/json.js';
import { AbortScope } from '../../../support/abort.js';
import type { WebhookClientConfig } from '../model/kind.js';

export interface Review {
  readonly apiVersion: string;
  readonly kind: string;
  readonly request: Fields;
}

/** Sends a review to a webhook, and gives the `response` of its answer. */
export async function postReview(
  { url, caBundle, service }: WebhookClientConfig,
  review: Review,
  timeoutSeconds: number,
  signal: AbortSignal,
): Promise<Fields> {
  if (!url) {
    throw new Error(
      `the in-memory cluster cannot reach the service ${service?.namespace}/${service?.name}; give the webhook a url`,
    );
  }
  const { request } = await import('node:https');
  const uid = randomUUID();
  const late = (): Error => new Error(`no answer from ${url} in ${timeoutSeconds}s`);
  const scope = new AbortScope(signal).abortAfter(timeoutSeconds * 1000, late);
  try {
    const outgoing = request(`${url}?timeout=${timeoutSeconds}s`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', accept: 'application/json' },
      ca: caBundle && Buffer.from(caBundle, 'base64'),
      agent: false,
      signal: scope.signal,
    });
    // A failure after the headers shows in the body's stream.
    outgoing.on('error', () => {});
    outgoing.end(stringifyJson({ ...review, request: { uid, ...review.request } }));
    const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
    const body = await text(incoming);
    if (incoming.statusCode! > 299) throw new Error(`${url} answered ${incoming.statusCode}`);
    const answer = parseJson(body);
    const response = field(answer, 'response');
    if (field(answer, 'kind') !== review.kind || !isRecord(response)) {
      throw new Error(`the answer is not a ${review.kind} with a response`);
    }
    if (response.uid !== uid) throw new Error(`expected response.uid="${uid}"`);
    return response;
  } catch (error) {
    throw scope.signal.aborted ? scope.signal.reason : error;
  } finally {
    scope.release();
  }
}
