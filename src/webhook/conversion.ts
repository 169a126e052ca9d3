import { deepFreeze, field, isRecord, toPlainJson, type Fields } from '../objects/json.js';
import { parseApiVersion, sameKind, type Resource } from '../objects/resource.js';
import { formatKey, type UnknownObject } from '../objects/types.js';
import { abortable } from '../support/abort.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { errorFields } from '../support/log.js';
import { BadReview } from './body.js';
import { isProgrammingError, type Call } from './call.js';
import type { ConversionWebhook, Spoke, WebhookContext } from './types.js';

// A list that is not paged brings every object of a kind at once.
const sizeLimit = 256 * 2 ** 20;

/** The ConversionReview that answers a call. Throws a `BadReview` if there is nothing to answer. */
export async function answerConversion(
  webhooks: readonly ConversionWebhook[],
  call: Call,
): Promise<Fields> {
  const review = await call.read(sizeLimit);
  const { uid, desiredAPIVersion: desired, objects } = (review.request ?? {}) as Fields;
  if (typeof uid !== 'string' || typeof desired !== 'string' || !isObjectList(objects)) {
    throw new BadReview(
      'the body is not a ConversionReview with uid, desiredAPIVersion and objects',
    );
  }
  const reply = (response: Fields): Fields => ({
    apiVersion: review.apiVersion ?? 'apiextensions.k8s.io/v1',
    kind: 'ConversionReview',
    response: { uid, ...response },
  });
  const convertedObjects: UnknownObject[] = [];
  for (const object of objects) {
    try {
      const converting = convert(webhooks, object, desired, call.ctx);
      convertedObjects.push(await abortable(converting, call.ctx.signal));
    } catch (error) {
      if (isProgrammingError(error)) call.countPanic();
      const { apiVersion, kind, metadata } = object;
      const { namespace, name } = metadata;
      const subject = { ...parseApiVersion(apiVersion), kind, namespace, name };
      call.ctx.log.error({ ...subject, to: desired, ...errorFields(error) }, 'Conversion failed');
      const message = `cannot convert ${kind} ${formatKey(metadata)} from ${apiVersion} to ${desired}: ${call.redactor.scrub(messageOf(error))}`;
      return reply({ result: { status: 'Failure', message } });
    }
  }
  return reply({ convertedObjects, result: { status: 'Success' } });
}

function isObjectList(objects: unknown): objects is UnknownObject[] {
  const isObject = (object: unknown): boolean =>
    ['apiVersion', 'kind'].every((name) => typeof field(object, name) === 'string') &&
    isRecord(field(object, 'metadata'));
  return Array.isArray(objects) && objects.every(isObject);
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
    throw new KubeloopError(`${apiVersion} is neither the hub nor a spoke; add it to spokes`);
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
