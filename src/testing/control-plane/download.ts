import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { chmod, mkdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { field, isRecord } from '../../objects/json.js';
import { AbortScope } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Host, Installer } from './cache.js';

const envtestIndex =
  'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';
const kubernetesReleases = 'https://dl.k8s.io/release';
const stallTimeout = 30_000;
const maxDownload = 2 ** 30;

const goNames: Readonly<Record<string, string>> = {
  win32: 'windows',
  x64: 'amd64',
  ppc64: 'ppc64le',
};
export const os = goNames[process.platform] ?? process.platform;
export const arch = goNames[process.arch] ?? process.arch;

export const fileNameOf = (program: string): string =>
  os === 'windows' ? `${program}.exe` : program;

/** Installs the newest envtest archive of a minor version. */
export function envtestArchive(minor: string, programs: readonly string[], host: Host): Installer {
  return async (prefix, { folder }) => {
    const indexUrl = host.env.KUBELOOP_ENVTEST_INDEX || envtestIndex;
    await download(indexUrl, join(folder, 'index'), host);
    const { parseYaml } = await import('../../objects/yaml.js');
    const [index] = parseYaml(await readFile(join(folder, 'index')), shown(indexUrl));
    const release = newestRelease(index, minor);
    if (!release) {
      throw new KubeloopError(`${shown(indexUrl)} lists no ${minor} archive for ${os}/${arch}`);
    }
    const archive = join(folder, 'archive');
    const url = new URL(release.link, indexUrl).href;
    await downloadChecked(url, archive, 'sha512', release.hash, host);
    await unpack(archive, programs.map(fileNameOf), join(prefix, 'bin'));
  };
}

/** Installs one program of a Kubernetes release. */
export function releasedProgram(program: string, version: string, host: Host): Installer {
  return async (prefix, { folder }) => {
    const base = (host.env.KUBELOOP_KUBERNETES_MIRROR || kubernetesReleases).replace(/\/$/, '');
    const url = `${base}/v${version}/bin/${os}/${arch}/${fileNameOf(program)}`;
    await download(`${url}.sha256`, join(folder, 'checksum'), host);
    const [hash = ''] = (await readFile(join(folder, 'checksum'), 'utf8')).trim().split(/\s/);
    const file = join(prefix, 'bin', fileNameOf(program));
    await mkdir(join(prefix, 'bin'), { recursive: true });
    await downloadChecked(url, file, 'sha256', hash, host);
    await chmod(file, 0o755);
  };
}

function newestRelease(index: unknown, minor: string): { link: string; hash: string } | undefined {
  const releases = field(index, 'releases');
  const versions = Object.keys(isRecord(releases) ? releases : {})
    .filter((version) => version.replace(/\.\d+$/, '') === `v${minor}`)
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  for (const version of versions) {
    const entry = field(field(releases, version), `envtest-${version}-${os}-${arch}.tar.gz`);
    const [link, hash] = [field(entry, 'selfLink'), field(entry, 'hash')];
    if (typeof link === 'string' && typeof hash === 'string') return { link, hash };
  }
  return undefined;
}

async function downloadChecked(
  url: string,
  file: string,
  algorithm: 'sha256' | 'sha512',
  expected: string,
  host: Host,
): Promise<void> {
  host.progress(`downloading ${shown(url)}`);
  await download(url, file, host);
  const hash = createHash(algorithm);
  for await (const chunk of createReadStream(file)) hash.update(chunk as Buffer);
  if (hash.digest('hex') !== expected.toLowerCase()) {
    throw new KubeloopError(`${shown(url)} does not match its ${algorithm} checksum`);
  }
}

async function download(url: string, file: string, host: Host): Promise<void> {
  const scope = new AbortScope(host.signal);
  const stall = setTimeout(
    () => scope.abort(new Error(`nothing arrived for ${stallTimeout / 1000}s`)),
    stallTimeout,
  );
  async function* watched(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    let size = 0;
    let reported = Date.now();
    for await (const chunk of chunks) {
      stall.refresh();
      size += chunk.length;
      if (size > maxDownload) throw new Error('it is larger than 1 GiB');
      if (Date.now() - reported > 5000) {
        host.progress(`${Math.round(size / 1e6)} MB so far`);
        reported = Date.now();
      }
      yield chunk;
    }
  }
  try {
    const response = await fetch(url, { signal: scope.signal });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    await pipeline(watched(response.body), createWriteStream(file));
  } catch (error) {
    const cause = messageOf((error as Error).cause ?? error).replaceAll(url, shown(url));
    throw new KubeloopError(`cannot download ${shown(url)}: ${cause}`);
  } finally {
    clearTimeout(stall);
    scope.abort();
  }
}

/** Writes the named regular files of an archive, wherever in it they are, into one folder. */
async function unpack(archive: string, names: readonly string[], folder: string): Promise<void> {
  const { unpackTar } = await import('modern-tar/fs');
  const missing = new Set(names);
  await mkdir(folder, { recursive: true });
  await pipeline(
    createReadStream(archive),
    createGunzip(),
    unpackTar(folder, {
      filter: ({ name, type }) => type === 'file' && missing.delete(posix.basename(name)),
      map: (header) => ({ ...header, name: posix.basename(header.name), mode: 0o755 }),
    }),
  );
  if (missing.size > 0) throw new KubeloopError(`the archive lacks ${[...missing].join(', ')}`);
}

/** A URL without the parts that may hold credentials. */
function shown(url: string): string {
  return url.replace(/\/\/[^/]*@/, '//').replace(/\?.*/, '');
}
