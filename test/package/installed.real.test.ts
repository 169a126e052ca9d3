import { execFile } from 'node:child_process';
import {
  cpSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Greeting } from '../../examples/greeting/greeter.js';
import { entryPoints } from '../../scripts/entry-points.js';
import { folder, launch, root, typeCheck } from '../support/command.js';
import { brokenLinks, pagesIn } from '../support/markdown.js';
import { freshNamespace } from '../support/operators.js';

vi.setConfig({ testTimeout: 400_000, hookTimeout: 400_000 });

const readJson = (...path: string[]) => JSON.parse(readFileSync(join(...path), 'utf8'));
const manifest = readJson(root, 'package.json');
const imports = entryPoints(root)
  .map(({ name }) => `import '${name}';`)
  .join('\n');
const install = ['install', '--prefer-offline', '--no-audit'];
const command = 'node_modules/.bin/kubeloop';

async function succeed(cwd: string, program: string, args: string[], env = {}) {
  try {
    const options = { cwd, env: { ...process.env, ...env }, timeout: 300_000 };
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`${message}\n${stdout}`);
  }
}

/** A build in the checkout would pull dist/ from under the other tests. */
function copyOf(names: string[], to: string) {
  for (const name of ['README.md', 'LICENSE', ...names]) {
    cpSync(join(root, name), join(to, name), { recursive: true });
  }
  return to;
}

const filesIn = (path: string) => readdirSync(path, { recursive: true, encoding: 'utf8' }).sort();

let scratch: string;
let tarball: string;
let user: string;
let cluster: RealCluster;

beforeAll(async () => {
  scratch = mkdtempSync(join(tmpdir(), 'kubeloop-test-'));
  const copy = copyOf(manifest.files, join(scratch, 'copy'));
  writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  tarball = join(copy, (await succeed(copy, 'npm', ['pack', '--silent'])).trim());
  user = join(scratch, 'user');
  mkdirSync(user);
  writeFileSync(join(user, 'package.json'), '{"type": "module"}');
  await succeed(user, 'npm', [...install, tarball]);
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** A user's project with the installed tarball, and what that leaves to the user. */
function withTarball(files: Record<string, string>) {
  const cwd = folder({ 'package.json': '{"type": "module"}', ...files });
  mkdirSync(join(cwd, 'node_modules'));
  const link = (from: string, name: string) =>
    symlinkSync(join(from, 'node_modules', name), join(cwd, 'node_modules', name));
  for (const name of ['kubeloop', '.bin']) link(user, name);
  for (const name of ['zod', '@types']) link(root, name);
  return cwd;
}

describe('the tarball', () => {
  test.each([
    ['publint', ['--strict'], /All good/],
    ['attw', ['--profile', 'esm-only', '--no-definitely-typed'], /kubeloop\/testing/],
  ])('passes %s', async (tool, flags, said) => {
    const program = join(root, 'node_modules/.bin', tool);
    expect(await succeed(scratch, program, [tarball, ...flags])).toMatch(said);
  });

  test('takes under 15 MB with its dependencies', () => {
    const installed = join(user, 'node_modules');
    const files = filesIn(installed).map((path) => lstatSync(join(installed, path)));
    const bytes = files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
    expect(bytes).toBeGreaterThan(1_000_000);
    expect(bytes).toBeLessThan(15_000_000);
  });

  test('has the manual, whose links all stay inside the package', () => {
    const installed = join(user, 'node_modules/kubeloop');
    expect(pagesIn(installed, 'docs')).toEqual(pagesIn(root, 'docs'));
    const pages = [
      'README.md',
      'CHANGELOG.md',
      ...pagesIn(installed, 'docs'),
      ...pagesIn(installed, 'examples'),
    ];
    expect(brokenLinks(installed, pages)).toEqual([]);
  });

  test('has entry points that load without zod but for the schemas, and whose types are whole', async () => {
    expect(imports).toContain("'kubeloop/api/rbac.authorization.k8s.io/v1'");
    expect(readdirSync(join(user, 'node_modules'))).not.toContain('zod');
    const others = imports.replace("import 'kubeloop/schemas';", '');
    await succeed(user, process.execPath, ['--input-type=module', '-e', others]);
    const check = (source) => typeCheck(withTarball({ 'all.ts': source }), { skipLibCheck: false });
    expect(await check(others)).toBe('');
    // Beside the package, where its declarations look for it.
    const zod = join(user, 'node_modules/zod');
    symlinkSync(join(root, 'node_modules/zod'), zod);
    onTestFinished(() => rmSync(zod));
    await succeed(user, process.execPath, ['--input-type=module', '-e', imports]);
    expect(await check("import 'kubeloop/schemas';")).toBe('');
  });
});

describe('on a real cluster', () => {
  beforeAll(async () => {
    cluster = await startCluster();
  });
  afterAll(() => cluster?.stop());

  /** Starts the operator as `argv` says, and has it greet Ada. */
  async function greets(cwd: string, argv: string[], sample: string) {
    const [program, ...args] = argv;
    const namespace = await freshNamespace(cluster.client);
    const env = { KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: folder() };
    const running = launch(program!, [...args, '--health-probe-bind-address=0'], { cwd, env });
    writeFileSync(join(cwd, 'crds.yaml'), await succeed(cwd, command, ['crds', args.at(-1)!]));
    const kubectl = (...words: string[]) => succeed(cwd, cluster.kubectl, words, env);
    await kubectl('apply', '-f', 'crds.yaml');
    await expect.poll(() => kubectl('apply', '-n', namespace, '-f', sample)).toContain('ada');
    await expect
      .poll(async () => (await cluster.client.get(Greeting, { namespace, name: 'ada' }))?.status, {
        timeout: 60_000,
      })
      .toMatchObject({ text: 'Hello, Ada' });
    running.child.kill('SIGTERM');
    expect((await running.exited).code).toBe(0);
  }

  test('the example runs from the tarball', async () => {
    const ada = { metadata: { name: 'ada' }, spec: { name: 'Ada', settings: 'none' } };
    const cwd = withTarball({
      'greeter.ts': readFileSync(join(root, 'examples/greeting/greeter.js'), 'utf8'),
      'ada.json': JSON.stringify({ apiVersion: Greeting.apiVersion, kind: 'Greeting', ...ada }),
    });
    await greets(cwd, [command, 'run', './greeter.ts'], 'ada.json');
  });

  test('a new project installs, checks, passes its test, and runs as its image would', async () => {
    const cwd = folder();
    await succeed(user, command, ['new', cwd]);
    await succeed(cwd, 'npm', install);
    await succeed(cwd, 'npm', ['run', 'check']);
    expect(await succeed(cwd, 'npm', ['test'])).toMatch(/ pass 1\b/);
    expect(await succeed(cwd, 'npm', ['run', '-s', 'manifests', '--', '--image=x'])).toContain(
      'kind: Deployment',
    );
    const installed = (at: string) => filesIn(join(at, 'node_modules/kubeloop'));
    expect(installed(cwd)).toEqual(installed(user));
    expect(readFileSync(join(cwd, 'README.md'), 'utf8')).toContain('](node_modules/kubeloop/docs/');
    expect(brokenLinks(cwd, ['README.md'])).toEqual([]);
    const [, entryPoint] = /^ENTRYPOINT (.*)$/m.exec(
      readFileSync(join(cwd, 'Dockerfile'), 'utf8'),
    )!;
    await greets(cwd, JSON.parse(entryPoint!), 'samples/ada.yaml');
  });
});

test('a git URL installs the same, and a new project pins its commit', async () => {
  const sources = [
    '.gitignore',
    'package.json',
    'package-lock.json',
    'tsconfig.json',
    'scripts',
    'src',
    'docs',
    'examples',
    'CHANGELOG.md',
  ];
  const repository = copyOf(sources, folder());
  // npm installs every development tool before it builds, which would take most of the time.
  const devDependencies = Object.fromEntries(
    ['typescript', '@types/node', '@types/ws', '@types/yauzl', 'zod'].map((name) => [
      name,
      manifest.devDependencies[name],
    ]),
  );
  writeFileSync(join(repository, 'package.json'), JSON.stringify({ ...manifest, devDependencies }));
  const url = 'https://git.test/kubeloop.git';
  // Git reads the folder in place of the URL, which npm takes for one that others can reach.
  const settings = folder({
    gitconfig: `[user]\nname = test\nemail = test@example.com\n[url "${pathToFileURL(repository).href}"]\ninsteadOf = ${url}\n`,
  });
  const env = { GIT_CONFIG_GLOBAL: join(settings, 'gitconfig'), GIT_ALLOW_PROTOCOL: 'file' };
  const git = (...args: string[]) => succeed(repository, 'git', args, env);
  await git('init');
  await git('add', '.');
  await git('commit', '-m', 'All');

  const cwd = folder({ 'package.json': '{}' });
  await succeed(cwd, 'npm', [...install, `git+${url}`], env);
  // kubeloop/schemas needs the optional peer.
  symlinkSync(join(root, 'node_modules/zod'), join(cwd, 'node_modules/zod'));
  expect(filesIn(join(cwd, 'node_modules/kubeloop'))).toEqual(
    filesIn(join(user, 'node_modules/kubeloop')),
  );
  await succeed(cwd, process.execPath, ['--input-type=module', '-e', imports]);

  await succeed(cwd, command, ['new', 'pinned']);
  const commit = (await git('rev-parse', 'HEAD')).trim();
  expect(readJson(cwd, 'pinned/package.json').dependencies.kubeloop).toBe(`git+${url}#${commit}`);
  expect(readdirSync(join(cwd, 'pinned'))).not.toContain('vendor');

  await succeed(cwd, command, ['new', 'vendored', '--vendor']);
  expect(readJson(cwd, 'vendored/package.json').dependencies.kubeloop).toMatch(/^file:vendor\//);
});
