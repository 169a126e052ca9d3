import { ControlPlaneUnavailableError } from '../../src/testing/control-plane/errors.js';
import { findControllerManager, findPrograms } from '../../src/testing/control-plane/programs.js';

/** Finds or installs the control plane before any worker starts, so that its lack is one failure. */
export async function setup() {
  const progress = (message) => console.error(`kubeloop: ${message}`);
  const host = { env: process.env, signal: new AbortController().signal, progress };
  try {
    await findControllerManager((await findPrograms(host)).apiServer, host);
  } catch (error) {
    if (!(error instanceof ControlPlaneUnavailableError)) throw error;
    // Thrown, it would come with a stack and with "No test files found".
    console.error(`The tests need a real API server, and none was run.\n${error.message}`);
    process.exit(1);
  }
}
