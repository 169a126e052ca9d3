// Compiles src/ into a clean dist/, so that a removed source file is never packed.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';

// What a browser is served as it is.
const isStatic = (file) => /\.(html|css|svg)$/.test(file);

rmSync('dist', { recursive: true, force: true });
// The page has a browser's globals in place of Node's, and so a project of its own.
const { status } = spawnSync('tsc -p src/runtime/inspect/page && tsc', { stdio: 'inherit', shell: true });
for (const file of readdirSync('src', { recursive: true }).filter(isStatic)) {
  cpSync(join('src', file), join('dist', file));
}
if (existsSync('dist/cli/main.js')) chmodSync('dist/cli/main.js', 0o755);
process.exitCode = status ?? 1;
