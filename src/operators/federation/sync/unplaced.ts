import { defineState, isConflict } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { ReplicaSchedulingPreference, schedulableKinds } from '../api/scheduling.js';
import { noneIfNotInstalled, readConfig, readLimit } from '../reads.js';
import { isManaged } from '../rules/adoption.js';
import { PropagationError } from '../rules/errors.js';
import {
  confirmedMembers,
  held,
  holdsData,
  isLeaving,
  whyNoRemoval,
  type Kept,
  type LivePlacement,
} from '../rules/removal.js';
import { codes } from '../rules/status.js';
import { unknownVersion } from '../rules/versions.js';
import type { HostState, MemberState } from './host-state.js';
import { whyNamespaceStays } from './namespace-contents.js';
import { sizeOfChange } from './removal-count.js';
import {
  recheckDelayMs,
  withMemberObject,
  type MemberSyncResult,
  type SyncRun,
} from './sync-member.js';

/** A Namespace's contents are not watched, so one that stays is looked at again, ever more rarely. */
const namespaceRecheck = defineState('object', () => ({ delayMs: 0 }));

/** Removes the copies from the members that are not placed, where `rules/removal.ts` allows it. */
export async function removeUnplaced(run: SyncRun, host: HostState): Promise<MemberSyncResult[]> {
  const unplaced = host.members.filter(({ isPlaced }) => !isPlaced);
  const ownCount = unplaced.filter(({ version }) => version !== undefined).length;
  const readLive = liveReader(run);
  const outcomes = await Promise.all(
    unplaced.map((member) =>
      removeFrom(run, member, async (uid) => {
        const kept = whyNoRemoval(member, host.limit);
        if (kept) return kept;
        const live = await readLive(member);
        if (live && isLeaving(live, member.registration))
          return uid === run.hostNamespaceUid ? undefined : whyHeld(run, member, live, ownCount);
        run.ctx.requeueAfter(recheckDelayMs);
        return { code: member.entry?.status === codes.massHeld ? codes.massHeld : codes.removing };
      }),
    ),
  );
  if (isNamespaceKind(run.setup.type.target)) {
    const recheck = run.ctx.state(namespaceRecheck);
    const stays = outcomes.some(({ code = '' }) =>
      [codes.held, codes.removing, 'RetrievalFailed'].includes(code),
    );
    recheck.delayMs = stays ? Math.min(recheck.delayMs * 2 || 250, 60_000) : 0;
    if (stays) run.ctx.requeueAfter(recheck.delayMs);
  }
  return outcomes;
}

async function removeFrom(
  run: SyncRun,
  member: MemberState,
  whyKept: (copyUid: string) => Promise<Kept | undefined>,
): Promise<MemberSyncResult> {
  const { version } = member;
  const outcome = await withMemberObject(run, member, async (copy) => {
    // The record is dropped once the copy is gone, so only the member itself can tell that it is.
    const seen =
      (await copy.cached().catch(noneIfNotInstalled)) ??
      (version === undefined ? undefined : await copy.live());
    if (!seen || !isManaged(seen)) return {};
    if (!seen.metadata.deletionTimestamp || !member.isRecorded) {
      const kept = await whyKept(seen.metadata.uid).catch((error: unknown) => {
        // The runtime does not retry a failed live read.
        run.ctx.requeueAfter(recheckDelayMs);
        throw new PropagationError('RetrievalFailed', error);
      });
      if (kept)
        return { ...kept, version: member.isRecorded ? (version ?? unknownVersion) : undefined };
    }
    await copy.remove(seen);
    const left = await copy.cached();
    return left ? { code: codes.removing, version: unknownVersion, copy: left } : {};
  });
  // A member that cannot be read, and never had a copy, is left out of this object's status.
  const isUnrelated = version === undefined && outcome.code === 'CachedRetrievalFailed';
  return isUnrelated ? { member, done: [] } : outcome;
}

/** Why a removal that is due needs a confirmation first, if it does. */
async function whyHeld(
  run: SyncRun,
  { name, entry }: MemberState,
  live: LivePlacement,
  ownCount: number,
): Promise<Kept | undefined> {
  const { setup } = run;
  const { target } = setup.type;
  if (confirmedMembers(live.object.metadata).includes(name)) return undefined;
  if (holdsData(target))
    return held(codes.held, name, `deleting a ${target.kind} can destroy data`);
  if (isNamespaceKind(target)) {
    const member = run.ctx.cluster(name, { signal: run.signal });
    const stays = await whyNamespaceStays(member.live, live.object.metadata.name, name);
    if (stays) return stays;
  }
  // The hold stays when some of the change's removals are confirmed, and the rest are few.
  const isLarge =
    entry?.status === codes.massHeld ||
    ownCount > setup.maxRemovals ||
    (await sizeOfChange(run, live)) > setup.maxRemovals;
  const cause = `one change removes more than ${setup.maxRemovals} copies`;
  return isLarge ? held(codes.massHeld, name, cause) : undefined;
}

/**
 * Reads a member's placement from the host's API server. Each cache has its own delay, so together
 * they can show a placement that never existed, and a deletion cannot be undone.
 */
function liveReader({
  setup,
  object: { metadata },
  ctx: { live },
}: SyncRun): (member: MemberState) => Promise<LivePlacement | undefined> {
  const { federated } = setup.type;
  const readShared = () =>
    Promise.all([
      live.get(federated, metadata),
      readLimit(live, setup, metadata.namespace),
      readConfig(live, setup),
      setup.schedules && schedulableKinds.includes(federated.kind)
        ? live.get(ReplicaSchedulingPreference, metadata).catch(noneIfNotInstalled)
        : undefined,
    ]);
  let shared: ReturnType<typeof readShared> | undefined;
  return async ({ name }) => {
    const [[object, limit, config, preference], cluster] = await Promise.all([
      (shared ??= readShared()),
      live.get(KubeFedCluster, { namespace: setup.namespace, name }),
    ]);
    const isSame = object?.metadata.uid === metadata.uid;
    return isSame && cluster ? { object, limit, cluster, config, preference } : undefined;
  };
}

/** A confirmation is for one removal, so it is taken off once its member has none that waits. */
export async function dropSpentConfirmations(
  { setup, object, ctx }: Pick<SyncRun, 'setup' | 'object' | 'ctx'>,
  outcomes: readonly MemberSyncResult[],
): Promise<void> {
  const confirmed = confirmedMembers(object.metadata);
  const waiting = confirmed.filter((name) =>
    outcomes.some(
      (it) => it.member.name === name && !it.member.isPlaced && it.version !== undefined,
    ),
  );
  if (waiting.length === confirmed.length) return;
  const annotations = { [kubeloopAnnotations.confirmRemoval]: waiting.join(',') || null };
  const metadata = { resourceVersion: object.metadata.resourceVersion, annotations };
  await ctx.patch(setup.type.federated, object, { metadata }).catch((error: unknown) => {
    if (!isConflict(error)) throw error;
    ctx.requeueAfter(100);
  });
}
