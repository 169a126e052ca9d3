import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Namespace } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { afterEach, beforeAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { findPrograms, type Programs } from '../../src/testing/control-plane/programs.js';
import { leftoversIn, processesNaming } from '../support/command.js';
import { scratchFolder, writePrograms } from './scratch.js';

let real: Programs;
let tools: string;
let temporary: string;

beforeAll(async () => {
  real = await findPrograms({
    env: process.env,
    signal: new AbortController().signal,
    progress: console.error,
  });
});

beforeEach(() => {
  [tools, temporary] = [scratchFolder(), scratchFolder()];
  vi.stubEnv('TMPDIR', temporary);
});

afterEach(() => void vi.unstubAllEnvs());

/** Every process of a cluster names its folder. */
const processes = () => processesNaming(temporary);
const leftovers = () => leftoversIn(temporary);

function usePrograms(scripts: Record<string, string>): void {
  const programs = { etcd: `exec '${real.etcd}' "$@"`, kubectl: '', ...scripts };
  programs['kube-apiserver'] = `[ "$1" = --version ] && exec '${real.apiServer}' --version
    ${scripts['kube-apiserver']}`;
  vi.stubEnv('KUBEBUILDER_ASSETS', writePrograms(tools, programs));
}

/** An API server that starts a child and is never ready. */
const neverReady = { 'kube-apiserver': `sh -c 'sleep 60; :' child "$@" & wait` };
const childHasStarted = () => expect.poll(() => processes().join()).toContain('; : child');

/** Runs a program, but the first time with its port taken by a server that answers anything. */
function losingItsPort(program: string, name: string): string {
  const squat = `
    const port = /(?:secure-port=|client-urls=https:..127.0.0.1:)(\\d+)/.exec(process.argv.join())[1];
    http.createServer((_, reply) => reply.end("{}")).listen(port, "127.0.0.1", () => console.log());`;
  return `echo run >> ${tools}/${name}.runs
    if mkdir ${tools}/${name}.first 2>/dev/null; then
      mkfifo ${tools}/${name}.taken
      '${process.execPath}' -e '${squat}' -- "$@" > ${tools}/${name}.taken &
      read line < ${tools}/${name}.taken
    fi
    exec '${program}' "$@"`;
}

test('clusters start at once, survive losing their ports, stay apart and leave nothing', async () => {
  usePrograms({
    etcd: losingItsPort(real.etcd, 'etcd'),
    'kube-apiserver': losingItsPort(real.apiServer, 'api'),
  });
  vi.stubEnv('ETCD_NAME', 'meant-for-another-etcd');
  const clusters = await Promise.all([startCluster(), startCluster()]);
  const stop = () => Promise.all(clusters.map((cluster) => cluster.stop())).then(() => {});
  onTestFinished(stop);
  const namespaces = await Promise.all(
    clusters.map(({ client }) => client.get(Namespace, 'default')),
  );
  expect(namespaces[0]!.metadata.uid).not.toBe(namespaces[1]!.metadata.uid);
  for (const name of ['etcd', 'api']) {
    expect(readFileSync(join(tools, `${name}.runs`), 'utf8')).toContain('run\nrun\nrun\n');
  }
  await stop();
  expect(leftovers()).toEqual([]);
}, 120_000);

test.each([
  ['--no-such-flag', /^kube-apiserver ended while starting \(1\): .*unknown flag: --no-such-flag$/],
  ['--feature-gates=Nonsense=true', /unrecognized feature gate: Nonsense/],
])("the flag %s fails with the server's words", async (flag, message) => {
  await expect(startCluster({ apiServerFlags: [flag] })).rejects.toThrow(message);
  expect(leftovers()).toEqual([]);
});

test('a program that is never ready is given up on', async () => {
  usePrograms({ ...neverReady, etcd: neverReady['kube-apiserver'] });
  await expect(startCluster({ startTimeout: 200 })).rejects.toThrow(
    'etcd was not ready after 200ms',
  );
  await expect.poll(leftovers).toEqual([]);
});

test('a signal ends the start', async () => {
  usePrograms(neverReady);
  const controller = new AbortController();
  const outcome = startCluster({ signal: controller.signal }).catch((thrown) => thrown);
  await childHasStarted();
  controller.abort('enough');
  expect(await outcome).toBe('enough');
  await expect.poll(leftovers).toEqual([]);
});

test('nothing is left when the supervisor is killed', async () => {
  usePrograms(neverReady);
  const outcome = startCluster().catch((thrown) => thrown);
  await childHasStarted();
  const supervisor = processes().find((line) => line.includes(`${process.execPath} -e`))!;
  process.kill(Number.parseInt(supervisor), 'SIGKILL');
  expect((await outcome).message).toContain('its supervisor ended');
  await expect.poll(leftovers).toEqual([]);
});

test('nothing is left when the parent and its whole group are killed', async () => {
  usePrograms(neverReady);
  const source = fileURLToPath(
    new URL('../../src/testing/control-plane/start.ts', import.meta.url),
  );
  const script = `require('jiti').createJiti(process.argv[1], { fsCache: false })
    .import(process.argv[1]).then(({ startCluster }) => startCluster({ startTimeout: 50000 }))`;
  const parent = spawn(process.execPath, ['-e', script, source], {
    detached: true,
    stdio: 'inherit',
  });
  onTestFinished(() => void parent.kill('SIGKILL'));
  await expect
    .poll(() => processes().join(), { timeout: 50_000, interval: 200 })
    .toContain('; : child');
  process.kill(-parent.pid!, 'SIGKILL');
  await once(parent, 'exit');
  await expect.poll(leftovers).toEqual([]);
});

test('a temporary folder that cannot be made is named', async () => {
  vi.stubEnv('TMPDIR', join(writePrograms(tools, { file: '' }), 'file'));
  await expect(startCluster()).rejects.toThrow(/cannot make .*file.kubeloop-cluster-.*ENOTDIR/);
});
