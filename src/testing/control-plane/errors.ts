import { KubeloopError } from '../../support/errors.js';

/** The programs of a control plane are not on this machine, and could not be installed. */
export class ControlPlaneUnavailableError extends KubeloopError {
  override name = 'ControlPlaneUnavailableError';
}
