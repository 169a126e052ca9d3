import type { BaseContext } from '../../../index.js';
import type { Visit } from './history.js';
import type { Target } from './kinds.js';
import { describeObject, type Step, type Tenant } from './plan.js';

/** Why a target has not finished with a tenant. With no `error`, it only waits. */
export interface TargetBlocker {
  readonly target: Target;
  readonly message: string;
  readonly error?: Error;
}

/** What one pass tells of a tenant. A target's Events are rationed, so no tenant repeats itself. */
export class Report {
  readonly #ctx: BaseContext;
  readonly #component: string;
  readonly #tenant: Tenant;
  readonly #visit: Visit;

  constructor(ctx: BaseContext, component: string, tenant: Tenant, visit: Visit) {
    this.#ctx = ctx;
    this.#component = component;
    this.#tenant = tenant;
    this.#visit = visit;
  }

  leftOut(target: Target, step: Step, first: Step): void {
    const text = `${step.source}: ${describeObject(step)} is left out, as ${first.source} defines it first`;
    if (this.#isNews(target, text)) this.#record(target, 'Warning', 'DuplicateObject', text);
  }

  blocked({ target, message, error }: TargetBlocker): void {
    if (!this.#isNews(target, message)) return;
    // A failure is logged by the runtime, when the pass throws it.
    if (error) return this.#record(target, 'Warning', 'ReconcilingFailed', message);
    this.#ctx.log.info({ target: target.metadata.name }, `${this.#tenant.label}: ${message}`);
    this.#record(target, 'Normal', 'Waiting', message);
  }

  released(targets: readonly Target[]): void {
    const names = targets.map(({ metadata }) => metadata.name);
    this.#ctx.log.info({ targets: names }, `initialized ${this.#tenant.label}`);
    // Each component has its own ration, so many releases cannot crowd out the one tenant that waits.
    const component = `${this.#component}-release`;
    for (const target of targets)
      this.#record(target, 'Normal', 'Initialized', 'initialized and released', component);
  }

  #isNews({ metadata }: Target, text: string): boolean {
    return this.#visit.isNews(`${metadata.uid} ${text}`);
  }

  #record(
    object: Target,
    type: 'Normal' | 'Warning',
    reason: string,
    text: string,
    component = this.#component,
  ): void {
    const message = `${this.#tenant.label}: ${text}`;
    this.#ctx.event({ object, cluster: '', component, type, reason, message });
  }
}
