import { CallbackError } from '../../cache/callback-log.js';
import { isUnavailable } from '../../cache/unavailable.js';
import { apiErrorOf, isConflict, isNotFound, lacksRights } from '../../client/errors.js';
import { isTerminal, SupersededError } from '../../definition/errors.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { errorFields, type LogFields } from '../../support/log.js';
import { secretsReadBy } from '../../tracking/read-subscription.js';
import type { Reconciliation } from './reconciliation.js';

/** Logs a key's failure when it first appears, and its end. Repeats go to the debug level. */
export function logResult(reconciliation: Reconciliation, error: Error | undefined): void {
  const { keyState } = reconciliation;
  const previous = keyState.error;
  keyState.error = error && messageOf(error);
  if (!error) {
    if (previous !== undefined && keyState.reported)
      reconciliation.log.info('reconciled, after failing');
    keyState.reported = false;
    return;
  }
  const isQuiet = keyState.error === previous || needsNoLine(error);
  keyState.reported ||= !isQuiet;
  const what = isTerminal(error)
    ? 'reconcile failed, and waits for a change'
    : 'reconcile failed, and will be retried';
  reconciliation.log[isQuiet ? 'debug' : 'error'](failureFields(reconciliation, error), what);
}

export function logOnErrorFailure(reconciliation: Reconciliation, error: Error): void {
  const isQuiet = reconciliation.keyState.failures > 0 || needsNoLine(error);
  reconciliation.log[isQuiet ? 'debug' : 'error'](
    failureFields(reconciliation, error),
    'onError failed',
  );
}

/** An outage or a failed callback is logged once where it arises, and a superseded run is no fault. */
function needsNoLine(error: Error): boolean {
  return (
    isUnavailable(error) ||
    error instanceof SupersededError ||
    (error instanceof CallbackError && error.isLogged)
  );
}

/** Our own messages quote no Secret, but what a controller throws may, and so may a server that refuses a value. */
function failureFields({ redactor, keyState }: Reconciliation, error: Error): LogFields {
  const fields = errorFields(error);
  const mayQuote =
    apiErrorOf(error) && !isConflict(error) && !isNotFound(error) && !lacksRights(error);
  if (error instanceof KubeloopError && !isTerminal(error) && !mayQuote) return fields;
  // The controller may have kept a Secret from an earlier run.
  redactor.addFrom(secretsReadBy(keyState.dependencies));
  const scrub = (text: unknown): unknown =>
    typeof text === 'string' ? redactor.scrub(text) : text;
  return { error: scrub(fields.error), stack: scrub(fields.stack) };
}
