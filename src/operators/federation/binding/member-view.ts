import type { MemberSummary, MemberView } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import type { ScheduledCluster } from '../api/schedule.js';
import { byText } from '../rules/json.js';

/** How the inspector shows a binding: the members in use by name, and then the others. */
export const bindingView: MemberView<PolicyBinding> = {
  kind: PolicyBinding,
  subjectUid: ({ spec }) => spec.resource.uid,
  members(binding) {
    const { spec, status } = binding;
    const used = new Set([
      ...[...spec.schedule.clusters, ...(status?.clusters ?? [])].map(({ name }) => name),
      ...(spec.neededIn ?? []),
    ]);
    const others = (status?.notChosen ?? []).flatMap(({ clusters }) => clusters);
    const names = [...[...used].sort(byText), ...others.filter((it) => !used.has(it)).sort(byText)];
    return names.map((name) => summaryOf(binding, name));
  },
};

function summaryOf({ spec, status }: PolicyBinding, name: string): MemberSummary {
  const named = <T extends { name: string }>(list: readonly T[] | undefined): T | undefined =>
    list?.find((it) => it.name === name);
  const scheduled = named(spec.schedule.clusters);
  const entry = named(status?.clusters);
  const isNeeded = spec.neededIn?.includes(name) ?? false;
  const why =
    scheduled?.reason ?? status?.notChosen?.find(({ clusters }) => clusters.includes(name))?.reason;
  const role = roleOf(scheduled, isNeeded);
  const wanted = scheduled?.replicas;
  // A workload leaves `readyReplicas` out when it is 0, and other kinds may never have it.
  const isCounted = spec.resource.group === 'apps' && entry?.health && entry.health !== 'Unknown';
  const ready = entry?.readyReplicas ?? (isCounted ? 0 : undefined);
  const home = named(spec.schedule.displaced) && named(spec.schedule.home);
  return {
    cluster: name,
    role: why && why !== role ? `${role} (${why})` : role,
    isUnused: !scheduled && !entry && !isNeeded,
    health: entry?.health as MemberSummary['health'],
    replicas: wanted === undefined ? undefined : { wanted, ready },
    facts: {
      Move: scheduled && moveOf(scheduled),
      Failback:
        home && (home.replicas === undefined ? 'its copy' : `${home.replicas} of the replicas`),
      Code: entry?.status,
    },
    message: entry?.message,
  };
}

function roleOf(scheduled: ScheduledCluster | undefined, isNeeded: boolean): string {
  if (scheduled) return scheduled.leaving ? 'Leaving' : 'Chosen';
  return isNeeded ? 'Needed by a workload' : 'Not chosen';
}

function moveOf({ leaving, targetReplicas }: ScheduledCluster): string | undefined {
  if (leaving) return 'goes once the others are healthy';
  if (targetReplicas === undefined) return undefined;
  return `down to ${targetReplicas} once the others are healthy`;
}
