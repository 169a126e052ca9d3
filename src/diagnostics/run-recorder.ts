import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ObservedRun, ReconcileObserver } from '../controller/reconcile/observer.js';

export type WriteResult = ApiReply | { readonly error: unknown };

/** Records one run for the inspector. `LoopDetector` passes the run's calls on to it. */
export interface RunRecorder extends Omit<ReconcileObserver, 'write'> {
  /** Called before a write is sent. The function that it returns is given the result. */
  writing(cluster: Cluster, write: Write): (result: WriteResult) => void;
}

export type RecorderOf = (run: ObservedRun) => RunRecorder;
