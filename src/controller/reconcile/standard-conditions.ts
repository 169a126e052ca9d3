// `conditions: 'standard'`: what `Ready`, `Reconciling` and `Stalled` say, by Flux's conventions. No I/O.
import { mergeConditions, type Condition } from '../../objects/conditions.js';
import { field, merged, type Fields } from '../../objects/json.js';

/** Where an object stands. `retrying` and `stalled` are failures; only a change can end `stalled`. */
export interface Progress {
  readonly state: 'ready' | 'progressing' | 'retrying' | 'stalled' | 'deleting' | 'paused';
  readonly reason: string;
  readonly message: string;
}

export const succeeded: Progress = { state: 'ready', reason: 'Succeeded', message: 'Reconciled' };
export const underWay: Progress = {
  state: 'progressing',
  reason: 'Progressing',
  message: 'Reconciling',
};
export const deleting: Progress = { state: 'deleting', reason: 'Deleting', message: 'Cleaning up' };

const standardTypes = ['Ready', 'Reconciling', 'Stalled'];
const maxMessageLength = 1024;

export function isStandard(condition: unknown): boolean {
  return standardTypes.includes(field(condition, 'type') as string);
}

export function pauseOf(message: string | undefined): Progress | undefined {
  return message === undefined ? undefined : { state: 'paused', reason: 'Paused', message };
}

export function failureOf(message: string, isTerminal: boolean): Progress {
  return { state: isTerminal ? 'stalled' : 'retrying', reason: 'ReconcileFailed', message };
}

/** What a run's own standard conditions say. It can report that it is not ready, but not that it is. */
export function reportedBy(conditions: readonly Condition[]): Progress | undefined {
  const find = (type: string, isBad: (status: string) => boolean): Condition | undefined =>
    conditions.find((it) => it.type === type && isBad(it.status));
  const stalled = find('Stalled', (it) => it === 'True');
  const unready = find('Ready', (it) => it !== 'True');
  const found = stalled ?? unready ?? find('Reconciling', (it) => it === 'True');
  if (!found) return undefined;
  const state = stalled ? 'stalled' : unready?.status === 'False' ? 'retrying' : 'progressing';
  return { state, reason: found.reason ?? underWay.reason, message: found.message ?? '' };
}

const severity = { ready: 0, progressing: 1, retrying: 2, stalled: 3, deleting: 4, paused: 5 };

/** Of equally bad ones, the first. */
export function worstOf(...all: readonly (Progress | undefined)[]): Progress {
  return all.reduce<Progress>(
    (worst, it) => (it && severity[it.state] > severity[worst.state] ? it : worst),
    succeeded,
  );
}

/** `Ready` is always there. The other two are there only while they are true. */
function conditionsOf({ state, reason, message: whole }: Progress): Condition[] {
  const message =
    whole.length > maxMessageLength ? `${whole.slice(0, maxMessageLength)}...` : whole;
  const status =
    { ready: 'True', progressing: 'Unknown', paused: 'Unknown' }[state as string] ?? 'False';
  const ready = { type: 'Ready', status, reason, message };
  if (state === 'ready' || state === 'paused') return [ready];
  if (state === 'stalled') return [ready, { type: 'Stalled', status: 'True', reason, message }];
  const why = state === 'retrying' ? 'ProgressingWithRetry' : 'Progressing';
  return [ready, { type: 'Reconciling', status: 'True', reason: why, message }];
}

/** The status with `observedGeneration` and the standard conditions set. Other conditions stay. */
export function withProgress(
  status: Fields,
  progress: Progress,
  { now, generation }: { readonly now: Date; readonly generation: number | undefined },
): Fields {
  const wanted = conditionsOf(progress);
  const kept = conditionsIn(status).filter(
    (it) => !isStandard(it) || wanted.some(({ type }) => type === it.type),
  );
  const conditions = mergeConditions(kept, wanted, { now, generation });
  return merged(status, { observedGeneration: generation, conditions });
}

export function conditionsIn(status: Fields): readonly Condition[] {
  return Array.isArray(status.conditions) ? (status.conditions as Condition[]) : [];
}
