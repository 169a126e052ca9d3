import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { entryPoints } from '../scripts/entry-points.js';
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

/** The TSDoc of an export in a module of `src/`, found by following its re-exports. */
function tsdocOf(name: string, file: string): string {
  const text = textOf(file);
  for (const [, list, from] of text.matchAll(
    /^(?:import|export) \{([^}]*)\} from '(.*)\.js';$/gm,
  )) {
    const names = list!.split(',').map((entry) => entry.trim().split(' as '));
    const [original] = names.find((pair) => pair.at(-1) === name) ?? [];
    if (original) return tsdocOf(original, join(dirname(file), `${from}.ts`));
  }
  const documented = String.raw`/\*\*((?:(?!\*/).)*)\*/\nexport (?:async )?(?:function\*?|const) ${name}\b`;
  return new RegExp(documented, 's').exec(text)?.[1] ?? '';
}

test('every function of an entry point has TSDoc with an @example', async () => {
  const isFunction = (value: unknown) =>
    typeof value === 'function' && !value.toString().startsWith('class');
  const functions: { name: string; entry: string; tsdoc: string }[] = [];
  for (const { name: entry, file } of entryPoints(root)) {
    if (entry.startsWith('kubeloop/api/')) continue;
    const source = file.replace(/^dist(.*)\.js$/, 'src$1.ts');
    for (const [name, value] of Object.entries(await import(join(root, source)))) {
      if (isFunction(value)) functions.push({ name, entry, tsdoc: tsdocOf(name, source) });
    }
  }
  expect(functions.map(({ name }) => name)).toContain('defineController');
  const lacking = functions.filter(({ tsdoc }) => examplesIn(`${tsdoc}*/`).length === 0);
  expect(lacking.map(({ name, entry }) => `${name} of ${entry}`)).toEqual([]);
});
