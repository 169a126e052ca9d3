// What the binding controller would do with plain objects. Its own `readStep` decides that, on the
// hub as it would be, and each binding that results is put there for the objects that follow it.

import { Namespace } from '../../../api/core/v1.js';
import type { Resource } from '../../../index.js';
import { keyOf } from '../../shared.js';
import { PolicyBinding, type BindingSpec } from '../api/binding.js';
import { isNamespaceKind, isSameKind, typeNameOf } from '../api/federated.js';
import type { Schedule } from '../api/schedule.js';
import { placedOnOf } from '../binding/record.js';
import { replicasPathOf } from '../binding/schedule-replicas.js';
import { bindingSetupOf, type BindingSetup } from '../binding/setup.js';
import { readStep, recordBefore, type Plan, type Step } from '../binding/step.js';
import { dependencyKinds } from '../policy/dependencies.js';
import type { Settings } from '../rules/config.js';
import { kindKeyOf } from '../rules/kinds.js';
import type { FederatedType } from '../rules/type-config.js';
import { podSpecOf } from '../rules/pod-spec.js';
import type { Candidate, Scope } from './diff-scope.js';
import type { MemberAccess } from './host.js';
import type { ProposedHub } from './proposed-hub.js';

export interface Fleet {
  readonly settings: Settings;
  readonly types: readonly FederatedType[];
  readonly members: readonly MemberAccess[];
  readonly maxRemovals: number;
}

export interface Forecast extends Candidate {
  readonly setup: BindingSetup;
  readonly step: Step;
}

/** An object is placed by the bindings of the rounds before its own. */
const rounds = ['workloads', 'others', 'dependencies', 'namespaces'] as const;

export async function forecastAll(
  hub: ProposedHub,
  fleet: Fleet,
  scope: Scope,
): Promise<Forecast[]> {
  const { namespace } = hub.host;
  const setups = new Map<Resource, BindingSetup>();
  const due = new Map<string, Omit<Forecast, 'step'>>();
  const add = async (candidate: Candidate): Promise<void> => {
    const { kind, template } = candidate;
    if (!setups.has(kind)) {
      const replicasPath = await hub.run((ctx) => replicasPathOf(ctx, kind));
      const inputs = { ...fleet, namespace, replicasPath, crdUid: undefined };
      setups.set(kind, bindingSetupOf(kind, inputs));
    }
    const id = `${typeNameOf(kind)} ${keyOf(template.metadata)}`;
    if (!due.has(id)) due.set(id, { ...candidate, setup: setups.get(kind)! });
  };
  for (const candidate of scope.candidates) await add(candidate);

  const forecasts: Forecast[] = [];
  for (const round of rounds) {
    const plans: Plan[] = [];
    for (const it of [...due.values()].filter((it) => roundOf(it) === round)) {
      const step = await hub.run((ctx) => readStep(it.setup, it.template, ctx));
      forecasts.push({ ...it, step });
      if (step.action === 'propagate') plans.push(step.plan);
    }
    for (const plan of plans) {
      hub.put(PolicyBinding, settledBindingOf(plan));
      for (const follower of await readFollowers(hub, plan, scope.followers)) await add(follower);
    }
  }
  return forecasts;
}

function roundOf({ kind, template, setup }: Omit<Forecast, 'step'>): (typeof rounds)[number] {
  if (setup.replicasPath !== undefined || podSpecOf(template)) return 'workloads';
  if (isNamespaceKind(kind)) return 'namespaces';
  return dependencyKinds.some((it) => isSameKind(it, kind)) ? 'dependencies' : 'others';
}

/** The objects that the template needs, or needed before. */
async function readFollowers(
  hub: ProposedHub,
  { template, spec, stored }: Plan,
  kinds: Scope['followers'],
): Promise<Candidate[]> {
  const found: Candidate[] = [];
  for (const dependency of [spec, stored?.spec].flatMap((it) => it?.dependencies ?? [])) {
    const kind = kinds.find((it) => dependency.startsWith(`${kindKeyOf(it)}/`));
    if (!kind) continue;
    const name = dependency.slice(kindKeyOf(kind).length + 1);
    const namespace = isSameKind(kind, Namespace) ? undefined : template.metadata.namespace;
    const follower = await hub.get(kind, { namespace, name });
    if (follower) found.push({ kind, template: follower });
  }
  return found;
}

/** The schedule once the new replicas of a move are healthy. */
function settled(schedule: Schedule): Schedule {
  const clusters = schedule.clusters
    .filter(({ leaving }) => !leaving)
    .map(({ targetReplicas, ...it }) => ({ ...it, replicas: targetReplicas ?? it.replicas }));
  return { ...schedule, clusters };
}

/** The binding once the plan is carried out to its end. */
export function settledBindingOf(plan: Plan): PolicyBinding {
  const { key, stored } = plan;
  const spec: BindingSpec = { ...plan.spec, schedule: settled(plan.spec.schedule) };
  const placements = recordBefore({ ...plan, spec: { ...spec, placedOn: undefined } });
  const { apiVersion, kind } = PolicyBinding;
  const metadata = stored?.metadata ?? { ...key, uid: '(new)' };
  return {
    apiVersion,
    kind,
    metadata,
    spec: { ...spec, placedOn: placedOnOf(placements) },
  } as PolicyBinding;
}
