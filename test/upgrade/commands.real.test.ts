import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createLogger, defineResource, run } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Namespace } from 'kubeloop/api/core/v1';
import { startCluster, wireWebhooks } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { loadOperator } from '../../src/cli/load.js';
import { kubeloop, project, root } from '../support/command.js';

let cluster, client;
beforeAll(async () => {
  cluster = await startCluster();
  ({ client } = cluster);
});
afterAll(() => cluster?.stop());

const kindOf = (plural, kind, version) =>
  defineResource({ group: 'example.com', version, kind, plural, scope: 'Cluster', external: true });
const storedVersions = async (plural) =>
  (await client.get(CustomResourceDefinition, `${plural}.example.com`)).status.storedVersions;

/** A user's project whose operator.ts is edited from release to release. */
function releases() {
  const cwd = project({});
  const start = (line) =>
    kubeloop(line.split(' ').slice(1), { cwd, env: { KUBECONFIG: cluster.kubeconfig } });
  let [count, running] = [0];
  const write = (code) => writeFileSync(join(cwd, 'operator.ts'), code);
  onTestFinished(() => running?.stop());
  return {
    cwd,
    write,
    start,
    command: (line) => start(line).exited,
    /** Applies the CRDs and runs the operator, with its webhook on this machine. */
    async deploy(code) {
      write(code);
      const file = join(cwd, `release-${++count}.ts`);
      writeFileSync(file, code);
      await running?.stop();
      const operator = await loadOperator(file);
      const webhooks = await wireWebhooks(cluster, operator);
      const stop = new AbortController();
      const log = createLogger({ level: 'silent' });
      const done = run(operator, {
        connection: cluster.connection,
        webhooks,
        log,
        signal: stop.signal,
      });
      running = { stop: () => (stop.abort(), done) };
    },
  };
}

const operatorOf = (plural, ...versions) => `
  import { defineOperator, defineResource } from 'kubeloop';
  import { z } from 'zod';
  const names = { group: 'example.com', kind: 'K${plural}', plural: '${plural}', scope: 'Cluster' };
  const resources = [${versions.join()}].map((it) => defineResource({ ...names, ...it }));
  export default defineOperator({ name: 'a', controllers: [], resources });`;

test('the guide takes a kind from v1 to v2, and drops v1', { timeout: 180_000 }, async () => {
  const guide = readFileSync(join(root, 'docs/guides/versions.md'), 'utf8');
  const blocks = (language) =>
    [...guide.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms'))].map(
      ([, it]) => it,
    );
  const [first, both, last] = blocks('ts');
  const [check, migrate] = blocks('sh').map((it) => it.trim());
  const [V1, V2] = ['v1', 'v2'].map((it) => kindOf('disks', 'Disk', it));
  const { write, command, deploy } = releases();
  const checked = (code) => (write(code), command(check));

  expect(await checked(first)).toMatchObject({ code: 0, stdout: 'disks.example.com: is new\n' });
  await deploy(first);
  await client.apply(V1, {
    metadata: { name: 'logs', labels: { a: '1' } },
    spec: { gigabytes: 2 },
  });
  expect(await checked(first.replace('gigabytes', 'megabytes'))).toMatchObject({
    code: 1,
    stdout: blocks('text')[0],
  });

  expect(await checked(both)).toMatchObject({ code: 0 });
  expect((await command(migrate)).stdout).toContain(
    'the cluster stores it as v1, and this code as v2',
  );
  await deploy(both);
  await expect.poll(async () => (await client.get(V2, 'logs')).spec).toEqual({ megabytes: 2000 });

  const unserved = both.replace('deprecated: true', 'served: false');
  expect((await checked(unserved)).stdout).toContain('v1 is no longer served');
  await deploy(unserved);
  await expect.poll(() => client.get(V2, 'logs')).toBeDefined();
  expect(await checked(last)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /v1 is removed, and objects may be stored.*managedFields.*\n {4}logs/s,
    ),
  });
  write(unserved);
  expect(await command(migrate)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('0 of 1'),
  });
  expect(await storedVersions('disks')).toEqual(['v2']);

  expect(await checked(last)).toMatchObject({
    code: 0,
    stdout: 'disks.example.com: is safe to apply\n',
  });
  await deploy(last);
  expect(
    (await client.get(CustomResourceDefinition, 'disks.example.com')).spec.versions,
  ).toHaveLength(1);
  expect((await client.get(V2, 'logs')).spec).toEqual({ megabytes: 2000 });
  // The manager that applied it as v1 still owns its label, and so removes it.
  const applied = await client.apply(V2, { metadata: { name: 'logs' }, spec: { megabytes: 3000 } });
  expect([applied.spec, applied.metadata.labels]).toEqual([{ megabytes: 3000 }, undefined]);
});

test('the check names the objects that a bound or a CEL rule refuses, in a cluster or in files', async () => {
  const { cwd, write, command, deploy } = releases();
  const version = (size, rules = '[]') =>
    operatorOf(
      'pools',
      `{version: 'v1', validations: ${rules}, spec: z.object({min: z.int(), max: ${size}})}`,
    );
  await deploy(version('z.int()'));
  writeFileSync(join(cwd, 'old.yaml'), (await command('kubeloop crds operator.ts')).stdout);
  const Pool = kindOf('pools', 'Kpools', 'v1');
  for (const [name, min, max] of [
    ['fine', 1, 2],
    ['huge', 1, 99],
    ['reversed', 3, 2],
  ]) {
    const object = await client.create(Pool, { metadata: { name }, spec: { min, max } });
    writeFileSync(join(cwd, 'old.yaml'), `---\n${JSON.stringify(object)}\n`, { flag: 'a' });
  }
  write(
    version(
      'z.int().max(10)',
      `[{rule: 'self.spec.min <= self.spec.max', message: 'min is above max'}]`,
    ),
  );
  const { code, stdout } = await command('kubeloop crds operator.ts --check');
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /2 of 3 objects would fail:\n +huge: spec.max: .*\n +reversed: .*min is above max\n$/,
  );
  expect(
    await client.list(CustomResourceDefinition, {
      fields: { 'metadata.name': 'checks.dry-run.kubeloop.dev' },
    }),
  ).toEqual([]);

  expect((await command('kubeloop crds operator.ts --check -f old.yaml')).stdout).toMatch(
    /1 of 3 objects would fail:\n +huge: .*\n +the objects were not tested against CEL rules/,
  );
  write(operatorOf('other', `{version: 'v1'}`));
  expect(await command('kubeloop crds operator.ts --check -f old.yaml')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('pools.example.com: is no longer defined'),
  });
  const { kubeconfig } = await cluster.addUser({ name: 'nobody', rules: [] });
  expect(
    await command(`kubeloop crds operator.ts --check --kubeconfig ${kubeconfig}`),
  ).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('not checked'),
  });
});

test(
  'a migration drops no field, survives an interruption, and overwrites no edit',
  { timeout: 180_000 },
  async () => {
    const { command, start, deploy } = releases();
    const v1 = `{version: 'v1', spec: z.object({n: z.int(), old: z.string().optional()})}`;
    const [V1, V2] = ['v1', 'v2'].map((it) => kindOf('notes', 'Knotes', it));
    await deploy(operatorOf('notes', v1));
    const names = Array.from({ length: 150 }, (_, at) => `n${at}`);
    await Promise.all(
      names.map((name) => client.create(V1, { metadata: { name }, spec: { n: 0 } })),
    );
    await client.patch(V1, 'n7', { spec: { old: 'precious' } });
    await deploy(
      operatorOf('notes', v1, `{version: 'v2', storage: true, spec: z.object({n: z.int()})}`),
    );
    const migrate = 'kubeloop migrate operator.ts';
    expect(await command(migrate)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('n7 would lose spec.old'),
    });
    await client.patch(V1, 'n7', { spec: { old: null } });

    const interrupted = start(migrate);
    interrupted.child.stderr.once('data', () => interrupted.child.kill('SIGINT'));
    expect(await interrupted.exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('run the command again'),
    });
    expect(await storedVersions('notes')).toEqual(['v1', 'v2']);

    const { child, exited } = start(migrate);
    await new Promise((resolve) => child.stderr.once('data', resolve));
    const edited = names.slice(50);
    await Promise.all([
      client.delete(V2, 'n49'),
      ...edited.map((name) => client.patch(V2, name, { spec: { n: 1 } })),
    ]);
    expect(await exited).toMatchObject({ code: 0 });
    expect((await client.list(V2)).filter(({ spec }) => spec.n === 1)).toHaveLength(edited.length);
    expect((await command(migrate)).stdout).toContain('is stored as v2 already');

    // The server could not read an object that is still stored as v1.
    await deploy(operatorOf('notes', `{version: 'v2', spec: z.object({n: z.int()})}`));
    await expect.poll(() => client.kind({ ...V1 })).toBeUndefined();
    expect(await client.list(V2)).toHaveLength(names.length - 1);
  },
);

test('a migration stops at a field that changes its type, and at an object with no namespace', async () => {
  const { command, deploy } = releases();
  const version = (rest, db) =>
    `{scope: 'Namespaced', ${rest}, spec: z.object({db: ${db}.optional()})}`;
  const v1 = version("version: 'v1'", 'z.object({host: z.string()})');
  const V1 = { ...kindOf('links', 'Klinks', 'v1'), scope: 'Namespaced' };
  const key = { namespace: 'gone', name: 'a' };
  await deploy(operatorOf('links', v1));
  await client.create(Namespace, { metadata: { name: 'gone' } });
  await client.create(V1, { metadata: key, spec: { db: { host: 'precious' } } });
  await deploy(operatorOf('links', v1, version("version: 'v2', storage: true", 'z.string()')));
  const migrate = 'kubeloop migrate operator.ts';
  expect((await command(migrate)).stdout).toContain('gone/a would lose spec.db.host');

  await client.patch(V1, key, { spec: { db: null } });
  await client.delete(Namespace, 'gone');
  const body = { ...(await client.get(Namespace, 'gone')), spec: { finalizers: [] } };
  await client.subresource(Namespace, 'gone', 'finalize', { method: 'PUT', body });
  await expect.poll(() => client.get(Namespace, 'gone')).toBeUndefined();
  expect(await command(migrate)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('create that namespace again'),
  });
  expect(await storedVersions('links')).toEqual(['v1', 'v2']);
});
