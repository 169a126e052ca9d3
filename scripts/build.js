// Compiles src/ into a clean dist/, so that a removed source file is never packed.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { declarationsOf, entryPoints } from './entry-points.js';

const filesIn = (folder) => readdirSync(folder, { recursive: true });

/** What a browser is served as it is. */
function copyStaticFiles() {
  const isStatic = (file) => /\.(html|css|svg)$/.test(file);
  for (const file of filesIn('src').filter(isStatic)) cpSync(join('src', file), join('dist', file));
}

/** Most declarations are of modules that no public type leads to. */
function removeUnusedDeclarations() {
  const used = new Set(entryPoints('.').map(({ file }) => join(declarationsOf(file))));
  for (const file of used) {
    if (!existsSync(file)) continue;
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/['"](\.\.?\/[^'"]+\.js)['"]/g)) {
      used.add(join(dirname(file), declarationsOf(path)));
    }
  }
  for (const file of filesIn('dist').map((file) => join('dist', file))) {
    if (file.endsWith('.d.ts') && !used.has(file)) rmSync(file);
  }
}

rmSync('dist', { recursive: true, force: true });
const passes = [
  // The page has a browser's globals in place of Node's, and so a project of its own.
  'tsc -p src/diagnostics/inspect/page',
  // Editors show the comments of the declarations. Those of the code would only add to the install.
  'tsc --emitDeclarationOnly',
  'tsc --removeComments --declaration false --noCheck',
];
const { status } = spawnSync(passes.join(' && '), {
  stdio: 'inherit',
  shell: true,
});
if (existsSync('dist/cli/main.js')) {
  chmodSync('dist/cli/main.js', 0o755);
  copyStaticFiles();
  removeUnusedDeclarations();
}
process.exitCode = status ?? 1;
