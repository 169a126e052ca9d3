import { StatefulSet } from '../../api/apps/v1.js';
import { PersistentVolumeClaim, Pod } from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import type { BaseContext } from '../../definition/types.js';
import { isReady } from '../node/pod-status.js';
import {
  count,
  createPod,
  deletePods,
  podsOf,
  range,
  referenceTo,
  templateHashOf,
} from './pods.js';

const revisionLabel = 'controller-revision-hash';

const ordinalOf = ({ metadata }: Pod): number => Number(metadata.name.split('-').at(-1));
const revisionOf = ({ metadata }: Pod): string | undefined => metadata.labels?.[revisionLabel];

export const statefulSets = defineController({
  name: 'stateful-sets',
  for: { kind: StatefulSet, clusters: 'all' },
  uses: [Pod, PersistentVolumeClaim],
  async reconcile(set, ctx) {
    const revision = `${set.metadata.name}-${templateHashOf(set)}`;
    const pods = await podsOf(StatefulSet, set, ctx);
    pods.sort((a, b) => ordinalOf(a) - ordinalOf(b));
    await takeStep(set, pods, revision, ctx);

    const isUpdated = (pod: Pod): boolean => revisionOf(pod) === revision;
    const isRolledOut =
      set.spec?.updateStrategy?.type !== 'OnDelete' &&
      pods.length === set.spec?.replicas &&
      pods.every((pod) => isUpdated(pod) && isReady(pod));
    const currentRevision = isRolledOut ? revision : (set.status?.currentRevision ?? revision);
    await ctx.status({
      observedGeneration: set.metadata.generation,
      replicas: pods.length,
      availableReplicas: pods.filter(isReady).length,
      readyReplicas: count(pods, isReady),
      updatedReplicas: count(pods, isUpdated),
      currentReplicas: count(pods, (pod) => revisionOf(pod) === currentRevision),
      currentRevision,
      updateRevision: revision,
    });
  },
});

/** As in Kubernetes: missing Pods first, then extra ones, then outdated ones, from the highest down. */
async function takeStep(
  set: StatefulSet,
  pods: readonly Pod[],
  revision: string,
  ctx: BaseContext,
): Promise<void> {
  const { replicas = 1, ordinals, podManagementPolicy, updateStrategy } = set.spec!;
  const isOrdered = podManagementPolicy !== 'Parallel';
  const wanted = range(replicas, ordinals?.start);
  for (const ordinal of wanted) {
    const pod = pods.find((it) => ordinalOf(it) === ordinal);
    if (!pod) await createMember(set, ordinal, revision, ctx);
    if (isOrdered && !(pod && isReady(pod))) return;
  }
  const extra = pods.filter((pod) => !wanted.includes(ordinalOf(pod)));
  if (extra.length > 0) return deletePods(isOrdered ? extra.slice(-1) : extra, ctx);
  if (updateStrategy?.type === 'OnDelete' || pods.length < replicas) return;
  const next = pods
    .slice(updateStrategy?.rollingUpdate?.partition)
    .findLast((pod) => revisionOf(pod) !== revision || !isReady(pod));
  if (next && revisionOf(next) !== revision) await deletePods([next], ctx);
}

async function createMember(
  set: StatefulSet,
  ordinal: number,
  revision: string,
  ctx: BaseContext,
): Promise<void> {
  const { volumeClaimTemplates = [], template, selector, serviceName } = set.spec!;
  const isOwned = set.spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete';
  const name = `${set.metadata.name}-${ordinal}`;
  const claimed = volumeClaimTemplates.map(({ metadata }) => ({
    name: metadata?.name ?? '',
    persistentVolumeClaim: { claimName: `${metadata?.name}-${name}` },
  }));
  for (const [i, { metadata: given, spec }] of volumeClaimTemplates.entries()) {
    const { claimName } = claimed[i]!.persistentVolumeClaim;
    if (await ctx.get(PersistentVolumeClaim, claimName)) continue;
    const metadata = {
      name: claimName,
      labels: { ...given?.labels, ...selector.matchLabels },
      annotations: given?.annotations,
      ownerReferences: isOwned ? [referenceTo(set)] : undefined,
    };
    await ctx.create(PersistentVolumeClaim, { metadata, spec }, { owner: false });
  }
  const others = template.spec?.volumes?.filter((it) => !claimed.some((c) => c.name === it.name));
  const labels = {
    [revisionLabel]: revision,
    'statefulset.kubernetes.io/pod-name': name,
    'apps.kubernetes.io/pod-index': String(ordinal),
  };
  const spec = { hostname: name, subdomain: serviceName, volumes: [...claimed, ...(others ?? [])] };
  await createPod(set, name, { labels, spec }, ctx);
}
