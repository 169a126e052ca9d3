import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, launch, root } from '../support/command.js';

const committed = join(root, 'api-reports');
const read = (path: string) =>
  existsSync(path) ? readFileSync(path, 'utf8').replaceAll('\r\n', '\n') : '';

test('the API is as its committed reports say', { timeout: 240_000 }, async () => {
  const fresh = folder();
  const { code, stderr } = await launch(process.execPath, ['scripts/api-reports.js', fresh]).exited;
  expect(code, stderr).toBe(0);
  for (const name of new Set([...readdirSync(fresh), ...readdirSync(committed)])) {
    expect
      .soft(
        read(join(fresh, name)),
        `api-reports/${name} is out of date; if the API was meant to change, run "npm run api" and commit the result`,
      )
      .toBe(read(join(committed, name)));
  }
});

test('no public type is or holds any', () => {
  const lines = readdirSync(committed).flatMap((name) => read(join(committed, name)).split('\n'));
  expect(lines.length).toBeGreaterThan(1000);
  expect(lines.filter((line) => /(?<!['"])\bany\b(?!['"]|\??:)/.test(line))).toEqual([]);
});
