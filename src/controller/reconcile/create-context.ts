import type { Resource } from '../../objects/resource.js';
import type { KubernetesObject, ObjectRef } from '../../objects/types.js';
import { lazyProperty } from '../../support/lazy.js';
import type { Logger } from '../../support/log.js';
import type { BaseContext, ClusterContext, Context, EventOptions } from '../../definition/context.js';
import type { Reconciliation } from './reconciliation.js';
import { writeStatus } from './status.js';
import { writesOf } from './writes.js';

const withLog = lazyProperty<'log', Logger>('log');
const withSignal = lazyProperty<'signal', AbortSignal>('signal');

/** The `ctx` of a run that has no object. */
export function createBaseContext(scene: Reconciliation): BaseContext {
  const { run, home, stage } = scene;
  const own = clusterContext(scene, home.name, true);
  const members: Omit<BaseContext, keyof ClusterContext | 'log' | 'signal'> = {
    clusterName: home.name,
    cluster: (name, options) => clusterContext(scene, name, false, options?.signal),
    clusters: () => scene.clusters(),
    event(first: EventOptions | 'Normal' | 'Warning', reason: string = '', message: string = '') {
      scene.record(typeof first === 'string' ? { type: first, reason, message } : first);
    },
    requeueAfter: (ms) => run.requeueAfter(ms),
    metrics: stage.fleet.base.services.metrics,
  };
  // Most runs log nothing, and wait for nothing, and so need no logger and no signal.
  const logging = withLog(Object.assign(own, members), () => scene.log);
  return withSignal(logging, () => run.scope.signal);
}

export function createContext(scene: Reconciliation, object: KubernetesObject): Context {
  const { run, task, stage } = scene;
  const writer = {
    parent: scene.family().parent,
    generation: object.metadata.generation,
    memory: task.memory,
  };
  const members: Omit<Context, keyof BaseContext> = {
    status: (fields, options = {}) => run.track(() => writeStatus(writer, fields, options)),
    start(controller, options) {
      run.checkActive();
      stage.checkStart(controller);
      scene.starts.set(controller.name, { ...options, controller });
    },
  };
  return Object.assign(createBaseContext(scene), members);
}

/** On `ctx` itself, a `keep` with no name speaks for every cluster. */
function clusterContext(
  scene: Reconciliation,
  name: string,
  isRoot: boolean,
  signal?: AbortSignal,
): ClusterContext {
  const access = scene.access(name, signal);
  const keep = (kind?: Resource, ref?: ObjectRef): void => {
    if (!scene.hasObject) return;
    const key = kind && ref !== undefined ? access.keyOf(kind, ref) : undefined;
    scene.family().spare(isRoot && !key ? undefined : name, kind, key);
  };
  return Object.assign(access.reads(), writesOf(scene, access), { keep });
}
