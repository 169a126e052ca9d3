import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Client } from '../client/types.js';
import type { Resource } from '../objects/resource.js';
import type { ObjectKey } from '../objects/types.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ControllerSpec } from '../controller/reconcile/controller-spec.js';
import type { ReconcileResult } from '../controller/reconcile/execute.js';
import type { KeyState } from '../controller/reconcile/key-state.js';
import type { WakeReason } from '../tracking/wake-reason.js';
import type { SecretRedactor } from '../controller/reconcile/secret-redactor.js';

export type WriteResult = ApiReply | { readonly error: unknown };

/** Follows one run, for the inspector. */
export interface RunRecorder {
  /** Called before a write is sent. What it returns is told how that ended. */
  writing(cluster: Cluster, write: Write): (result: WriteResult) => void;
  /** An apply has begun, which may end with nothing sent. */
  applying(cluster: string, kind: Resource, key: ObjectKey): void;
  /** Makes the reads of a new `live` client known. `namespace` is that of a bare name. */
  followLive(client: Client, place: { readonly name: string; readonly namespace?: string }): void;
  ended(outcome: ReconcileResult): void;
}

export type RecorderOf = (
  blueprint: ControllerSpec,
  task: KeyState,
  causes: readonly WakeReason[],
  secrets: SecretRedactor,
) => RunRecorder;
