import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';

const packages = { xz: 'xz-utils', 'qemu-img': 'qemu-utils' };

/** Whether these programs are all on PATH. If not, it says which tests will be skipped for that. */
export function hasPrograms(what: string, ...programs: string[]) {
  const missing = programs.filter((it) => spawnSync(it, ['--version']).error);
  const install = missing.map((it) => packages[it] ?? it).join(' ');
  if (install) console.warn(`${what} is not tested; run: apt-get install ${install}`);
  return !install;
}

/** Runs a shell script in a folder, and gives its output. */
export async function sh(script: string, cwd: string) {
  const options = { cwd, encoding: 'buffer', maxBuffer: 2 ** 28 } as const;
  return (await promisify(execFile)('sh', ['-ec', script], options)).stdout;
}
