import { Namespace } from '../../../api/core/v1.js';
import { defineState, type Context, type UnknownObject } from '../../../index.js';
import { PolicyBinding, type BindingSpec } from '../api/binding.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { systemNamespaces } from '../api/names.js';
import { PropagationPolicy, type AnyPropagationPolicy } from '../api/policy.js';
import { dependenciesOf } from '../policy/dependencies.js';
import { choosePolicy, isTemplate, overrideRulesFor } from '../policy/match.js';
import { identityOf } from '../rules/identity.js';
import { allowedBy, type NamespaceLimit } from '../rules/placement.js';
import { codes } from '../rules/status.js';
import { readMembers, type RegisteredMember } from '../sync/host-state.js';
import type { JobEndings } from '../sync/job-runs.js';
import { readCopyIn, suspendOrders } from '../sync/pulled-members.js';
import { recorderOf } from '../sync/report.js';
import { isPreserved, overwrites } from './bound-object.js';
import {
  readDependents,
  readFederated,
  readFederatedNamespace,
  readOverridePolicies,
  readPolicies,
  readPolicy,
  readRefusal,
} from './claims.js';
import { propagateBound } from './propagate.js';
import { bindingKeyOf, dependencyOf, sortedOnce, unlessEmpty } from './record.js';
import { readSchedule, type Scheduled } from './schedule-step.js';
import type { BindingSetup } from './setup.js';
import {
  dropBinding,
  isNewFault,
  isOwnRecord,
  writeSpec,
  writeStopped,
  type Fault,
} from './store.js';
import { isInEndingNamespace, isRunOnce, release, unbind } from './unbind.js';

type Ctx = Context<UnknownObject>;

/** What asks for a template to be propagated. */
interface Claim {
  readonly template: UnknownObject;
  readonly stored: PolicyBinding | undefined;
  readonly policy: AnyPropagationPolicy | undefined;
  /** The bindings of the objects that need it. */
  readonly dependents: readonly PolicyBinding[];
  /** Whether the policy of one of those overwrites. */
  readonly inheritsOverwrite: boolean;
}

/** One run for a template: its policy, its schedule, and then its copies. */
export async function bind(
  setup: BindingSetup,
  template: UnknownObject,
  ctx: Ctx,
  endings: JobEndings | undefined,
): Promise<void> {
  const claim = await readClaim(setup, template, ctx);
  const { stored, policy, dependents } = claim;
  const isAsked = policy !== undefined || dependents.length > 0;
  if (!stored && !isAsked) return;
  const { metadata } = template;
  const [members, federated, federatedNamespace, overridePolicies] = await Promise.all([
    readMembers(setup, ctx),
    readFederated(ctx, setup, metadata),
    readFederatedNamespace(ctx, setup, metadata.namespace),
    readOverridePolicies(ctx, setup.type.target, template),
  ]);
  const record = recorderOf(setup.type, ctx);
  if (federated) {
    const message = `${federated.kind} ${metadata.name} places its copies, so no policy does`;
    if (policy) record('Normal', 'Federated', message);
    return stored && dropBinding(ctx, stored);
  }
  if (stored && stored.spec.resource.uid !== metadata.uid && isRunOnce(setup)) {
    if (stored.status?.uid === stored.metadata.uid) return unbind(setup, metadata, ctx);
  }
  if (stored?.metadata.deletionTimestamp) {
    if (await isInEndingNamespace(stored, ctx)) return;
    return isAsked ? dropBinding(ctx, stored) : release(setup, metadata, stored, members, ctx);
  }

  const isOwn = stored !== undefined && (await isOwnRecord(ctx, setup, metadata, stored, members));
  const key = bindingKeyOf(setup.type.target, metadata, setup.namespace);
  const limit = limitOf(claim, federatedNamespace);
  const { rules: overrideRules, refusal } = overrideRulesFor(
    template,
    overridePolicies,
    setup.guardRefusal,
  );
  const spec = specOf(setup, claim, federatedNamespace, ctx);
  const stop = whyStopped(claim, limit, (await readRefusal(ctx, setup, policy)) ?? refusal);
  if (stop) {
    if (isNewFault(stored, stop)) record('Warning', stop.reason, stop.message);
    const { neededIn, dependencies } = stored?.spec ?? {};
    const binding = await writeSpec(ctx, key, stored, { ...spec, neededIn, dependencies });
    await suspendOrders(setup, metadata, ctx);
    return writeStopped(ctx, binding, stop, isOwn || !stored ? binding.metadata.uid : undefined);
  }
  if (stored && !spec.policy && !spec.neededIn) {
    if (spec.preserve) return release(setup, metadata, stored, members, ctx);
    if (!spec.placedOn) return dropBinding(ctx, stored);
  }
  if (!stored && !spec.policy && !spec.neededIn) return;

  const barred = await readBarred(members, limit, ctx);
  const scheduled: Scheduled | undefined = policy
    ? await readSchedule(
        {
          setup,
          template,
          policy,
          previous: stored?.spec.schedule,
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
  if (!scheduled) return;
  const { schedule, fault } = scheduled;
  if (fault && isNewFault(stored, fault))
    record(fault.reason === 'Moving' ? 'Normal' : 'Warning', fault.reason, fault.message);
  const wanted = { ...spec, schedule, placedOn: isOwn ? spec.placedOn : undefined };
  const plan = {
    template,
    policy,
    overrideRules,
    limit,
    members,
    key,
    stored,
    spec: wanted,
    scheduled,
  };
  await propagateBound(setup, plan, ctx, endings);
}

async function readClaim(setup: BindingSetup, template: UnknownObject, ctx: Ctx): Promise<Claim> {
  const { target } = setup.type;
  const isAllowed = isTemplate(template, setup.namespace);
  const [stored, policies, dependents] = await Promise.all([
    ctx.get(PolicyBinding, bindingKeyOf(target, template.metadata, setup.namespace)),
    isAllowed ? readPolicies(ctx, target, template) : [],
    isAllowed ? readDependents(ctx, target, template) : [],
  ]);
  const policy = choosePolicy(template, policies, stored?.spec.policy);
  // An annotation on a workload says nothing of its author's right to change this object.
  const theirs = await Promise.all(
    dependents
      .filter(({ spec }) => spec.overwrite)
      .map(({ metadata, spec }) => readPolicy(ctx, metadata.namespace, spec.policy)),
  );
  const inheritsOverwrite = theirs.some((it) => it?.spec.conflictResolution === 'Overwrite');
  return { template, stored, policy, dependents, inheritsOverwrite };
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

/** The binding's spec, with the schedule and the record that it had. */
function specOf(
  setup: BindingSetup,
  claim: Claim,
  federatedNamespace: FederatedObject | undefined,
  ctx: Ctx,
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
  const inheritsPreserve =
    dependents.length > 0
      ? dependents.some((it) => it.spec.preserve)
      : !policy && before?.preserve === true;
  const byPolicy = policy
    ? policy.spec.conflictResolution === 'Overwrite'
    : claim.inheritsOverwrite;
  return {
    resource: { group, kind, name, uid, crdUid: setup.crdUid },
    policy: reference ?? before?.policy,
    formerPolicy: isTakenOver ? before.policy : before?.formerPolicy,
    schedule: before?.schedule ?? { clusters: [] },
    neededIn: unlessEmpty(neededIn(claim, isContainer, ctx)),
    placedOn: before?.placedOn,
    dependencies: unlessEmpty(dependenciesIn(setup, claim, federatedNamespace)),
    preserve: isContainer || isPreserved(policy, template) || inheritsPreserve || undefined,
    overwrite: (!isContainer && overwrites(template, byPolicy)) || undefined,
  };
}

/** A workload's binding may be missing for a moment, as when someone has deleted it. */
const unneededGraceMs = 3000;

const unneeded = defineState('object', (): { since?: number } => ({}));

/** The members in which a dependent has a copy, or had one a moment ago. */
function neededIn({ stored, dependents }: Claim, isSticky: boolean, ctx: Ctx): string[] {
  const now = new Set(dependents.flatMap(({ spec }) => spec.placedOn?.map((it) => it.name) ?? []));
  const before = stored?.spec.neededIn ?? [];
  if (isSticky) return sortedOnce([...now, ...before]);
  const state = ctx.state(unneeded);
  const time = ctx.now().getTime();
  state.since = before.every((it) => now.has(it)) ? undefined : (state.since ?? time);
  const left = state.since === undefined ? 0 : state.since + unneededGraceMs - time;
  if (left > 0) ctx.requeueAfter(left);
  return sortedOnce(left > 0 ? [...now, ...before] : now);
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

/** The members that no policy may choose, with the reasons. */
async function readBarred(
  members: readonly RegisteredMember[],
  limit: NamespaceLimit,
  ctx: Ctx,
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
