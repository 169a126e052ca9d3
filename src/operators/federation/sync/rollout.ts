import { messageOf } from '../../shared.js';
import type { Hold } from '../api/revision.js';
import { PulledCopy } from '../pull/pulled-copy.js';
import { isManaged } from '../rules/adoption.js';
import { coded } from '../rules/errors.js';
import {
  evidenceOf,
  statusAgeOf,
  strictest,
  type Evidence,
  type StatusAge,
} from '../rules/evidence.js';
import { hashOf, type Hashes } from '../rules/hashes.js';
import { at } from '../rules/json.js';
import { builderOf, type ObjectBuilder } from '../rules/object-builder.js';
import {
  atRevision,
  contentOfRevision,
  holderIn,
  withProgress,
  type History,
  type Revision,
} from '../rules/revisions.js';
import { advance, type Assignment } from '../rules/rollout.js';
import { approvalsIn, stagesOf } from '../rules/stages.js';
import { codes } from '../rules/status.js';
import { hasReceived, unknownVersion, versionOf } from '../rules/versions.js';
import { whyNoNewCopy } from './confirmations.js';
import { judgeOutcome } from './copy-health.js';
import { isUsable, type HostState, type MemberState } from './host-state.js';
import type { MemberObject } from './member-object.js';
import { orderCopy } from './order-copy.js';
import { countRepair, mustDelayRepair } from './repair-pacer.js';
import { recorderOf, reportDropped } from './report.js';
import { RevisionStore } from './revision-store.js';
import {
  failedOutcome,
  withMemberObject,
  type MemberSyncResult,
  type SyncRun,
} from './sync-member.js';
import { writeCopy, type RolloutHold } from './write-copy.js';

/** Syncs the placed members, a rollout stage at a time. Without stages, all are synced at once. */
export async function rollOut(run: SyncRun, hostState: HostState): Promise<MemberSyncResult[]> {
  const { setup, object, ctx } = run;
  const placed = hostState.members.filter(({ isPlaced }) => isPlaced);
  let builder: ObjectBuilder, plan;
  try {
    builder = builderOf(setup.type, object, hostState.hostNamespace);
    plan = coded('ComputeResourceFailed', () => planOf(run, hostState, builder));
  } catch (error) {
    return placed.map((member) => failedOutcome(member, error));
  }
  reportDropped(object, builder, recorderOf(setup.type, ctx));
  const store = new RevisionStore(setup, run.source, ctx);
  if (!plan) {
    await store.write([]);
    const results = await Promise.all(placed.map((member) => syncMember(run, member, builder)));
    run.inheritance.forgetWoken();
    return results;
  }

  const before = await store.read((stored) => isCurrent(stored, hostState));
  const outcomes: MemberSyncResult[] = [];
  const { history, recheckAfter } = await advance(
    { ...plan, history: before, now: ctx.now().getTime() },
    async (member, assignment, holder) => {
      const { outcome, version } = await carryOut(run, hostState, member, builder, assignment);
      outcomes.push(outcome);
      const age =
        version === undefined ? undefined : statusAgeOf(outcome.copy!, holder, setup.statusRules);
      return { version, age, evidence: await observe(run, outcome, age) };
    },
  );
  if (recheckAfter !== undefined) ctx.requeueAfter(recheckAfter);
  if (history.at(-1)?.good) run.inheritance.forgetWoken();
  await store.write(withProgress(history, { hashes: textOf(hostState.hashes) }));
  return outcomes;
}

function syncMember(
  run: SyncRun,
  member: MemberState,
  builder: ObjectBuilder,
  hold?: RolloutHold,
): Promise<MemberSyncResult> {
  return withMemberObject(
    run,
    member,
    async (copy) =>
      (await whyNoNewCopy(run, member, copy)) ??
      (copy instanceof PulledCopy
        ? orderCopy({ run, member, copy, builder, hold })
        : writeCopy({ run, member, copy, builder, hold })),
  );
}

/** Returns `undefined` for an object without stages. */
function planOf({ object }: SyncRun, { members }: HostState, builder: ObjectBuilder) {
  const { metadata } = object;
  if (stagesOf(metadata, []).length === 1) return undefined;
  const states = members.map((member) => ({
    ...member,
    isLost: !member.isPlaced && member.version !== undefined && isDown(member),
    mayHoldCopy: member.version !== undefined,
    hasReceived: hasReceived(member.version, builder.extrasOf(member)),
  }));
  return {
    stages: stagesOf(metadata, states),
    approvals: approvalsIn(metadata),
    content: contentOfRevision(object),
  };
}

function isDown({ state }: MemberState): boolean {
  return state === 'disabled' || state === 'unreachable' || state === 'forbidden';
}

function textOf({ templateVersion, overridesVersion }: Hashes): string {
  return `${templateVersion}/${overridesVersion}`;
}

/** False if the object was propagated past its history: by KubeFed, or while it had no stages. */
function isCurrent(stored: History, { hashes, versions }: HostState): boolean {
  const known = [hashes, versions].flatMap((it) => (it ? textOf(it) : []));
  return known.includes(stored.at(-1)?.hashes ?? '');
}

/** `version` is for the history, and is absent unless the copy is in sync with its revision. */
async function carryOut(
  run: SyncRun,
  hostState: HostState,
  member: MemberState,
  present: ObjectBuilder,
  { revision, hold }: Assignment,
): Promise<{ outcome: MemberSyncResult; version?: string }> {
  if (!revision) return { outcome: await keepAndScale(run, member, present, hold!) };
  let builder;
  try {
    builder = builderAt(run, hostState, revision);
  } catch (error) {
    return { outcome: failedOutcome(member, error) };
  }
  // The PropagatedVersion has the versions of the present revision, and the history all others.
  const [used, recorded] = hold
    ? [builder, holderIn(revision, member.name)?.version]
    : [present, member.version];
  const result = await syncMember(run, { ...member, version: recorded }, used);
  const { copy } = result;
  // A repair that is put off has no code of its own, and leaves a copy that is not in sync.
  const isInSync =
    copy && isWritten(result.code) && result.version === versionOf(copy, used.extrasOf(member));
  return {
    outcome: hold ? asHeld(member, result, hold) : result,
    version: isInSync ? versionOf(copy, builder.extrasOf(member)) : undefined,
  };
}

/** Builds a revision at the object's present scale, which so becomes part of a copy's version. */
function builderAt(
  { setup, object }: SyncRun,
  { hostNamespace }: HostState,
  { content }: Revision,
): ObjectBuilder {
  const source = coded('ComputeResourceFailed', () => atRevision(object, content));
  const builder = builderOf(setup.type, source, hostNamespace);
  const replicas = at(source.spec?.template, 'spec', 'replicas');
  return {
    ...builder,
    extrasOf(member) {
      const own = source.spec?.overrides?.find(({ clusterName }) => clusterName === member.name);
      return hashOf([builder.extrasOf(member), replicas, own]).slice(0, 16);
    },
  };
}

/** Where the revision of a waiting copy is not known, only its number of replicas is changed. */
async function keepAndScale(
  run: SyncRun,
  member: MemberState,
  builder: ObjectBuilder,
  hold: Hold,
): Promise<MemberSyncResult> {
  const result = await syncMember(run, member, builder, hold);
  const { copy } = result;
  // A pulled member's order has the replicas in it.
  if (member.isPulled || result.code !== hold.code || !copy || !isManaged(copy)) return result;
  const replicas = at(builder.build(member, copy).object, 'spec', 'replicas');
  if (replicas === undefined || replicas === at(copy, 'spec', 'replicas')) return result;
  const pacerKey = `${run.object.metadata.uid} ${member.name}`;
  if (mustDelayRepair(run.ctx, pacerKey)) return result;
  countRepair(run.ctx, pacerKey);
  const scaled = await withMemberObject(run, member, async (it) => ({
    copy: await (it as MemberObject).scale(copy, replicas),
    version: unknownVersion,
  }));
  return asHeld(member, scaled, hold);
}

/** A value that is withheld from an inherited copy is no fault of the revision. */
function isWritten(code: string | undefined): boolean {
  return !code || code === codes.withheld;
}

function asHeld(member: MemberState, result: MemberSyncResult, hold: Hold): MemberSyncResult {
  const mayHoldCopy = result.version !== undefined || member.version !== undefined;
  return {
    ...result,
    ...(isWritten(result.code) && { code: hold.code, message: hold.message }),
    member,
    version: mayHoldCopy ? unknownVersion : undefined,
  };
}

/** `age` is absent unless the copy is in sync. */
async function observe(
  { setup, ctx }: SyncRun,
  outcome: MemberSyncResult,
  age: StatusAge | undefined,
): Promise<Evidence> {
  const { member, code, copy } = outcome;
  if (!isUsable(member)) {
    const is = member.state === 'connecting' ? 'connecting' : 'unreachable';
    return { is, message: member.pausedBy ? codes.paused : codes.notReady };
  }
  if (!copy || !age) return { is: 'pending', message: code ?? 'its copy has drifted' };
  try {
    const options = { ...strictest, rules: setup.statusRules };
    const health = await judgeOutcome(ctx, setup, outcome, options);
    // No watch reports that time has passed.
    if (health.changesAt !== undefined)
      ctx.requeueAfter(Math.max(health.changesAt - Date.now(), 0));
    return evidenceOf(copy, health, age);
  } catch (error) {
    return { is: 'pending', message: messageOf(error) };
  }
}
