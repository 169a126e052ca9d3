import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { SlowFirst } from './test/support/sequencer.js';

const { exports } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

// Tests import the public entry points by name and get their source.
const alias = Object.entries<string>(exports).map(([entry, target]) => ({
  find: new RegExp(`^kubeloop${entry.slice(1).replace('*', '(.*)')}$`),
  replacement: fileURLToPath(
    new URL(target.replace('dist', 'src').replace(/\.js$/, '.ts'), import.meta.url),
  ).replace('*', '$1'),
}));

export default defineConfig({
  resolve: { alias },
  test: {
    include: ['test/**/*.test.ts', 'examples/**/*.test.ts'],
    globalSetup: ['test/support/control-plane.ts'],
    setupFiles: ['test/support/seed.ts'],
    testTimeout: 60_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 25 } },
    // Most of a test's time is spent waiting for a server.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
  },
});
