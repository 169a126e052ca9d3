import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeloopError } from '../../support/errors.js';
import { isMissingFile, readLocalFile } from '../local-file.js';
import { mergeKubeconfigs, type Kubeconfig } from './document.js';
import { parseKubeconfig } from './parse.js';

export interface KubeconfigLocation {
  /** A path. Default: the files that `KUBECONFIG` lists, or else `~/.kube/config`. */
  readonly kubeconfig?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** `alsoTried` describes a place where the caller has looked in vain, for the error. */
export async function loadKubeconfig(
  { kubeconfig, env = process.env }: KubeconfigLocation = {},
  alsoTried?: string,
): Promise<Kubeconfig> {
  // Text in place of a path would reach an error, secrets and all.
  if (/\n|^\s*\{|^[\w+/=]{1024}/.test((kubeconfig || env.KUBECONFIG || '').trim())) {
    throw new KubeloopError(
      'the kubeconfig was given as text, where a path is expected; save it to a file and name that',
    );
  }
  if (kubeconfig) return readKubeconfig(kubeconfig);

  const listed = listedPaths(env);
  const paths = kubeconfigPaths({ env });
  const found: Kubeconfig[] = [];
  for (const path of paths) {
    try {
      found.push(await readKubeconfig(path));
    } catch (error) {
      if (!isMissingFile(error)) throw error;
    }
  }
  if (found.length) return mergeKubeconfigs(found);

  const missing = paths.map((path) => `${path} (does not exist)`).join(', ');
  const tried = listed.length
    ? [`what KUBECONFIG lists: ${missing}`]
    : ['KUBECONFIG (not set)', alsoTried, missing];
  throw new KubeloopError(
    `found no kubeconfig: tried ${tried.filter(Boolean).join(', ')}; pass --kubeconfig or set KUBECONFIG to the path of one`,
  );
}

/** The files that `loadKubeconfig` looks at. */
export function kubeconfigPaths({ kubeconfig, env = process.env }: KubeconfigLocation): string[] {
  const given = kubeconfig ? [kubeconfig] : listedPaths(env);
  return given.length ? given : [join(env.HOME || homedir(), '.kube', 'config')];
}

export function listedPaths(env: NodeJS.ProcessEnv): string[] {
  return [...new Set(env.KUBECONFIG?.split(delimiter).filter(Boolean))];
}

async function readKubeconfig(path: string): Promise<Kubeconfig> {
  return parseKubeconfig(await readLocalFile(path, 'kubeconfig'), {
    source: path,
    directory: dirname(resolve(path)),
    allowExec: true,
    allowFiles: true,
  });
}
