import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  deepFreeze,
  field,
  isRecord,
  stringifyJson,
  toPlainJson,
  type Fields,
} from '../objects/json.js';
import { parseApiVersion, sameKind, type Resource } from '../objects/resource.js';
import type { UnknownObject } from '../objects/types.js';
import { abortable } from '../support/abort.js';
import { KubeloopError, messageOf, shorten } from '../support/errors.js';
import { errorFields } from '../support/log.js';
import { BadReview, checkSize, describeObject, parseWhole } from './body.js';
import { isProgrammingError, maxMessageLength, type Call } from './call.js';
import type { HeapBudget } from './heap-budget.js';
import { Part, type Size } from './json-outline.js';
import type { ConversionWebhook, Spoke, WebhookContext } from './types.js';

// A list that is not paged brings every object of a kind at once. So the objects are parsed one at
// a time, and the body and the reply stay outside the heap.
const limits = { bytes: 256 * 2 ** 20, levels: 3 };
/** After this much of the reply, other requests get a turn. */
const batchLength = 256 * 2 ** 10;

/** The JSON of the ConversionReview that answers a call. Throws a `BadReview` if there is nothing to answer. */
export async function answerConversion(
  webhooks: readonly ConversionWebhook[],
  call: Call,
  heap: HeapBudget,
): Promise<Buffer[]> {
  const { bytes, outline } = await call.read(limits);
  const { uid, desiredAPIVersion: desired, objects } = (outline.request ?? {}) as Fields;
  if (typeof uid !== 'string' || typeof desired !== 'string' || !Array.isArray(objects))
    throw notAReview();
  const apiVersion = stringifyJson(outline.apiVersion ?? 'apiextensions.k8s.io/v1');
  const head = `{"apiVersion":${apiVersion},"kind":"ConversionReview","response":{"uid":${stringifyJson(uid)}`;
  const reply: Buffer[] = [];
  let batch = `${head},"convertedObjects":[`;
  for (const [index, part] of objects.entries()) {
    if (!(part instanceof Part)) throw notAReview();
    const release = await heap.take(part, call.ctx.signal);
    const result = await convertPart(webhooks, part.in(bytes), part, desired, call).finally(
      release,
    );
    if ('failure' in result) {
      const failure = { status: 'Failure', message: result.failure };
      return [Buffer.from(`${head},"result":${stringifyJson(failure)}}}`)];
    }
    batch += `${index > 0 ? ',' : ''}${result.json}`;
    if (batch.length < batchLength) continue;
    reply.push(Buffer.from(batch));
    batch = '';
    await nextTurn();
  }
  return [...reply, Buffer.from(`${batch}],"result":{"status":"Success"}}}`)];
}

function notAReview(): BadReview {
  return new BadReview(
    'the body is not a ConversionReview with uid, desiredAPIVersion and objects',
  );
}

async function convertPart(
  webhooks: readonly ConversionWebhook[],
  bytes: Buffer,
  size: Size,
  desired: string,
  call: Call,
): Promise<{ json: string } | { failure: string }> {
  const { log, signal } = call.ctx;
  const to = shorten(desired);
  try {
    checkSize(size, () => describeObject(bytes));
  } catch (error) {
    log.error({ to, ...errorFields(error) }, 'Conversion failed');
    return { failure: `cannot convert to ${to}: ${messageOf(error)}` };
  }
  const object = parseWhole(bytes, size, () => 'an object');
  if (!isObject(object)) throw notAReview();
  try {
    return {
      json: stringifyJson(await abortable(convert(webhooks, object, desired, call.ctx), signal)),
    };
  } catch (error) {
    if (isProgrammingError(error)) call.countPanic();
    const { apiVersion, kind, metadata } = object;
    const { namespace, name } = metadata;
    const subject = { ...parseApiVersion(apiVersion), kind, namespace, name };
    log.error({ ...subject, to, ...errorFields(error) }, 'Conversion failed');
    const cause = call.redactor.scrub(messageOf(error), maxMessageLength);
    return {
      failure: `cannot convert ${describeObject(bytes)} from ${shorten(apiVersion)} to ${to}: ${cause}`,
    };
  }
}

function isObject(object: unknown): object is UnknownObject {
  return (
    ['apiVersion', 'kind'].every((name) => typeof field(object, name) === 'string') &&
    isRecord(field(object, 'metadata'))
  );
}

async function convert(
  webhooks: readonly ConversionWebhook[],
  object: UnknownObject,
  desired: string,
  ctx: WebhookContext,
): Promise<UnknownObject> {
  const groupKind = { group: parseApiVersion(object.apiVersion).group, kind: object.kind };
  const webhook = webhooks.find(({ hub }) => sameKind(hub, groupKind));
  if (!webhook) throw new KubeloopError('no webhook at this path converts the kind');
  if (object.apiVersion === desired) return object;
  const { hub, spokes } = webhook;
  const spokeOf = (apiVersion: string): Spoke | undefined => {
    const spoke = spokes.find(({ kind }) => kind.apiVersion === apiVersion);
    if (spoke || apiVersion === hub.apiVersion) return spoke;
    throw new KubeloopError(
      `${shorten(apiVersion)} is neither the hub nor a spoke; add it to spokes`,
    );
  };
  const [from, to] = [spokeOf(object.apiVersion), spokeOf(desired)];
  const central = from ? complete(object, await from.toHub(object, ctx), hub) : object;
  return to ? complete(central, await to.fromHub(central, ctx), to.kind) : central;
}

function complete(source: UnknownObject, result: unknown, target: Resource): UnknownObject {
  if (!isRecord(result)) throw new TypeError('toHub and fromHub must return the converted fields');
  const { labels, annotations } = { ...source.metadata, ...(result.metadata as Fields) };
  const { apiVersion, kind } = target;
  const metadata = { ...source.metadata, labels, annotations };
  return deepFreeze(toPlainJson({ ...source, ...result, apiVersion, kind, metadata }));
}
