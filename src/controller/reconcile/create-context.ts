import type { ClusterContext, EventOptions } from '../../definition/cluster-context.js';
import { isState, valueIn } from '../../definition/state.js';
import type { BaseContext, ClusterCallOptions, Context } from '../../definition/types.js';
import type { Resource } from '../../objects/resource.js';
import type { KubernetesObject, ObjectRef } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { lazyProperty } from '../../support/lazy.js';
import type { Logger } from '../../support/log.js';
import { podCallsOf } from '../../tracking/pod-calls.js';
import type { Reconciliation } from './reconciliation.js';
import { writeStatus } from './status.js';
import { writesOf } from './writes.js';

const withLog = lazyProperty<'log', Logger>('log');
const withSignal = lazyProperty<'signal', AbortSignal>('signal');

/** The `ctx` of a run that has no object. */
export function createBaseContext(reconciliation: Reconciliation): BaseContext {
  const { callScope, home, env, keyState, fleetView } = reconciliation;
  const { object } = keyState;
  const own = clusterContext(reconciliation, home.name, true);
  const members: Omit<BaseContext, keyof ClusterContext | 'log' | 'signal'> = {
    clusterName: home.name,
    cluster: (name, options) => clusterContext(reconciliation, name, false, options),
    clusters: () => callScope.track(() => fleetView.list()),
    event(first: EventOptions | 'Normal' | 'Warning', reason: string = '', message: string = '') {
      reconciliation.recordEvent(
        typeof first === 'string' ? { type: first, reason, message } : first,
      );
    },
    requeueAfter: (ms) => callScope.requeueAfter(ms),
    dryRun: env.runtime.dryRun !== undefined,
    now: () => env.runtime.clock.date(),
    state(state) {
      // A value that is made after the run could belong to an object that is gone, and never be dropped.
      callScope.checkNotEnded();
      if (!isState(state)) throw new KubeloopError('ctx.state takes the result of defineState');
      if (state.scope === 'object') return valueIn((object.values ??= new Map()), state);
      return valueIn(state.scope === 'controller' ? env.state : env.runtime.state, state);
    },
    flags: env.runtime.flags,
    onWake: (listener) => callScope.onWake(listener),
    metrics: env.runtime.metrics,
  };
  // Most runs log nothing, and wait for nothing, and so need no logger and no signal.
  const logging = withLog(Object.assign(own, members), () => reconciliation.log);
  return withSignal(logging, () => callScope.abortScope.signal);
}

/** The `ctx` of `reconcile`, `cleanup` and `onError`. */
export function createContext(reconciliation: Reconciliation, object: KubernetesObject): Context {
  const { callScope, keyState, env } = reconciliation;
  const writer = {
    parent: reconciliation.childSet().parent,
    generation: object.metadata.generation,
    objectState: keyState.object,
    clock: env.runtime.clock,
    companion: reconciliation.shared.progress,
  };
  const members: Omit<Context, keyof BaseContext> = {
    status: (fields, options = {}) => callScope.track(() => writeStatus(writer, fields, options)),
    start(controller, options) {
      callScope.checkActive();
      env.checkStart(controller);
      reconciliation.starts.set(controller.name, { ...options, controller });
    },
  };
  return Object.assign(createBaseContext(reconciliation), members);
}

/** `isRoot` is for `ctx` itself, whose `keep` with no name spares children in every cluster. */
function clusterContext(
  reconciliation: Reconciliation,
  name: string,
  isRoot: boolean,
  options?: ClusterCallOptions,
): ClusterContext {
  const tracked = reconciliation.trackedClient(name, options);
  const keep = (kind?: Resource, ref?: ObjectRef): void => {
    if (!reconciliation.hasObject) return;
    const key = kind && ref !== undefined ? tracked.keyOf(kind, ref) : undefined;
    reconciliation.childSet().keep(isRoot && !key ? undefined : name, kind, key);
  };
  const spare: ClusterContext['spare'] = (test) => {
    if (!reconciliation.hasObject) return;
    if (test) reconciliation.childSet().spareWhere(name, test);
    else reconciliation.childSet().spare(name);
  };
  const { get, list, kind } = tracked.cachedReads();
  const {
    ready,
    applyAll,
    apply,
    create,
    update,
    patch,
    delete: remove,
  } = writesOf(reconciliation, tracked);
  const { exec, logs, portForward, evict } = podCallsOf(tracked);
  // One literal, since V8 turns a small object that gains many fields into a hash table.
  return tracked.withLive({
    get,
    list,
    kind,
    ready,
    applyAll,
    apply,
    create,
    update,
    patch,
    delete: remove,
    exec,
    logs,
    portForward,
    evict,
    keep,
    spare,
  });
}
