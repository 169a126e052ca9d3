import type { KubernetesObject } from '../../objects/types.js';
import { causeOf } from './failure-log.js';
import type { FailureEvent } from './key-state.js';
import type { Reconciliation } from './reconciliation.js';
import type { ReconcileResult } from './result.js';

/** A conflict or two is routine, so a failure that is retried is reported from this many in a row. */
const minFailures = 3;
/** A server drops an Event an hour after its last write. Jitter takes off up to half of this. */
const renewalMs = 10 * 60_000;

/**
 * Shows a key's lasting failure as a Warning Event on its object: one for each cause, renewed until a
 * run succeeds or fails in another way. A pause is shown likewise. `message` is absent after any other success.
 */
export function showFailure(
  reconciliation: Reconciliation,
  outcome: ReconcileResult['outcome'],
  message: string | undefined,
): void {
  const { keyState, shared } = reconciliation;
  const { error = '', failureEvent: shown, failures } = keyState;
  const object = reconciliation.hasObject ? reconciliation.childSet().parent.object : undefined;
  if (shown && shown.uid === object?.metadata.uid && causeOf(shown.message) === causeOf(message))
    return;
  keyState.endFailureEvent();
  if (message === undefined || !object || !keyState.cluster) return;
  if (message === keyState.object.pause) {
    keyState.failureEvent = keepRecording(reconciliation, object, 'Paused', message);
    return;
  }
  const reason = object.metadata.deletionTimestamp ? 'CleanupFailed' : 'ReconcileFailed';
  const isLasting = outcome === 'terminal' || outcome === 'timeout' || failures + 1 >= minFailures;
  if (isLasting && !shared.warnings.some((it) => it.includes(error)))
    keyState.failureEvent = keepRecording(reconciliation, object, reason, message);
}

function keepRecording(
  { env: { runtime, spec }, home }: Reconciliation,
  object: KubernetesObject,
  reason: string,
  message: string,
): FailureEvent {
  const { uid } = object.metadata;
  const component = spec.controller.name;
  let cancel: () => void;
  const record = (): void => {
    // A cluster that is down has one line in the log, and could not store an Event for each object.
    if (runtime.mayWrite() && home.channel.state.name === 'ready')
      home.events.record({ object, type: 'Warning', reason, message, component });
    cancel = runtime.clock.after(renewalMs * (1 - Math.random() / 2), record);
  };
  record();
  return { uid, message, stop: () => cancel() };
}
