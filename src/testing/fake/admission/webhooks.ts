import { isRecord, jsonEqual, parseJson, type Fields } from '../../../objects/json.js';
import { parseApiVersion } from '../../../objects/resource.js';
import { messageOf } from '../../../support/errors.js';
import type { Call } from '../kinds/call.js';
import { listOf, recordOf, type Doc } from '../model/document.js';
import type { Format, Kind } from '../model/kind.js';
import { internalError, StatusError } from '../model/status.js';
import { applyJsonPatch } from '../patch/json-patch.js';
import { convert } from './conversion.js';
import { versionFor, webhooksOf, type Attempt, type Webhook } from './matching.js';
import { postReview } from './post.js';

/** Everyone who calls an in-memory cluster is this user. */
export const administrator = {
  username: 'admin',
  groups: ['system:masters', 'system:authenticated'],
};

const optionKinds = { CREATE: 'CreateOptions', UPDATE: 'UpdateOptions', DELETE: 'DeleteOptions' };

/** Runs the mutating webhooks, and gives the object that they leave. */
export async function mutate<T extends Attempt>(
  call: Call,
  format: Format,
  attempt: T,
): Promise<T['object']> {
  const webhooks = webhooksOf(call, 'mutating');
  let { object } = attempt;
  const results = new Map<Webhook, Doc | undefined>();
  const again = webhooks.filter(({ reinvocationPolicy }) => reinvocationPolicy === 'IfNeeded');
  for (const [i, webhook] of [...webhooks, ...again].entries()) {
    const isRepeat = i >= webhooks.length;
    if (isRepeat && (!results.has(webhook) || jsonEqual(results.get(webhook), object))) continue;
    const version = versionFor(webhook, call, { ...attempt, object });
    if (!version) continue;
    const answer = await ask(webhook, call, version, { ...attempt, object });
    if (answer?.patch && answer.sent) {
      const isWhole = format === call.kind;
      const patched = patchedBy(webhook, isWhole ? version : format, answer.sent, answer.patch);
      object = isWhole ? await convert(call.cluster, call.kind, patched) : patched;
    }
    results.set(webhook, object);
  }
  return object;
}

export async function askValidators(call: Call, attempt: Attempt): Promise<void> {
  const verdicts = await Promise.allSettled(
    webhooksOf(call, 'validating').map(async (webhook) => {
      const version = versionFor(webhook, call, attempt);
      if (version) await ask(webhook, call, version, attempt);
    }),
  );
  for (const verdict of verdicts) if (verdict.status === 'rejected') throw verdict.reason;
}

/** Throws a denial. Gives `undefined` for a failed call that is to be ignored. */
async function ask(
  webhook: Webhook,
  call: Call,
  version: Kind,
  { operation, object, old }: Attempt,
): Promise<{ sent: Doc | undefined; patch: unknown } | undefined> {
  const { cluster, subresource, dryRun = false } = call;
  const inVersion = async (value: Doc | undefined): Promise<Doc | undefined> =>
    value && subresource !== 'scale' ? convert(cluster, version, value) : value;
  const [sent, oldObject] = [await inVersion(object), await inVersion(old)];
  const [shown, original] = [(sent ?? oldObject)!, (object ?? old)!];
  const kindOf = ({ apiVersion, kind }: Doc): Fields => ({ ...parseApiVersion(apiVersion), kind });
  const resourceOf = (kind: Kind): Fields => ({
    ...parseApiVersion(kind.apiVersion),
    resource: kind.plural,
  });
  const isNamespace = call.kind.collection === 'namespaces';
  const request = {
    kind: kindOf(shown),
    resource: resourceOf(version),
    subResource: subresource || undefined,
    requestKind: kindOf(original),
    requestResource: resourceOf(call.kind),
    requestSubResource: subresource || undefined,
    name: shown.metadata.name,
    namespace: isNamespace ? shown.metadata.name : shown.metadata.namespace,
    operation,
    userInfo: administrator,
    object: sent ?? null,
    oldObject: oldObject ?? null,
    dryRun,
    options: { kind: optionKinds[operation], apiVersion: 'meta.k8s.io/v1', ...call.options },
  };
  const reviewVersion = webhook.admissionReviewVersions.find((name) => /^v1(beta1)?$/.test(name));
  const review = {
    apiVersion: `admission.k8s.io/${reviewVersion}`,
    kind: 'AdmissionReview',
    request,
  };
  let response: Fields;
  try {
    response = await postReview(
      webhook.clientConfig,
      review,
      webhook.timeoutSeconds,
      cluster.signal,
    );
    if (response.patch && response.patchType !== 'JSONPatch') {
      throw new Error('webhook returned response.patch but not response.patchType');
    }
  } catch (error) {
    if (webhook.failurePolicy === 'Ignore') return undefined;
    throw internalError(`failed calling webhook "${webhook.name}": ${messageOf(error)}`);
  }
  call.warnings.push(...listOf<string>(response.warnings).map(String));
  if (response.allowed !== true) throw denial(webhook, recordOf(response.status));
  return { sent, patch: response.patch };
}

function denial(webhook: Webhook, status: Fields): StatusError {
  const {
    code = 0,
    reason,
    message,
  } = status as { code?: number; reason?: string; message?: string };
  const why = message || reason;
  return new StatusError(
    code >= 400 && code < 600 ? code : 400,
    reason,
    `admission webhook "${webhook.name}" denied the request${why ? `: ${why}` : ' without explanation'}`,
    isRecord(status.details) ? status.details : undefined,
  );
}

function patchedBy(webhook: Webhook, format: Format, object: Doc, patch: unknown): Doc {
  try {
    const operations = listOf(parseJson(Buffer.from(patch as string, 'base64').toString()));
    return format.decode(recordOf(applyJsonPatch(object, operations)));
  } catch (error) {
    throw internalError(`the patch of webhook "${webhook.name}" failed: ${messageOf(error)}`);
  }
}
