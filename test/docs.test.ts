import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readPackageJson } from '../src/cli/installation.js';
import { projectFiles } from '../src/cli/new/template.js';
import { project, root, typeCheck } from './support/command.js';

const pages = [
  'README.md',
  ...readdirSync(join(root, 'docs'))
    .filter((it) => it.endsWith('.md'))
    .map((it) => `docs/${it}`),
];
const examplePages = readdirSync(join(root, 'examples'), { recursive: true, encoding: 'utf8' })
  .filter((it) => it.endsWith('.md'))
  .map((it) => `examples/${it}`);
const allPages = [...pages, ...examplePages];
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

test('the README shows the example that is run, and lists every page', () => {
  expect(textOf('README.md')).toContain(greeter);
  expect(pages.slice(1).filter((page) => !textOf('README.md').includes(`(${page})`))).toEqual([]);
});

test('the manual shows the files that kubeloop new makes', () => {
  expect(textOf('docs/tutorial.md')).toContain(made['src/greeting.ts']);
  expect(textOf('docs/tutorial.md')).toContain(made['src/controller.ts']);
  expect(textOf('docs/deploying.md')).toContain(made.Dockerfile);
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
  const anchorsOf = (path: string) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = allPages.flatMap((page) =>
    [
      ...textOf(page)
        .replace(/^```.*?^```$|`[^`\n]*`/gms, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ]
      .filter(([, file, anchor]) => {
        const path = file ? join(root, dirname(page), file) : join(root, page);
        return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
  expect(broken).toEqual([]);
});
