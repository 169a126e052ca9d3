import { ConfigMap } from 'kubeloop/api/core/v1';
import { LogicalCluster, WorkspaceType } from 'kubeloop/clusters';
import { startFakeKcp, startOperator } from 'kubeloop/testing';
import { InitTarget, InitTemplate, workspaceInitOperator } from 'kubeloop/workspace-init';
import { describe, expect, onTestFinished, test } from 'vitest';
import { kubeloop } from '../support/command.js';
import {
  awaited,
  configMap,
  configMapsIn,
  eventsOn,
  namespace,
  putTemplate,
  setReady,
  sources,
  widget,
  widgetCrd,
} from './support.js';

const inTeam = { namespace: 'team' };
const addType = ({ client }, name, spec = {}) =>
  client.create(WorkspaceType, { metadata: { name }, spec: { initializer: true, ...spec } });

/** Each template `one`, `two` and `three` makes a ConfigMap of its name. */
async function start(options = {}) {
  const kcp = await startFakeKcp({ version: options.version });
  onTestFinished(() => kcp.stop());
  const config = await kcp.createWorkspace('root:config', { crds: [InitTarget, InitTemplate] });
  const { client } = config;
  await addType(kcp, 'tenant');
  for (const name of ['one', 'two', 'three']) {
    await putTemplate(client, name, configMap(name, {}, inTeam), namespace('team'));
  }
  return {
    kcp,
    config,
    client,
    async run(settings = {}) {
      const operator = await startOperator(() => workspaceInitOperator(options), config, settings);
      onTestFinished(() => operator.stop());
      return operator;
    },
    target: (name, templates, type = {}, labels = {}) =>
      client.apply(InitTarget, {
        metadata: { name, labels },
        spec: {
          workspaceTypeRef: { path: 'root', name: 'tenant', ...type },
          sources: sources(...templates),
        },
      }),
    workspace: (name, type = {}, shard = 'root') =>
      kcp.createWorkspace(`root:${name}`, {
        type: { path: 'root', name: 'tenant', ...type },
        shard,
      }),
    wildcardWatches: () =>
      kcp.watches().filter(({ url }) => /initializingworkspaces.*\/clusters\/\*/.test(url)),
  };
}

const initializersOf = async ({ client }) =>
  (await client.get(LogicalCluster, 'cluster')).status.initializers ?? [];
const contentOf = ({ client }) => configMapsIn(client, 'team');

async function expectReleased(workspace, content) {
  await expect.poll(() => initializersOf(workspace)).toEqual([]);
  expect(await contentOf(workspace)).toEqual(content);
}

async function expectHeld(operator, workspace) {
  await operator.settled({ retry: false });
  expect(await initializersOf(workspace)).toHaveLength(1);
}

/** Stops the next pass at its first ConfigMap, makes a change, and lets the pass go on. */
async function midPass(operator, begin, change) {
  const hold = operator.faults.delay({ verb: 'create', kind: ConfigMap }, Infinity);
  const workspace = await begin();
  await expect.poll(() => hold.hits).toBe(1);
  await change(workspace);
  hold.remove();
  return workspace;
}

test('two runtimes of one operator each fill and report their own workspaces', async () => {
  const shared = workspaceInitOperator();
  const [east, west] = [await start(), await start()];
  for (const { config, target } of [east, west]) {
    await target('a', ['late']);
    onTestFinished((await startOperator(shared, config)).stop);
  }
  const [near, far] = [await east.workspace('acme'), await west.workspace('acme')];
  for (const { client } of [east, west]) {
    await expect.poll(() => eventsOn(client, 'a')).toContain('InitTemplate late does not exist');
  }
  await putTemplate(east.client, 'late', configMap('east', {}, inTeam), namespace('team'));
  await expectReleased(near, ['east']);
  expect(await initializersOf(far)).toHaveLength(1);
  await putTemplate(west.client, 'late', configMap('west', {}, inTeam), namespace('team'));
  await expectReleased(far, ['west']);
});

test('two targets on every shard: released only when the last object is ready', async () => {
  const { kcp, client, run, target, workspace } = await start();
  await kcp.addShard('east');
  await target('a', ['one']);
  await target('b', ['late']);
  const operator = await run();
  const [near, far] = [await workspace('near'), await workspace('far', {}, 'east')];
  await expect
    .poll(() => eventsOn(client, 'b'))
    .toContain('workspace root:far: InitTemplate late does not exist');
  const where = configMap(
    'where',
    { name: '{{ .ClusterName }}', path: '{{ .ClusterPath }}' },
    inTeam,
  );
  await putTemplate(client, 'late', where, widget('w', { ...inTeam, ...awaited }), widgetCrd);
  for (const it of [near, far]) {
    await expect
      .poll(() => eventsOn(client, 'b'))
      .toContain(`${it.path}: InitTemplate late: Widget team/w waits for condition`);
    await expectHeld(operator, it);
    await setReady(it.client, { ...inTeam, name: 'w' });
    await expectReleased(it, ['one', 'where']);
    const { data } = await it.client.get(ConfigMap, { ...inTeam, name: 'where' });
    expect(data).toEqual({ name: it.name, path: it.path });
  }
});

test.each(['0.28', '0.32'])(
  'on kcp %s it removes its own initializer and no other',
  async (version) => {
    const { kcp, run, target, workspace } = await start({ version });
    await addType(kcp, 'early');
    await addType(kcp, 'zlast');
    await addType(kcp, 'all', {
      initializer: false,
      extend: { with: ['early', 'tenant', 'zlast'].map((name) => ({ name, path: 'root' })) },
    });
    await target('a', ['one']);
    const operator = await run();
    const acme = await midPass(
      operator,
      () => workspace('acme', { name: 'all' }),
      async (it) => {
        const initializers = (await initializersOf(it)).filter((name) => name !== 'root:early');
        await it.client.patch(
          LogicalCluster,
          'cluster',
          { status: { initializers } },
          { subresource: 'status' },
        );
      },
    );
    await expect.poll(() => initializersOf(acme)).toEqual(['root:zlast']);
  },
);

test('an object with no namespace is an error in a workspace', async () => {
  const { client, run, target, workspace } = await start();
  await putTemplate(client, 'bare', configMap('m'));
  await target('a', ['bare']);
  const operator = await run();
  const acme = await workspace('acme');
  await expect
    .poll(() => eventsOn(client, 'a'))
    .toContain('ConfigMap m has no namespace; set metadata.namespace');
  await expectHeld(operator, acme);
});

describe('races', () => {
  test('at start-up a waiting workspace gets every target', async () => {
    const { run, target, workspace } = await start();
    const acme = await workspace('acme');
    for (const name of ['one', 'two', 'three']) await target(name, [name]);
    await run();
    await expectReleased(acme, ['one', 'three', 'two']);
  });

  test.each([
    ['added', 'b', ['two']],
    ['edited', 'a', ['one', 'two']],
  ])('a target %s mid-pass is applied, even if its event is late', async (_, name, templates) => {
    const { run, target, workspace } = await start();
    await target('a', ['one']);
    const operator = await run();
    await operator.settled();
    const stall = operator.faults.stallWatches({ kind: InitTarget });
    const acme = await midPass(
      operator,
      () => workspace('acme'),
      () => target(name, templates),
    );
    await expectHeld(operator, acme);
    stall.remove();
    await expectReleased(acme, ['one', 'two']);
  });

  test('a template edited mid-pass is applied', async () => {
    const { client, run, target, workspace } = await start();
    await target('a', ['one']);
    const operator = await run();
    await operator.settled();
    const stall = operator.faults.stallWatches({ kind: InitTemplate });
    const acme = await midPass(
      operator,
      () => workspace('acme'),
      () => putTemplate(client, 'one', configMap('two', {}, inTeam)),
    );
    await expectHeld(operator, acme);
    stall.remove();
    await expectReleased(acme, ['one', 'two']);
  });

  test('the last target removed mid-pass releases nothing, and its watches stop', async () => {
    const { client, run, target, workspace, wildcardWatches } = await start();
    await target('a', ['one']);
    const operator = await run();
    const acme = await midPass(
      operator,
      () => workspace('acme'),
      () => client.delete(InitTarget, 'a'),
    );
    await expect.poll(wildcardWatches).toEqual([]);
    await expectHeld(operator, acme);
  });

  test('a deleted target stops holding its workspaces', async () => {
    const { client, run, target, workspace } = await start();
    await target('a', ['one']);
    await target('b', ['absent']);
    await run();
    const acme = await workspace('acme');
    await expect.poll(() => eventsOn(client, 'b')).toContain('does not exist');
    await client.delete(InitTarget, 'b');
    await expectReleased(acme, ['one']);
  });

  test('three spellings of one type share one watch; a namesake elsewhere is another type', async () => {
    const { config, run, target, workspace, wildcardWatches } = await start();
    await addType(config, 'tenant');
    await target('a', ['one'], { path: '' });
    await target('b', ['two'], { path: config.path });
    await target('c', ['three'], { path: config.name });
    const acme = await workspace('acme', { path: config.path });
    const operator = await run();
    await expectReleased(acme, ['one', 'three', 'two']);
    await operator.settled();
    await expect.poll(wildcardWatches).toHaveLength(1);
    await target('d', ['absent']);
    await expectReleased(await workspace('next', { path: config.path }), ['one', 'three', 'two']);
  });

  test('a spelling whose watch has not seen the type yet is not left out', async () => {
    const { config, run, target, workspace } = await start();
    await target('a', ['one'], { path: '' });
    await target('b', ['two'], { path: config.path });
    const operator = await run();
    await operator.settled();
    operator.faults.stallWatches({ kind: WorkspaceType, cluster: config.path });
    await addType(config, 'tenant');
    await expectReleased(await workspace('acme', { path: config.path }), ['one', 'two']);
  });

  test.each(['root:typo', 'root/typo'])(
    'a target at the unreadable path %s may be of any type of its name',
    async (path) => {
      const { client, run, target, workspace } = await start();
      await target('a', ['one']);
      await target('b', ['two'], { path });
      await run();
      const acme = await workspace('acme');
      await expect
        .poll(() => eventsOn(client, 'b'))
        .toContain('workspace root:acme: waits until it is known');
      await expect
        .poll(() => eventsOn(client, 'b'))
        .toContain(`WorkspaceType ${path}:tenant cannot be read`);
      expect(await initializersOf(acme)).toEqual(['root:tenant']);
      await target('b', ['two']);
      await expectReleased(acme, ['one', 'two']);
    },
  );

  test.each(['re-pointed', 're-created'])('a %s target serves its new type alone', async (how) => {
    const { kcp, client, run, target, workspace } = await start();
    await addType(kcp, 'other');
    await target('a', ['one']);
    await target('b', ['two']);
    const operator = await run();
    await operator.settled();
    if (how === 're-created') await client.delete(InitTarget, 'b');
    await target('b', ['two'], { name: 'other' });
    await expectReleased(await workspace('other', { name: 'other' }), ['two']);
    await expectReleased(await workspace('acme'), ['one']);
  });

  test('a target that leaves the selector no longer applies', async () => {
    const { client, run, target, workspace } = await start({ targetSelector: 'agent=x' });
    await target('a', ['one'], {}, { agent: 'x' });
    await target('b', ['two', 'absent'], {}, { agent: 'x' });
    await run();
    const acme = await workspace('acme');
    await expect.poll(() => eventsOn(client, 'b')).toContain('does not exist');
    await target('b', ['two', 'absent'], {}, { agent: 'y' });
    await expectReleased(acme, ['one']);
  });

  test('nothing is created while a template is broken, and its fix needs no retry', async () => {
    const { client, run, target, workspace } = await start();
    await putTemplate(client, 'two', '\n{{ .Cluster }}');
    await target('a', ['one', 'two']);
    const operator = await run();
    const acme = await workspace('acme');
    await expect
      .poll(() => eventsOn(client, 'a'))
      .toContain('InitTemplate two, line 2: there is no field .Cluster');
    await expectHeld(operator, acme);
    expect(await contentOf(acme)).toEqual([]);
    await putTemplate(client, 'two', '');
    await expectReleased(acme, ['one']);
  });

  test("targets go by name, and one may use another's namespace", async () => {
    const { client, run, target, workspace } = await start();
    await putTemplate(client, 'first', configMap('two', { by: 'a' }, inTeam));
    await target('z', ['two']);
    await target('a', ['first']);
    await run();
    const acme = await workspace('acme');
    await expectReleased(acme, ['two']);
    expect((await acme.client.get(ConfigMap, { ...inTeam, name: 'two' })).data).toEqual({
      by: 'a',
    });
    await expect.poll(() => eventsOn(client, 'z')).toContain('Warning DuplicateObject');
  });

  test('a type that is missing, or made again in a new workspace, is found', async () => {
    const { kcp, client, run, target, workspace } = await start();
    const path = 'root:types';
    const first = await kcp.createWorkspace(path);
    await target('a', ['one'], { path });
    await run({ clock: 'real' });
    await expect
      .poll(() => eventsOn(client, 'a'))
      .toContain('WorkspaceType root:types:tenant does not exist');
    await addType(first, 'tenant');
    await expectReleased(await workspace('before', { path }), ['one']);
    kcp.deleteWorkspace(path);
    await addType(await kcp.createWorkspace(path), 'tenant');
    await expectReleased(await workspace('after', { path }), ['one']);
  });

  test("a type's watches come back after a failure, with every target, and other shards go on", async () => {
    const { kcp, run, target, workspace } = await start();
    const east = await kcp.addShard('east');
    await target('a', ['one']);
    await target('b', ['two']);
    const far = await workspace('far', {}, 'east');
    await east.takeDown();
    await run({ clock: 'real' });
    await expectReleased(await workspace('near'), ['one', 'two']);
    await east.bringUp();
    await expectReleased(far, ['one', 'two']);
  });

  test('two processes share a workspace through one type each', async () => {
    const { kcp, config, client, run, target, workspace } = await start({
      targetSelector: 'agent=x',
    });
    await addType(kcp, 'second', { extend: { with: [{ path: 'root', name: 'tenant' }] } });
    await target('a', ['one'], {}, { agent: 'x' });
    await target('b', ['two'], { name: 'second' }, { agent: 'y' });
    await run();
    const acme = await workspace('acme', { name: 'second' });
    await expect.poll(() => initializersOf(acme)).toEqual(['root:second']);

    const { child, exited } = kubeloop([
      'run',
      'workspace-init',
      `-kubeconfig=${kcp.kubeconfig}`,
      '--config-workspace',
      config.path,
      '--init-target-selector=agent=y',
      '--enable-leader-election',
      '--log-debug=false',
      '--metrics-address=0',
      '--health-address=127.0.0.1:0',
      '--log-format=Console',
    ]);
    await expectReleased(acme, ['one', 'two']);
    await expect
      .poll(() => eventsOn(client, 'b'))
      .toContain('Normal Initialized workspace root:acme');
    child.kill('SIGTERM');
    expect((await exited).code).toBe(0);
  });
});

test('a failing target is never green, not even after a restart', async () => {
  const { client, run, target, workspace } = await start();
  await putTemplate(client, 'bad', configMap('a_b', {}, { namespace: 'default' }));
  await target('a', ['bad']);
  const acme = await workspace('acme');
  const operator = await run();
  const ready = async () => (await client.get(InitTarget, 'a')).status?.conditions[0];
  await expect.poll(ready).toMatchObject({ status: 'False', reason: 'ReconcilingFailed' });
  const hold = operator.faults.delay({ verb: 'create', kind: ConfigMap }, Infinity, { times: 99 });
  operator.takeWrites();
  await operator.restart();
  await expect.poll(() => hold.hits).toBeGreaterThan(0);
  hold.remove();
  await expectHeld(operator, acme);
  expect(operator.takeWrites().filter(({ kind }) => kind === 'InitTarget')).toEqual([]);
  await putTemplate(client, 'bad');
  await operator.settled();
  expect(await ready()).toMatchObject({ status: 'True' });
});

test('an object that exists gets the stated fields, and a conflict holds the workspace', async () => {
  const { client, run, target, workspace } = await start();
  const key = { namespace: 'default', name: 'm' };
  await putTemplate(client, 't', configMap('m', { a: '1', b: '2' }, key));
  await target('a', ['t']);
  const [acme, beta] = [await workspace('acme'), await workspace('beta')];
  await acme.client.create(ConfigMap, configMap('m', { a: '1', own: 'yes' }, key));
  await beta.client.create(ConfigMap, configMap('m', { a: 'other' }, key));
  const operator = await run();
  await expect.poll(() => initializersOf(acme)).toEqual([]);
  expect((await acme.client.get(ConfigMap, key)).data).toEqual({ a: '1', b: '2', own: 'yes' });
  await expect.poll(() => eventsOn(client, 'a')).toContain('has another value in data.a');
  await expectHeld(operator, beta);
});
