import { KubeloopError } from '../support/errors.js';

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
}

/**
 * Describes memory that the runtime keeps between runs, and drops at the end of its scope. Read it
 * with `ctx.state`. It is lost at a restart or a handover, and a change to it wakes nothing, so use
 * it for caches, pacing and counts, and keep in the cluster what must last.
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
export function defineState<Value>(scope: StateScope, make: () => Value): State<Value> {
  const state = Object.freeze({ scope, make });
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
