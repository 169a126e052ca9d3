import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { configDefaults, defineConfig } from 'vitest/config';
import { SlowFirst } from './test/support/sequencer.js';

const { exports } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

/** Tests import the public entry points by name, and other modules by their path in `src/`. */
function resolveIn(folder: 'src' | 'dist') {
  const pathOf = (target: string) => fileURLToPath(new URL(target, import.meta.url));
  const entries = Object.entries<string>(exports).map(([entry, target]) => ({
    find: new RegExp(`^kubeloop${entry.slice(1).replace('*', '(.*)')}$`),
    replacement: pathOf(
      folder === 'src' ? target.replace('dist', 'src').replace(/\.js$/, '.ts') : target,
    ).replace('*', '$1'),
  }));
  const modules = { find: /^(\.\.\/)+src\//, replacement: pathOf('dist/') };
  return { alias: folder === 'src' ? entries : [...entries, modules] };
}

// A file is in the project `fast` unless its name says why not: `.real.test.ts` needs a control
// plane, and `.slow.test.ts` needs a browser or more than about four seconds of CPU time.
const notFast = '{test,examples}/**/*.{real,slow}.test.ts';
// Vitest can spy only on a module that it loads itself, so these always get the source.
const spying = ['test/apply/unchanged.slow.test.ts', 'test/clusters/providers.test.ts'];

// With `--mode built` the tests get `dist/`, which Node loads far sooner than Vitest does the source.
export default defineConfig(({ mode }) => {
  const isBuilt = mode === 'built';
  const resolve = resolveIn(isBuilt ? 'dist' : 'src');
  const exclude = [...configDefaults.exclude, ...(isBuilt ? spying : [])];
  return {
    test: {
      setupFiles: ['test/support/seed.ts'],
      testTimeout: 60_000,
      hookTimeout: 180_000,
      expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
      // Most of a test's time is spent waiting for a server.
      maxWorkers: 3,
      // An API server that collects garbage less often needs a tenth less CPU, and 100 MB more.
      // With one thread for its Go code it needs a tenth less again.
      env: { GOGC: '400', GOMAXPROCS: '1' },
      sequence: { sequencer: SlowFirst },
      server: { deps: { external: [/\/dist\//] } },
      projects: [
        {
          extends: true,
          resolve,
          test: {
            name: 'fast',
            include: ['{test,examples}/**/*.test.ts'],
            exclude: [...exclude, notFast],
            setupFiles: ['test/support/refuse-control-plane.ts'],
          },
        },
        {
          extends: true,
          resolve,
          test: {
            name: 'real',
            include: [notFast],
            exclude,
            globalSetup: ['test/support/control-plane.ts'],
          },
        },
        {
          extends: true,
          resolve: resolveIn('src'),
          test: { name: 'spying', include: isBuilt ? spying : [] },
        },
      ],
    },
  };
});
