import type { ApiRequest } from '../../client/channel.js';
import { isRecord, toPlainJson } from '../../objects/json.js';
import { applyMergePatch } from '../../objects/merge-patch.js';
import type { KubernetesObject } from '../../objects/types.js';
import { applyFields } from '../../testing/fake/fields/apply.js';
import { setOfPath } from '../../testing/fake/fields/field-set.js';
import { trackUpdate, type Writer } from '../../testing/fake/fields/update.js';
import { builtInKinds } from '../../testing/fake/kinds/built-in.js';
import { customKinds } from '../../testing/fake/kinds/custom.js';
import type { DefinitionSpec } from '../../testing/fake/kinds/definitions.js';
import type { Doc } from '../../testing/fake/model/document.js';
import type { Kind } from '../../testing/fake/model/kind.js';
import { applyJsonPatch } from '../../testing/fake/patch/json-patch.js';
import { applyStrategicPatch } from '../../testing/fake/patch/strategic.js';

/** How the in-memory server sees a kind. Without its CRD, a custom kind's lists are atomic. */
export function modelOf(
  { apiVersion, kind }: KubernetesObject,
  crd: DefinitionSpec | undefined,
): Kind {
  const known = (crd ? customKinds(crd) : builtInKinds).find(
    (it) => it.apiVersion === apiVersion && it.kind === kind,
  );
  if (known) return known;
  const [name = '', group = ''] = apiVersion.split('/').reverse();
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  const versions = [{ name, served: true, storage: true, schema }];
  return customKinds({ group, scope: 'Cluster', names: { kind, plural: kind }, versions })[0]!;
}

export function isApply({ headers }: ApiRequest): boolean {
  return headers?.['content-type']?.includes('apply-patch') ?? false;
}

/**
 * What a write makes of an object that no server has stored, with its `managedFields`. It uses the
 * in-memory server's rules for merging, and validates nothing.
 */
export async function writeLocally(
  model: Kind,
  current: KubernetesObject | undefined,
  request: ApiRequest,
  { subresource = '', hasStatus }: { subresource?: string; hasStatus: boolean },
): Promise<KubernetesObject> {
  const { apiVersion, kind, shape } = model;
  const isStatus = subresource === 'status';
  const writer: Writer = {
    manager: String(request.query?.fieldManager ?? 'kubeloop'),
    subresource,
    apiVersion,
    ignored: isStatus ? setOfPath(['spec']) : hasStatus ? setOfPath(['status']) : undefined,
    blank: () => ({ apiVersion, kind, metadata: {} }),
    shapeOf: () => shape,
    convert: async (object) => object,
  };
  const live = current && (toPlainJson(current) as Doc);
  const body = toPlainJson(request.body) as Doc;
  let next: Doc;
  if (isApply(request))
    next = await applyFields(writer, live, body, request.query?.force === 'true');
  else {
    next = (request.method === 'PATCH' ? patched(model, live!, body, request) : body) as Doc;
    await trackUpdate(writer, live, next);
  }
  // Decoding fills in the defaults. A built-in kind may have fields that are newer than the model.
  const unknown: string[] = [];
  const decoded = model.decode(next, { unknown });
  if (model.custom || unknown.length === 0) next = decoded;
  const { managedFields } = next.metadata;
  if (isStatus)
    next = { ...live!, metadata: { ...live!.metadata, managedFields }, status: next.status };
  else if (hasStatus && live) next = { ...next, status: live.status };
  return toPlainJson(next) as KubernetesObject;
}

function patched({ shape }: Kind, live: Doc, patch: unknown, { headers }: ApiRequest): unknown {
  if (Array.isArray(patch)) return applyJsonPatch(live, patch);
  return headers?.['content-type']?.includes('strategic') && isRecord(patch)
    ? applyStrategicPatch(shape, live, patch)
    : applyMergePatch(live, patch);
}
