import { KubeloopError } from '../../../index.js';
import { messageOf } from '../../shared.js';

/** A failure with the code that a federated object's status shows for it. */
export class PropagationError extends KubeloopError {
  readonly code: string;

  constructor(code: string, cause: unknown) {
    super(messageOf(cause), { cause });
    this.code = code;
  }
}

/** Runs the work, and turns what it throws into a PropagationError with this code. */
export function coded<T>(code: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof PropagationError ? error : new PropagationError(code, error);
  }
}
