import type { Channel } from '../client/channel.js';
import type { SharedParts } from '../client/shared-parts.js';
import type { RequestSettings } from '../client/settings.js';
import type { Clock } from '../support/clock.js';
import type { Logger } from '../support/log.js';
import type { Metrics } from '../support/metrics.js';
import type { Tracer } from '../support/tracing.js';
import type { BoundedLabel } from './bounded-label.js';
import type { RecorderOf } from '../diagnostics/run-recorder.js';
import type { Cluster } from './cluster.js';

/** What one runtime lends to all its parts. */
export interface RuntimeEnv {
  /** The operator's name. */
  readonly operator: string;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly tracer: Tracer;
  /** For backoff, `requeueAfter` and resync. Deadlines use real time. */
  readonly clock: Clock;
  readonly requests: RequestSettings;
  readonly parts: SharedParts;
  readonly clusterLabel: BoundedLabel;
  readonly hostLabel: BoundedLabel;
  /** Present while the inspector is on. */
  readonly witnessOf?: RecorderOf;
  /** False once another replica may have taken over. */
  mayWrite(this: void): boolean;
  /** Stands between a cluster and its server, for the testing kit. The cluster is still being built. */
  intercept?(this: void, channel: Channel, cluster: Cluster): Channel;
}
