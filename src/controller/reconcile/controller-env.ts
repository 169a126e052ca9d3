import type { Inventories } from '../children/inventory.js';
import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import type { StateValues } from '../../definition/state.js';
import type { Controller } from '../../definition/types.js';
import type { Fleet } from '../../fleet/fleet.js';
import type { ControllerSpec } from './controller-spec.js';
import type { Observe } from './observer.js';
import type { DeletionPolicies } from './deletion-policies.js';

/** What all the runs of one running controller share. */
export interface ControllerEnv {
  readonly runtime: RuntimeEnv;
  readonly spec: ControllerSpec;
  readonly fleet: Fleet;
  readonly observe: Observe;
  readonly deletions: DeletionPolicies;
  readonly inventories: Inventories;
  /** The values of `defineState('controller')`. */
  readonly state: StateValues;
  /** For standard conditions: for each call of `ctx.status`, whether it has always been a run's last act. */
  readonly lastStatusCalls: Map<string, boolean>;
  /** Throws if `ctx.start` cannot run this controller. */
  checkStart(controller: Controller): void;
  /** Whether a running controller of this operator would remove this finalizer of the runtime. */
  isHandled(finalizer: string): boolean;
}
