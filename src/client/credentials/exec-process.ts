import { spawn, type ChildProcess } from 'node:child_process';
import { onAbort, AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { codeOf, KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { asOwnIo } from '../../support/own-io.js';
import type { ExecPlugin } from '../connection.js';

const maxOutputBytes = 2 ** 20;
const unattendedTimeout = 30_000;
const attendedTimeout = 300_000;
// A plugin may leave a daemon behind that holds its output open.
const outputGrace = 1000;

export interface PluginRun {
  /** Opens each error. */
  readonly subject: string;
  readonly info: string;
  readonly interactive: boolean;
  readonly signal: AbortSignal;
}

/** Runs a plugin without a shell, and gives its standard output. Its standard error is ours. */
export async function runPlugin(plugin: ExecPlugin, run: PluginRun): Promise<string> {
  run.signal.throwIfAborted();
  const failure = (problem: string) => new KubeloopError(`${run.subject} ${problem}`);
  const attended = run.interactive || process.stderr.isTTY;
  // A process group lets us end its children too, but would cut a login off from the terminal.
  const grouped = !attended && process.platform !== 'win32';
  let child: ChildProcess;
  try {
    child = asOwnIo(() =>
      spawn(plugin.command, plugin.args ?? [], {
        env: { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO: run.info },
        stdio: [run.interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
        detached: grouped,
      }),
    );
  } catch (error) {
    throw failure(startProblem(error, plugin));
  }

  const timeout = plugin.timeout ?? (attended ? attendedTimeout : unattendedTimeout);
  const scope = new AbortScope(run.signal).abortAfter(timeout, () =>
    failure(
      `did not finish within ${timeout / 1000} s and was stopped; run it by hand to see what it waits for`,
    ),
  );
  let cancelGrace: (() => void) | undefined;
  try {
    return await new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let size = 0;
      onAbort(scope.signal, () => {
        kill(child, grouped);
        reject(scope.signal.reason);
      });
      child.stdout?.on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size <= maxOutputBytes) chunks.push(chunk);
        else scope.abort(failure('printed more than 1 MiB and was stopped; check its arguments'));
      });
      child.on('error', (error) => reject(failure(startProblem(error, plugin))));
      child.on('exit', () => {
        if (scope.signal.aborted) return;
        cancelGrace = systemClock.after(outputGrace, () => child.stdout?.destroy());
      });
      child.on('close', (code, signal) => {
        if (code === 0) return resolve(Buffer.concat(chunks).toString());
        const end = signal ? `was ended by ${signal}` : `failed with exit code ${code}`;
        reject(failure(`${end}; see what it wrote to standard error, or log in again`));
      });
    });
  } finally {
    cancelGrace?.();
    scope.release();
    child.stdout?.destroy();
  }
}

function kill(child: ChildProcess, grouped: boolean): void {
  try {
    if (grouped && child.pid) process.kill(-child.pid, 'SIGKILL');
    else child.kill('SIGKILL');
  } catch {
    // It has ended already.
  }
}

// Node's own message is left out: it can quote an argument or a variable.
function startProblem(error: unknown, { installHint }: ExecPlugin): string {
  const code = codeOf(error);
  if (code === 'EACCES') return 'cannot be run: permission is denied; make it executable';
  if (code !== 'ENOENT') return `cannot be started (${code}); check its command, args and env`;
  const hint = installHint?.trim().replace(/\s+/g, ' ');
  return `was not found; ${printable(hint || 'install it, or correct the command or PATH')}`;
}
