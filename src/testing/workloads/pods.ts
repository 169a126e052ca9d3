// What the stand-ins of the workload controllers share: finding, making and counting their Pods.
import { Pod, type PodTemplateSpec } from '../../api/core/v1.js';
import type { BaseContext } from '../../definition/types.js';
import { canonicalJson } from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import type { Resource } from '../../objects/resource.js';
import type { LabelSelector } from '../../objects/selectors.js';
import type { KubernetesObject, OwnerReference, StringMap } from '../../objects/types.js';

export interface Workload extends KubernetesObject {
  readonly spec?: { readonly selector?: LabelSelector; readonly template: PodTemplateSpec };
}

export function controllerOf({ metadata }: KubernetesObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function referenceTo({ apiVersion, kind, metadata }: KubernetesObject): OwnerReference {
  const { name, uid } = metadata;
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function templateHashOf({ spec }: Workload): string {
  return shortHash(canonicalJson(spec?.template), 10);
}

/** The workload's Pods. It adopts those that it selects and that have no controller. */
export async function podsOf(kind: Resource, owner: Workload, ctx: BaseContext): Promise<Pod[]> {
  const { namespace, name, uid } = owner.metadata;
  const pods: Pod[] = [];
  for (const pod of await ctx.list(Pod, { namespace, labels: owner.spec?.selector })) {
    const { ownerReferences = [], resourceVersion, deletionTimestamp } = pod.metadata;
    if (controllerOf(pod)?.uid === uid) pods.push(pod);
    if (controllerOf(pod) || deletionTimestamp) continue;
    // The Pod may have been orphaned by a deletion of this very owner, which the cache has not shown.
    const live = await ctx.live.get(kind, name);
    if (live?.metadata.uid !== uid || live.metadata.deletionTimestamp) continue;
    const metadata = { resourceVersion, ownerReferences: [...ownerReferences, referenceTo(owner)] };
    pods.push(await ctx.patch(Pod, pod, { metadata }));
  }
  return pods;
}

/** Makes a Pod from the template, unless the name is still taken. Its release wakes the owner. */
export async function createPod(
  owner: Workload,
  name: string,
  extra: { readonly labels?: StringMap; readonly spec?: Partial<NonNullable<Pod['spec']>> },
  ctx: BaseContext,
): Promise<void> {
  const taken = await ctx.get(Pod, name);
  if (taken) return deleteIfLeftOver(taken, owner, ctx);
  const { metadata: { labels, annotations } = {}, spec } = owner.spec!.template;
  const metadata = {
    name,
    annotations,
    labels: { ...labels, ...extra.labels },
    ownerReferences: [referenceTo(owner)],
  };
  await ctx.create(Pod, { metadata, spec: { ...spec!, ...extra.spec } }, { owner: false });
}

/** With no garbage collector, a deleted workload's Pods would keep their names from its successor. */
async function deleteIfLeftOver(pod: Pod, owner: Workload, ctx: BaseContext): Promise<void> {
  const { kind, name, uid } = controllerOf(pod) ?? {};
  const { resourceVersion, deletionTimestamp } = pod.metadata;
  const isNamesake = kind === owner.kind && name === owner.metadata.name;
  if (!isNamesake || uid === owner.metadata.uid || deletionTimestamp) return;
  await ctx.delete(Pod, pod, { preconditions: { resourceVersion } });
  ctx.requeueAfter(0);
}

export async function deletePods(pods: readonly Pod[], ctx: BaseContext): Promise<void> {
  for (const pod of pods) if (!pod.metadata.deletionTimestamp) await ctx.delete(Pod, pod);
}

/** For a status: a server stores no count of 0. */
export function count(
  pods: readonly Pod[],
  test: (pod: Pod) => boolean = () => true,
): number | null {
  return pods.filter(test).length || null;
}

export function range(length: number, first = 0): number[] {
  return Array.from({ length }, (_, i) => first + i);
}
