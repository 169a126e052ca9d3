import { defineState, type Metrics, type ObjectKey } from '../../index.js';
import { keyOf } from '../shared.js';
import { isConfigConnector } from './members.js';
import type { Observation } from './observe.js';
import type { MemberStatus } from './resource.js';

interface Count {
  readonly name: string;
  readonly help: string;
  of(this: void, entries: readonly MemberStatus[]): number;
}

const counts: readonly Count[] = [
  { name: 'resource_count', help: 'Members of a group.', of: (all) => all.length },
  {
    name: 'ready_resource_count',
    help: 'Members that are Current.',
    of: (all) => all.filter(({ status }) => status === 'Current').length,
  },
  {
    name: 'resource_ns_count',
    help: 'Namespaces of the members; none counts as one.',
    of: (all) => new Set(all.map(({ namespace }) => namespace)).size,
  },
  {
    name: 'cluster_scoped_resource_count',
    help: 'Members with no namespace.',
    of: (all) => all.filter(({ namespace }) => namespace === '').length,
  },
  {
    name: 'crd_count',
    help: 'Members that are CustomResourceDefinitions.',
    of: (all) =>
      new Set(all.flatMap(({ kind, name }) => (kind === 'CustomResourceDefinition' ? name : [])))
        .size,
  },
  {
    name: 'kcc_resource_count',
    help: 'Members that belong to Config Connector.',
    of: (all) => all.filter(({ group }) => group.includes('cnrm.cloud.google.com')).length,
  },
];

const total = { name: 'resource_group_total', help: 'Groups whose status is computed.' };
const pipelineError = {
  name: 'pipeline_error_observed',
  help: '1 if a member is Failed, or one of Config Connector is not Current.',
  labels: ['component', 'reconciler', 'name'],
};
const duration = {
  name: 'rg_reconcile_duration_seconds',
  help: "Time to compute and write a group's status.",
  labels: ['stallreason'],
  buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10],
};

/** One group's series, under the names of Config Sync's controller, and its part in the total. */
class GroupMetrics {
  #recorded: { readonly metrics: Metrics; readonly key: ObjectKey } | undefined;

  record(
    metrics: Metrics,
    { namespace, name }: ObjectKey,
    members: readonly Observation[],
    entries: readonly MemberStatus[],
  ): void {
    const key = { namespace, name };
    if (!this.#recorded) metrics.gauge(total).inc();
    this.#recorded = { metrics, key };
    for (const count of counts) gaugeOf(metrics, count).set(labelsOf(key), count.of(entries));
    const failing = members.some(
      ({ ref, status }) => status === 'Failed' || (isConfigConnector(ref) && status !== 'Current'),
    );
    metrics.gauge(pipelineError).set(pipelineLabels(key), Number(failing));
  }

  remove(): void {
    if (!this.#recorded) return;
    const { metrics, key } = this.#recorded;
    this.#recorded = undefined;
    for (const count of counts) gaugeOf(metrics, count).remove(labelsOf(key));
    metrics.gauge(pipelineError).remove(pipelineLabels(key));
    metrics.gauge(total).inc({}, -1);
  }
}

/** The series go when the group is deleted or replaced, or passes to another replica. */
export const groupMetrics = defineState(
  'object',
  () => new GroupMetrics(),
  (it) => it.remove(),
);

/** Makes `resource_group_total` appear, as 0 if no group is counted yet. */
export function declareTotal(metrics: Metrics): void {
  metrics.gauge(total).inc({}, 0);
}

export function recordDuration(metrics: Metrics, stallreason: string, ms: number): void {
  metrics.histogram(duration).observe({ stallreason }, ms / 1000);
}

function gaugeOf(metrics: Metrics, { name, help }: Count): ReturnType<Metrics['gauge']> {
  return metrics.gauge({ name, help, labels: ['resourcegroup'] });
}

function labelsOf(key: ObjectKey): { resourcegroup: string } {
  return { resourcegroup: keyOf(key) };
}

/** Names the Config Sync reconciler that would own the group. */
function pipelineLabels({ namespace, name }: ObjectKey): Record<string, string> {
  const [reconciler, prefix, suffix] =
    namespace === 'config-management-system'
      ? ['root-sync', 'root-reconciler', `-${name}`]
      : ['repo-sync', `ns-reconciler-${namespace}`, `-${name}-${name.length}`];
  return {
    component: 'readiness',
    reconciler,
    name: name === reconciler ? prefix : prefix + suffix,
  };
}
