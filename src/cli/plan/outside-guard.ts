import childProcess from 'node:child_process';
import dgram from 'node:dgram';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import { basename } from 'node:path';
import workerThreads from 'node:worker_threads';
import { field } from '../../objects/json.js';
import { isOwnIo } from '../../support/own-io.js';

/**
 * Calls `check` before this process opens a connection or starts a program, other than to reach an API
 * server. A throw prevents it. This catches honest code only: a native module can get around it.
 */
export function guardOutside(check: (act: string) => void): void {
  const guard = (owner: object, name: string, describe: (args: unknown[]) => string): void => {
    const ask = (args: unknown[]): void => (isOwnIo() ? undefined : check(describe(args)));
    const guarded = new Proxy(Reflect.get(owner, name) as (...args: unknown[]) => unknown, {
      apply: (target, self, args): unknown => (ask(args), Reflect.apply(target, self, args)),
      construct: (target, args, type) => (
        ask(args),
        Reflect.construct(target, args, type) as object
      ),
    });
    Reflect.set(owner, name, guarded);
  };
  // HTTP, TLS and `fetch` all come down to the first.
  guard(net.Socket.prototype, 'connect', (args) => `connects to ${addressIn(args)}`);
  guard(dgram.Socket.prototype, 'send', () => 'sends a UDP packet');
  guard(childProcess.ChildProcess.prototype, 'spawn', ([options]) =>
    starting(field(options, 'file')),
  );
  for (const name of ['spawnSync', 'execSync', 'execFileSync'])
    guard(childProcess, name, ([command]) => starting(command));
  // A thread has its own copy of these modules.
  guard(workerThreads, 'Worker', () => 'starts a worker thread');
  syncBuiltinESMExports();
}

function addressIn(args: unknown[]): string {
  // `net.connect` passes its arguments on as one array.
  const [first, second] = args.flat();
  const { path, host, port } =
    typeof first === 'object'
      ? (first as { path?: string; host?: string; port?: number })
      : { host: typeof second === 'string' ? second : undefined, port: first as number, path: '' };
  return path || `${host ?? 'localhost'}:${port}`;
}

/** The arguments are left out, since they may hold a password. */
function starting(command: unknown): string {
  const [first = ''] = String(command).trim().split(/\s/);
  return `starts ${first.includes('=') ? 'a program' : basename(first)}`;
}
