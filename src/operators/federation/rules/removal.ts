// Whether a copy may be removed from a member that is outside its object's placement.

import type { GroupKind, KubernetesObject, ObjectMeta } from '../../../index.js';
import type { KubeFedCluster, KubeFedConfig } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { ReplicaSchedulingPreference } from '../api/scheduling.js';
import { kindKeyOf } from './kinds.js';
import { pausedBy } from './pause.js';
import { place, selected, type Member, type NamespaceLimit } from './placement.js';
import { codes, mayShowCopy } from './status.js';

/** The most copies that one change of placement or labels removes without a confirmation. */
export const defaultMaxRemovals = 25;

/** Why a copy stays for now. */
export interface Kept {
  readonly code: string;
  readonly message?: string;
}

const dataKinds = [
  '/PersistentVolumeClaim',
  '/PersistentVolume',
  'apiextensions.k8s.io/CustomResourceDefinition',
];

/** Whether deleting an object of this kind destroys data that its template cannot bring back. */
export function holdsData(kind: GroupKind): boolean {
  return dataKinds.includes(kindKeyOf(kind));
}

/** The members for which someone has confirmed this object's held removal. */
export function confirmedMembers({ annotations }: ObjectMeta): string[] {
  return annotations?.[kubeloopAnnotations.confirmRemoval]?.split(/[\s,]+/).filter(Boolean) ?? [];
}

export function held(code: string, member: string, cause: string): Kept {
  const message = `The removal from cluster "${member}" is held: ${cause}. To go on, run: kubeloop fed confirm-removal ${member}, or annotate the federated object or PolicyBinding with ${kubeloopAnnotations.confirmRemoval}=${member}`;
  return { code, message };
}

export function holdForData(kind: GroupKind, member: string): Kept | undefined {
  if (!holdsData(kind)) return undefined;
  return held(codes.held, member, `deleting a ${kind.kind} can destroy data`);
}

/** Why the host has no ground to remove a copy, if it has none. */
export function whyNoRemoval(
  { name, isRecorded }: { readonly name: string; readonly isRecorded: boolean },
  limit: NamespaceLimit,
): Kept | undefined {
  if (!isRecorded) {
    const message = `Cluster "${name}" is not placed, and has a copy that this host has no record of placing, so it stays; place the object there, or delete the copy or its managed label yourself`;
    return { code: codes.unrecorded, message };
  }
  if (limit !== 'nowhere') return undefined;
  const message = `The copy in cluster "${name}" stays as it is while its namespace has no FederatedNamespace`;
  return { code: codes.notFederated, message };
}

/** All that decides whether an object belongs in one member, as the host's API server has it now. */
export interface LivePlacement {
  readonly object: FederatedObject;
  readonly limit: NamespaceLimit;
  readonly cluster: KubeFedCluster;
  readonly config: KubeFedConfig | undefined;
  readonly preference: ReplicaSchedulingPreference | undefined;
}

/** Whether the member of this registration is outside the placement, and nothing will put it back. */
export function isLeaving(live: LivePlacement, registration: string): boolean {
  const { object, limit, cluster, config } = live;
  if (cluster.metadata.uid !== registration || limit === 'nowhere') return false;
  if (pausedBy(object, limit, cluster, config)) return false;
  const member = memberOf(cluster);
  return place(object, limit, [member]).size === 0 && !willBeScheduled(live, member);
}

export function memberOf({ metadata: { name, labels = {} } }: KubeFedCluster): Member {
  return { name, labels };
}

/**
 * The scheduler takes an unready member out of the placement, and puts it back when it returns. The
 * sync may see the return first.
 */
function willBeScheduled({ object, limit, preference }: LivePlacement, member: Member): boolean {
  if (preference?.spec?.targetKind !== object.kind) return false;
  const selectorOf = ({ spec }: FederatedObject) => ({
    clusterSelector: spec?.placement?.clusterSelector,
  });
  const selectors = preference.spec.intersectWithClusterSelector
    ? [object, limit].filter((it) => typeof it === 'object').map(selectorOf)
    : [];
  const placements = typeof limit === 'object' ? [...selectors, limit.spec?.placement] : selectors;
  return placements.every((it) => selected(it, [member]).length > 0);
}

/** A change that can take many objects out of a member: of its labels, or of a FederatedNamespace. */
export type WideCause = 'labels' | 'namespace';

/** The wide changes that may have taken an object out of a member. */
export function causesOf(
  object: FederatedObject,
  limit: NamespaceLimit,
  member: Member,
): WideCause[] {
  const excludes = ({ spec }: FederatedObject): boolean =>
    selected(spec?.placement, [member]).length === 0;
  const excluding = [object, limit].filter((it) => typeof it === 'object').filter(excludes);
  const causes: WideCause[] = [];
  if (excluding.some(({ spec }) => spec?.placement?.clusterSelector && !spec.placement.clusters))
    causes.push('labels');
  if (excluding.some((it) => it !== object)) causes.push('namespace');
  return causes;
}

/**
 * Where the scheduler follows an object's selector, that selector is the placement that its owner
 * wrote, and the list of members only follows it.
 */
export function beforeScheduling(
  object: FederatedObject,
  preference: ReplicaSchedulingPreference | undefined,
): FederatedObject {
  const { targetKind, intersectWithClusterSelector } = preference?.spec ?? {};
  if (targetKind !== object.kind || !intersectWithClusterSelector) return object;
  const placement = { clusterSelector: object.spec?.placement?.clusterSelector };
  return { ...object, spec: { ...object.spec, placement } };
}

/**
 * Whether the member is left out by an edit of the object's placement that no run has reported yet.
 * The copy has a known `version` only while the template and the overrides are unchanged. Otherwise
 * the edit may be a release or the scheduler's, which met a change of labels.
 */
export function isOwnEdit(
  { metadata, spec, status }: FederatedObject,
  member: Member & { readonly version: string | undefined },
): boolean {
  const isEdited = status !== undefined && status.observedGeneration !== metadata.generation;
  return isEdited && Boolean(member.version) && selected(spec?.placement, [member]).length === 0;
}

export function massHeld(member: string, maxRemovals: number): Kept {
  return held(codes.massHeld, member, `one change removes more than ${maxRemovals} copies`);
}

/** How many copies in these members are due for removal by this cause, as the objects' status tells. */
export function countRemovals(
  cause: WideCause,
  objects: readonly { readonly object: FederatedObject; readonly limit: NamespaceLimit }[],
  members: readonly Member[],
): number {
  const byName = new Map(members.map((member) => [member.name, member]));
  const due = objects.flatMap(({ object, limit }) =>
    (object.status?.clusters ?? []).filter((entry) => {
      const member = byName.get(entry.name);
      if (!member || !mayShowCopy(entry) || limit === 'nowhere') return false;
      if (object.metadata.deletionTimestamp) return false;
      try {
        return causesOf(object, limit, member).includes(cause);
      } catch {
        // An object with an invalid selector loses no copy.
        return false;
      }
    }),
  );
  return due.length;
}

/** An object in a member's Namespace. */
export interface Content {
  readonly kind: GroupKind;
  readonly metadata: KubernetesObject['metadata'];
}

/** What a cluster puts into every Namespace, as `group/Kind/name`. */
const furnishings = [
  '/ServiceAccount/default',
  '/ConfigMap/kube-root-ca.crt',
  '/ConfigMap/openshift-service-ca.crt',
  '/ConfigMap/istio-ca-root-cert',
];

/**
 * The objects that would be lost with their Namespace. One that another object there owns is left
 * out, since its owner stands for it. A claim always counts.
 */
export function valuablesAmong(
  contents: readonly Content[],
  namespacedKinds: readonly GroupKind[],
): Content[] {
  const namespaced = new Set(namespacedKinds.map(({ kind }) => kind));
  return contents.filter(({ kind, metadata }) => {
    if (holdsData(kind)) return true;
    if (metadata.deletionTimestamp) return false;
    if (furnishings.includes(`${kindKeyOf(kind)}/${metadata.name}`)) return false;
    const account = metadata.annotations?.['kubernetes.io/service-account.name'];
    if (account === 'default' && metadata.name.startsWith('default-token-')) return false;
    return !metadata.ownerReferences?.some((owner) => namespaced.has(owner.kind));
  });
}
