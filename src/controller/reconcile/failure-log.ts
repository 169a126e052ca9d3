import { CallbackError } from '../../cache/callback-log.js';
import { isUnavailable } from '../../cache/unavailable.js';
import { isTerminal, SupersededError } from '../../definition/errors.js';
import { errorTextOf } from '../../support/error-text.js';
import { messageOf } from '../../support/errors.js';
import { errorFields } from '../../support/log.js';
import type { Reconciliation } from './reconciliation.js';

/** An error with its causes, without the values of Secrets. */
export function textOf({ redactor }: Reconciliation, error: Error | undefined): string | undefined {
  return error && redactor.scrub(errorTextOf(error));
}

/** Logs a key's failure when it first appears, and its end. Repeats go to the debug level. */
export function logResult(
  reconciliation: Reconciliation,
  error: Error | undefined,
  text = textOf(reconciliation, error),
): void {
  const { keyState } = reconciliation;
  const { error: previous, cause: previousCause } = keyState;
  keyState.cause = causeOf(text);
  keyState.error = error && reconciliation.redactor.scrub(messageOf(error));
  if (!error) {
    if (previous !== undefined && keyState.reported && !keyState.object.pause)
      reconciliation.log.info('reconciled, after failing');
    keyState.reported = false;
    return;
  }
  const isQuiet = keyState.cause === previousCause || needsNoLine(error);
  keyState.reported ||= !isQuiet;
  const what = isTerminal(error)
    ? 'reconcile failed, and waits for a change'
    : 'reconcile failed, and will be retried';
  reconciliation.log[isQuiet ? 'debug' : 'error'](errorFields(error), what);
}

export function logOnErrorFailure(reconciliation: Reconciliation, error: Error): void {
  const isQuiet = reconciliation.keyState.failures > 0 || needsNoLine(error);
  reconciliation.log[isQuiet ? 'debug' : 'error'](errorFields(error), 'onError failed');
}

/** A message without its request IDs, times and ports, which differ from one try to the next. */
export function causeOf(message: string | undefined): string | undefined {
  return message?.replace(/[\w:.-]{4,}/g, (word) => (/(\d\D*){3}/.test(word) ? '#' : word));
}

/** An outage or a failed callback is logged once where it arises, and a superseded run is no fault. */
function needsNoLine(error: Error): boolean {
  return (
    isUnavailable(error) ||
    error instanceof SupersededError ||
    (error instanceof CallbackError && error.isLogged)
  );
}
