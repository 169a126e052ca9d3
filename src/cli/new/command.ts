import { basename, resolve } from 'node:path';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import { packageRoot, readPackageJson, type PackageJson } from '../installation.js';
import { shellLine } from '../shell.js';
import { fillFolder, type Files } from './folder.js';
import { projectName } from './name.js';
import { isShareable, recordedOrigin } from './origin.js';
import { packInstallation } from './pack.js';
import { projectFiles } from './template.js';

export interface NewFlags {
  readonly vendor?: boolean;
}

/** `kubeloop new`. */
export async function newCommand(folder: string, flags: NewFlags): Promise<void> {
  if (folder === '') throw new UsageError('name a folder, such as: kubeloop new greeter');
  const own = readPackageJson();
  const name = projectName(basename(resolve(folder)));
  const { spec, files } = await dependencyOn(own, flags);
  fillFolder(folder, { ...projectFiles(name, spec, own), ...files });
  const steps = [
    ...(resolve(folder) === process.cwd() ? [] : [shellLine('cd', folder.replace(/^-/, './-'))]),
    'npm install',
    'npm test',
    'npm run dev',
  ];
  const lines = [
    `Made the operator "${name}" in ${folder}, with kubeloop from ${spec}. Next:`,
    '',
    ...steps.map((step) => `  ${step}`),
  ];
  process.stdout.write(`${lines.map(printable).join('\n')}\n`);
}

/**
 * The new project's dependency on kubeloop. It is never a version range, because the name
 * `kubeloop` on a registry is not this package.
 */
async function dependencyOn(
  own: PackageJson,
  { vendor }: NewFlags,
): Promise<{ spec: string; files: Files }> {
  const origin = vendor ? undefined : recordedOrigin(packageRoot, own.version);
  if (origin !== undefined && isShareable(origin)) return { spec: origin, files: {} };
  const path = `vendor/kubeloop-${own.version}.tgz`;
  return {
    spec: `file:${path}`,
    files: { [path]: await packInstallation(packageRoot, own) },
  };
}
