/*
 * Namespaces whose label is true, but which have no condition to prove it: those that release 0.1.0
 * initialized, and those from a backup.
 *
 * Their label and annotations are believed once, when a target with a past is first seen under its
 * present UID. They get their condition then, and the target is stamped. From then on, a label with no
 * condition is a tenant's own, and counts for nothing. Tenants cannot write targets, so they cannot
 * bring that moment about.
 */
import { Namespace } from '../../../api/core/v1.js';
import type { BaseContext, KubernetesObject } from '../../../index.js';
import { wasWrittenByController } from '../engine/tenant-link.js';
import { NamespaceInitTarget } from './kinds.js';
import { claimedRecordOf, entryOf, patchFor } from './record.js';

const stampAnnotation = 'kubeloop.dev/seen-as';
const writesAtOnce = 16;

export const isStamped = ({ metadata }: KubernetesObject): boolean =>
  metadata.annotations?.[stampAnnotation] === metadata.uid;

export async function takeOverNamespaces(
  ctx: BaseContext,
  target: NamespaceInitTarget,
): Promise<void> {
  const { uid, annotations } = target.metadata;
  const hasPast = Boolean(annotations?.[stampAnnotation] ?? target.status?.observedGeneration);
  const takeOver = async (namespace: Namespace): Promise<void> => {
    const record = claimedRecordOf(namespace)!;
    if (!hasPast) {
      // Release 0.1.0 may have stopped between a release and the target's first status.
      const live =
        record.targets.includes(entryOf(target)) && (await ctx.live.get(Namespace, namespace));
      if (!live || !wasWrittenByController(live)) return;
    }
    await ctx.patch(Namespace, namespace, patchFor(namespace, { record })!, {
      subresource: 'status',
    });
  };
  const claiming = (await ctx.list(Namespace)).filter(
    (it) => claimedRecordOf(it) && !it.metadata.deletionTimestamp,
  );
  for (let at = 0; at < claiming.length; at += writesAtOnce)
    await Promise.all(claiming.slice(at, at + writesAtOnce).map(takeOver));
  const metadata = { uid, annotations: { [stampAnnotation]: uid } };
  await ctx.patch(NamespaceInitTarget, target, { metadata });
}
