import type { CallbackLog } from '../cache/callback-log.js';
import type { RequestSettings } from '../client/settings.js';
import type { SharedParts } from '../client/shared-parts.js';
import type { HasFlags } from '../definition/flags.js';
import type { Key } from '../definition/entries.js';
import type { StateValues } from '../definition/state.js';
import type { Resource } from '../objects/resource.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { Clock } from '../support/clock.js';
import type { Logger } from '../support/log.js';
import type { Metrics } from '../support/metrics.js';
import type { TimeSlicer } from '../support/time-slicer.js';
import type { Tracer } from '../support/tracing.js';
import type { BoundedLabel } from './bounded-label.js';
import type { WriteLimiter } from './write-limiter.js';

/** How `kubeloop plan` limits the runs. With it, no trigger, `cleanup` or delayed run starts. */
export interface DryRunLimits {
  /** The longest that a run may take, in milliseconds. */
  readonly timeout: number;
  /** Whether the controller runs this key. */
  includes(key: Key, kind: Resource, controller: string): boolean;
}

/** What every part of one running operator shares. There is one for each call of `run`. */
export interface RuntimeEnv {
  /** The operator's name. */
  readonly operator: string;
  readonly formerNames: readonly string[] | undefined;
  readonly flags: HasFlags['flags'];
  readonly watchNamespaces: readonly string[] | undefined;
  readonly log: Logger;
  readonly redactor: SecretRedactor;
  readonly metrics: Metrics;
  readonly tracer: Tracer;
  /** For backoff, `requeueAfter`, resync, `rateLimit` and `ctx.now`. Deadlines use real time. */
  readonly clock: Clock;
  readonly requests: RequestSettings;
  /** Lets the cached objects of all clusters share one copy of their equal parts. */
  readonly parts: SharedParts;
  /** These two limit the values of the metric labels `cluster` and `host`. */
  readonly clusterLabel: BoundedLabel;
  readonly hostLabel: BoundedLabel;
  readonly writeLimiter: WriteLimiter;
  /** Runs pass through it as they start, and whenever they have waited for a server. */
  readonly timeSlicer: TimeSlicer;
  readonly callbackLog: CallbackLog;
  /** The values of `defineState('operator')`. */
  readonly state: StateValues;
  readonly dryRun?: DryRunLimits;
  /** False once this replica's Lease has lapsed, since another may have taken over. */
  mayWrite(this: void): boolean;
}
