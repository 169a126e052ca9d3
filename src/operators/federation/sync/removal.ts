import { Namespace } from '../../../api/core/v1.js';
import {
  TerminalError,
  type BaseContext,
  type Context,
  type ObjectKey,
  type UnknownObject,
} from '../../../index.js';
import { keyOf } from '../../shared.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations, orphanAnnotation } from '../api/names.js';
import { PulledCopy, UnansweredError, unlessUnanswered } from '../pull/pulled-copy.js';
import { noneIfNotInstalled, readConfig, readLimit } from '../reads.js';
import { isManaged, isPolicyCopy } from '../rules/adoption.js';
import { deleteOptionsOf, isOrphaning, type DeleteOptions } from '../rules/deletion.js';
import { coded, PropagationError } from '../rules/errors.js';
import { pausedBy } from '../rules/pause.js';
import { confirmedMembers, massHeld, type Kept } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import { codes, mayShowCopy, reasonOf } from '../rules/status.js';
import { isPolicyWork, isPulled } from '../rules/work.js';
import {
  isUsable,
  readHostState,
  readMembers,
  type MemberState,
  type RegisteredMember,
} from './host-state.js';
import { copyIn, type MemberCopy } from './member-copy.js';
import { countBoundCopies, readBindings } from './bound-contents.js';
import { actions, MemberObject } from './member-object.js';
import { protectedCopiesIn, recheckContents } from './namespace-contents.js';
import { writeStatus } from './propagate.js';
import { suspendStaleOrders } from './pulled-members.js';
import { countDue } from './removal-count.js';
import { countRepair, mustDelayRepair } from './repair-pacer.js';
import { recorderOf, reportOutcomes } from './report.js';
import {
  failedOutcome,
  recheckDelayMs,
  type MemberSyncResult,
  type SyncRun,
} from './sync-member.js';

interface DeletionRun extends Pick<SyncRun, 'setup' | 'object' | 'ctx'> {
  /** For a FederatedNamespace: how many copies of other objects would go with the Namespaces. */
  countContents(): Promise<number>;
}

/** Deletes the copies that are on record, and keeps the finalizer until they are seen to be gone. */
export async function deleteCopies(
  setup: Setup,
  object: FederatedObject,
  ctx: Context<FederatedObject>,
): Promise<void> {
  const { type } = setup;
  const record = recorderOf(type, ctx);
  // `releaseCopies` removes the labels once the object is gone, so no member can delay an orphaning.
  if (isOrphaning(object.metadata))
    return record('Normal', actions.unlabel.reason, 'The copies stay, and lose the managed label');
  try {
    const options = coded('DeleteInClusterFailed', () => deleteOptionsOf(object.metadata));
    const hostState = await readHostState(setup, object, ctx);
    const members = hostState.members.filter(isWorthAsking);
    let size: Promise<number> | undefined;
    const limit = { ...object, spec: {} };
    const count = async (): Promise<number> =>
      (await countDue(ctx.live, setup, { limit, members })) +
      countBoundCopies(await readBindings(ctx.live, setup, object.metadata.name));
    const countContents = () => (size ??= count());
    const outcomes = await deleteFrom({ setup, object, ctx, countContents }, members, options);
    // These entries are the record once the PropagatedVersion is gone, so each must allow for a copy.
    const entries = outcomes.flatMap(({ member: { name }, code }) =>
      code ? { name, status: code === 'CachedRetrievalFailed' ? 'RetrievalFailed' : code } : [],
    );
    if (entries.length === 0) return;
    const reason = reasonOf(entries);
    if (reason === codes.held) recheckContents(ctx, true);
    else ctx.requeueAfter(recheckDelayMs);
    await writeStatus(object, reason, entries, undefined, ctx);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    record('Warning', error.code, error.message);
    throw new TerminalError(error.message);
  }
}

/** Deletes the copy in each of these members. An outcome with a code is a copy that may be left. */
export async function deleteFrom(
  run: DeletionRun,
  members: readonly MemberState[],
  options: DeleteOptions,
): Promise<MemberSyncResult[]> {
  const { setup, object, ctx } = run;
  const endWorks: (() => Promise<void>)[] = [];
  const outcomes = await Promise.all(
    members.map((member) => {
      const copy = copyIn({ setup, ctx }, object.metadata, member, object.metadata.uid);
      if (copy instanceof PulledCopy) endWorks.push(copy.keepLastReport());
      return deleteCopy(run, member, copy, options).catch((error) =>
        error instanceof UnansweredError
          ? { member, done: copy.done, code: codes.removing }
          : failedOutcome(member, error, copy.done),
      );
    }),
  );
  // A Work that is left for a failure goes after its object.
  if (outcomes.every(({ code }) => !code)) await Promise.allSettled(endWorks.map((end) => end()));
  await suspendStaleOrders(run, object.metadata, members, true);
  reportOutcomes(setup.type, object, outcomes, ctx);
  return outcomes;
}

/** A member on record is passed over only if it cannot be asked, and its status shows that it got no copy. */
export function isWorthAsking(member: MemberState): boolean {
  const { isRecorded, version, entry } = member;
  if (!isRecorded) return false;
  if (version !== undefined || !entry || mayShowCopy(entry)) return true;
  return isUsable(member) && entry.status !== 'CachedRetrievalFailed';
}

async function deleteCopy(
  run: DeletionRun,
  member: MemberState,
  copy: MemberCopy,
  options: DeleteOptions,
): Promise<MemberSyncResult> {
  const { done } = copy;
  const { type } = run.setup;
  if (member.pausedBy) {
    const message = `Deletion waits for cluster "${member.name}" while ${member.pausedBy}`;
    return { member, done, code: codes.paused, message };
  }
  if (!isUsable(member)) {
    const message = `Deletion waits for cluster "${member.name}", which is not ready and may hold a copy; to go on without it, unjoin it`;
    return { member, done, code: codes.notReady, message };
  }
  const seen = await copy.find(true);
  if (!seen) return { member, done };
  if (isNamespaceKind(type.target) && isManaged(seen) && !seen.metadata.deletionTimestamp) {
    const failed = (error: unknown): never => {
      throw error instanceof UnansweredError
        ? error
        : new PropagationError('RetrievalFailed', error);
    };
    const { orphaned, pause } = await protectedCopiesIn(run, member.name, copy).catch(failed);
    if (orphaned) {
      const message = `The Namespace stays in cluster "${member.name}", since it holds the orphaned ${orphaned}`;
      recorderOf(type, run.ctx)('Normal', actions.unlabel.reason, message);
      return { member, done };
    }
    const kept = pause ?? (await whyNamespaceIsHeld(run, member, copy, seen).catch(failed));
    if (kept && copy instanceof PulledCopy) await copy.stay();
    if (kept) return { member, done, ...kept };
  }
  if (isManaged(seen)) await copy.remove(seen, options);
  const left = await copy.live();
  // The host's own Namespace may be terminating, and waiting for this very object.
  const isTerminating = left?.metadata.deletionTimestamp && !isNamespaceKind(type.target);
  return { member, done, code: isManaged(left) || isTerminating ? codes.removing : undefined };
}

/**
 * Deleting a FederatedNamespace takes all that is in the namespace out of the members, so it is held
 * as that change of placement would be. Deleting the host's Namespace retires the tenant, and is not.
 */
async function whyNamespaceIsHeld(
  run: DeletionRun,
  member: MemberState,
  copy: MemberCopy,
  seen: UnknownObject,
): Promise<Kept | undefined> {
  const { setup, object, ctx } = run;
  if (confirmedMembers(object.metadata).includes(member.name)) return undefined;
  const { name, uid } = seen.metadata;
  const own = (await ctx.live.get(Namespace, name))?.metadata;
  if (own?.deletionTimestamp || own?.uid === uid) return undefined;
  const stays = await copy.whyContentsKeep(seen);
  const isLarge = async (): Promise<boolean> => (await run.countContents()) > setup.maxRemovals;
  let kept = stays?.code === codes.held ? stays : undefined;
  kept ??= (await isLarge()) ? massHeld(member.name, setup.maxRemovals) : undefined;
  const keep = `To keep the Namespaces, annotate it with ${orphanAnnotation}=true`;
  return kept && { code: kept.code, message: `${kept.message}. ${keep}` };
}

/** Takes the managed label from copies that have no federated object. They are never deleted. */
export async function releaseCopies(setup: Setup, key: ObjectKey, ctx: BaseContext): Promise<void> {
  let isGone: Promise<boolean> | undefined;
  // After a change of leader, the host's cache may be behind a member's.
  const confirmGone = async (): Promise<boolean> =>
    !(await ctx.live.get(setup.type.federated, key).catch(noneIfNotInstalled));
  // A member that is enabled again lists its copies anew, which wakes this key.
  const [registered, config, limit] = await Promise.all([
    readMembers(setup, ctx),
    readConfig(ctx, setup),
    readLimit(ctx, setup, key.namespace),
  ]);
  const mark = orphanMarkOf(setup);
  const releases = registered.map(async ({ name, state, cluster }) => {
    const isPaused = pausedBy(limit, cluster, config) !== undefined;
    if (isPulled(cluster)) {
      const copy = new PulledCopy(setup, key, ctx, name);
      const work = await copy.work();
      if (!work || isPolicyWork(work.spec)) return;
      // This keeps the key, so that the agent's report wakes it.
      ctx.requeueAfter(recheckDelayMs);
      if (isPaused) return copy.suspend();
      if (await (isGone ??= confirmGone()))
        await copy.release(undefined, mark).catch(unlessUnanswered);
      return;
    }
    if (state === 'disabled') return;
    const copy = new MemberObject(setup, key, ctx, name);
    const seen = await copy.cached().catch(noneIfNotInstalled);
    if (isPolicyCopy(seen)) return;
    // A key with no object is not woken by the end of a pause.
    if (seen && isPaused) return ctx.requeueAfter(recheckDelayMs);
    // Paced, because a controller that copies its object's labels to its children restores the
    // label at once.
    const id = `${keyOf(key)} ${name}`;
    if (!seen || mustDelayRepair(ctx, id)) return;
    countRepair(ctx, id);
    if (await (isGone ??= confirmGone())) await copy.release(seen, mark);
  });
  await Promise.all(releases);
}

/** Takes the managed label from one copy, and marks it as orphaned. Returns false while an agent has yet to. */
export async function releaseCopy(
  setup: Setup,
  key: ObjectKey,
  ctx: BaseContext,
  member: RegisteredMember,
): Promise<boolean> {
  if (isPulled(member.cluster)) {
    const pulled = new PulledCopy(setup, key, ctx, member.name, {
      kind: setup.type.federated.kind,
      uid: '',
    });
    await pulled.release(undefined, orphanMarkOf(setup)).catch(unlessUnanswered);
    return (await pulled.work()) === undefined;
  }
  const copy = new MemberObject(setup, key, ctx, member.name);
  const seen = await copy.cached().catch(noneIfNotInstalled);
  if (seen) await copy.release(seen, orphanMarkOf(setup));
  return true;
}

function orphanMarkOf({ type }: Setup): Record<string, string> | undefined {
  return isNamespaceKind(type.target) ? undefined : { [kubeloopAnnotations.orphaned]: 'true' };
}
