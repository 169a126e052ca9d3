import { TerminalError, type BaseContext, type ObjectKey } from '../../../index.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { noneIfNotInstalled } from '../control/reads.js';
import { isManaged } from '../rules/adoption.js';
import { deleteOptionsOf, isOrphaning, type DeleteOptions } from '../rules/deletion.js';
import { coded, PropagationError } from '../rules/errors.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';
import { actions, Copy } from './copy.js';
import { recorderOf, reportOutcomes } from './report.js';
import { isUsable, survey, type Site } from './survey.js';
import { keyOf, mustWait, type Sync } from './sync.js';
import { failed, recheckDelay, type Outcome } from './visit.js';

/** Deletes the copies in the placed members, and keeps the finalizer until they are seen to be gone. */
export async function deleteCopies(
  setup: Sync,
  object: FederatedObject,
  ctx: BaseContext,
): Promise<void> {
  const { type } = setup;
  const record = recorderOf(type, ctx);
  // The labels go once the object has, so that no member can hold up an orphaning.
  if (isOrphaning(object.metadata))
    return record('Normal', actions.unlabel.reason, 'The copies stay, and lose the managed label');
  try {
    const options = coded('DeleteInClusterFailed', () => deleteOptionsOf(object.metadata));
    const known = await survey(setup, object, ctx);
    // The record may go before the object does, in a namespace that is being deleted.
    const isRecordLost = !known.record.stored && object.status !== undefined;
    const sites = known.sites.filter(
      (site) =>
        site.isPlaced && (site.version !== undefined || isRecordLost || isWorthAsking(site)),
    );
    const outcomes = await Promise.all(
      sites.map((site) => {
        const copy = new Copy(setup, object.metadata, ctx, site.name);
        return deleteCopy(setup, site, copy, options).catch((error) =>
          failed(site, error, copy.done),
        );
      }),
    );
    reportOutcomes(setup, object, outcomes, record);
    if (outcomes.some(({ code }) => code)) ctx.requeueAfter(recheckDelay);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    record('Warning', error.code, error.message);
    throw new TerminalError(error.message);
  }
}

/** A member with no copy on record is checked if that is possible, but is not waited for. */
function isWorthAsking({ state, entry }: Site): boolean {
  return state === 'connecting' || (state === 'ready' && entry?.status !== 'CachedRetrievalFailed');
}

async function deleteCopy(
  { type }: Setup,
  site: Site,
  copy: Copy,
  options: DeleteOptions,
): Promise<Outcome> {
  const { done } = copy;
  if (!isUsable(site)) {
    const message = `Deletion waits for cluster "${site.name}", which is not ready and may hold a copy; to go on without it, take it out of the placement`;
    return { site, done, code: codes.notReady, message };
  }
  const seen = (await copy.cached().catch(noneIfNotInstalled)) ?? (await copy.live());
  if (!seen) return { site, done };
  if (isManaged(seen)) await copy.remove(seen, options);
  const left = await copy.live();
  // The host's own Namespace may be terminating, and waiting for this very object.
  const isGoing = left?.metadata.deletionTimestamp && !isNamespaceKind(type.target);
  return { site, done, code: isManaged(left) || isGoing ? codes.removing : undefined };
}

/** Takes the managed label from copies that have no federated object. They are never deleted. */
export async function releaseCopies(setup: Sync, key: ObjectKey, ctx: BaseContext): Promise<void> {
  let isGone: Promise<boolean> | undefined;
  // After a handover, the host's cache may be behind a member's.
  const confirmGone = async (): Promise<boolean> =>
    !(await ctx.live.get(setup.type.federated, key).catch(noneIfNotInstalled));
  // A member that is enabled again lists its copies anew, which wakes this key.
  const members = (await ctx.clusters()).filter(({ state }) => state !== 'disabled');
  await Promise.all(
    members.map(async ({ name }) => {
      const copy = new Copy(setup, key, ctx, name);
      const seen = await copy.cached().catch(noneIfNotInstalled);
      // Controllers that copy their object's labels to its children put this one back at once.
      if (!seen || mustWait(setup, ctx, `${keyOf(key)} ${name}`)) return;
      if (await (isGone ??= confirmGone())) await copy.release(seen);
    }),
  );
}
