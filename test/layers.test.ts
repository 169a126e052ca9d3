import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('..', import.meta.url));
const src = join(root, 'src');

// Top first. Folders in one row do not import each other. `.` holds entry points that only re-export.
const layers = [
  ['cli'],
  ['controllers'],
  ['testing'],
  ['.'],
  ['deploy'],
  ['webhook', 'clusters'],
  ['runtime'],
  ['controller'],
  ['cache'],
  ['client'],
  ['api'],
  ['objects'],
  ['support'],
];

const folderOf = (file) => (file.includes('/') ? file.split('/')[0] : '.');
const depthOf = (file) => layers.findIndex((row) => row.includes(folderOf(file)));

const files = readdirSync(src, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => file.replaceAll(sep, '/'));

const imports = files.flatMap((from) =>
  [...readFileSync(join(src, from), 'utf8').matchAll(/(?:from |import\(|import )'(\.[^']+)'/g)].map(
    ([, path]) => ({
      from,
      to: relative(src, join(src, dirname(from), path!)).replaceAll(sep, '/'),
    }),
  ),
);

test('every folder has a layer', () => {
  expect(files.filter((file) => depthOf(file) < 0)).toEqual([]);
});

test('imports point down', () => {
  expect(imports.length).toBeGreaterThan(10);
  const upward = imports.filter(
    ({ from, to }) => folderOf(from) !== folderOf(to) && depthOf(to) <= depthOf(from),
  );
  expect(upward).toEqual([]);
});

test('bundled controllers import only what a user can import', () => {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const entries = Object.values<string>(exports).map(
    (target) => new RegExp(`^${target.replace('./dist/', '').replace('*', '.*')}$`),
  );
  const ownFolder = (file) => file.split('/').slice(0, 2).join('/');
  // The data source rules are shared with the in-memory server and published by the populator.
  const republished = ['objects/data-source.js'];
  const hidden = imports.filter(
    ({ from, to }) =>
      folderOf(from) === 'controllers' &&
      ownFolder(from) !== ownFolder(to) &&
      !entries.some((entry) => entry.test(to)) &&
      !republished.includes(to),
  );
  expect(hidden).toEqual([]);
});
