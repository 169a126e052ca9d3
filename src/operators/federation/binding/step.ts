// Decides what a run does for a template, and writes nothing. `kubeloop fed diff` runs it too, with
// only the members of the context that `admin/proposed-hub.ts` has.

import { Namespace } from '../../../api/core/v1.js';
import { type BaseContext, type ObjectKey, type UnknownObject } from '../../../index.js';
import { messageOf } from '../../shared.js';
import { PolicyBinding, type BindingSpec } from '../api/binding.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { systemNamespaces } from '../api/names.js';
import { PropagationPolicy, type AnyPropagationPolicy } from '../api/policy.js';
import { dependenciesOf } from '../policy/dependencies.js';
import { choosePolicy, isTemplate, overrideRulesFor } from '../policy/match.js';
import { identityOf } from '../rules/identity.js';
import { allowedBy, type NamespaceLimit } from '../rules/placement.js';
import { codes } from '../rules/status.js';
import type { Fault } from '../schedule/facts.js';
import { readMembers, type RegisteredMember } from '../sync/host-state.js';
import { readCopyIn } from '../sync/pulled-members.js';
import { isPreserved, overwrites, type Bound, type Dependent } from './bound-object.js';
import {
  readDependents,
  readFederated,
  readFederatedNamespace,
  readOverridePolicies,
  readPolicies,
  readRefusal,
} from './claims.js';
import { isAnyPreserved, withPolicies } from './dependents.js';
import { readNeededIn } from './needed-in.js';
import {
  bindingKeyOf,
  dependencyOf,
  keptIn,
  placementsOf,
  sortedOnce,
  unlessEmpty,
} from './record.js';
import { isNarrowed } from './removal-count.js';
import { refusersOf } from './schedule-failures.js';
import { readSchedule, type Scheduled } from './schedule-step.js';
import type { BindingSetup } from './setup.js';
import { isOwnRecord } from './store.js';
import { isInEndingNamespace, isRunOnce } from './unbind.js';

/** What a run has decided for a template. */
export interface Plan extends Omit<Bound, 'binding'> {
  readonly members: readonly RegisteredMember[];
  readonly key: ObjectKey;
  readonly stored: PolicyBinding | undefined;
  readonly spec: BindingSpec;
  readonly scheduled: Scheduled;
}

export type Step =
  /** Nothing asks for the template. */
  | { readonly action: 'none' }
  /** A member that matters is still connecting. */
  | ({ readonly action: 'wait' } & Pick<Plan, 'key' | 'stored' | 'spec'>)
  /** The copies of an earlier template of this name go first. */
  | { readonly action: 'unbind' }
  /** A federated object has the copies. */
  | {
      readonly action: 'yield';
      readonly stored: PolicyBinding | undefined;
      readonly isSelected: boolean;
      readonly message: string;
    }
  /** The binding goes. To release is to take the managed label off its copies first. */
  | {
      readonly action: 'drop' | 'release';
      readonly stored: PolicyBinding;
      readonly members: readonly RegisteredMember[];
    }
  /** The copies stay as they are. */
  | ({ readonly action: 'stop'; readonly fault: Fault; readonly isOwn: boolean } & Pick<
      Plan,
      'key' | 'stored' | 'spec'
    >)
  | { readonly action: 'propagate'; readonly plan: Plan };

/** What asks for a template to be propagated. */
interface Claim {
  readonly template: UnknownObject;
  readonly stored: PolicyBinding | undefined;
  readonly policy: AnyPropagationPolicy | undefined;
  readonly dependents: readonly Dependent[];
}

/** Finds a template's policy, and then its schedule. */
export async function readStep(
  setup: BindingSetup,
  template: UnknownObject,
  ctx: BaseContext,
): Promise<Step> {
  const claim = await readClaim(setup, template, ctx);
  const { stored, policy, dependents } = claim;
  const isAsked = policy !== undefined || dependents.length > 0;
  if (!stored && !isAsked) return { action: 'none' };
  const { metadata } = template;
  const [members, federated, federatedNamespace, overridePolicies] = await Promise.all([
    readMembers(setup, ctx),
    readFederated(ctx, setup, metadata),
    readFederatedNamespace(ctx, setup, metadata.namespace),
    readOverridePolicies(ctx, setup.type.target, template),
  ]);
  if (federated) {
    const message = `${federated.kind} ${metadata.name} places its copies, so no policy does`;
    return { action: 'yield', stored, isSelected: policy !== undefined, message };
  }
  if (stored && stored.spec.resource.uid !== metadata.uid && isRunOnce(setup)) {
    if (stored.status?.uid === stored.metadata.uid) return { action: 'unbind' };
  }
  if (stored?.metadata.deletionTimestamp) {
    if (await isInEndingNamespace(stored, ctx)) return { action: 'none' };
    return { action: isAsked ? 'drop' : 'release', stored, members };
  }

  const isOwn = stored !== undefined && (await isOwnRecord(ctx, setup, metadata, stored, members));
  const key = bindingKeyOf(setup.type.target, metadata, setup.namespace);
  const limit = limitOf(claim, federatedNamespace);
  const { rules: overrideRules, refusal } = overrideRulesFor(
    template,
    overridePolicies,
    setup.guardRefusal,
  );
  const spec = specOf(setup, { ...claim, members, isOwn }, federatedNamespace, ctx);
  const stop =
    whyStopped(claim, limit, (await readRefusal(ctx, setup, policy)) ?? refusal) ??
    faultInLimit(limit);
  if (stop) {
    // A binding that is made anew may have copies, which must not lose what they need.
    const { dependencies } = stored?.spec ?? spec;
    const kept = { ...spec, neededIn: stored?.spec.neededIn, dependencies };
    return { action: 'stop', key, stored, spec: kept, fault: stop, isOwn };
  }
  if (stored && !spec.policy && !spec.neededIn) {
    if (spec.preserve) return { action: 'release', stored, members };
    if (!spec.placedOn) return { action: 'drop', stored, members };
  }
  if (!stored && !spec.policy && !spec.neededIn) return { action: 'none' };

  const barred = await readBarred(members, limit, ctx);
  const scheduled: Scheduled | undefined = policy
    ? await readSchedule(
        {
          setup,
          template,
          policy,
          overrideRules,
          previous: stored?.spec.schedule,
          refusers: refusersOf(stored?.status),
          startsOverwriting: spec.overwrite === true && !stored?.spec.overwrite,
          members,
          barred,
          replicasPath: setup.replicasPath,
          copyIn: (name) =>
            readCopyIn(
              ctx,
              setup,
              members.find((it) => it.name === name)!,
              metadata,
            ),
        },
        ctx,
      )
    : { schedule: spec.schedule, notChosen: [] };
  if (!scheduled) return { action: 'wait', key, stored, spec };
  const { schedule } = scheduled;
  const isEdited = isNarrowed(spec.schedule, schedule, { policy, limit }, members);
  const wanted = {
    ...spec,
    schedule,
    placedOn: isOwn ? spec.placedOn : undefined,
    formerPolicy: spec.formerPolicy ?? (isEdited ? spec.policy : undefined),
  };
  const plan = {
    template,
    policy,
    dependents,
    overrideRules,
    limit,
    members,
    key,
    stored,
    spec: wanted,
    scheduled,
  };
  return { action: 'propagate', plan };
}

/** The members on record, with those that this run may write. */
export function recordBefore({ spec, members, limit }: Plan): Map<string, string> {
  const placed = new Set([
    ...spec.schedule.clusters.map((it) => it.name),
    ...(spec.neededIn ?? []),
  ]);
  const placements = new Map(placementsOf(spec));
  for (const { name, cluster, state } of allowedBy(limit, members))
    if (placed.has(name) && state !== 'disabled') placements.set(name, cluster.metadata.uid);
  return placements;
}

async function readClaim(
  setup: BindingSetup,
  template: UnknownObject,
  ctx: BaseContext,
): Promise<Claim> {
  const { target } = setup.type;
  const isAllowed = isTemplate(template, setup.namespace);
  const [stored, policies, dependents] = await Promise.all([
    ctx.get(PolicyBinding, bindingKeyOf(target, template.metadata, setup.namespace)),
    isAllowed ? readPolicies(ctx, target, template) : [],
    isAllowed ? readDependents(ctx, target, template.metadata) : [],
  ]);
  const policy = choosePolicy(template, policies, stored?.spec.policy);
  return { template, stored, policy, dependents: await withPolicies(ctx, dependents) };
}

/**
 * A tenant's policy reaches only where an administrator has federated its namespace. `default` is in
 * every cluster and is no tenant's, so it needs no FederatedNamespace, though one limits it.
 */
function limitOf(
  { policy }: Claim,
  federatedNamespace: FederatedObject | undefined,
): NamespaceLimit {
  if (federatedNamespace) return federatedNamespace;
  const isTenants =
    policy?.kind === PropagationPolicy.kind && policy.metadata.namespace !== 'default';
  return isTenants ? 'nowhere' : 'anywhere';
}

/** Why the copies must stay as they are, if they must. */
function whyStopped(
  { template, stored, policy, dependents }: Claim,
  limit: NamespaceLimit,
  refusal: string | undefined,
): Fault | undefined {
  if (!policy && stored?.spec.policy && dependents.length === 0) {
    const message = `No policy selects ${template.kind} ${template.metadata.name} any more, so its copies stay as they are. Deleting it deletes them; to keep them, delete PolicyBinding ${stored.metadata.name} first`;
    return { reason: 'NoPolicy', message };
  }
  if (refusal) return { reason: 'PolicyRefused', message: refusal };
  if (limit !== 'nowhere') return undefined;
  const { namespace } = template.metadata;
  const message = `Namespace ${namespace} is allowed in no member; an administrator allows it with: kubeloop fed federate namespace ${namespace}`;
  return { reason: codes.notFederated, message };
}

function faultInLimit(limit: NamespaceLimit): Fault | undefined {
  if (typeof limit === 'string') return undefined;
  try {
    allowedBy(limit, []);
    return undefined;
  } catch (error) {
    const message = `FederatedNamespace ${limit.metadata.name}: ${messageOf(error)}`;
    return { reason: 'ComputePlacementFailed', message };
  }
}

/** The binding's spec, with the schedule and the record that it had. */
function specOf(
  setup: BindingSetup,
  claim: Claim & { readonly members: readonly RegisteredMember[]; readonly isOwn: boolean },
  federatedNamespace: FederatedObject | undefined,
  ctx: BaseContext,
): BindingSpec {
  const { template, stored, policy, dependents } = claim;
  const { group, kind } = setup.type.target;
  const { name, uid } = template.metadata;
  const before = stored?.spec;
  const reference = policy && { kind: policy.kind, name: policy.metadata.name };
  const isTakenOver =
    reference &&
    before?.policy &&
    (before.policy.kind !== reference.kind || before.policy.name !== reference.name);
  // A Namespace that is only there for its contents is made where it is missing, and never removed.
  const isContainer = !policy && isNamespaceKind(setup.type.target);
  // A policy may be deleted before its templates, so its wish outlasts it, as the last workload's does.
  const isLastWish = !policy && (before?.policy !== undefined || dependents.length === 0);
  const inheritsPreserve =
    isAnyPreserved(dependents) || keptIn(stored).length > 0 || (isLastWish && before?.preserve);
  // An annotation on a workload says nothing of its author's right to change this object.
  const deciding = policy
    ? [policy]
    : dependents.filter((it) => it.binding.spec.overwrite).map((it) => it.policy);
  const byPolicy = deciding.some((it) => it?.spec.conflictResolution === 'Overwrite');
  return {
    resource: { group, kind, name, uid, crdUid: setup.crdUid },
    policy: reference ?? before?.policy,
    formerPolicy: isTakenOver ? before.policy : before?.formerPolicy,
    schedule: before?.schedule ?? { clusters: [] },
    neededIn: unlessEmpty(readNeededIn(claim, isContainer, ctx)),
    placedOn: before?.placedOn,
    dependencies: unlessEmpty(dependenciesIn(setup, claim, federatedNamespace)),
    formerDependencies: unlessEmpty(formerDependenciesIn(claim)),
    preserve: isContainer || isPreserved(policy, template) || inheritsPreserve || undefined,
    overwrite: (!isContainer && overwrites(template, byPolicy)) || undefined,
  };
}

/** What the template needs in its members. */
function dependenciesIn(
  setup: BindingSetup,
  { template, policy }: Claim,
  federatedNamespace: FederatedObject | undefined,
): string[] {
  const { namespace } = template.metadata;
  const isMade =
    !namespace || federatedNamespace || systemNamespaces(setup.namespace).includes(namespace);
  return sortedOnce([
    ...(policy?.spec.propagateDeps ? dependenciesOf(template) : []).map((it) =>
      dependencyOf(it, it.name),
    ),
    ...(isMade || !policy ? [] : [dependencyOf(Namespace, namespace)]),
  ]);
}

function formerDependenciesIn({ template, policy, stored }: Claim): string[] {
  const { dependencies = [], formerDependencies = [] } = stored?.spec ?? {};
  if (!policy) return [...formerDependencies];
  const before = [...dependencies, ...formerDependencies];
  if (policy.spec.propagateDeps || before.length === 0) return [];
  const named = dependenciesOf(template).map((it) => dependencyOf(it, it.name));
  return sortedOnce(named.filter((it) => before.includes(it)));
}

/** The members that no policy may choose, with the reasons. */
async function readBarred(
  members: readonly RegisteredMember[],
  limit: NamespaceLimit,
  ctx: BaseContext,
): Promise<Map<string, string>> {
  const hub = (await ctx.get(Namespace, 'kube-system'))?.metadata.uid;
  const allowed = new Set(allowedBy(limit, members));
  const barred = new Map<string, string>();
  for (const member of members) {
    // A copy there would have the template's own name.
    if (hub && identityOf(member.cluster) === hub) barred.set(member.name, 'it is the hub');
    else if (!allowed.has(member)) barred.set(member.name, 'the namespace is not allowed there');
  }
  return barred;
}
