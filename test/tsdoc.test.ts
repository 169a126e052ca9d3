import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { project, root, typeCheck } from './support/command.js';

const textOf = (file: string) => readFileSync(join(root, file), 'utf8');

/** The ```ts fences under `@example`, each with the number of its first line. */
function examplesIn(text: string) {
  const lineAt = (offset: number) => text.slice(0, offset).split('\n').length;
  return [...text.matchAll(/@example\b.*?\*\//gs)].flatMap((tag) =>
    [...tag[0].matchAll(/```ts\n(.*?)^ *\* ```$/gms)].map((fence) => ({
      line: lineAt(tag.index + fence.index) + 1,
      code: fence[1]!.replace(/^ *\* ?/gm, ''),
    })),
  );
}

test('every @example compiles', { timeout: 180_000 }, async () => {
  const examples = readdirSync(join(root, 'src'), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => join('src', file))
    .flatMap((file) => examplesIn(textOf(file)).map((example) => ({ file, ...example })));
  expect(examples.length).toBeGreaterThan(0);
  // The name and the blank lines make the compiler point at the example's place in the source.
  const modules = examples.map(({ file, line, code }) => [
    `${file}@${line}.ts`,
    `${'\n'.repeat(line - 1)}${code}\nexport {};\n`,
  ]);
  const complaints = await typeCheck(project(Object.fromEntries(modules)));
  expect(complaints.replace(/@\d+\.ts\((\d+),\d+\)/g, ':$1')).toBe('');
});
