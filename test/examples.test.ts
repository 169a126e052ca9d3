import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { project, root, typeCheck } from './support/command.js';

const examples = join(root, 'examples');
const textOf = (file) => readFileSync(join(examples, file), 'utf8');

test('the TypeScript examples and their tests compile', { timeout: 180_000 }, async () => {
  const files = readdirSync(examples, { recursive: true, encoding: 'utf8' }).filter(
    (file) => file.endsWith('.ts') && existsSync(join(examples, dirname(file), 'operator.ts')),
  );
  expect(files).toContain(join('restarter', 'operator.ts'));
  const texts = Object.fromEntries(files.map((file) => [file, textOf(file)]));
  expect(await typeCheck(project(texts))).toBe('');
});

test('the index lists every example', () => {
  const folders = readdirSync(examples).filter((name) => name !== 'README.md');
  expect(folders.filter((name) => !textOf('README.md').includes(`](${name})`))).toEqual([]);
});
