import type { Client } from '../../client/types.js';
import type { Logger } from '../../support/log.js';
import type { Metrics } from '../../support/metrics.js';

/** Decides, with the other replicas, which work is this one's. */
export interface Coordinator {
  /**
   * Runs until the signal aborts, which the runtime does only after its work has drained; then
   * releases (unless `isDrained()` says the drain was incomplete) and resolves. Rejects with a
   * KubeloopError when leadership is lost.
   */
  run(signal: AbortSignal): Promise<void>;
  /**
   * Synchronous and cheap: checked before each run and each write, against the monotonic deadline,
   * so a blocked event loop cannot write late.
   */
  holds(): boolean;
}

export interface Run {
  readonly unit: string;
  /** Opaque, and the same in every replica. */
  readonly key: string;
}

export interface Workload {
  /**
   * From now on, start runs only for units that `owns` accepts. Resolves when runs of all other
   * units have ended. Units are opaque strings: a cluster's name or a key. The `held` keys do not
   * start either, since a peer is still running them.
   */
  assign(owns: (unit: string) => boolean, held?: readonly string[]): Promise<void>;
  /** The runs that have not ended. */
  running(): Run[];
  /** Aborts every run at once and owns nothing. */
  abort(reason: Error): void;
}

export interface CoordinatorEnv {
  /** On a connection of its own, so that a renewal never waits behind other traffic. */
  readonly client: Client;
  /** The operator's name: the default name of the Lease. */
  readonly operator: string;
  /** The default namespace of the Lease. */
  readonly namespace: string;
  readonly workload: Workload;
  /** Whether every run has ended, so that another replica may take over at once. */
  readonly isDrained: () => boolean;
  readonly log: Logger;
  readonly metrics: Metrics;
}
