import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { closeServer, listen } from '../../src/support/listen.js';

/** Runs Node where no program is installed, and where the mirror has nothing to download. */
async function onBareMachine(...args: string[]) {
  const empty = await mkdtemp(join(tmpdir(), 'kubeloop-bare-'));
  onTestFinished(() => rm(empty, { recursive: true }));
  const mirror = createServer((_, response) => response.writeHead(404).end());
  const url = `http://${await listen(mirror, '127.0.0.1:0', 'a mirror')}`;
  onTestFinished(() => closeServer(mirror, AbortSignal.abort()));
  const env = {
    PATH: empty,
    KUBELOOP_CACHE_DIR: empty,
    KUBELOOP_ENVTEST_INDEX: url,
    KUBELOOP_KUBERNETES_MIRROR: url,
  };
  const cwd = new URL('../..', import.meta.url);
  return new Promise<{ code: unknown; output: string }>((resolve) => {
    execFile(process.execPath, args, { env, cwd }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, output: stdout + stderr }),
    );
  });
}

test('the tests fail once, before any has run, and say how to get a control plane', async () => {
  const { code, output } = await onBareMachine(
    'node_modules/vitest/vitest.mjs',
    'run',
    'test/layers',
    'test/fake/contract',
  );
  expect(code).toBe(1);
  expect(output.match(/no control plane: .*set KUBEBUILDER_ASSETS/g)).toHaveLength(1);
  expect(output).not.toMatch(/\.test\.ts|passed/);
});

test('the demo says that it uses in-memory clusters, and works on them', async () => {
  const { code, output } = await onBareMachine('dist/cli/main.js', 'demo');
  expect(output).toMatch(/in-memory API servers[^]*the volume binder[^]*Every check passed/);
  expect(output.match(/no control plane: /g)).toHaveLength(1);
  expect(code).toBe(0);
});
