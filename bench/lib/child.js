import { fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const patience = 10_000;

/**
 * Runs a module in a Node process of its own, so that its CPU and memory can be told apart.
 * `call(name, ...args)` calls one of its exports there. The process ends with this one.
 * `node` is another `{program, flags}` to run it with.
 */
export function startChild(module, args = [], { env, node } = {}) {
  const file = module instanceof URL ? fileURLToPath(module) : module;
  const child = fork(new URL('child-main.js', import.meta.url), [file, ...args], {
    env: { ...process.env, ...env },
    execPath: node?.program,
    execArgv: ['--expose-gc', ...(node?.flags ?? [])],
    // Node 20 cannot read the binary messages of a later V8.
    serialization: node ? 'json' : 'advanced',
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  const waiting = new Map();
  let lastId = 0;
  child.on('message', ({ id, value, error }) => {
    if (error) waiting.get(id).reject(new Error(error));
    else waiting.get(id).resolve(value);
    waiting.delete(id);
  });
  const ended = new Promise((resolve) => {
    child.once('exit', (code, signal) => {
      for (const { reject } of waiting.values())
        reject(new Error(`${file} ended with ${signal ?? `status ${code}`}`));
      resolve(code);
    });
  });
  const ask = (question) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      child.send({ id: lastId, ...question }, (error) => error && reject(error));
    });
  return {
    pid: child.pid,
    ended,
    call: (name, ...args) => ask({ name, args }),
    usage: (options = {}) => ask({ measure: options }),
    async stop() {
      if (child.connected) child.disconnect();
      const timer = setTimeout(() => child.kill('SIGKILL'), patience);
      await ended;
      clearTimeout(timer);
    },
  };
}

/** The same for the `kubeloop` command. */
export function startCommand(args, options) {
  return startChild(new URL('../../dist/cli/main.js', import.meta.url), args, options);
}
