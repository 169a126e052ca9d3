import { defineState, type Context, type UnknownObject } from '../../../index.js';
import { PolicyBinding, type BindingEntry } from '../api/binding.js';
import { isNamespaceKind } from '../api/federated.js';
import { readConfig } from '../reads.js';
import { needsManagedFields } from '../rules/assigned.js';
import { at, byText } from '../rules/json.js';
import { isSecretKind } from '../rules/kinds.js';
import { placementsAfter } from '../rules/records.js';
import { codes, healthOf, reasonOf } from '../rules/status.js';
import { dropSpentConfirmations } from '../sync/confirmations.js';
import { judgeEachCopy } from '../sync/copy-health.js';
import { memberStates } from '../sync/host-state.js';
import { Inheritance } from '../sync/inheritance.js';
import { JobRuns, type JobEndings } from '../sync/job-runs.js';
import { reportOutcomes } from '../sync/report.js';
import { syncCopies } from '../sync/sync-copies.js';
import type { MemberSyncResult } from '../sync/sync-member.js';
import { boundObjectOf, pauseOf, type Bound } from './bound-object.js';
import {
  overridesVersionOf,
  placedOnOf,
  recordedVersionsOf,
  sortedOnce,
  templateVersionOf,
  unlessEmpty,
  verdictOf,
} from './record.js';
import { refusersOf } from './schedule-failures.js';
import { withAdoption, type BindingSetup } from './setup.js';
import { bindingSource } from './source.js';
import { recordBefore, type Plan } from './step.js';
import { dropBinding, writeSpec, writeStatus } from './store.js';
import { copyStatesOf, writeSummedStatus } from './summed-status.js';

type Ctx = Context<UnknownObject>;

/** Stores the schedule with the record, syncs the copies, and then writes the binding's status. */
export async function propagateBound(
  common: BindingSetup,
  plan: Plan,
  ctx: Ctx,
  endings: JobEndings | undefined,
): Promise<void> {
  const { template, policy, dependents, overrideRules, limit, members, key, scheduled } = plan;
  const setup = withAdoption(common, plan.spec.overwrite);
  const config = await readConfig(ctx, setup);
  const placements = recordBefore(plan);
  // What an earlier template needed stays until every copy is healthy without it.
  const dependencies = [plan.spec, plan.stored?.spec].flatMap((it) => it?.dependencies ?? []);
  const spec = {
    ...plan.spec,
    placedOn: placedOnOf(placements),
    dependencies: unlessEmpty(sortedOnce(dependencies)),
  };
  const binding = await writeSpec(ctx, key, plan.stored, spec);

  const bound = { template, policy, dependents, overrideRules, limit, binding };
  const object = boundObjectOf(
    { ...bound, template: await readWhole(setup, template, ctx) },
    setup.replicasPath,
  );
  const hashes = {
    templateVersion: templateVersionOf(template),
    overridesVersion: overridesVersionOf(overrideRules),
  };
  const known = { limit, hashes, versions: recordedVersionsOf(binding), placements };
  const states = memberStates(object, members, known, (it) => pauseOf(bound, it, config));
  const run = {
    setup,
    object,
    source: bindingSource(setup, bound, members, ctx),
    ctx,
    hostNamespaceUid: undefined,
    inheritance: new Inheritance(new Map(), ctx),
    jobs: endings && new JobRuns(object, ctx, endings),
  };
  const synced = await syncCopies(run, { ...known, members: states, hostNamespace: undefined });
  // A Namespace that is only needed for its contents may well be the member's own.
  const isContainer = !policy && isNamespaceKind(setup.type.target);
  const present = isContainer ? synced.filter(({ code }) => code === codes.exists) : [];
  const outcomes = synced.filter((it) => !present.includes(it)).map((it) => forPolicy(bound, it));
  reportOutcomes(setup.type, object, outcomes.map(withoutRoutineWrites), ctx);
  // Its failure must not keep the status from being written.
  const dropping = dropSpentConfirmations(run, outcomes);
  await Promise.allSettled([dropping]);

  const health = await judgeEachCopy(setup, outcomes, ctx);
  const entries = outcomes
    .map((it) => (isSecretKind(setup.type.target) ? withoutReply(it) : it))
    .flatMap((it) => entryOf(it, health.get(it.member.name), binding));
  const message = 'The member has its own, which is all that the contents need';
  const clusters = [
    ...entries,
    ...present.map(({ member: { name }, code }) => ({ name, status: code, message })),
  ].sort((a, b) => byText(a.name, b.name));
  const isConnecting = states.some((it) => it.isPlaced && it.state === 'connecting');
  const reason = reasonOf(entries) ?? (health.size === 0 ? scheduled.fault?.reason : undefined);
  // The engine may have annotated the binding.
  const latest = await ctx.get(PolicyBinding, key);
  if (latest?.metadata.uid !== binding.metadata.uid) return;
  const hasLeft = outcomes.every(({ member, version }) => member.isPlaced || version === undefined);
  const isMoving = spec.schedule.clusters.some((it) => it.leaving);
  const placedOn = placedOnOf(placementsAfter(placements, synced));
  if (!spec.policy && !spec.neededIn && !placedOn) return dropBinding(ctx, latest);
  const healthy = healthOf([...health.values(), ...present.map(() => 'Current')]);
  const isSettled = !reason && healthy.status === 'True';
  const after = await writeSpec(ctx, key, latest, {
    ...spec,
    placedOn,
    dependencies: isSettled && policy ? plan.spec.dependencies : spec.dependencies,
    formerPolicy: hasLeft && !isMoving ? undefined : spec.formerPolicy,
  });
  // The next run schedules by the refusals, and a status wakes nothing.
  if (refusersOf({ clusters }).some((it) => !refusersOf(binding.status).includes(it)))
    ctx.requeueAfter(0);
  const notChosen = unlessEmpty(scheduled.notChosen);
  await writeStatus(ctx, after, { uid: after.metadata.uid, ...hashes, clusters, notChosen }, [
    verdictOf('Scheduled', scheduled.fault),
    verdictOf('Propagation', reason ? { reason } : undefined),
    ...(isConnecting ? [] : [{ type: 'Healthy', ...healthy }]),
  ]);
  if (setup.aggregatesStatus && !isConnecting)
    await writeSummedStatus(template, copyStatesOf(outcomes, health), !scheduled.fault, ctx);
  await dropping;
}

const lastWhole = defineState('object', (): { template?: UnknownObject } => ({}));

/** Only `managedFields` tell a value that the author chose, such as a node port, from one that the hub assigned. */
async function readWhole(
  { type }: BindingSetup,
  template: UnknownObject,
  ctx: Ctx,
): Promise<UnknownObject> {
  if (!needsManagedFields(template)) return template;
  const last = ctx.state(lastWhole);
  const { resourceVersion } = template.metadata;
  if (last.template?.metadata.resourceVersion !== resourceVersion)
    last.template = await ctx.live.get(type.target, template.metadata);
  return last.template ?? template;
}

/** Says how a policy takes an object over. */
function forPolicy({ template, binding }: Bound, outcome: MemberSyncResult): MemberSyncResult {
  if (outcome.code !== codes.exists || binding.spec.overwrite) return outcome;
  const message = `${template.kind} ${template.metadata.name} exists in cluster "${outcome.member.name}"; to take it over, set conflictResolution: Overwrite in the policy`;
  return { ...outcome, message };
}

/** The binding shows every copy, and an Event for each would be a third of the hub's writes. */
function withoutRoutineWrites(outcome: MemberSyncResult): MemberSyncResult {
  return { ...outcome, done: outcome.done.filter((it) => it !== 'create' && it !== 'update') };
}

/** A member's admission may quote the values that it refuses. Events are redacted, and a status is not. */
function withoutReply(outcome: MemberSyncResult): MemberSyncResult {
  if (!outcome.code?.endsWith('Failed') || outcome.code === 'ApplyOverridesFailed') return outcome;
  return { ...outcome, message: "The cause is in the Secret's Events" };
}

function entryOf(
  { member, code, message, version, copy }: MemberSyncResult,
  health: string | undefined,
  { status }: PolicyBinding,
): BindingEntry[] {
  if (!member.isPlaced && !code) return [];
  const { name } = member;
  const before = status?.clusters?.find((it) => it.name === name);
  // A restart must not change what is shown of a member that has not answered yet.
  if (member.state === 'connecting' && before && before.status === code)
    return [{ ...before, version }];
  const ready = at(copy, 'status', 'readyReplicas');
  const readyReplicas = typeof ready === 'number' ? ready : undefined;
  return [{ name, status: code, message, health, readyReplicas, version }];
}
