// Carries out one order in the agent's own cluster, with the code that the hub uses for a pushed member.

import { isDeepStrictEqual } from 'node:util';
import {
  ApiError,
  defineResource,
  defineState,
  type BaseContext,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import { computeStatus } from '../../../status.js';
import { messageOf } from '../../shared.js';
import { kubeloopAnnotations } from '../api/names.js';
import {
  Work,
  type ApplyOrder,
  type DeleteOrder,
  type Findings,
  type InspectOrder,
  type WorkKind,
  type WorkStatus,
} from '../api/work.js';
import type { AgentSettings } from '../pull/agent-settings.js';
import { noneIfNotInstalled } from '../reads.js';
import { isManaged, isPulledCopy } from '../rules/adoption.js';
import { isOrphanedCopy } from '../rules/deletion.js';
import { PropagationError } from '../rules/errors.js';
import { strictest } from '../rules/evidence.js';
import { hashOf } from '../rules/hashes.js';
import { isJobKind, stateOfJob } from '../rules/jobs.js';
import { at, copyOf, type Json } from '../rules/json.js';
import { isSecretKind } from '../rules/kinds.js';
import { orderedBuilder } from '../rules/ordered-builder.js';
import { unknownVersion, versionOf } from '../rules/versions.js';
import { isAnswered, reportOf, workNameOf } from '../rules/work.js';
import type { MemberState } from '../sync/host-state.js';
import { Inheritance } from '../sync/inheritance.js';
import { JobRuns, type JobEndings } from '../sync/job-runs.js';
import { MemberObject } from '../sync/member-object.js';
import { recheckContents } from '../sync/namespace-contents.js';
import { countRepair, mustDelayRepair } from '../sync/repair-pacer.js';
import { writeCopy } from '../sync/write-copy.js';
import { challengeFor } from './challenge.js';
import { hubName } from './hub.js';
import type { OrderRecord } from './record.js';

export interface Task {
  readonly ctx: BaseContext;
  readonly settings: AgentSettings;
  readonly record: OrderRecord;
  /** Absent while the hub is away. */
  readonly work: Work | undefined;
  readonly endings: JobEndings;
}

export interface Outcome {
  /** Absent if there is nothing to report yet. */
  readonly status?: WorkStatus;
  readonly jobRun?: string;
  readonly failure?: PropagationError;
}

interface Step extends Task {
  readonly kind: Resource<UnknownObject>;
  readonly copy: MemberObject;
  readonly jobs: JobRuns | undefined;
  readonly member: MemberState;
}

type Result = Omit<WorkStatus, 'observedGeneration' | 'kindHasStatus'>;

const maxOrphans = 20;
const kinds = defineState('controller', () => new Map<string, Resource<UnknownObject>>());
/** The copy's version after this order was last carried out. A later write is a repair. */
const lastApplied = defineState('object', (): { id?: string; version?: string } => ({}));

export async function carryOut(task: Task): Promise<Outcome> {
  const step = stepOf(task);
  const { ctx, kind, copy, jobs, member } = step;
  let result: Result | undefined;
  let failure: PropagationError | undefined;
  try {
    result = await follow(step);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    failure = error;
    const seen = await copy.cached().catch(() => undefined);
    result = { code: error.code, message: messageFor(kind, error), copy: seen };
  }
  const jobRun = jobs?.textAfter([{ member, code: result?.code, done: copy.done }]);
  if (!result) return { jobRun };
  const status = {
    ...result,
    jobRun,
    wrote: result.wrote ?? copy.done.at(-1),
    copy: result.copy && reportOf(result.copy, kind),
    kindHasStatus: result.copy && (await readHasStatus(ctx, kind, result.copy)),
  };
  return { status, jobRun, failure };
}

function stepOf(task: Task): Step {
  const { ctx, settings, record, work, endings } = task;
  const { spec } = record;
  const kind = kindOf(ctx, spec.target, spec.target.namespace ? 'Namespaced' : 'Cluster');
  const setup = { type: { target: kind }, settings: { isLimited: false }, isAgent: true };
  const report = work && isAnswered(work) ? work.status : undefined;
  const runs =
    record.jobRun ?? report?.jobRun ?? (spec.order === 'Apply' ? spec.jobRun : undefined);
  const annotations = { [kubeloopAnnotations.jobRuns]: runs ?? '' };
  // The last status of a finished Job is shown after the Job is gone.
  const last = work?.status?.copy;
  const remoteStatus = last && stateOfJob(last) !== 'Started' ? (last.status as Json) : undefined;
  const member: MemberState = {
    name: settings.member,
    labels: {},
    state: 'ready',
    registration: '',
    identity: settings.clusterId,
    isPulled: false,
    isPlaced: true,
    isRecorded: false,
    pausedBy: undefined,
    version: undefined,
    entry: { name: settings.member, status: report?.code, remoteStatus },
  };
  const knowsRuns = isJobKind(kind) && (runs !== undefined || spec.order === 'Apply');
  return {
    ...task,
    kind,
    member,
    copy: new MemberObject(setup, spec.target, ctx, settings.member),
    jobs: knowsRuns ? new JobRuns({ metadata: { annotations } }, ctx, endings) : undefined,
  };
}

function kindOf(ctx: BaseContext, named: WorkKind, scope: Resource['scope']) {
  const { group, version, kind, plural } = named;
  const id = `${group}/${version}/${kind}/${plural}/${scope}`;
  const known = ctx.state(kinds);
  if (!known.has(id))
    known.set(
      id,
      defineResource<UnknownObject>({ group, version, kind, plural, scope, external: true }),
    );
  return known.get(id)!;
}

async function follow(step: Step): Promise<Result | undefined> {
  const { record, work, copy } = step;
  const { spec } = record;
  if (spec.order === 'Apply' && !spec.paused && !record.isDoubted) return apply(step, spec);
  const seen = await readManaged(copy);
  if (!seen || spec.paused || spec.order === 'Apply') return { copy: seen };
  if (spec.order === 'Keep')
    return { copy: record.isDoubted ? seen : await scale(step, seen, spec.replicas) };
  if (!work) return undefined;
  if (spec.order === 'Inspect') return { copy: seen, findings: await inspect(step, seen, spec) };
  if (spec.order === 'Delete') return remove(step, seen, spec);
  const challenge = challengeFor(step.ctx, spec);
  if (challenge) return { copy: seen, challenge };
  if (!(await isStanding(step))) return undefined;
  await copy.release(seen, spec.annotations);
  return { copy: await readManaged(copy) };
}

/** The hub takes "none" as final, so the cache alone may not say that. */
async function readManaged(copy: MemberObject): Promise<UnknownObject | undefined> {
  const found = await copy.find(true);
  return isManaged(found) ? found : undefined;
}

async function apply(step: Step, order: ApplyOrder): Promise<Result> {
  const { ctx, record, copy, jobs } = step;
  const last = ctx.state(lastApplied);
  const id = hashOf(order);
  const isRepair = last.id === id;
  // A copy that an agent has written has no earlier writer to look for.
  const isOwn = isPulledCopy(await copy.cached());
  const version = isRepair ? last.version : isOwn ? unknownVersion : undefined;
  const { target } = record.spec;
  const result = await writeCopy({
    run: {
      ctx,
      setup: { settings: { adopts: order.adopts } },
      object: { metadata: { uid: workNameOf(target, target) } },
      hostNamespaceUid: order.hostNamespaceUid,
      inheritance: new Inheritance(new Map(), ctx),
      jobs,
    },
    member: { ...step.member, version },
    copy,
    builder: orderedBuilder(order, (record.secret ?? order.manifest)!),
    hold: undefined,
  });
  const { code, message, isAdopted } = result;
  const isInSync = !code && result.version === versionOf(result.copy!, '');
  if (isInSync) Object.assign(last, { id, version: result.version });
  const hasDrifted = (!code && !isInSync) || undefined;
  return { code, message, copy: result.copy, hasDrifted, wrote: isAdopted ? 'adopt' : undefined };
}

async function scale({ ctx, copy }: Step, seen: UnknownObject, replicas: number | undefined) {
  const { uid } = seen.metadata;
  if (replicas === undefined || replicas === at(seen, 'spec', 'replicas')) return seen;
  if (mustDelayRepair(ctx, uid)) return seen;
  countRepair(ctx, uid);
  return copy.scale(seen, replicas);
}

async function remove(step: Step, seen: UnknownObject, order: DeleteOrder) {
  const { copy } = step;
  if (seen.metadata.deletionTimestamp || seen.metadata.uid !== order.uid) return { copy: seen };
  const findings = await inspect(step, seen, order);
  if (!isDeepStrictEqual(copyOf(findings), order.findings)) return { copy: seen, findings };
  const challenge = challengeFor(step.ctx, step.record.spec);
  if (challenge) return { copy: seen, findings, challenge };
  if (!(await isStanding(step))) return undefined;
  const { preconditions, ...options } = order.options ?? {};
  await copy.remove(seen, {
    ...options,
    preconditions: { uid: order.uid, ...(preconditions as Json) },
  });
  return { copy: await readManaged(copy), findings };
}

/** Whether the hub's API server still has this order. If it has another, that wakes the key. */
async function isStanding({ ctx, work }: Step): Promise<boolean> {
  const stored = work && (await ctx.cluster(hubName).live.get(Work, work.metadata));
  return stored !== undefined && isDeepStrictEqual(stored.spec, work?.spec);
}

/** Before a deletion, only what the hub decided on is looked at. */
async function inspect(step: Step, seen: UnknownObject, order: InspectOrder | DeleteOrder) {
  const wants = (part: keyof Findings): boolean =>
    order.order === 'Inspect' || part in order.findings;
  const findings: { -readonly [K in keyof Findings]: Findings[K] } = {};
  if (wants('contents')) {
    const failed = (error: unknown) => ({ code: 'RetrievalFailed', message: messageOf(error) });
    findings.contents = (await step.copy.whyContentsKeep(seen).catch(failed)) ?? {};
  }
  if (wants('orphans') && order.kinds) findings.orphans = await findOrphans(step, order.kinds);
  recheckContents(step.ctx, true);
  return findings;
}

/** The hub judges the copies that have a Work itself. */
async function findOrphans({ ctx, copy, settings }: Step, named: readonly WorkKind[]) {
  const contents = await copy
    .contentsOf(named.map((it) => kindOf(ctx, it, 'Namespaced')))
    .catch((error: unknown) => {
      throw new PropagationError('RetrievalFailed', error);
    });
  const orphans = [];
  for (const { kind, metadata } of contents) {
    if (orphans.length === maxOrphans) break;
    if (!isOrphanedCopy({ metadata }, undefined)) continue;
    const key = { namespace: settings.namespace, name: workNameOf(kind, metadata) };
    if (isManaged({ metadata }) && (await ctx.cluster(hubName).get(Work, key))) continue;
    orphans.push({ kind: kind.kind, name: metadata.name });
  }
  return orphans;
}

/** A copy with no status awaits one only if its kind has one, which only the member can tell. */
async function readHasStatus(ctx: BaseContext, kind: Resource, copy: UnknownObject) {
  if (computeStatus(copy, strictest).conditions[0]?.reason !== 'AwaitingFirstStatus')
    return undefined;
  const served = await ctx.kind({ group: kind.group, kind: kind.kind }).catch(noneIfNotInstalled);
  return served?.subresources.includes('status');
}

/** A refusal of a Secret may quote its values, so only its reason leaves the member. */
function messageFor(kind: Resource, { message, cause }: PropagationError): string {
  if (!isSecretKind(kind)) return message;
  const reason = cause instanceof ApiError ? ` with ${cause.code} ${cause.reason}` : '';
  return `the call for the Secret failed${reason}; the agent's log has the cause`;
}
