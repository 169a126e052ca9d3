import { KubeloopError } from '../support/errors.js';

/** The command line is wrong. Exits with 2. */
export class UsageError extends KubeloopError {
  override name = 'UsageError';
}
