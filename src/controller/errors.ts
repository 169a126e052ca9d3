import { findCause, KubeloopError } from '../support/errors.js';

/** Thrown to stop retrying until something that was read changes. */
export class TerminalError extends KubeloopError {
  override name = 'TerminalError';
}

export function isTerminal(error: unknown): boolean {
  const terminal = (it: Error): boolean =>
    it instanceof TerminalError || it.name === 'TerminalError';
  return findCause(error, terminal) !== undefined;
}

/** The reconciled object was deleted or replaced under its run. Nothing is wrong, and another run follows. */
export class SupersededError extends KubeloopError {
  override name = 'SupersededError';
}

export class TimeoutError extends KubeloopError {
  override name = 'TimeoutError';
}
