import type { ControllerRunner } from '../../controller/controller-runner.js';
import { HUB } from '../../definition/entries.js';
import { defaultConcurrency } from '../../definition/types.js';
import { describeObject } from '../words.js';
import { isFailing, judged, keySummaryOf, troubledFirst, type Judged } from './health.js';
import { identityText, objectIdText, type Past } from './history.js';
import {
  entriesOf,
  fleetsOf,
  identityFor,
  runnersOf,
  scrubberOf,
  type InspectedOperator,
} from './inspected-operator.js';
import { reporterOf } from './members.js';
import { firstOf } from './mentions.js';
import { objectStateOf } from './object-state.js';
import type {
  ClusterReport,
  ControllerReport,
  ListedKey,
  Overview,
  RunSummary,
  Some,
} from './reports.js';

export interface OverviewQuestion {
  /** Objects and runs must have each of its words in their controller or name. */
  readonly filter: string;
  readonly onlyFailing: boolean;
  /** Each raises the length of its list. */
  readonly limits: Readonly<Record<'objects' | 'runs' | 'clusters', number>>;
}

const maxObjects = 100;
const maxRuns = 50;
const maxClusters = 50;

/** Everything at a glance. */
export function overviewOf(
  operators: readonly InspectedOperator[],
  { filter, onlyFailing, limits }: OverviewQuestion,
): Overview {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const passes = (controller: string, text: string): boolean =>
    words.every((word) => `${controller} ${text}`.toLowerCase().includes(word));
  const runners = operators.flatMap((operator) =>
    runnersOf(operator).map((runner) => ({
      operator,
      runner,
      keys: entriesOf(operator, runner).map(judged),
    })),
  );
  const all = runners.flatMap(({ keys }) => keys);
  const failing = all.filter(isFailing);
  const objects = (onlyFailing ? failing : all).filter(
    ({ entry: { runner, key } }) =>
      words.length === 0 ||
      passes(runner.spec.controller.name, describeObject(key.cluster, runner.spec.kind, key)),
  );
  const shown = onlyFailing && new Set(objects.map((it) => identityText(identityFor(it.entry))));
  const pasts = operators
    .flatMap(({ history }) => [...history.pasts])
    .filter(({ identity: it }) =>
      shown ? shown.has(identityText(it)) : passes(it.controller, it.text),
    );
  return {
    now: Date.now(),
    operators: operators.map(({ name, runtime }) => ({
      name,
      standby: !runtime.isActive,
      stopping: runtime.isStopping,
    })),
    failing: countObjects(failing),
    unknown: countObjects(all.filter(({ health }) => health === 'Unknown')),
    controllers: runners
      .map(({ operator, runner, keys }) => controllerReport(operator, runner, keys))
      .sort((a, b) => Math.sign(b.keys.failing) - Math.sign(a.keys.failing)),
    clusters: firstOf(clustersOf(operators), Math.max(maxClusters, limits.clusters), (it) => it),
    objects: firstOf(troubledFirst(objects), Math.max(maxObjects, limits.objects), listedKeyOf),
    runs: latestRuns(pasts, Math.max(maxRuns, limits.runs)),
  };
}

function listedKeyOf(key: Judged): ListedKey {
  const summary = keySummaryOf(key);
  if (summary.health !== 'Failed' || summary.failures > 0) return summary;
  const { entry } = key;
  const setting = { operators: [entry.operator], limit: 0 };
  const [event] = objectStateOf(
    setting,
    summary.object,
    scrubberOf([entry]),
    reporterOf(entry),
  ).events;
  return { ...summary, event };
}

/** An object that several controllers reconcile counts once. */
function countObjects(keys: readonly Judged[]): number {
  return new Set(keys.map(({ entry }) => objectIdText(identityFor(entry).object))).size;
}

/** From each object's own last runs, so that a busy object cannot crowd out the others. */
function latestRuns(pasts: readonly Past[], max: number): Some<RunSummary> {
  const runs = pasts
    .flatMap(({ identity, runs: own }) => own.map((run) => ({ identity, run })))
    // Runs of one millisecond need a fixed order too, or their rows would swap between redraws.
    .sort(
      (a, b) =>
        compare(b.run.startedAt, a.run.startedAt) ||
        compare(a.identity.text, b.identity.text) ||
        compare(a.identity.controller, b.identity.controller),
    );
  return firstOf(runs, max, ({ identity, run: { reads: _reads, writes, ...run } }) => {
    const count = (result: string): number =>
      writes.items.filter((it) => it.result === result).length;
    // A list that is cut has its unchanged writes last.
    const sent = count('unchanged') > 0 ? writes.items.length - count('unchanged') : writes.total;
    return { ...identity, ...run, wrote: sent - count('failed'), failedWrites: count('failed') };
  });
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

function controllerReport(
  operator: InspectedOperator,
  runner: ControllerRunner,
  judgedKeys: readonly Judged[],
): ControllerReport {
  const { controller, kind } = runner.spec;
  const keys = {
    all: judgedKeys.length,
    failing: judgedKeys.filter(isFailing).length,
    running: 0,
    due: 0,
    delayed: 0,
    waiting: 0,
    idle: 0,
  };
  for (const { entry } of judgedKeys) keys[entry.state]++;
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
  const reports = new Map<string, ClusterReport>();
  const counted = new Set<object>();
  for (const fleet of fleetsOf(operators)) {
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
