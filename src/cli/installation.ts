import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folder of the running kubeloop, with links resolved. */
export const packageRoot = fileURLToPath(new URL('../..', import.meta.url));

type Versions = Readonly<Record<string, string>>;

export interface PackageJson {
  readonly version: string;
  readonly files: readonly string[];
  readonly engines: Versions;
  readonly dependencies: Versions;
  readonly devDependencies: Versions;
}

export function readPackageJson(): PackageJson {
  return JSON.parse(readFileSync(join(packageRoot, 'package.json'), 'utf8')) as PackageJson;
}
