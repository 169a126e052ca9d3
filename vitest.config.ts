import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { configDefaults, defineConfig } from 'vitest/config';
import { SlowFirst } from './test/support/sequencer.js';

const { exports } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

// Tests import the public entry points by name and get their source.
const alias = Object.entries<string>(exports).map(([entry, target]) => ({
  find: new RegExp(`^kubeloop${entry.slice(1).replace('*', '(.*)')}$`),
  replacement: fileURLToPath(
    new URL(target.replace('dist', 'src').replace(/\.js$/, '.ts'), import.meta.url),
  ).replace('*', '$1'),
}));

// A file is in the project `fast` unless its name says why not: `.real.test.ts` needs a control
// plane, and `.slow.test.ts` needs a browser or more than about four seconds of CPU time.
const notFast = '{test,examples}/**/*.{real,slow}.test.ts';

export default defineConfig({
  resolve: { alias },
  test: {
    setupFiles: ['test/support/seed.ts'],
    testTimeout: 60_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
    // Most of a test's time is spent waiting for a server.
    maxWorkers: 3,
    // An API server that collects garbage less often needs a tenth less CPU, and 100 MB more.
    env: { GOGC: '400' },
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        extends: true,
        test: {
          name: 'fast',
          include: ['{test,examples}/**/*.test.ts'],
          exclude: [...configDefaults.exclude, notFast],
          setupFiles: ['test/support/refuse-control-plane.ts'],
        },
      },
      {
        extends: true,
        test: { name: 'real', include: [notFast], globalSetup: ['test/support/control-plane.ts'] },
      },
    ],
  },
});
