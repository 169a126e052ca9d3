import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { pause, AbortScope } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { freePort } from '../ports.js';
import { failureLineOf, type Program, type Supervisor } from './supervisor.js';

export interface Limits {
  readonly signal: AbortSignal;
  /** How long one program may take to be ready. */
  readonly timeout: number;
}

export interface LaunchContext extends Limits {
  readonly supervisor: Supervisor;
  readonly env: NodeJS.ProcessEnv;
}

export interface Server {
  start(port: number): Program;
  /** Must not be fooled by another cluster's program that got the port first. */
  isReady(port: number, signal: AbortSignal): Promise<boolean>;
}

const attempts = 5;
const pollInterval = 40;

/** Starts a server on a free loopback port, and gives the port once the server is ready. */
export async function launch(server: Server, limits: Limits): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const program = server.start(port);
    const failure = await waitUntilReady(program, (signal) => server.isReady(port, signal), limits);
    if (!failure) return port;
    // Anyone may take a port between our choosing it and the program's binding it.
    const lostPort = /address already in use|Only one usage of each socket/i;
    if (attempt < attempts && lostPort.test(await program.output())) continue;
    throw new KubeloopError(`${program.name} ${failure}: ${await failureLineOf(program)}`);
  }
}

/** Resolves to what went wrong, if anything did. */
async function waitUntilReady(
  program: Program,
  isReady: (signal: AbortSignal) => Promise<boolean>,
  { signal, timeout }: Limits,
): Promise<string | undefined> {
  const scope = new AbortScope(signal).abortAfter(
    timeout,
    () => new Error(`was not ready after ${formatDuration(timeout)} (see the option startTimeout)`),
  );
  void program.ended.then((outcome) => scope.abort(new Error(`ended while starting (${outcome})`)));
  try {
    while (!scope.signal.aborted) {
      if (await isReady(scope.signal).catch(() => false)) return undefined;
      await pause(pollInterval, scope.signal);
    }
    signal.throwIfAborted();
    return messageOf(scope.signal.reason);
  } finally {
    scope.release();
  }
}

/** The body of a successful reply, or `undefined`. Unlike the client, it never retries. */
export async function probe(
  url: string,
  options: https.RequestOptions,
  body?: string,
): Promise<string | undefined> {
  const request = https.request(url, { ...options, agent: false });
  // An error after the reply began fails the reading of the body.
  request.on('error', () => {}).end(body);
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const reply = await text(response);
  return response.statusCode === 200 ? reply : undefined;
}
