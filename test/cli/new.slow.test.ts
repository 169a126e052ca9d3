import { readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { defineOperator } from 'kubeloop';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readPackageJson } from '../../src/cli/installation.js';
import { fillFolder } from '../../src/cli/new/folder.js';
import { projectName } from '../../src/cli/new/name.js';
import { isShareable, recordedOrigin } from '../../src/cli/new/origin.js';
import { projectFiles } from '../../src/cli/new/template.js';
import { manifestsOf } from '../../src/deploy/manifests.js';
import { folder, kubeloop, launch } from '../support/command.js';

// test/package installs and runs the project.

const contents = (path: string) => readdirSync(path, { recursive: true, encoding: 'utf8' }).sort();

test('from a checkout, it makes the folder and puts a tarball in it', async () => {
  const cwd = folder();
  const { code, stdout } = await kubeloop(['new', "a/Ada's Café"], { cwd }).exited;
  expect([code, stdout]).toEqual([0, expect.stringContaining(`cd 'a/Ada'\\''s Café'\n`)]);
  const read = (file: string) => readFileSync(join(cwd, "a/Ada's Café", file), 'utf8');
  const { name, dependencies } = JSON.parse(read('package.json'));
  expect(name).toBe('ada-s-cafe');
  expect(dependencies.kubeloop).toMatch(/^file:vendor\/kubeloop-.*\.tgz$/);
  expect(read(dependencies.kubeloop.slice('file:'.length))).not.toBe('');
});

test('credentials beside the code are kept from git and from the image', async () => {
  const cwd = folder({
    ...projectFiles('a', 'file:a.tgz', readPackageJson()),
    '.env.local': '',
    'prod.kubeconfig': '',
    'src/kubeconfig.ts': '',
  });
  await launch('git', ['init'], { cwd }).exited;
  const ignoredBy = async (file: string) => {
    const args = ['ls-files', '--others', '--ignored', `--exclude-from=${file}`];
    return (await launch('git', args, { cwd }).exited).stdout;
  };
  expect(await ignoredBy('.gitignore')).toBe('.env.local\nprod.kubeconfig\n');
  // Docker matches these patterns at the top only, where git matches them anywhere.
  expect(await ignoredBy('.dockerignore')).toMatch(/^\.env\.local\nprod\.kubeconfig\n/);
});

test.each([
  ['full', 1, /full is not empty: it holds \.hidden; name a folder that is new or empty/],
  ['file', 1, /file is a file; name a folder/],
  ['file/below', 1, /cannot make a project in file\/below: ENOTDIR/],
  [`new/${'x'.repeat(300)}`, 1, /cannot make a project in new\/x+: ENAMETOOLONG/],
  ['', 2, /name a folder/],
])('it refuses a target, and changes nothing (%#)', async (target, expected, message) => {
  const cwd = folder({ 'full/.hidden': '', file: '' });
  const { code, stderr } = await kubeloop(['new', target], { cwd }).exited;
  expect([code, stderr]).toEqual([expected, expect.stringMatching(message)]);
  expect(contents(cwd)).toEqual(['file', 'full', 'full/.hidden']);
});

test.each(['.', 'a/b'])('a failure halfway through %s leaves nothing', (target) => {
  const cwd = folder();
  const files = { 'src/one': '', two: '', 'two/three': '' };
  expect(() => fillFolder(join(cwd, target), files)).toThrow(/cannot make a project/);
  expect(contents(cwd)).toEqual([]);
});

test('Ctrl-C once it has begun to write leaves a whole project', async () => {
  const cwd = folder();
  const watcher = watch(cwd, () => child.kill('SIGINT'));
  onTestFinished(() => watcher.close());
  const { child, exited } = kubeloop(['new', '.'], { cwd });
  await exited;
  expect(contents(cwd).at(-1)).toMatch(/^vendor\/kubeloop-/);
});

describe('the name', () => {
  test.each([
    ['MyOperator', 'my-operator'],
    ['.db_backup.v2', 'db-backup-v2'],
    ['2fa', 'operator-2fa'],
    ['演算子', 'operator'],
    ['kubeloop', 'kubeloop-operator'],
    ['kube', 'kube-operator'],
  ])('of %s is %s', (folderName, name) => expect(projectName(folderName)).toBe(name));

  test('can always be deployed', () => {
    const odd = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.string({ size: 'medium' }),
      fc.constantFrom('admin', 'cluster-admin', 'Edit', 'view', `${'a'.repeat(39)} b`),
    );
    fc.assert(
      fc.property(odd, (folderName) => {
        const name = projectName(folderName);
        expect(name).toMatch(/^[a-z]/);
        manifestsOf(defineOperator({ name, controllers: [] }), { image: 'x' });
      }),
    );
  });
});

describe('the origin', () => {
  const commit = '0123456789'.repeat(4);

  test.each([
    [`git+https://git.example.com/team/kubeloop.git#${commit}`, true],
    [`git+https://git.example.com:8443/kubeloop#${commit}`, true],
    [`git+ssh://git@git.example.com/team/kubeloop.git#${commit}`, true],
    [`git+ssh://git@git.example.com:team/kubeloop.git#${commit}`, true],
    [`git+https://ada:secret@git.example.com/kubeloop.git#${commit}`, false],
    [`git+https://token@git.example.com/kubeloop.git#${commit}`, false],
    [`git+ssh://ada:secret@git.example.com/kubeloop.git#${commit}`, false],
    [`git+https://git.example.com/kubeloop.git?token=secret#${commit}`, false],
    ['git+https://git.example.com/kubeloop.git#main', false],
    [`git+http://localhost:3000/kubeloop.git#${commit}`, false],
    [`git://127.0.0.1/kubeloop.git#${commit}`, false],
    [`git+file:///srv/kubeloop#${commit}`, false],
    ['file:../kubeloop-0.1.0.tgz', false],
    ['https://example.com/kubeloop-latest.tgz', false],
  ])('%s may be shared: %s', (origin, expected) => expect(isShareable(origin)).toBe(expected));

  test('is the record of this very folder and version', () => {
    const packages = {
      'node_modules/kubeloop': { version: '1.0.0', resolved: 'top' },
      'apps/a/node_modules/kubeloop': { version: '1.0.0', resolved: 'nested' },
    };
    const cwd = folder({
      'node_modules/.package-lock.json': JSON.stringify({ packages }),
      'apps/a/node_modules/.package-lock.json': '{',
    });
    const origin = (path: string, version = '1.0.0') => recordedOrigin(join(cwd, path), version);
    expect(origin('node_modules/kubeloop')).toBe('top');
    expect(origin('apps/a/node_modules/kubeloop')).toBe('nested');
    expect(origin('node_modules/kubeloop', '2.0.0')).toBeUndefined();
    expect(origin('checkout')).toBeUndefined();
  });
});
