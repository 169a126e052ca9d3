import { longestTruce } from '../field-conflict.js';
import type { Fleet } from '../../fleet/fleet.js';
import type { ControllerRunner, KeyReport } from '../../controller/controller-runner.js';
import type { ControllerManager } from '../../controller/controller-manager.js';
import type { KeyState } from '../../controller/reconcile/key-state.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { byHealth, cachedIn, verdictOf } from './cached.js';
import type { History } from './history.js';
import { identityOf } from './mentions.js';
import type { Standing, Verdict } from './reports.js';

/** A runtime, as far as it has started. */
export interface Observed {
  readonly core: { readonly fleet: Fleet; readonly supervisor: ControllerManager } | undefined;
  readonly isActive: boolean;
}

/** One operator on the inspector's page. */
export interface InspectedOperator {
  readonly name: string;
  readonly runtime: Observed;
  readonly history: History;
}

/** One key of one controller. */
export interface Entry extends KeyReport {
  readonly guest: InspectedOperator;
  readonly loop: ControllerRunner;
}

/** A loop that has ended is still named for this long. */
const heatShownFor = 60_000;

export function loopsOf({ runtime }: InspectedOperator): ControllerRunner[] {
  return runtime.core?.supervisor.loops ?? [];
}

export function entriesOf(guest: InspectedOperator, loop: ControllerRunner): Entry[] {
  return loop.report().map((report) => Object.assign(report, { guest, loop }));
}

export function warningsOf({ heat, fights }: KeyState): string[] {
  if (!heat?.warning && !fights) return [];
  const now = performance.now();
  const fought = [...(fights?.values() ?? [])].filter(({ lastAt }) => now - lastAt < longestTruce);
  const hot = heat?.warning && now - heat.warning.at < heatShownFor ? [heat.warning.text] : [];
  return [...fought.flatMap(({ warning }) => warning ?? []), ...hot];
}

export function objectOf({ loop, key }: Entry): KubernetesObject | undefined {
  const informer = loop.primaryOf(key);
  return informer && cachedIn(informer, formatKey(key));
}

export function troubledFirst(entries: readonly Entry[]): Entry[] {
  return entries
    .map((entry) => ({
      entry,
      warnings: warningsOf(entry.task).length,
      health: healthOf(entry).health,
    }))
    .sort((a, b) => b.warnings - a.warnings || byHealth(a, b))
    .map(({ entry }) => entry);
}

/** Failed while its runs fail, and otherwise what the object says of itself. Its message is not scrubbed. */
export function healthOf({ loop, key, failures }: Entry): Partial<Verdict> {
  if (failures > 0) return { health: 'Failed' };
  const informer = loop.primaryOf(key);
  return informer ? verdictOf(informer, formatKey(key)) : {};
}

/** With no message but its last run's error. */
export function standingOf(entry: Entry): Standing {
  const { guest, loop, key, task, state, failures } = entry;
  const identity = identityOf(guest.name, loop.blueprint, key);
  const [last] = failures > 0 ? guest.history.runsOf(identity.controller, identity.object) : [];
  const { health } = healthOf(entry);
  return { ...identity, state, failures, warnings: warningsOf(task), health, message: last?.error };
}
