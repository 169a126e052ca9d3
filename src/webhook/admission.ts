import { apiErrorOf, isUnreachable, type StatusCause } from '../client/errors.js';
import {
  field,
  isRecord,
  stringifyJson,
  toPlainJson,
  valueAt,
  type Fields,
} from '../objects/json.js';
import { thaw, type KubernetesObject } from '../objects/types.js';
import { abortable } from '../support/abort.js';
import { messageOf } from '../support/errors.js';
import { errorFields } from '../support/log.js';
import { BadReview, checkSize, describeObject, maxParsedBytes, parseWhole } from './body.js';
import { isProgrammingError, maxMessageLength, type Call } from './call.js';
import type { HeapBudget } from './heap-budget.js';
import { Part } from './json-outline.js';
import { createJsonPatch } from './json-patch.js';
import type { OwnUpdates, Update } from './own-updates.js';
import type { AdmissionContext, AdmissionWebhook, Operation, UserInfo } from './types.js';

const versions = ['admission.k8s.io/v1', 'admission.k8s.io/v1beta1'];
const operations = ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'];

const allowed = { allowed: true, status: { code: 200 } };

/** The AdmissionReview that answers a call. Every failure is a denial. */
export async function answerAdmission(
  webhook: AdmissionWebhook,
  call: Call,
  ownUpdates: OwnUpdates,
  heap: HeapBudget,
): Promise<Fields> {
  const warnings: string[] = [];
  let review: Fields = {};
  let log = call.ctx.log;
  let verdict: Fields;
  let release: (() => void) | undefined;
  try {
    const { bytes, outline, size } = await call.read({ bytes: maxParsedBytes, levels: 2 });
    // The server shows a denial only if it has the request's uid, which the outline holds.
    review = outline;
    const subject = (): string => {
      const parts = ['object', 'oldObject'].map((name) => field(outline.request, name));
      const part = parts.find((it) => it instanceof Part);
      return part ? `the review of ${describeObject(part.in(bytes))}` : 'the body';
    };
    checkSize(size, subject);
    release = await heap.take(size, call.ctx.signal);
    review = parseWhole(bytes, size, subject);
    const { object, ...request } = requestOf(review, webhook);
    const { operation, namespace, name } = request;
    for (const each of [object, request.oldObject]) call.redactor.addFrom(each);
    log = log.child({ operation, namespace, name, requestID: field(review.request, 'uid') });
    // The API server drops a warning that has a control character.
    const warn = (text: string): void => void warnings.push(String(text).replace(/\p{Cc}+/gu, ' '));
    const ctx = { ...call.ctx, ...request, log, warn };
    const update = updateOf(review, { object, ...request });
    // Half of the time is left for the handler.
    const isOwn = update && (await ownUpdates.includes(update, webhook.timeout / 2));
    verdict = isOwn ? allowed : await abortable(admit(webhook, object, ctx), ctx.signal);
  } catch (error) {
    const { causes, ...status } = statusOf(error);
    if (isProgrammingError(error)) call.countPanic();
    if (status.code >= 500) log.error(errorFields(error), 'Webhook failed');
    else log.debug({ code: status.code, error: messageOf(error) }, 'Request denied');
    verdict = {
      allowed: false,
      status: {
        status: 'Failure',
        ...status,
        message: call.redactor.scrub(messageOf(error), maxMessageLength),
        details: causes && { ...subjectOf(review), causes: call.redactor.redact(causes) },
      },
    };
  } finally {
    release?.();
  }
  const uid = field(review.request, 'uid');
  return {
    apiVersion: versions.find((version) => version === review.apiVersion) ?? versions[0],
    kind: 'AdmissionReview',
    response: {
      uid: typeof uid === 'string' ? uid : '',
      ...verdict,
      ...(warnings.length > 0 && { warnings: call.redactor.redact(warnings) }),
    },
  };
}

type Request = Omit<AdmissionContext, 'live' | 'log' | 'flags' | 'signal' | 'warn'> & {
  object: Fields;
};

function requestOf(review: Fields, { for: kind, path }: AdmissionWebhook): Request {
  const { request } = review;
  if (review.kind !== 'AdmissionReview' || !versions.includes(review.apiVersion as string)) {
    throw new BadReview(`the body is not an AdmissionReview of ${versions.join(' or ')}`);
  }
  if (!isRecord(request)) throw new BadReview('the AdmissionReview has no request');
  const text = (name: string): string | undefined =>
    (typeof request[name] === 'string' && request[name]) || undefined;
  if (!text('uid')) throw new BadReview('the request has no uid');
  const operation = text('operation') as Operation;
  if (!operations.includes(operation)) {
    throw new BadReview(`the request's operation must be one of ${operations.join(', ')}`);
  }
  const subresource = text('subResource');
  const objectAt = (name: string): Fields & KubernetesObject => {
    const object = request[name];
    if (!isRecord(object)) throw new BadReview(`the request to ${operation} has no ${name}`);
    // A subresource may have a kind of its own, such as Scale.
    const expected = object.kind === kind.kind && object.apiVersion === kind.apiVersion;
    if (subresource || (expected && isRecord(object.metadata))) return object as never;
    throw new BadReview(
      `the ${name} is not a ${kind.kind} (${kind.apiVersion}), which ${path} is for`,
    );
  };
  return {
    operation,
    object: objectAt(operation === 'DELETE' ? 'oldObject' : 'object'),
    oldObject: ['UPDATE', 'DELETE'].includes(operation) ? objectAt('oldObject') : undefined,
    // For a Namespace, the server gives its name here.
    namespace: kind.scope === 'Namespaced' ? text('namespace') : undefined,
    name: text('name'),
    subresource,
    dryRun: request.dryRun === true,
    user: { username: '', groups: [], ...(request.userInfo as Partial<UserInfo>) },
  };
}

/** The request, if it updates the object itself and names a field manager. */
function updateOf(review: Fields, request: Request): Update | undefined {
  const { operation, subresource, object, oldObject, user } = request;
  const fieldManager = valueAt(review, ['request', 'options', 'fieldManager']);
  if (operation !== 'UPDATE' || subresource || typeof fieldManager !== 'string') return undefined;
  return { object: object as Fields & KubernetesObject, oldObject: oldObject!, fieldManager, user };
}

async function admit(
  webhook: AdmissionWebhook,
  object: Fields,
  ctx: AdmissionContext,
): Promise<Fields> {
  if (!webhook.operations.includes(ctx.operation)) return allowed;
  if (webhook.type === 'validating') {
    // Otherwise `return false` would let the request in.
    if ((await webhook.admit(object, ctx)) === undefined) return allowed;
    throw new TypeError('validate must throw to deny, and return nothing to allow');
  }
  const draft = thaw(object);
  const result = await webhook.admit(draft, ctx);
  if (result !== undefined && field(result, 'kind') !== object.kind) {
    throw new TypeError('mutate must return nothing, or the whole object');
  }
  const patch = createJsonPatch(object, toPlainJson(result ?? draft));
  if (patch.length === 0) return allowed;
  const encoded = Buffer.from(stringifyJson(patch)).toString('base64');
  return { ...allowed, patchType: 'JSONPatch', patch: encoded };
}

/** For a 422 with causes, kubectl prints this and the causes in place of the message. */
function subjectOf({ request }: Fields): Fields {
  const object = field(request, 'object') ?? field(request, 'oldObject');
  const metadata = field(object, 'metadata');
  return {
    group: valueAt(request, ['kind', 'group']) || undefined,
    kind: field(object, 'kind'),
    name: field(request, 'name') || field(metadata, 'name') || field(metadata, 'generateName'),
  };
}

function statusOf(error: unknown): {
  code: number;
  reason: string;
  causes?: readonly StatusCause[];
} {
  if (error instanceof BadReview) {
    return {
      code: error.code,
      reason: error.code === 413 ? 'RequestEntityTooLarge' : 'BadRequest',
    };
  }
  const refusal = apiErrorOf(error);
  // A 401 is about the operator's credentials, and would make the client drop its own.
  if (refusal && refusal === error && refusal.code !== 401) {
    const { code, reason, message } = refusal;
    // For an invalid object, kubectl prints the causes and not the message.
    const own = reason === 'Invalid' ? [{ field: '<object>', message: message }] : [];
    const causes = refusal.causes.length > 0 ? refusal.causes : own;
    return { code, reason, ...(causes.length > 0 && { causes }) };
  }
  const failed = isProgrammingError(error) || isUnreachable(error) || refusal?.code === 401;
  if (failed) return { code: 500, reason: 'InternalError' };
  return (error as Error | undefined)?.name === 'TimeoutError'
    ? { code: 504, reason: 'Timeout' }
    : { code: 403, reason: 'Forbidden' };
}
