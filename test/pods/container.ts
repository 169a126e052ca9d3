import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { Pod } from 'kubeloop/api/core/v1';

export const log = 'one\ntwö\n\nfour\n';

/** What the Pods of these tests do. Port 7 echoes, 13 says a word and hangs up, and 80 answers slowly. */
export async function startContainer() {
  const state = { commands: 0, sleeping: 0, connections: 0 };
  const serve = async (handle) => {
    const server = createServer((socket) => {
      state.connections++;
      handle(socket.on('error', () => {}).on('close', () => state.connections--));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return server;
  };
  const servers = {
    7: await serve((socket) => socket.pipe(socket)),
    13: await serve((socket) => socket.resume().end('hello')),
    80: await serve(async (socket) => {
      await once(socket, 'data');
      await setTimeout(1200);
      socket.write('slow ');
      await setTimeout(1200);
      socket.end('reply');
    }),
  };
  const commands = {
    echo: (args) => ({ stdout: JSON.stringify(args) }),
    where: (_, { cluster, pod, container }) => ({
      stdout: `${pod.metadata.name} ${container} ${cluster}`,
    }),
    exit: ([code]) => ({ stdout: 'out', stderr: 'hunter2', exitCode: Number(code) }),
    zeros: ([size]) => ({ stdout: '0'.repeat(Number(size)) }),
    async cat(_, { stdin, write }) {
      for await (const chunk of stdin) await write('stdout', chunk);
    },
    async sleep(_, { signal, write }) {
      state.sleeping++;
      await Promise.all([once(signal, 'abort'), write('stdout', 'asleep')]);
      state.sleeping--;
      return new Promise(() => {});
    },
  };
  const answers = {
    exec(call) {
      state.commands++;
      const [name, ...args] = call.command;
      if (!commands[name]) throw new Error(`"${name}": executable file not found in $PATH`);
      return commands[name](args, call);
    },
    logs: ({ container, previous }) =>
      container === 'side' ? 'no line feed' : previous ? 'before\n' : log,
    portForward: ({ port }) => servers[port]?.address().port,
  };
  return { state, answers, close: () => Object.values(servers).forEach((it) => it.close()) };
}

export async function startPod({ client, settled }, name = 'a', containers = ['main']) {
  const spec = { containers: containers.map((it) => ({ name: it, image: 'a' })) };
  await client.create(Pod, { metadata: { name }, spec });
  await settled();
}
