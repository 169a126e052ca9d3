import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';

const root = fileURLToPath(new URL('..', import.meta.url));
const src = join(root, 'src');

// Top first. Folders in one row do not import each other. `.` holds entry points that only re-export.
const layers = [
  ['cli'],
  ['operators'],
  ['testing'],
  ['.'],
  ['deploy'],
  ['webhook', 'providers'],
  ['runtime'],
  ['diagnostics'],
  ['controller'],
  ['controller/reconcile'],
  ['controller/children', 'controller/queue'],
  ['fleet'],
  ['tracking'],
  ['cluster'],
  ['definition'],
  ['cache'],
  ['client'],
  ['schemas'],
  ['api', 'schema'],
  ['objects'],
  ['support'],
];

/** The innermost folder of the table that holds the file. */
function layerOf(file) {
  if (!file.includes('/')) return '.';
  return layers.flat().findLast((folder) => file.startsWith(`${folder}/`));
}
const depthOf = (file) => layers.findIndex((row) => row.includes(layerOf(file)));

/** Static, dynamic and type imports, and re-exports. */
function importsIn(from, text) {
  return [...text.matchAll(/(?:\bfrom|\bimport)\s*\(?\s*['"`](\.{1,2}\/[^'"`]+)\.js['"`]/g)].map(
    ([, path]) => ({ from, to: `${posix.join(posix.dirname(from), path)}.ts` }),
  );
}

function upwardImports(imports) {
  return imports.filter(
    ({ from, to }) => layerOf(from) !== layerOf(to) && depthOf(to) <= depthOf(from),
  );
}

/**
 * Circles among the entries of one folder, where a subfolder counts as one entry. Every circle of
 * files shows as one of these, in the innermost folder that holds them all.
 */
function circles(imports) {
  const targets = new Map<string, Set<string>>();
  for (const { from, to } of imports) {
    const [a, b] = [from.split('/'), to.split('/')];
    const depth = a.findIndex((name, at) => name !== b[at]) + 1 || a.length;
    const entry = a.slice(0, depth).join('/');
    targets.set(entry, (targets.get(entry) ?? new Set()).add(b.slice(0, depth).join('/')));
  }
  const found: string[] = [];
  const visited = new Set();
  const visit = (entry, path) => {
    if (path.includes(entry)) found.push([...path.slice(path.indexOf(entry)), entry].join(' -> '));
    if (visited.has(entry)) return;
    visited.add(entry);
    for (const next of targets.get(entry) ?? []) visit(next, [...path, entry]);
  };
  for (const entry of targets.keys()) visit(entry, []);
  return found;
}

const operatorOf = (file) => /^operators\/[^/]+(?=\/)/.exec(file)?.[0];

/** Anyone may import a bundled controller's `index.ts`, and the command its `tools.ts` too. */
function privateImports(imports) {
  return imports.filter(({ from, to }) => {
    if (layerOf(to) !== 'operators') return false;
    const owner = operatorOf(to);
    // A file directly in `operators/` is shared by the bundled controllers.
    if (!owner) return layerOf(from) !== 'operators';
    if (owner === operatorOf(from) || to === `${owner}/index.ts`) return false;
    return !(layerOf(from) === 'cli' && to === `${owner}/tools.ts`);
  });
}

const files = readdirSync(src, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => file.replaceAll(sep, '/'));

// Text that looks like an import, as in the template of a new project, leads to no file.
const imports = files
  .flatMap((file) => importsIn(file, readFileSync(join(src, file), 'utf8')))
  .filter(({ to }) => files.includes(to));

test('every folder has a layer', () => {
  expect(files.filter((file) => depthOf(file) < 0)).toEqual([]);
});

test('imports point down', () => {
  expect(imports.length).toBeGreaterThan(1000);
  expect(upwardImports(imports)).toEqual([]);
});

test('no files and no folders import each other in a circle', () => {
  expect(circles(imports)).toEqual([]);
});

test("nothing imports a bundled controller's private files", () => {
  expect(privateImports(imports)).toEqual([]);
});

test('bundled controllers import only what a user can import', () => {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const entries = Object.values<string>(exports).map(
    (target) =>
      new RegExp(`^${target.replace('./dist/', '').replace('*', '.*').replace(/js$/, 'ts')}$`),
  );
  // The data source rules are shared with the in-memory server and published by the populator.
  const republished = ['objects/data-source.ts'];
  const hidden = imports.filter(
    ({ from, to }) =>
      layerOf(from) === 'operators' &&
      layerOf(to) !== 'operators' &&
      !entries.some((entry) => entry.test(to)) &&
      !republished.includes(to),
  );
  expect(hidden).toEqual([]);
});

describe('the rules catch', () => {
  const graph = (sources: Record<string, string>) =>
    Object.entries(sources).flatMap(([file, text]) => importsIn(file, text));

  test('a circle of files through a type import, a re-export and a dynamic import', () => {
    const sources = {
      'cache/a.ts': "import type { B } from './b.js';",
      'cache/b.ts': "export { c } from './c.js';",
      'cache/c.ts': "await import(\n'./a.js');",
    };
    expect(circles(graph(sources))).toEqual([
      'cache/a.ts -> cache/b.ts -> cache/c.ts -> cache/a.ts',
    ]);
  });

  test('a circle of folders whose files have none', () => {
    const sources = { 'cli/x/a.ts': "import '../y/a.js';", 'cli/y/b.ts': "import '../x/b.js';" };
    expect(circles(graph(sources))).toEqual(['cli/x -> cli/y -> cli/x']);
  });

  test('an import that points up, also within controller/', () => {
    const sources = {
      'cache/a.ts': "import '../fleet/a.js';",
      'controller/children/a.ts': "import '../reconcile/a.js';",
      'controller/reconcile/a.ts': "import '../a.js'; import '../children/b.js';",
    };
    expect(upwardImports(graph(sources)).map(({ to }) => to)).toEqual([
      'fleet/a.ts',
      'controller/reconcile/a.ts',
      'controller/a.ts',
    ]);
  });

  test('an import of a private file, by the command or by another bundled controller', () => {
    const sources = {
      'cli/a.ts': "import '../operators/x/tools.js'; import '../operators/x/rules/a.js';",
      'operators/y/a.ts': "import '../x/index.js'; import '../x/tools.js';",
    };
    expect(privateImports(graph(sources)).map(({ to }) => to)).toEqual([
      'operators/x/rules/a.ts',
      'operators/x/tools.ts',
    ]);
  });
});
