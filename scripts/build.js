// Compiles src/ into a clean dist/, so that a removed source file is never packed.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';

// What a browser is served as it is.
const isStatic = (file) => /\.(html|css|svg)$|(^|[\\/])page[\\/].*\.js$/.test(file);

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync('tsc', { stdio: 'inherit', shell: true });
for (const file of readdirSync('src', { recursive: true }).filter(isStatic)) {
  cpSync(join('src', file), join('dist', file));
}
if (existsSync('dist/cli/main.js')) chmodSync('dist/cli/main.js', 0o755);
process.exitCode = status ?? 1;
