import type { UnknownObject } from '../../../index.js';
import { isNamespaceKind } from '../api/federated.js';
import { PulledCopy, UnansweredError } from '../pull/pulled-copy.js';
import { isManaged } from '../rules/adoption.js';
import { PropagationError } from '../rules/errors.js';
import { holdsData, massHeld, whyNoRemoval, type Kept } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import { unknownVersion } from '../rules/versions.js';
import type { HostState, MemberState } from './host-state.js';
import type { MemberCopy } from './member-copy.js';
import { protectedCopiesIn, recheckContents } from './namespace-contents.js';
import { oftenOwnsData } from './owned-data.js';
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
      removeFrom(run, member, async (copy, seen) => {
        const kept = whyNoRemoval(member, host.limit);
        if (kept) return kept;
        const leaving = await run.source.readLeaving(member);
        if (leaving)
          return seen.metadata.uid === run.hostNamespaceUid
            ? undefined
            : ((await whyHeld({ run, member, copy, seen }, leaving, ownCount)) ?? leaving.lastWait);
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
  whyKept: (copy: MemberCopy, seen: UnknownObject) => Promise<Kept | undefined>,
): Promise<MemberSyncResult> {
  const { version } = member;
  const versionLeft = member.isRecorded ? (version ?? unknownVersion) : undefined;
  const outcome = await withMemberObject(run, member, async (copy) => {
    const seen = await copy.find(version !== undefined);
    if (!seen || !isManaged(seen)) return {};
    if (!seen.metadata.deletionTimestamp || !member.isRecorded) {
      const kept = await whyKept(copy, seen).catch((error: unknown) => {
        if (error instanceof PropagationError && member.isPulled) throw error;
        // The runtime does not retry a failed live read.
        run.ctx.requeueAfter(recheckDelayMs);
        throw new PropagationError('RetrievalFailed', error);
      });
      if (kept) {
        if (copy instanceof PulledCopy) await copy.stay();
        return { ...kept, version: versionLeft };
      }
    }
    await copy.remove(seen);
    const left = await copy.cached();
    return left ? { code: codes.removing, version: unknownVersion, copy: left } : {};
  });
  if (outcome.code === codes.pulling)
    return { member, done: outcome.done, code: codes.removing, version: versionLeft };
  // A member that cannot be read, and never had a copy, is left out of this object's status.
  const isUnrelated = version === undefined && outcome.code === 'CachedRetrievalFailed';
  return isUnrelated ? { member, done: [] } : outcome;
}

interface Removal {
  readonly run: SyncRun;
  readonly member: MemberState;
  readonly copy: MemberCopy;
  readonly seen: UnknownObject;
}

/** Why a removal that is due must wait, if it must. */
async function whyHeld(
  { run, member, copy, seen }: Removal,
  leaving: Leaving,
  ownCount: number,
): Promise<Kept | undefined> {
  const { name, entry } = member;
  const { type, maxRemovals } = run.setup;
  if (leaving.isConfirmed)
    return isNamespaceKind(type.target)
      ? (await protectedCopiesIn(run, name, copy)).pause
      : undefined;
  // A pulled member's removal takes several runs, and only the first can tell what caused it.
  const isCounted = copy instanceof PulledCopy && (await copy.isCounted());
  // The hold stays when some of the change's removals are confirmed, and the rest are few.
  const isLarge =
    entry?.status === codes.massHeld ||
    ownCount > maxRemovals ||
    (!isCounted && (await leaving.sizeOfChange()) > maxRemovals);
  const mass = isLarge ? massHeld(name, maxRemovals) : undefined;
  // Thousands of copies may be held at once, so the member is asked only where data is likely.
  if (mass && !oftenOwnsData(seen) && !holdsData(type.target) && !isNamespaceKind(type.target))
    return mass;
  const kept = await copy.whyContentsKeep(seen, !mass).catch((error: unknown) => {
    if (!mass || !(error instanceof UnansweredError)) throw error;
    return undefined;
  });
  return kept ?? mass;
}
