import type { ControllerManager } from '../../controller/controller-manager.js';
import type { ControllerRunner, KeyReport } from '../../controller/controller-runner.js';
import type { Fleet } from '../../fleet/fleet.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { warningsOf } from '../loop-detector.js';
import { byHealth, cachedIn, verdictOf } from './cached.js';
import type { History } from './history.js';
import { identityOf } from './mentions.js';
import type { KeySummary, Verdict } from './reports.js';

/** A runtime, as far as it has started. */
export interface Observed {
  readonly core: { readonly fleet: Fleet; readonly manager: ControllerManager } | undefined;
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
  readonly operator: InspectedOperator;
  readonly runner: ControllerRunner;
}

export function runnersOf({ runtime }: InspectedOperator): ControllerRunner[] {
  return runtime.core?.manager.runners ?? [];
}

export function entriesOf(operator: InspectedOperator, runner: ControllerRunner): Entry[] {
  return runner.report().map((report) => Object.assign(report, { operator, runner }));
}

export function objectOf({ runner, key }: Entry): KubernetesObject | undefined {
  const informer = runner.primaryOf(key);
  return informer && cachedIn(informer, formatKey(key));
}

export function troubledFirst(entries: readonly Entry[]): Entry[] {
  return entries
    .map((entry) => ({
      entry,
      warnings: warningsOf(entry.keyState).length,
      health: healthOf(entry).health,
    }))
    .sort((a, b) => b.warnings - a.warnings || byHealth(a, b))
    .map(({ entry }) => entry);
}

/** Failed while its runs fail, and otherwise what the object says of itself. Its message is not scrubbed. */
export function healthOf({ runner, key, failures }: Entry): Partial<Verdict> {
  if (failures > 0) return { health: 'Failed' };
  const informer = runner.primaryOf(key);
  return informer ? verdictOf(informer, formatKey(key)) : {};
}

/** The key's present state. Its only message is its last run's error, which is redacted already. */
export function keySummaryOf(entry: Entry): KeySummary {
  const { operator, runner, key, keyState, state, failures } = entry;
  const identity = identityOf(operator.name, runner.spec, key);
  const [last] = failures > 0 ? operator.history.runsOf(identity.controller, identity.object) : [];
  const { health } = healthOf(entry);
  return {
    ...identity,
    state,
    failures,
    warnings: warningsOf(keyState),
    health,
    message: last?.error,
  };
}
