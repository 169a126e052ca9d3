import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPackageJson } from '../src/cli/installation.js';
import { projectFiles } from '../src/cli/new/template.js';
import { project, root, typeCheck } from './support/command.js';
import { brokenLinks, pagesIn } from './support/markdown.js';

const manual = pagesIn(root, 'docs');
const pages = ['README.md', ...manual];
const allPages = [...pages, ...pagesIn(root, 'examples')];
const textOf = (page: string) => readFileSync(join(root, page), 'utf8');
const greeter = textOf('examples/greeting/greeter.js');
const made = projectFiles('greeter', 'file:vendor/kubeloop.tgz', readPackageJson());

test('every TypeScript example compiles', { timeout: 180_000 }, async () => {
  const blocks = pages.flatMap((page) =>
    [...textOf(page).matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code], at) => [
      `${page.replace(/\W/g, '-')}-${at + 1}.ts`,
      `${code}\nexport {};\n`,
    ]),
  );
  expect(blocks.length).toBeGreaterThan(10);
  const imported = { 'greeter.ts': greeter, 'greeting.ts': made['src/greeting.ts']! };
  expect(await typeCheck(project({ ...Object.fromEntries(blocks), ...imported }))).toBe('');
});

test('the README shows the example that is run', () => {
  expect(textOf('README.md')).toContain(greeter);
});

test('the README links the index, which lists every other page', () => {
  expect(textOf('README.md')).toContain('](docs/README.md)');
  const index = textOf('docs/README.md');
  const unlisted = manual.filter((page) => !index.includes(`](${page.slice('docs/'.length)})`));
  expect(unlisted).toEqual(['docs/README.md']);
});

test('the manual shows the files that kubeloop new makes', () => {
  expect(textOf('docs/guides/tutorial.md')).toContain(made['src/greeting.ts']);
  expect(textOf('docs/guides/tutorial.md')).toContain(made['src/controller.ts']);
  expect(textOf('docs/guides/deploying.md')).toContain(made.Dockerfile);
});

test('"npx kubeloop" comes only after an install, since it would fetch that name from a registry', () => {
  const early = allPages.filter((page) =>
    textOf(page)
      .replace(/npm install.*/s, '')
      .includes('npx kubeloop'),
  );
  expect(early).toEqual([]);
});

test('npx is given a tarball as file:PATH, since it would run a full path as a program', () => {
  expect(allPages.filter((page) => /npx (?!file:)\S+\.tgz/.test(textOf(page)))).toEqual([]);
});

test('every link within the project leads somewhere', () => {
  expect(brokenLinks(root, [...allPages, 'CHANGELOG.md', 'bench/README.md'])).toEqual([]);
});

test('every file and folder that the architecture page names exists', () => {
  const paths = [...textOf('docs/architecture.md').matchAll(/`([\w-]+\/[\w./-]*)`/g)].map(
    (it) => it[1]!,
  );
  expect(paths.length).toBeGreaterThan(50);
  const exists = (path) =>
    ['', 'src', 'src/controller'].some((it) => existsSync(join(root, it, path)));
  expect(paths.filter((path) => !exists(path))).toEqual([]);
});
