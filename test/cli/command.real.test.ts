import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { writeKubeconfig } from '../../src/testing/kubeconfig.js';
import { folder, kubeloop, project, root } from '../support/command.js';
import { freshNamespace } from '../support/operators.js';
import { tcpProxy } from '../support/proxies.js';

const example = 'examples/greeting/greeter.js';
const greeter = readFileSync(join(root, example), 'utf8');
const noProbes = '--health-probe-bind-address=0';

let cluster: RealCluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster?.stop());

const errorsIn = (stderr: string) =>
  stderr
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter(({ level }) => level === 'error');

describe('a mistake gets one line with the cause and the fix', () => {
  const files = {
    'empty.js': 'export const x = 1;',
    'syntax.ts': '\nconst x: = 1;',
    'throws.js': "\n\nthrow new Error('boom');",
    'imports.js': "import 'no-such-package';",
    'bad-kind.js': greeter.replace("plural: 'greetings'", "plural: 'Greetings'"),
    'greeter.js': greeter,
    'broken.yaml': 'clusters: [',
  };
  test.each([
    ['run missing.js', 1, /missing.js is not there; give the path/],
    [
      'run empty.js',
      1,
      /no operator as its default export; end it with: export default defineOperator/,
    ],
    ['crds syntax.ts', 1, /cannot load syntax.ts: .*Unexpected token.*syntax.ts:2/],
    ['run throws.js', 1, /cannot load throws.js: boom \(at .*throws.js:3\)/],
    ['run imports.js', 1, /no-such-package.*install the package/],
    ['crds bad-kind.js', 1, /plural is "Greetings"; it must be a lower-case name/],
    ['run greeter.js -kubeconfig=none.yaml', 1, /none.yaml/],
    ['run greeter.js --kubeconfig broken.yaml', 1, /broken.yaml/],
    ['run', 2, /say what to run/],
    ['run greeter.js --bogus', 2, /unknown flag --bogus/],
    ['run greeter.js --leader-elect false', 2, /--flag=false/],
    ['run greeter.js --graceful-shutdown-timeout=30', 2, /"30" is not a duration/],
    ['frobnicate', 2, /unknown command/],
  ])('kubeloop %s', async (line, expected, message) => {
    const args = line.split(' ');
    const { code, stdout, stderr } = await kubeloop(
      args[0] === 'run' ? [...args, noProbes] : args,
      { cwd: project(files) },
    ).exited;
    expect(stderr).toMatch(message);
    expect({ code, stdout, lines: stderr.trim().split('\n').length }).toEqual({
      code: expected,
      stdout: '',
      lines: 1,
    });
  });

  const down = async () => {
    const proxy = await tcpProxy(cluster.connection);
    proxy.close();
    return proxy.connection;
  };
  const user = async (name, rules) =>
    (await cluster.addUser({ name, clusterRules: rules })).connection;
  const reading = (resources) => [{ apiGroups: ['*'], resources, verbs: ['list', 'watch'] }];
  test.each([
    ['an unreachable server', down, /^cannot use https:\S+: .*refused.*; /],
    [
      'a 401',
      () => ({ ...cluster.connection, credentials: { token: 'wrong' } }),
      /401 Unauthorized\); renew them/,
    ],
    [
      'a CRD that is not installed',
      () => cluster.connection,
      /Greeting \(example.com\/v1\) is not installed; install its CRD: kubeloop crds/,
    ],
    [
      'a 403',
      () => user('partial', reading(['configmaps'])),
      /grant the verb "list" on "greetings.example.com"/,
    ],
  ])('%s, which is then waited for', async (_name, connect, message) => {
    const kubeconfig = join(folder(), 'kubeconfig');
    await writeKubeconfig(kubeconfig, await connect());
    const { child, output, exited } = kubeloop([
      'run',
      example,
      '--kubeconfig',
      kubeconfig,
      noProbes,
      '--log-level=debug',
    ]);
    await expect.poll(() => output.stderr, { timeout: 50_000 }).toContain('"level":"error"');
    child.kill('SIGTERM');
    const { code, stderr } = await exited;
    expect(errorsIn(stderr).map(({ msg, stack }) => [msg, stack])).toEqual([
      [expect.stringMatching(message), undefined],
    ]);
    expect(code).toBe(0);
  });
});

describe('stopping', () => {
  async function midRun(flags: string[] = []) {
    const namespace = await freshNamespace(cluster.client);
    const cwd = project({
      'names.ts': `export enum Phase { Done = 'done' }`,
      'slow.ts': `
        import { defineController, defineOperator } from 'kubeloop';
        import { ConfigMap } from 'kubeloop/api/core/v1';
        import { Phase } from './names.js';
        setInterval(() => {}, 1000);
        const slow = defineController({
          name: 'slow',
          for: { kind: ConfigMap, namespaces: ['${namespace}'] },
          async reconcile(object: ConfigMap, ctx) {
            void Promise.reject(new Error('forgotten'));
            await new Promise((resolve) => process.once('SIGHUP', resolve));
            await ctx.patch(ConfigMap, object, { data: { phase: Phase.Done } });
          },
        });
        export default defineOperator({ name: 'slow', controllers: [slow] });`,
    });
    const work = await cluster.client.create(ConfigMap, { metadata: { namespace, name: 'work' } });
    const running = kubeloop(['run', 'slow.ts', noProbes, ...flags], {
      cwd,
      env: { KUBECONFIG: cluster.kubeconfig },
    });
    await expect
      .poll(() => running.output.stderr, { timeout: 50_000 })
      .toContain('nothing awaited it');
    running.child.kill('SIGTERM');
    await expect.poll(() => running.output.stderr).toContain('waiting for runs to finish');
    return { ...running, work };
  }

  test('SIGTERM lets a running reconcile finish, and exits 0', async () => {
    const { child, exited, work } = await midRun();
    child.kill('SIGHUP');
    expect((await exited).code).toBe(0);
    expect((await cluster.client.get(ConfigMap, work))?.data).toEqual({ phase: 'done' });
  });

  test('a run that outlasts the grace period is named, and the exit code is 1', async () => {
    const { code, stderr } = await (await midRun(['--graceful-shutdown-timeout=200ms'])).exited;
    expect(stderr).toMatch(/grace period of 200ms, and were aborted: slow \S+\/work\n$/);
    expect(code).toBe(1);
  });

  test('a second signal ends the process at once', async () => {
    const { child, exited } = await midRun(['--graceful-shutdown-timeout=1h']);
    child.kill('SIGINT');
    expect((await exited).code).toBe(1);
  });
});
