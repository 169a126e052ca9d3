import type { ConnectOptions } from '../client/client.js';
import type { DryRunLimits } from '../cluster/runtime-env.js';
import type { Observe } from '../controller/reconcile/observer.js';
import type { InspectOptions } from '../diagnostics/inspect/address.js';
import type { Inspector } from '../diagnostics/inspect/server.js';
import type { Clock } from '../support/clock.js';
import type { Logger } from '../support/log.js';
import type { LeaderElectionOptions } from './coordination/election.js';
import type { ShardOptions } from './coordination/sharding.js';
import type { MetricsOptions } from './metrics/server.js';
import type { WebhookOptions } from './operator.js';
import type { HealthCheck } from './probes.js';

/** Where and how an operator runs. No port is opened unless its option is given. */
export interface RunOptions<Flags = object> extends ConnectOptions {
  /** Values for the operator's `flags`. */
  readonly flags?: Flags;
  /** The namespaces of every entry of `for`, `uses` and `watches` that names none. Default: all. */
  readonly watchNamespaces?: readonly string[];
  /** Aborting it begins a graceful stop. */
  readonly signal?: AbortSignal;
  /** Milliseconds that a stop may take before runs are aborted. Default 30 s. */
  readonly gracePeriod?: number;
  /** Default: lines on standard error. */
  readonly log?: Logger;
  readonly leaderElection?: boolean | LeaderElectionOptions;
  /** Whether a replica that is not the leader keeps its caches filled. Default true. */
  readonly warmStandby?: boolean;
  /** Replicas share the work, in place of electing a leader. */
  readonly shard?: boolean | ShardOptions;
  readonly probes?: {
    /** Where to serve `/healthz` and `/readyz`, such as `:8081`. */
    readonly address: string;
    /** More checks, by name. */
    readonly liveness?: Readonly<Record<string, HealthCheck>>;
    readonly readiness?: Readonly<Record<string, HealthCheck>>;
  };
  readonly metrics?: MetricsOptions;
  readonly webhooks?: WebhookOptions;
  /** Keeps a history of runs, and serves it as a page and to `kubeloop explain`. */
  readonly inspect?: boolean | InspectOptions;
  /** @internal One that is served already, which several operators may share. */
  readonly inspector?: Inspector;
  /** @internal Times backoff, `requeueAfter` and resync, for the testing kit. */
  readonly clock?: Clock;
  /** @internal For `kubeloop plan`, which follows the runs in place of the diagnostics. */
  readonly dryRun?: DryRunLimits & { readonly observe: Observe };
}
