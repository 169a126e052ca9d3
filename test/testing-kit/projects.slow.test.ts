import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, launch, project, root } from '../support/command.js';

/** Runs one test as the project `fast` would. */
function inFastProject(body: string) {
  const setupFiles = [join(root, 'test/support/refuse-control-plane.ts')];
  const cwd = project({
    'vitest.config.js': `export default ${JSON.stringify({ test: { setupFiles } })};`,
    'one.test.js': `import { spawnSync } from 'node:child_process';
import { startCluster } from 'kubeloop/testing';
import { test } from 'vitest';
test('one', { timeout: 50_000 }, async () => { ${body} });`,
  });
  const vitest = join(root, 'node_modules/vitest/vitest.mjs');
  return launch(process.execPath, [vitest, 'run'], { cwd, env: { TMPDIR: folder() } }).exited;
}

const inChild = `import(${JSON.stringify(join(root, 'dist/testing/index.js'))}).then((it) => it.startCluster())`;

test.each([
  ['catches the error', 'await startCluster().catch(() => {});'],
  ['leaves it to another process', `spawnSync(process.execPath, ['-e', '${inChild}']);`],
])('a fast test that starts a control plane fails, even if it %s', async (_, body) => {
  const { code, stderr } = await inFastProject(body);
  expect(stderr).toContain('name it NAME.real.test.ts');
  expect(code).toBe(1);
});

test('a fast test that starts none passes', async () => {
  expect(await inFastProject('')).toMatchObject({ code: 0 });
});
