// How far a drain has come, as the bindings tell. The controller does the moving.

import { PolicyBinding } from '../api/binding.js';
import { isNamespaceKind } from '../api/federated.js';
import { conditionOf, keptIn } from '../binding/record.js';
import { noneIfNotInstalled } from '../reads.js';
import { at } from '../rules/json.js';
import { podSpecOf } from '../rules/pod-spec.js';
import { codes } from '../rules/status.js';
import { neededReason } from '../schedule/past.js';
import { subjectOf, type Host } from './host.js';

/** An object that is still in the member. */
export interface Remaining {
  readonly subject: string;
  /**
   * - `moving`: it will leave.
   * - `following`: it leaves once the workloads have.
   * - `kept`: it is meant to stay.
   * - `stuck`: a workload that stays, although the member is to be empty.
   */
  readonly is: 'moving' | 'following' | 'kept' | 'stuck';
  readonly why: string;
  /** Absent for a cluster-scoped object, which any workload may need. */
  readonly namespace?: string;
  /** Other objects may stay in the member for its sake. */
  readonly hasNeeds?: boolean;
}

const stays: Readonly<Record<string, readonly [Remaining['is'], string]>> = {
  HasClaims: ['stuck', 'it has claims; failover.cluster in its policy moves it without its data'],
  Paused: ['stuck', 'writes to its copy are paused or suspended'],
  HoldsData: ['kept', 'it may hold data'],
  RunsOnce: ['kept', 'a Job would run again elsewhere'],
  Tolerated: ['kept', 'its policy tolerates the drain'],
  ToleratedForNow: ['moving', "its policy's tolerationSeconds have not passed"],
  [neededReason]: ['following', 'workloads there may need it'],
};

/** With these, the controller leaves an object as it is until someone acts. */
const stopReasons: readonly string[] = [
  'NoPolicy',
  'PolicyRefused',
  'TemplateMissing',
  'TemplateTerminating',
  'KindNotServed',
  'ComputePlacementFailed',
  codes.notFederated,
];

/** What policies still have in a member. */
export async function readRemaining(host: Host, member: string): Promise<Remaining[]> {
  const namespace = (await host.settings()).isLimited ? host.namespace : undefined;
  const remaining: Remaining[] = [];
  const collect = async (): Promise<void> => {
    for await (const { items } of host.client.pages(PolicyBinding, { namespace }))
      for (const binding of items) {
        const [is, why] = stateOf(binding, member) ?? [];
        if (!is) continue;
        const { resource, schedule, dependencies } = binding.spec;
        const { namespace: home } = binding.metadata;
        const key = { namespace: home === host.namespace ? undefined : home, name: resource.name };
        const isHarmless = is === 'stuck' && !schedule.runsPods;
        remaining.push({
          subject: subjectOf(resource, key),
          is: isHarmless ? 'kept' : is,
          why: why!,
          namespace: key.namespace,
          hasNeeds: schedule.runsPods || dependencies?.some((it) => !it.startsWith('/Namespace/')),
        });
      }
  };
  await collect().catch(noneIfNotInstalled);
  return remaining;
}

function stateOf(
  binding: PolicyBinding,
  member: string,
): readonly [Remaining['is'], string] | undefined {
  const { spec, status } = binding;
  const entry = spec.schedule.clusters.find(({ name }) => name === member);
  const copy = status?.clusters?.find(({ name }) => name === member);
  const scheduled = conditionOf(binding, 'Scheduled');
  const fault = scheduled?.status === 'False' ? scheduled.message : undefined;
  if (!entry && !copy && !spec.placedOn?.some(({ name }) => name === member)) return undefined;
  if (fault && stopReasons.includes(scheduled?.reason ?? '')) return ['stuck', fault];
  if (copy?.status === codes.paused) return stays.Paused;
  if (keptIn(binding).includes(member) && spec.neededIn?.includes(member))
    return ['kept', 'a workload that was handed over to the member needs it'];
  if (!entry) {
    if (spec.neededIn?.includes(member))
      return isNamespaceKind(spec.resource) ? stays.HoldsData : stays[neededReason];
    if (copy?.status === codes.held || copy?.status === codes.massHeld)
      return ['stuck', `its removal is held; see kubeloop fed confirm-removal ${member}`];
    if (copy?.status === codes.unrecorded) return ['stuck', copy.message ?? copy.status];
    if (copy?.status === codes.away) return ['kept', 'its copy goes when the member is back'];
    return ['moving', copy?.message ?? 'its copy is being removed'];
  }
  if (entry.leaving) return ['moving', fault ?? 'its replacement is not healthy yet'];
  if (entry.reason === 'NoMemberFits') return ['stuck', fault ?? 'no other member fits'];
  const known = at(stays, entry.reason) as (typeof stays)[string] | undefined;
  return known ?? ['moving', fault ?? 'the controller has not scheduled it anew yet'];
}

/** The federated workloads in a member. Their placement is their own, and knows no taints. */
export async function readFederatedWorkloads(host: Host, member: string): Promise<Remaining[]> {
  const namespace = (await host.settings()).isLimited ? host.namespace : undefined;
  const why = 'a federated object moves only when you edit its placement';
  const remaining: Remaining[] = [];
  for (const { federated } of await host.types()) {
    if (namespace && federated.scope !== 'Namespaced') continue;
    const objects = await host.client.list(federated, { namespace }).catch(noneIfNotInstalled);
    for (const { metadata, spec, status } of objects ?? []) {
      const isThere = status?.clusters?.some(({ name }) => name === member);
      if (isThere && podSpecOf(spec?.template))
        remaining.push({ subject: subjectOf(federated, metadata), is: 'stuck', why });
    }
  }
  return remaining;
}

/** Whether nothing more will leave by itself. */
export function hasDrainEnded(remaining: readonly Remaining[]): boolean {
  const staying = remaining.filter(({ is, hasNeeds }) => hasNeeds && is !== 'following');
  const needy = new Set(staying.flatMap(({ namespace }) => [namespace, undefined]));
  return remaining.every(
    ({ is, namespace }) => is !== 'moving' && (is !== 'following' || needy.has(namespace)),
  );
}
