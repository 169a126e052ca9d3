import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { abortable } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { cacheFolder, installOnce, type Host, type Installer } from './cache.js';
import { arch, envtestArchive, fileNameOf, os, releasedProgram } from './download.js';
import { ControlPlaneUnavailableError } from './errors.js';
import { failureLineOf } from './supervisor.js';

/** The version that is installed when none is found. */
export const kubernetesVersion = '1.34';

export interface Programs {
  readonly etcd: string;
  readonly apiServer: string;
  readonly kubectl: string;
}

const required = ['etcd', 'kube-apiserver', 'kubectl'];
const controllerManager = 'kube-controller-manager';

/** Finds the programs in `KUBEBUILDER_ASSETS`, on PATH or in the cache, or else installs them. */
export async function findPrograms(host: Host): Promise<Programs> {
  const assets = host.env.KUBEBUILDER_ASSETS;
  if (assets) {
    const found = programsIn([assets]);
    if (found) return found;
    const missing = required.filter((name) => !findIn([assets], name));
    host.progress(`KUBEBUILDER_ASSETS (${assets}) lacks ${missing.join(', ')}; looking elsewhere`);
  }
  const onPath = programsIn(pathOf(host));
  if (onPath) return onPath;
  const packages = ['server', 'client'].map((part) => `kubernetes-${part}=${kubernetesVersion}`);
  const folder = await provide(`kubernetes-${kubernetesVersion}`, required, host, [
    ...condaInstallers([...packages, 'etcd'], host),
    envtestArchive(kubernetesVersion, required, host),
  ]);
  return programsIn([folder])!;
}

/** Finds or installs a kube-controller-manager for an API server. Envtest archives have none. */
export async function findControllerManager(apiServer: string, host: Host): Promise<string> {
  const found = findIn([dirname(apiServer), ...pathOf(host)], controllerManager);
  if (found) return found;
  const { stdout } = await promisify(execFile)(apiServer, ['--version'], {
    signal: host.signal,
  }).catch(() => {
    host.signal.throwIfAborted();
    return { stdout: '' };
  });
  const [, version, minor] = /v((\d+\.\d+)\.\d+)/.exec(stdout) ?? [];
  if (!version)
    throw new KubeloopError(
      `${apiServer} --version does not print a version; replace the program, or put kube-controller-manager beside it`,
    );
  const folder = await provide(`controller-manager-${minor}`, [controllerManager], host, [
    ...condaInstallers([`kubernetes-server=${minor}`], host),
    releasedProgram(controllerManager, version, host),
  ]);
  return findIn([folder], controllerManager)!;
}

/** The cache's folder of these programs, filled by the first installer that works. */
async function provide(
  entry: string,
  names: readonly string[],
  host: Host,
  installers: readonly Installer[],
): Promise<string> {
  const target = join(cacheFolder(host.env), `${entry}-${os}-${arch}`);
  const folder = join(target, 'bin');
  const isComplete = (): boolean => names.every((name) => findIn([folder], name));
  const failures = new Set<string>();
  for (const install of installers) {
    if (isComplete()) break;
    try {
      await installOnce(target, isComplete, install, host);
    } catch (error) {
      host.signal.throwIfAborted();
      failures.add(messageOf(error));
    }
  }
  if (isComplete()) return folder;
  const causes = failures.size > 0 ? [...failures].join('; ') : 'the packages lack a program';
  throw new ControlPlaneUnavailableError(
    `no control plane: ${names.join(', ')} not found in KUBEBUILDER_ASSETS, on PATH or in ${target}, ` +
      `and installing failed (${causes}); set KUBEBUILDER_ASSETS to a folder that has the programs, ` +
      'or run again with micromamba on PATH and a network',
  );
}

function condaInstallers(packages: readonly string[], host: Host): Installer[] {
  const { MAMBA_EXE, CONDA_EXE } = host.env;
  // A shell's `micromamba` or `conda` is often a function, with the program in one of these.
  const folders = [
    ...pathOf(host),
    ...[MAMBA_EXE, CONDA_EXE].flatMap((x) => (x ? dirname(x) : [])),
  ];
  const tool = ['micromamba', 'mamba', 'conda'].map((name) => findIn(folders, name)).find(Boolean);
  if (!tool) return [];
  const name = basename(tool);
  return [
    async (prefix, supervisor) => {
      host.progress(`installing ${packages.join(', ')} from conda-forge with ${name} (once)`);
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      const args = ['create', '--yes', '--prefix', prefix, ...channel, ...packages];
      const program = supervisor.run(name, tool, args, host.env);
      const timer = setInterval(() => host.progress(`${name} is still at work`), 15_000);
      const outcome = await abortable(program.ended, host.signal).finally(() =>
        clearInterval(timer),
      );
      if (outcome !== 0) throw new KubeloopError(`${name} failed: ${await failureLineOf(program)}`);
    },
  ];
}

function programsIn(folders: readonly string[]): Programs | undefined {
  const apiServer = findIn(folders, 'kube-apiserver');
  if (!apiServer) return undefined;
  // Programs beside the server match its version, so they win over those earlier on PATH.
  const near = [dirname(apiServer), ...folders];
  const [etcd, kubectl] = [findIn(near, 'etcd'), findIn(near, 'kubectl')];
  return etcd && kubectl ? { etcd, apiServer, kubectl } : undefined;
}

function pathOf({ env }: Host): string[] {
  return (env.PATH ?? '').split(delimiter).filter(Boolean);
}

function findIn(folders: readonly string[], program: string): string | undefined {
  return folders.map((folder) => resolve(folder, fileNameOf(program))).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
