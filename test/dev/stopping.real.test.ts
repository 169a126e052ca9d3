import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listen } from '../../src/support/listen.js';
import { writePrograms } from '../control-plane/scratch.js';
import { folder, launch, project } from '../support/command.js';
import { dev, operator } from './rig.js';

vi.setConfig({ testTimeout: 120_000 });

/** A machine with no control plane, and a mirror that answers as told. */
async function bareMachine(answer) {
  const mirror = createServer(answer);
  const url = `http://${await listen(mirror, '127.0.0.1:0', 'a mirror')}`;
  onTestFinished(() => mirror.close().closeAllConnections());
  const cache = folder();
  const nowhere = { PATH: folder(), KUBEBUILDER_ASSETS: '', MAMBA_EXE: '', CONDA_EXE: '' };
  return {
    mirror,
    cache,
    env: { ...nowhere, KUBELOOP_CACHE_DIR: cache, KUBELOOP_ENVTEST_INDEX: url },
  };
}

test('Ctrl-C during the first download', async () => {
  const { mirror, cache, env } = await bareMachine((_request, reply) => reply.write('rel'));
  const session = dev(project({ 'operator.js': operator() }), [], env);
  await once(mirror, 'request');
  session.ctrlC();
  expect(await session.exited).toBe(0);
  expect([...session.leftovers(), ...readdirSync(cache)]).toEqual([]);
});

test('Ctrl-C while the control plane starts', async () => {
  const programs = { etcd: 'sleep 61 & wait', 'kube-apiserver': '', kubectl: '' };
  const env = { KUBEBUILDER_ASSETS: writePrograms(folder(), programs) };
  const session = dev(project({ 'operator.js': operator() }), [], env);
  await expect.poll(session.leftovers).toContain('sleep\u000061\0');
  session.ctrlC();
  expect(await session.exited).toBe(0);
  await expect.poll(session.leftovers).toEqual([]);
});

test.each([
  ['SIGINT', 'SIGTERM'],
  ['SIGHUP', undefined],
  ['SIGKILL', undefined],
] as const)('%s and %s during a reload that spins', async (first, second) => {
  const { env } = await bareMachine((_request, reply) => reply.writeHead(404).end());
  const top = `import { spawn } from 'node:child_process'; spawn('/bin/sleep', ['60']);`;
  const session = dev(project({ 'operator.js': operator({ top }) }), [], env);
  await session.says(/using the in-memory cluster instead[^]*notes is running/);
  session.save('operator.js', `${top} console.error('stuck'); for (;;);`);
  await session.says(/stuck/);
  session.child.kill(first);
  if (second) session.child.kill(second);
  await expect.poll(session.leftovers).toEqual([]);
});

test('a bundled controller runs, and stops with the shell that npm started it in', async () => {
  const script =
    'node dist/cli/main.js dev resource-group --in-memory --inspect-address=127.0.0.1:0';
  const env = { npm_lifecycle_script: script, TMPDIR: folder() };
  const { child, output, exited } = launch('sh', ['-c', `${script}; :`], { env });
  await expect.poll(() => output.stderr, { timeout: 90_000 }).toContain('is running');
  child.kill('SIGTERM');
  // It resolves when every process that shares the pipes is gone.
  await exited;
  expect(readdirSync(env.TMPDIR)).toEqual([]);
});

test('a process whose folder is deleted while it warms up ends, and does not hang', async () => {
  const zod = `const fs = require('node:fs'); fs.mkdirSync('gone' + process.pid);
    process.chdir('gone' + process.pid); fs.rmdirSync(process.cwd());`;
  const session = dev(folder({ 'operator.js': '', 'node_modules/zod/index.js': zod }), [
    '--in-memory',
  ]);
  await session.says(/ENOENT[^]*nothing runs/);
  session.child.kill('SIGKILL');
  await expect.poll(session.leftovers).toEqual([]);
});
