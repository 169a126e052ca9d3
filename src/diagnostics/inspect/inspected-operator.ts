import { claimsParent } from '../../controller/children/child-mark.js';
import type { ControllerManager } from '../../controller/controller-manager.js';
import type { ControllerRunner, KeyReport } from '../../controller/controller-runner.js';
import type { MemberView } from '../../definition/member-view.js';
import type { Fleet } from '../../fleet/fleet.js';
import { sameKind } from '../../objects/resource.js';
import type { SecretRedactor } from '../../objects/secret-redactor.js';
import { formatKey, type GroupKind, type KubernetesObject } from '../../objects/types.js';
import { secretsReadBy } from '../../tracking/read-subscription.js';
import { cachedIn } from './cached.js';
import type { WarningEvents } from './events.js';
import type { History, Past } from './history.js';
import { identityOf, maxMessageLength } from './mentions.js';
import type { Identity } from './reports.js';

/** A runtime, as far as it has started. */
export interface Observed {
  readonly core: { readonly fleet: Fleet; readonly manager: ControllerManager } | undefined;
  readonly isActive: boolean;
  readonly isStopping: boolean;
  readonly redactor: SecretRedactor;
  readonly memberViews: readonly MemberView[];
}

/** One operator on the inspector's page. */
export interface InspectedOperator {
  readonly name: string;
  readonly runtime: Observed;
  readonly history: History;
  readonly events: WarningEvents;
}

/** One key of one controller. */
export interface Entry extends KeyReport {
  readonly operator: InspectedOperator;
  readonly runner: ControllerRunner;
}

export function runnersOf({ runtime }: InspectedOperator): ControllerRunner[] {
  return runtime.core?.manager.runners ?? [];
}

export function fleetsOf(operators: readonly InspectedOperator[]): Fleet[] {
  const users = operators.flatMap((it) => [it.runtime.core ?? [], runnersOf(it)].flat());
  return [...new Set(users.map(({ fleet }) => fleet))];
}

export function entriesOf(operator: InspectedOperator, runner: ControllerRunner): Entry[] {
  return runner.report().map((report) => Object.assign(report, { operator, runner }));
}

export function identityFor({ operator, runner, key }: Entry): Identity {
  return identityOf(operator.name, runner.spec, key);
}

export function pastOf(entry: Entry): Past | undefined {
  const { controller, object } = identityFor(entry);
  return entry.operator.history.pastOf(controller, object);
}

export function objectOf({ runner, key }: Entry): KubernetesObject | undefined {
  const informer = runner.primaryOf(key);
  return informer && cachedIn(informer, formatKey(key));
}

export function mayWrite({ runner }: Entry, kind: GroupKind): boolean {
  return runner.spec.uses.some(
    (it) => !it.readOnly && (it.kind === 'dynamic' || sameKind(it.kind, kind)),
  );
}

/** An owner reference alone may be the work of another controller of the same parent. */
export function isChildOf(entry: Entry, kind: GroupKind, child: KubernetesObject): boolean {
  const parent = mayWrite(entry, kind) ? objectOf(entry) : undefined;
  return parent !== undefined && claimsParent(child, parent, entry.runner.spec.ownership);
}

export type Scrub = (text: string) => string;

/** Hides the Secrets that these keys have read, and those that the operators have seen lately. */
export function scrubberOf(
  entries: readonly Entry[],
  operators: readonly InspectedOperator[] = entries.map(({ operator }) => operator),
): Scrub {
  const redactors = [...new Set(operators)].map((operator) => {
    const redactor = operator.runtime.redactor.scope();
    for (const entry of entries.filter((it) => it.operator === operator)) {
      redactor.addFrom(objectOf(entry));
      redactor.addFrom(secretsReadBy(entry.keyState.dependencies));
    }
    return redactor;
  });
  // Only the last one cuts, or it could halve a value that another would have recognised.
  return (text) =>
    redactors.reduce(
      (rest, it) => it.scrub(rest, it === redactors.at(-1) ? maxMessageLength : Infinity),
      text,
    );
}
