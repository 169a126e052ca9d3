// `pausable`: what a run does in place of its steps while its object is paused.
import { isPaused, isTerminating, pausedAnnotation } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { Reconciliation } from './reconciliation.js';

/** Says why nothing may be done for the object, or gives `undefined` if it may be reconciled. */
function pauseMessageOf(object: KubernetesObject): string | undefined {
  if (!isPaused(object)) return undefined;
  const what = isTerminating(object) ? 'Deletion waits' : 'Nothing is reconciled';
  return `${what} while this ${object.kind} has the annotation ${pausedAnnotation}`;
}

/** Whether the run must end here. Logs the start and the end of a pause. */
export function checkPause(reconciliation: Reconciliation, object: KubernetesObject): boolean {
  const { object: objectState } = reconciliation.keyState;
  const pause = pauseMessageOf(object);
  if (pause && !objectState.pause) reconciliation.log.info(`paused by ${pausedAnnotation}`);
  if (!pause && objectState.pause) reconciliation.log.info('no longer paused');
  objectState.pause = pause;
  return pause !== undefined;
}
