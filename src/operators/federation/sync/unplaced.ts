import { isConflict, type Client, type KubernetesObject } from '../../../index.js';
import { isNamespaceKind } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { noneIfNotInstalled } from '../reads.js';
import { isManaged } from '../rules/adoption.js';
import { PropagationError } from '../rules/errors.js';
import { groupKindOf } from '../rules/kinds.js';
import {
  confirmedMembers,
  held,
  holdsData,
  massHeld,
  whyNoRemoval,
  type Kept,
} from '../rules/removal.js';
import { codes } from '../rules/status.js';
import { unknownVersion } from '../rules/versions.js';
import type { HostState, MemberState } from './host-state.js';
import { protectedCopiesIn, recheckContents, whyNamespaceStays } from './namespace-contents.js';
import { holdForOwnedData, oftenOwnsData } from './owned-data.js';
import type { Leaving } from './source.js';
import {
  recheckDelayMs,
  withMemberObject,
  type MemberSyncResult,
  type SyncRun,
} from './sync-member.js';

/** Removes the copies from the members that are not placed, where `rules/removal.ts` allows it. */
export async function removeUnplaced(run: SyncRun, host: HostState): Promise<MemberSyncResult[]> {
  const unplaced = host.members.filter(({ isPlaced }) => !isPlaced);
  const ownCount = unplaced.filter(({ version }) => version !== undefined).length;
  const outcomes = await Promise.all(
    unplaced.map((member) =>
      removeFrom(run, member, async (copy) => {
        const kept = whyNoRemoval(member, host.limit);
        if (kept) return kept;
        const leaving = await run.source.readLeaving(member);
        if (leaving)
          return copy.metadata.uid === run.hostNamespaceUid
            ? undefined
            : whyHeld(run, member, copy, leaving, ownCount);
        run.ctx.requeueAfter(recheckDelayMs);
        return { code: member.entry?.status === codes.massHeld ? codes.massHeld : codes.removing };
      }),
    ),
  );
  const { target } = run.setup.type;
  const waits: readonly string[] = isNamespaceKind(target)
    ? [codes.held, codes.removing, codes.paused, 'RetrievalFailed']
    : [codes.held];
  if (outcomes.length > 0 && !holdsData(target))
    recheckContents(
      run.ctx,
      outcomes.some(({ code = '' }) => waits.includes(code)),
    );
  return outcomes;
}

async function removeFrom(
  run: SyncRun,
  member: MemberState,
  whyKept: (copy: KubernetesObject) => Promise<Kept | undefined>,
): Promise<MemberSyncResult> {
  const { version } = member;
  const outcome = await withMemberObject(run, member, async (copy) => {
    // The record is dropped once the copy is gone, so only the member itself can tell that it is.
    const seen =
      (await copy.cached().catch(noneIfNotInstalled)) ??
      (version === undefined ? undefined : await copy.live());
    if (!seen || !isManaged(seen)) return {};
    if (!seen.metadata.deletionTimestamp || !member.isRecorded) {
      const kept = await whyKept(seen).catch((error: unknown) => {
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

/** Why a removal that is due must wait, if it must. */
async function whyHeld(
  run: SyncRun,
  member: MemberState,
  copy: KubernetesObject,
  leaving: Leaving,
  ownCount: number,
): Promise<Kept | undefined> {
  const { name, entry } = member;
  const { type, maxRemovals } = run.setup;
  if (leaving.isConfirmed)
    return isNamespaceKind(type.target) ? (await protectedCopiesIn(run, name)).pause : undefined;
  // The hold stays when some of the change's removals are confirmed, and the rest are few.
  const isLarge =
    entry?.status === codes.massHeld ||
    ownCount > maxRemovals ||
    (await leaving.sizeOfChange()) > maxRemovals;
  const mass = isLarge ? massHeld(name, maxRemovals) : undefined;
  // Thousands of copies may be held at once, so the member is asked only where data is likely.
  if (mass && !oftenOwnsData(copy) && !holdsData(type.target) && !isNamespaceKind(type.target))
    return mass;
  const { live: client } = run.ctx.cluster(name, { signal: run.signal });
  return (await whyContentsKeep(client, copy, name)) ?? mass;
}

/** Why a copy must stay for what it holds or owns, if it must. */
export async function whyContentsKeep(
  live: Client,
  copy: KubernetesObject,
  member: string,
): Promise<Kept | undefined> {
  const kind = groupKindOf(copy);
  if (holdsData(kind)) return held(codes.held, member, `deleting a ${kind.kind} can destroy data`);
  return isNamespaceKind(kind)
    ? whyNamespaceStays(live, copy.metadata.name, member)
    : holdForOwnedData(live, copy, member);
}

/** A confirmation is for one removal, so it is taken off once its member has none that waits. */
export async function dropSpentConfirmations(
  { setup, source: { holder: object }, ctx }: Pick<SyncRun, 'setup' | 'source' | 'ctx'>,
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
