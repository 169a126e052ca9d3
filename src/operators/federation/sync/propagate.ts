import type { Context } from '../../../index.js';
import { isRecord, messageOf } from '../../shared.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { judgeCopy } from '../reads.js';
import { coded, PropagationError } from '../rules/errors.js';
import { builderOf } from '../rules/object-builder.js';
import { placementsAfter, placementsBefore } from '../rules/records.js';
import { stagesOf } from '../rules/rollout.js';
import type { Setup } from '../rules/setup.js';
import { codes, nextStatus, reasonOf } from '../rules/status.js';
import { versionStatus } from '../rules/versions.js';
import { isUsable, readHostState, type HostState } from './host-state.js';
import { recorderOf, reportDropped, reportOutcomes } from './report.js';
import { untilSuperseded } from './supersession.js';
import {
  failedOutcome,
  syncMember,
  type MemberSyncResult,
  type RolloutHold,
  type SyncRun,
} from './sync-member.js';
import { dropSpentConfirmations, removeUnplaced } from './unplaced.js';
import { writePlacements, writeVersions } from './version-record.js';

type Ctx = Context<FederatedObject>;

/** One sync of a federated object: the members, then the versions, then the status. */
export async function propagate(setup: Setup, object: FederatedObject, ctx: Ctx): Promise<void> {
  const { type } = setup;
  const record = recorderOf(type, ctx);
  let hostState: HostState;
  try {
    hostState = await readHostState(setup, object, ctx);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    if (await writeStatus(object, error.code, [], ctx))
      record('Warning', error.code, error.message);
    return;
  }
  const { members, limit, hostNamespace } = hostState;
  if (isNamespaceKind(type.target) && !hostNamespace) return;

  const { record: found, placements: known } = hostState;
  const receiving = members.filter(
    (it) => it.isPlaced && (isUsable(it) || it.version !== undefined),
  );
  const before = placementsBefore(known, found.stored, receiving);
  const stored = await writePlacements(ctx, type, object, found, known, before);

  const outcomes = await untilSuperseded(setup, { object, limit }, ctx, async (supersession) => {
    const run = {
      setup,
      object,
      ctx,
      ...supersession,
      hostNamespaceUid: hostNamespace?.metadata.uid,
    };
    return (await Promise.all([rollOut(run, hostState), removeUnplaced(run, hostState)])).flat();
  });
  ctx.signal.throwIfAborted();
  reportOutcomes(type, object, outcomes, ctx);

  const versions = new Map(
    outcomes.flatMap(({ member, version }) =>
      version === undefined ? [] : [[member.name, version]],
    ),
  );
  const entries = outcomes.flatMap((outcome) => entryOf(setup, outcome));
  const reason = limit === 'nowhere' ? 'NamespaceNotFederated' : reasonOf(entries);
  try {
    await writeVersions(ctx, type, stored, versionStatus(hostState.hashes, versions));
    const after = placementsAfter(before, outcomes);
    await writePlacements(ctx, type, object, { ...found, stored }, before, after);
    await dropSpentConfirmations({ setup, object, ctx }, outcomes);
  } finally {
    await writeStatus(object, reason, entries, ctx);
  }
}

/** Syncs the placed members, a rollout stage at a time. Without stages, all are synced at once. */
async function rollOut(
  run: SyncRun,
  { members, hostNamespace }: HostState,
): Promise<MemberSyncResult[]> {
  const { setup, object, ctx } = run;
  const placed = members.filter(({ isPlaced }) => isPlaced);
  let builder, stages;
  try {
    builder = builderOf(setup.type, object, hostNamespace);
    stages = coded('ComputeResourceFailed', () => stagesOf(object.metadata, placed));
  } catch (error) {
    return placed.map((member) => failedOutcome(member, error));
  }
  reportDropped(object, builder, recorderOf(setup.type, ctx));
  const outcomes: MemberSyncResult[] = [];
  let hold: RolloutHold | undefined;
  for (const stage of stages) {
    const results = await Promise.all(
      stage.members.map((member) => syncMember(run, member, builder, hold)),
    );
    outcomes.push(...results);
    if (stage === stages.at(-1)) break;
    const holds = [
      hold,
      ...(await Promise.all(results.map((it) => holdAfter(run, stage.name, it)))),
    ];
    hold = holds.find((it) => it?.code === codes.halted) ?? holds.find(Boolean);
  }
  return outcomes;
}

/** Why this member holds back later stages, or `undefined` if its copy is in sync and Current. */
async function holdAfter(
  { setup, ctx }: SyncRun,
  stage: string,
  { member, code, copy }: MemberSyncResult,
): Promise<RolloutHold | undefined> {
  const where = `stage ${stage}, cluster "${member.name}"`;
  const waiting = (cause: string): RolloutHold => ({
    code: codes.waiting,
    message: `The rollout waits for ${where}: ${cause}`,
  });
  if (code || !copy) return waiting(code ?? codes.notReady);
  try {
    const { status, message, changesAt } = await judgeCopy(
      ctx.cluster(member.name).live,
      setup.type.target,
      copy,
    );
    // No watch reports that time has passed.
    if (changesAt !== undefined) ctx.requeueAfter(Math.max(changesAt - Date.now(), 0));
    if (status === 'Current') return undefined;
    if (status !== 'Failed') return waiting(message);
    return { code: codes.halted, message: `The rollout has halted at ${where}: ${message}` };
  } catch (error) {
    return waiting(messageOf(error));
  }
}

function entryOf({ collects }: Setup, { member, code, copy }: MemberSyncResult): ClusterEntry[] {
  if (!member.isPlaced && !code) return [];
  // A copy that this run could not read keeps the remote status that was last collected.
  const isUnread =
    member.state === 'connecting' || member.pausedBy || (isUsable(member) && code && !copy);
  const remote = isUnread ? member.entry?.remoteStatus : copy?.status;
  const remoteStatus = collects === 'raw' && isRecord(remote) ? remote : undefined;
  return [{ name: member.name, status: code, remoteStatus }];
}

/** Returns whether the status changed. */
async function writeStatus(
  object: FederatedObject,
  reason: string | undefined,
  entries: readonly ClusterEntry[],
  ctx: Ctx,
): Promise<boolean> {
  const status = nextStatus(object, reason, entries, new Date());
  if (!status) return false;
  const clusters = status.clusters.length > 0 ? status.clusters : null;
  await ctx.status({ ...status, clusters }, { conditions: 'replace' });
  return true;
}
