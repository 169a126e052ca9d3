import type { ControllerRunner } from '../../controller/controller-runner.js';
import { HUB } from '../../definition/entries.js';
import { defaultConcurrency } from '../../definition/types.js';
import { describeObject } from '../words.js';
import {
  entriesOf,
  runnersOf,
  keySummaryOf,
  troubledFirst,
  type Entry,
  type InspectedOperator,
} from './inspected-operator.js';
import { firstOf } from './mentions.js';
import type { ClusterReport, ControllerReport, Overview } from './reports.js';

const maxObjects = 100;
const maxRuns = 50;
const maxClusters = 50;

/** Everything at a glance. Objects and runs must have each word of the filter in their controller or name. */
export function overviewOf(operators: readonly InspectedOperator[], filter: string): Overview {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const passes = (controller: string, text: string): boolean =>
    words.every((word) => `${controller} ${text}`.toLowerCase().includes(word));
  const runners = operators.flatMap((operator) =>
    runnersOf(operator).map((runner) => ({
      operator,
      runner,
      entries: entriesOf(operator, runner),
    })),
  );
  const objects = runners.flatMap(({ runner: { spec }, entries }) =>
    words.length === 0
      ? entries
      : entries.filter(({ key }) =>
          passes(spec.controller.name, describeObject(key.cluster, spec.kind, key)),
        ),
  );
  const runs = operators
    .flatMap(({ history }) => history.latest.filter((it) => passes(it.controller, it.text)))
    .reverse()
    .sort((a, b) => Date.parse(b.startedAt) - Date.parse(a.startedAt));
  return {
    now: Date.now(),
    operators: operators.map(({ name, runtime }) => ({ name, standby: !runtime.isActive })),
    controllers: runners.map(({ operator, runner, entries }) =>
      controllerReport(operator, runner, entries),
    ),
    clusters: firstOf(clustersOf(operators), maxClusters, (it) => it),
    objects: firstOf(troubledFirst(objects), maxObjects, keySummaryOf),
    runs: runs.slice(0, maxRuns),
  };
}

function controllerReport(
  operator: InspectedOperator,
  runner: ControllerRunner,
  entries: readonly Entry[],
): ControllerReport {
  const { controller, kind } = runner.spec;
  const keys = {
    all: entries.length,
    failing: 0,
    running: 0,
    due: 0,
    delayed: 0,
    waiting: 0,
    idle: 0,
  };
  for (const { state, failures } of entries) {
    keys[state]++;
    if (failures > 0) keys.failing++;
  }
  return {
    operator: operator.name,
    name: controller.name,
    kind: kind.kind,
    workers: controller.concurrency ?? defaultConcurrency,
    keys,
    ticks: operator.history.ticksOf(controller.name),
  };
}

/** Those of one name count as one, in the worst of their states. */
function clustersOf(operators: readonly InspectedOperator[]): ClusterReport[] {
  const fleets = new Set(
    operators.flatMap((operator) =>
      [operator.runtime.core ?? [], runnersOf(operator)].flat().map((it) => it.fleet),
    ),
  );
  const reports = new Map<string, ClusterReport>();
  const counted = new Set<object>();
  for (const fleet of fleets) {
    for (const { name, state, reason } of [
      { name: HUB, ...fleet.env.hub.status },
      ...fleet.infos,
    ]) {
      const informers = [...(fleet.find(name)?.cache.informers() ?? [])].filter(
        (it) => !counted.has(it),
      );
      for (const informer of informers) counted.add(informer);
      const known = reports.get(name);
      reports.set(name, {
        ...(known && known.state !== 'ready' ? known : { name, state, reason }),
        watches: (known?.watches ?? 0) + informers.length,
        objects: informers.reduce((sum, it) => sum + it.store.objects.size, known?.objects ?? 0),
      });
    }
  }
  const rank = ({ name, state }: ClusterReport): number =>
    name === HUB ? 0 : state === 'ready' ? 2 : 1;
  return [...reports.values()].sort((a, b) => rank(a) - rank(b));
}
