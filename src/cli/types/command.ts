import { statSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { isMissingFile } from '../../client/local-file.js';
import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import { labelOf, readManifests } from '../manifest-files.js';
import { header, renderModule } from './render.js';
import { servedKinds, type SourcedCrd } from './served-kinds.js';

export interface TypesFlags {
  readonly output?: string;
  readonly recursive?: boolean;
  readonly fromCluster?: boolean;
  readonly kubeconfig?: string;
  readonly context?: string;
}

const note = (text: string): void => void process.stderr.write(`${printable(text)}\n`);

/** `kubeloop types`. */
export async function typesCommand(sources: readonly string[], flags: TypesFlags): Promise<void> {
  const { output, recursive = false } = flags;
  const fromCluster = (flags.fromCluster ?? flags.kubeconfig ?? flags.context) !== undefined;
  if (!fromCluster && sources.length === 0) {
    throw new UsageError('name CRD files, folders or - for standard input, or pass --from-cluster');
  }
  if (fromCluster && recursive) throw new UsageError('--recursive is for folders, not a cluster');
  if (output !== undefined) await checkOutput(output);

  const crds = fromCluster
    ? await (await import('./cluster.js')).readClusterCrds(sources, flags)
    : await readCrdFiles(sources, recursive);
  const kinds = servedKinds(crds, note);
  if (kinds.length === 0) throw new KubeloopError('none of the CRDs serves a version');
  const code = renderModule(kinds);
  if (output === undefined) return void process.stdout.write(code);
  await writeOutput(output, code);
  note(`wrote ${kinds.length} ${kinds.length === 1 ? 'descriptor' : 'descriptors'} to ${output}`);
}

async function readCrdFiles(paths: readonly string[], recursive: boolean): Promise<SourcedCrd[]> {
  const crds: SourcedCrd[] = [];
  try {
    for await (const found of readManifests(paths, recursive)) {
      const { apiVersion, kind } = found.manifest;
      if (kind === 'CustomResourceDefinition' && apiVersion.startsWith('apiextensions.k8s.io/')) {
        crds.push(found);
      }
    }
  } catch (cause) {
    if (!isMissingFile(cause)) throw cause;
    const hint = "or pass --from-cluster if it names a cluster's CRDs";
    throw new KubeloopError(`${messageOf(cause)}, ${hint}`, { cause });
  }
  if (crds.length > 0) return crds;
  const isFolder = (path: string): boolean => path !== '-' && statSync(path).isDirectory();
  const hint =
    !recursive && paths.some(isFolder) ? '; -R also reads the folders inside a folder' : '';
  throw new KubeloopError(
    `there is no CustomResourceDefinition in ${paths.map(labelOf).join(', ')}${hint}`,
  );
}

async function checkOutput(path: string): Promise<void> {
  // To kubectl's users, `-o` is a format.
  if (!/(?<!\.d)\.m?ts$/.test(path)) {
    throw new UsageError(`--output takes a TypeScript file such as kinds.ts, not "${path}"`);
  }
  const text = await readFile(path, 'utf8').catch((cause: unknown) => {
    if (codeOf(cause) === 'ENOENT') return '';
    throw cannotWrite(path, cause);
  });
  if (text.trim() === '' || text.includes(header)) return;
  throw new KubeloopError(
    `${path} was not written by "kubeloop types"; delete it, or name another`,
  );
}

async function writeOutput(path: string, code: string): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, code);
  } catch (cause) {
    throw cannotWrite(path, cause);
  }
}

function cannotWrite(path: string, cause: unknown): KubeloopError {
  return new KubeloopError(`cannot write ${path}: ${messageOf(cause)}`, { cause });
}
