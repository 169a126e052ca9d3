import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const changedAt = (...path) =>
  statSync(join(root, ...path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Builds the package if the source is newer, since the project `real` tests the built one. */
export function setup() {
  const builtAt = changedAt('dist/index.js');
  const sources = readdirSync(join(root, 'src'), { recursive: true });
  // A time in the future would have every run build, also one that a test starts.
  const isNew = (time) => time > builtAt && time <= Date.now();
  if (builtAt === 0 || sources.some((it) => isNew(changedAt('src', it))))
    execFileSync('npm', ['run', 'build'], { cwd: root, stdio: 'inherit' });
}
