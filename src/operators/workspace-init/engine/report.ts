import { HUB, type BaseContext } from '../../../index.js';
import type { PassHistory } from './history.js';
import type { Target } from './kinds.js';
import { describeObject, type Step, type Tenant } from './plan.js';

/** Why a target has not finished with a tenant. With no `error`, it only waits. */
export interface TargetBlocker {
  readonly target: Target;
  readonly message: string;
  readonly error?: Error;
}

/**
 * The Events and log lines of one pass over a tenant. Events on a target are rate limited, so a
 * tenant does not repeat a message, which would leave no room for those of other tenants.
 */
export class Report {
  readonly #ctx: BaseContext;
  readonly #component: string;
  readonly #tenant: Tenant;
  readonly #history: PassHistory;

  constructor(ctx: BaseContext, component: string, tenant: Tenant, history: PassHistory) {
    this.#ctx = ctx;
    this.#component = component;
    this.#tenant = tenant;
    this.#history = history;
  }

  leftOut(target: Target, step: Step, first: Step): void {
    const text = `${step.source}: ${describeObject(step)} is left out, as ${first.source} defines it first`;
    if (this.#shouldReport(target, text)) this.#record(target, 'Warning', 'DuplicateObject', text);
  }

  blocked({ target, message, error }: TargetBlocker): void {
    if (!this.#shouldReport(target, message)) return;
    // A failure is logged by the runtime, when the pass throws it.
    if (error) return this.#record(target, 'Warning', 'ReconcilingFailed', message);
    this.#ctx.log.info({ target: target.metadata.name }, `${this.#tenant.label}: ${message}`);
    this.#record(target, 'Normal', 'Waiting', message);
  }

  released(targets: readonly Target[]): void {
    const names = targets.map(({ metadata }) => metadata.name);
    this.#ctx.log.info({ targets: names }, `initialized ${this.#tenant.label}`);
    // The rate limit is for each component, so many releases cannot crowd out one tenant's warning.
    const component = `${this.#component}-release`;
    for (const target of targets)
      this.#record(target, 'Normal', 'Initialized', 'initialized and released', component);
  }

  #shouldReport({ metadata }: Target, text: string): boolean {
    return this.#history.shouldReport(`${metadata.uid} ${text}`);
  }

  #record(
    object: Target,
    type: 'Normal' | 'Warning',
    reason: string,
    text: string,
    component = this.#component,
  ): void {
    const message = `${this.#tenant.label}: ${text}`;
    this.#ctx.event({ object, cluster: HUB, component, type, reason, message });
  }
}
