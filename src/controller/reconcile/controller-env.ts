import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import type { StateValues } from '../../definition/state.js';
import type { Controller } from '../../definition/types.js';
import type { Fleet } from '../../fleet/fleet.js';
import type { ControllerSpec } from './controller-spec.js';
import type { Observe } from './observer.js';
import type { OrphaningParents } from './orphaning-parents.js';

/** What all the runs of one running controller share. */
export interface ControllerEnv {
  readonly runtime: RuntimeEnv;
  readonly spec: ControllerSpec;
  readonly fleet: Fleet;
  readonly observe: Observe;
  readonly orphaning: OrphaningParents;
  /** The values of `defineState('controller')`. */
  readonly state: StateValues;
  /** Throws if `ctx.start` cannot run this controller. */
  checkStart(controller: Controller): void;
}
