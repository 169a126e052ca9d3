import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { ControlPlaneUnavailableError } from 'kubeloop/testing';
import { stringifyYaml } from 'kubeloop/yaml';
import { packTar } from 'modern-tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { arch, os } from '../../src/testing/control-plane/download.js';
import {
  findControllerManager,
  findPrograms,
  kubernetesVersion as minor,
} from '../../src/testing/control-plane/programs.js';
import { scratchFolder, writePrograms } from './scratch.js';

const entry = `kubernetes-${minor}-${os}-${arch}`;
const all = { etcd: '', 'kube-apiserver': 'echo Kubernetes v1.30.2', kubectl: '' };
const digest = (algorithm: string, bytes) => createHash(algorithm).update(bytes).digest('hex');
const run = (program: string) => execFileSync(program, { encoding: 'utf8' }).trim();

/** A machine with nothing installed, whose downloads all go to a mirror on loopback. */
async function bareMachine() {
  const root = scratchFolder();
  // The bodies `cut` and `hang` stand for those faults.
  const files = new Map<string, string | Buffer>();
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const body = files.get(url);
    if (body === 'cut') response.write('part', () => response.destroy());
    else if (body !== 'hang') response.writeHead(body ? 200 : 404).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const mirror = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cache = join(root, 'cache');
  const env: NodeJS.ProcessEnv = {
    PATH: join(root, 'path'),
    KUBELOOP_CACHE_DIR: cache,
    KUBELOOP_ENVTEST_INDEX: `${mirror}/index`,
    KUBELOOP_KUBERNETES_MIRROR: mirror,
  };
  const messages: string[] = [];
  const controller = new AbortController();
  const host = {
    env,
    signal: controller.signal,
    progress: (text: string) => void messages.push(text),
  };

  async function publish(names = Object.keys(all)) {
    const archive = gzipSync(
      await packTar(
        [...names.map((name) => `controller-tools/envtest/${name}`), '../stray'].map((name) => {
          const body = '#!/bin/sh\necho downloaded\n';
          return { header: { name, size: body.length, type: 'file' as const }, body };
        }),
      ),
    );
    const releases = [`${minor}.9`, `${minor}.10`, `${minor}.11-rc.1`, '1.99.0'].map((version) => {
      const asset = { hash: digest('sha512', archive), selfLink: `${mirror}/${version}` };
      return [`v${version}`, { [`envtest-v${version}-${os}-${arch}.tar.gz`]: asset }];
    });
    files.set('/index', stringifyYaml([{ releases: Object.fromEntries(releases) }]));
    files.set(`/${minor}.10`, archive);
  }
  return { root, cache, env, host, files, requests, messages, controller, publish };
}

test('KUBEBUILDER_ASSETS comes before PATH, and PATH before the cache', async () => {
  const { root, cache, env, host, messages, requests } = await bareMachine();
  env.KUBEBUILDER_ASSETS = join(root, 'assets');
  const places = [env.KUBEBUILDER_ASSETS, env.PATH!, join(cache, entry, 'bin')];
  for (const place of places) writePrograms(place, all);
  for (const place of places) {
    expect(dirname((await findPrograms(host)).apiServer)).toBe(place);
    rmSync(join(place, 'etcd'));
  }
  expect(messages[0]).toMatch(/KUBEBUILDER_ASSETS \(.*assets\) lacks etcd/);
  expect(requests).toEqual([]);
});

test('the kubectl beside the server wins over an earlier one', async () => {
  const { root, env, host } = await bareMachine();
  const folders = [
    writePrograms(join(root, 'a'), { kubectl: '' }),
    writePrograms(join(root, 'b'), all),
  ];
  env.PATH = folders.join(delimiter);
  expect((await findPrograms(host)).kubectl).toBe(join(root, 'b', 'kubectl'));
});

describe('conda', () => {
  test.each(['micromamba', 'mamba', 'conda'])('%s installs from conda-forge', async (tool) => {
    const { root, env, host, requests } = await bareMachine();
    const source = writePrograms(join(root, 'packages', 'bin'), all);
    const script = `PATH=/usr/bin:/bin; echo "$@" > ${root}/args; cp -R ${dirname(source)} "$4"`;
    writePrograms(env.PATH!, { [tool]: script });
    expect(run((await findPrograms(host)).apiServer)).toBe('Kubernetes v1.30.2');
    expect(readFileSync(join(root, 'args'), 'utf8')).toContain(
      `--override-channels --channel conda-forge kubernetes-server=${minor} kubernetes-client=${minor} etcd`,
    );
    expect(requests).toEqual([]);
  });

  test('gives way to the download when it fails, and both causes are told', async () => {
    const { env, host, publish } = await bareMachine();
    writePrograms(env.PATH!, { conda: 'echo nothing provides etcd; exit 1' });
    await expect(findPrograms(host)).rejects.toThrow(
      /nothing provides etcd; cannot download .*HTTP 404/,
    );
    await publish();
    expect(run((await findPrograms(host)).etcd)).toBe('downloaded');
  });
});

describe('the envtest archive', () => {
  test('is the newest stable one, fetched once by many starts, and only its programs are kept', async () => {
    const { cache, host, requests, messages, publish } = await bareMachine();
    await publish();
    const found = await Promise.all([1, 2, 3, 4].map(() => findPrograms(host)));
    expect(found.map(({ kubectl }) => run(kubectl))).toEqual(Array(4).fill('downloaded'));
    expect(requests).toEqual(['/index', `/${minor}.10`]);
    expect(messages).toContainEqual(expect.stringMatching(/^downloading http/));
    expect(readdirSync(cache)).toEqual([entry]);
    expect(readdirSync(join(cache, entry, 'bin')).sort()).toEqual(Object.keys(all));
  });

  test('replaces a damaged entry, despite the lock of a dead process', async () => {
    const { cache, host, publish } = await bareMachine();
    await publish();
    writePrograms(join(cache, entry, 'bin'), { etcd: '' });
    mkdirSync(join(cache, `${entry}.lock`));
    utimesSync(join(cache, `${entry}.lock`), 0, 0);
    expect(run((await findPrograms(host)).etcd)).toBe('downloaded');
    expect(readdirSync(cache)).toEqual([entry]);
  });

  test.each([
    [`/${minor}.10`, 'other bytes', /does not match its sha512 checksum/],
    [`/${minor}.10`, 'cut', /cannot download http/],
    ['/index', '<html>', /lists no [\d.]+ archive for/],
  ])('leaves nothing when %s is %s', async (path, body, cause) => {
    const { cache, host, files, publish } = await bareMachine();
    await publish();
    files.set(path, body);
    const error = await findPrograms(host).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ControlPlaneUnavailableError);
    expect(error.message).toMatch(cause);
    expect(error.message).toMatch(/^no control plane: .* set KUBEBUILDER_ASSETS .*$/);
    expect(readdirSync(cache)).toEqual([]);
  });

  test('must hold every program', async () => {
    const { host, publish } = await bareMachine();
    await publish(['etcd', 'kubectl']);
    await expect(findPrograms(host)).rejects.toThrow('the archive lacks kube-apiserver');
  });

  test('is given up on a signal', async () => {
    const { cache, host, files, requests, controller } = await bareMachine();
    files.set('/index', 'hang');
    const outcome = findPrograms(host).catch((thrown) => thrown);
    await expect.poll(() => requests).toEqual(['/index']);
    controller.abort('enough');
    expect(await outcome).toBe('enough');
    expect(readdirSync(cache)).toEqual([]);
  });
});

test("a missing controller manager comes from the server's release, checked", async () => {
  const { root, host, files } = await bareMachine();
  const apiServer = join(writePrograms(join(root, 'assets'), all), 'kube-apiserver');
  const path = `/v1.30.2/bin/${os}/${arch}/kube-controller-manager`;
  const program = '#!/bin/sh\necho released\n';
  files.set(path, program).set(`${path}.sha256`, digest('sha256', 'another'));
  await expect(findControllerManager(apiServer, host)).rejects.toThrow('sha256 checksum');
  files.set(`${path}.sha256`, `${digest('sha256', program)}\n`);
  expect(run(await findControllerManager(apiServer, host))).toBe('released');
});
