import { KubeloopError } from '../support/errors.js';
import { errorFields, type Logger } from '../support/log.js';

/**
 * How long a value lives.
 *
 * - `object`: one value for each object that a controller reconciles. It is still there in `gone`.
 *   It is dropped once `gone` has succeeded, or when the name passes to an object with a new UID.
 * - `controller`: one value for each controller, until that stops. A controller that `ctx.start`
 *   restarts gets a new one.
 * - `operator`: one value that all controllers share, for one call of `run`.
 */
export type StateScope = 'object' | 'controller' | 'operator';

/** Describes memory that the runtime keeps between runs. It holds no value itself. */
export interface State<Value> {
  readonly scope: StateScope;
  make(this: void): Value;
  onDrop?(this: void, value: Value): unknown;
}

/**
 * Describes memory that the runtime keeps between runs, and drops at the end of its scope. Read it
 * with `ctx.state`. It is lost at a restart or a handover, and a change to it wakes nothing, so use
 * it for caches, pacing and counts, and keep in the cluster what must last.
 *
 * `onDrop` is called once for each value that is dropped, whatever the cause. Use it to take an
 * object out of a gauge: `gone` does not run when the name passes to a new UID, when the cluster
 * leaves, or when another replica takes over the object.
 *
 * @example
 * ```ts
 * import { defineController, defineState } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const seenKeys = defineState('object', () => new Set<string>());
 *
 * defineController({
 *   name: 'new-keys',
 *   for: ConfigMap,
 *   reconcile({ data = {} }, ctx) {
 *     const seen = ctx.state(seenKeys);
 *     for (const key of Object.keys(data)) {
 *       if (!seen.has(key)) ctx.log.info({ key }, 'found a key');
 *       seen.add(key);
 *     }
 *   },
 * });
 * ```
 */
export function defineState<Value>(
  scope: StateScope,
  make: () => Value,
  onDrop?: (value: Value) => unknown,
): State<Value> {
  const state = Object.freeze({ scope, make, onDrop });
  if (isState(state)) return state;
  throw new KubeloopError(
    'defineState takes a scope ("object", "controller" or "operator") and a function that makes the first value',
  );
}

export function isState(given: Partial<State<unknown>> | undefined): boolean {
  const scopes: unknown[] = ['object', 'controller', 'operator'] satisfies StateScope[];
  return scopes.includes(given?.scope) && typeof given?.make === 'function';
}

/** The values that belong to one object, controller or operator. */
export type StateValues = Map<State<unknown>, unknown>;

export function valueIn<Value>(values: StateValues, state: State<Value>): Value {
  if (!values.has(state)) values.set(state, state.make());
  return values.get(state) as Value;
}

/** Calls each `onDrop` at once, and waits for none. One that throws or rejects is logged. */
export function dropValues(values: StateValues | undefined, log: Logger): void {
  const failed = (error: unknown): void =>
    log.error(errorFields(error), 'the onDrop function of a defineState threw');
  for (const [state, value] of values ?? [])
    void new Promise((resolve) => resolve(state.onDrop?.(value))).catch(failed);
  values?.clear();
}
