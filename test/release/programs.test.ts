import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { project, root, typeCheck } from '../support/command.js';

const home = join(root, 'test/release');
const releases = readdirSync(home).filter((name) => /^\d+\.\d+\.\d+$/.test(name));

// Vitest runs the programs, but does not look at their types.
test.each(releases)(
  "the programs of %s compile against today's declarations",
  { timeout: 180_000 },
  async (release) => {
    const folder = join(home, release, 'programs');
    const files = readdirSync(folder).map((name) => [
      name,
      readFileSync(join(folder, name), 'utf8'),
    ]);
    expect(files.length).toBeGreaterThan(0);
    expect(await typeCheck(project(Object.fromEntries(files)))).toBe('');
  },
);
