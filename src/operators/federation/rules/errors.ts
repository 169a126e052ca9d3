import { KubeloopError } from '../../../index.js';

/** A failure with the code that a federated object's status shows for it. */
export class PropagationError extends KubeloopError {
  readonly code: string;

  constructor(code: string, cause: unknown) {
    super(messageOf(cause), { cause });
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Gives a code to whatever the work throws. */
export function coded<T>(code: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof PropagationError ? error : new PropagationError(code, error);
  }
}
