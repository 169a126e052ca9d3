// What the members would get of plain objects, by the steps that `forecast.ts` foresees.

import { isForbidden, type UnknownObject } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind } from '../api/federated.js';
import { ClusterPropagationPolicy, PropagationPolicy } from '../api/policy.js';
import { boundObjectOf, pauseOf } from '../binding/bound-object.js';
import { readFederated } from '../binding/claims.js';
import { placementsOf, sortedOnce } from '../binding/record.js';
import { countDue } from '../binding/removal-count.js';
import { withAdoption, type BindingSetup } from '../binding/setup.js';
import type { Plan, Step } from '../binding/step.js';
import { isEnforced } from '../control/policy-guard.js';
import { isTemplate } from '../policy/match.js';
import { rightsGuard } from '../policy/rights-guard.js';
import { readConfig } from '../reads.js';
import { jobRunsIn } from '../rules/jobs.js';
import { builderOf } from '../rules/object-builder.js';
import { place } from '../rules/placement.js';
import { confirmedMembers } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import {
  asError,
  diffMembers,
  type MemberDiff,
  type ObjectDiff,
  type Propagation,
  type Wish,
} from './diff-members.js';
import { isHeldForContents } from './diff-removal.js';
import type { Scope } from './diff-scope.js';
import { subjectOf } from './host.js';
import { forecastAll, settledBindingOf, type Fleet, type Forecast } from './forecast.js';
import type { ProposedHub } from './proposed-hub.js';

/** The size of the change that each removal is part of, as {@link countDue} gives it. */
type Sizes = ReturnType<typeof countDue>;

export async function* diffPlain(
  hub: ProposedHub,
  fleet: Fleet,
  scope: Scope,
): AsyncGenerator<ObjectDiff> {
  if (scope.candidates.length === 0) return;
  // Every object asks for its own binding.
  const stored = await hub.list(PolicyBinding);
  const forecasts = await forecastAll(hub, fleet, scope);
  const sizes = await countRemovals(hub, fleet, stored, forecasts);
  await warnIfUnguarded(hub, forecasts);
  for (const forecast of forecasts.filter(scope.isShown)) {
    const { kind, template, setup, step, isGiven } = forecast;
    if (!isGiven && (step.action === 'none' || step.action === 'yield')) continue;
    const propagation: Propagation =
      step.action === 'propagate'
        ? await diffPlan(hub, fleet, setup, step.plan, sizes).catch(asError)
        : await withoutPlan(hub, step, template, setup);
    yield { subject: subjectOf(kind, template.metadata), ...propagation };
  }
}

/** An operator that may create the guard does so when it starts, so the preview goes on without it. */
async function warnIfUnguarded(
  { host }: ProposedHub,
  forecasts: readonly Forecast[],
): Promise<void> {
  if (!forecasts.some(({ step }) => 'plan' in step && step.plan.policy?.metadata.namespace)) return;
  if (await isEnforced(host.client, rightsGuard).catch(isForbidden)) return;
  host.progress.warning(
    `namespaced policies are refused until the host has the ValidatingAdmissionPolicy ${rightsGuard.policy.metadata.name}; kubeloop manifests federation -- --policies prints it`,
  );
}

async function countRemovals(
  hub: ProposedHub,
  { types }: Fleet,
  stored: readonly PolicyBinding[],
  forecasts: readonly Forecast[],
): Promise<Sizes> {
  const limitKind = types.find(({ target }) => isNamespaceKind(target))?.federated;
  const [clusters, limits, ...policies] = await Promise.all([
    hub.list(KubeFedCluster, { namespace: hub.host.namespace }),
    limitKind ? hub.list(limitKind) : [],
    hub.list(PropagationPolicy),
    hub.list(ClusterPropagationPolicy),
  ]);
  const specs = new Map(
    forecasts.flatMap(({ step }) =>
      step.action === 'propagate' ? [[step.plan.stored, step.plan.spec] as const] : [],
    ),
  );
  const bindings = stored.map((it) => ({ ...it, spec: specs.get(it) ?? it.spec }));
  return countDue(bindings, policies.flat(), limits, clusters);
}

async function withoutPlan(
  hub: ProposedHub,
  step: Exclude<Step, { action: 'propagate' }>,
  template: UnknownObject,
  setup: BindingSetup,
): Promise<Propagation> {
  const not = (message: string): Propagation => ({ result: 'notPropagated', message });
  const federated = await hub.run((ctx) => readFederated(ctx, setup, template.metadata));
  if (federated) return not(`its copies come from ${subjectOf(federated, federated.metadata)}`);
  switch (step.action) {
    case 'stop':
      return step.fault.reason === 'PolicyRefused'
        ? { result: 'error', message: step.fault.message }
        : not(step.fault.message);
    case 'release':
      return not('nothing places it any more; its copies stay, without the managed label');
    case 'wait':
      return not('a member that has just joined has not answered yet; try again');
    case 'unbind':
      return not('the copies of an earlier object of this name are deleted first');
    default:
      return not(
        isTemplate(template, setup.namespace)
          ? 'no policy selects it, and no workload needs it'
          : 'it belongs to the host itself, and no policy can select it',
      );
  }
}

async function diffPlan(
  hub: ProposedHub,
  { members, maxRemovals }: Fleet,
  common: BindingSetup,
  plan: Plan,
  sizes: Sizes,
): Promise<Propagation> {
  const { type, settings, replicasPath } = withAdoption(common, plan.spec.overwrite);
  const bound = { ...plan, binding: settledBindingOf(plan) };
  const { metadata } = bound.binding;
  const object = boundObjectOf(bound, replicasPath);
  const placed = place(object, plan.limit, members);
  const recorded = placementsOf(plan.spec);
  const leaving = plan.members
    .filter(({ name, cluster }) => !placed.has(name) && recorded.get(name) === cluster.metadata.uid)
    .map(({ name }) => name);
  const removal: Wish['removal'] = async (name, found) => {
    if (!leaving.includes(name)) return 'keep';
    if (confirmedMembers(metadata).includes(name)) return 'delete';
    const entry = plan.stored?.status?.clusters?.find((it) => it.name === name);
    const size = Math.max(leaving.length, sizes.get(`${metadata.uid} ${name}`) ?? 0);
    if (entry?.status === codes.massHeld || size > maxRemovals) return 'hold';
    return (await isHeldForContents(type.target, name, found)) ? 'hold' : 'delete';
  };
  const intent = { builder: builderOf(type, object), settings, hostNamespaceUid: undefined };
  const known = { inherited: new Map(), jobs: jobRunsIn(metadata) };
  const diffs = await diffMembers(
    hub.host,
    { type, object, intent, recorded: known, placed, removal },
    members,
  );

  const config = await hub.run((ctx) => readConfig(ctx, common));
  const pauses = plan.members.flatMap(({ name, cluster }) => {
    const cause = (placed.has(name) || leaving.includes(name)) && pauseOf(bound, cluster, config);
    return cause ? `${name}: nothing is written while ${cause}` : [];
  });
  const strangers = sortedOnce(
    clusterNamesIn([plan.policy?.spec, plan.overrideRules.map((it) => it.targetCluster)]),
  )
    .filter((name) => !members.some((member) => member.name === name))
    .map((name) => `${name}: is no member, and is ignored`);
  const { fault } = plan.scheduled;
  return {
    result: 'propagated',
    warnings: [...(fault ? [`${fault.reason}: ${fault.message}`] : []), ...strangers, ...pauses],
    members: diffs.map((it) => ({ ...it, diff: forPolicy(it.name, it.diff, plan, type) })),
  };
}

/** The names in every affinity, weight and suspension within a part of a policy. */
function clusterNamesIn(part: unknown): string[] {
  if (typeof part !== 'object' || part === null) return [];
  return Object.entries(part).flatMap(([field, value]) =>
    field === 'clusterNames' || field === 'exclude' ? (value as string[]) : clusterNamesIn(value),
  );
}

function forPolicy(member: string, diff: MemberDiff, plan: Plan, type: FederatedType): MemberDiff {
  if (diff.action === 'notPlaced') {
    const reason = plan.scheduled.notChosen.find((it) => it.clusters.includes(member))?.reason;
    return { ...diff, reason };
  }
  if (diff.action !== 'blocked' || diff.code !== codes.exists || plan.spec.overwrite) return diff;
  // A Namespace that is only needed may well be there.
  if (!plan.policy && isNamespaceKind(type.target)) return { action: 'unchanged' };
  return { ...diff, fix: 'to take it over, set conflictResolution: Overwrite in the policy' };
}
