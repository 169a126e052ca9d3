import { defineResource } from 'kubeloop';
import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Pod } from 'kubeloop/api/core/v1';
import {
  ClusterPropagationPolicy,
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
} from 'kubeloop/federation';
import { installCrds, startOperator, workloadStandIns } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { RolloutRevision } from '../../src/operators/federation/api/revision.js';
import { kubeloop } from '../support/command.js';
import { tcpProxy } from '../support/proxies.js';
import { addNode, policyFederation, selecting } from './policy-rig.js';
import { claim, deployment, inShop, own } from './rig.js';
import { aggregated, divided, dynamic, groups } from './schedule-model.js';

const { poll } = expect;
const names = ['east', 'west'];
const web = inShop('web');
const soon = { 'kubeloop.dev/failback-after': '1s' };
const config = {
  clusterHealthCheck: { period: '200ms', timeout: '10s', failureThreshold: 2 },
  controllerDuration: { unavailableDelay: '1s' },
};

/** Two members behind proxies that can be cut. With `runsPods`, their workloads become ready. */
async function start({ runsPods = true, pulled = [] } = {}) {
  const fleet = await policyFederation({ config, pulled });
  const { host, hub, members } = fleet;
  const proxies = {};
  const workloads = {};
  for (const name of names) {
    proxies[name] = await tcpProxy(members[name].connection);
    onTestFinished(() => proxies[name].close());
    const apiEndpoint = proxies[name].connection.server;
    if (!pulled.includes(name))
      await host.patch(KubeFedCluster, own(name), { spec: { apiEndpoint } });
    if (!runsPods) continue;
    workloads[name] = workloadStandIns();
    const running = await startOperator(workloads[name].operator, members[name], { clock: 'real' });
    onTestFinished(() => running.stop());
  }
  const inEach = (kind, key, read) =>
    Promise.all(names.map(async (name) => read(await fleet[name].get(kind, key))));
  const binding = (name = 'web-deployment') => host.get(PolicyBinding, inShop(name));
  return {
    ...fleet,
    proxies,
    workloads,
    binding,
    fed: (...args) => kubeloop(['fed', '--kubeconfig', hub.kubeconfig, ...args]).exited,
    deploy: (replicas, name = 'web') =>
      host.create(Deployment, { metadata: inShop(name), spec: { ...deployment().spec, replicas } }),
    override: (member, path, value) =>
      host.create(OverridePolicy, {
        metadata: inShop(member),
        spec: {
          resourceSelectors: [selecting(Deployment)],
          overrideRules: [
            {
              targetCluster: { clusterNames: [member] },
              overriders: { plaintext: [{ operator: 'add', path, value }] },
            },
          ],
        },
      }),
    replicas: (kind = Deployment, key = web) => inEach(kind, key, (it) => it?.spec.replicas),
    healthy: () => inEach(Deployment, web, (it) => it?.status?.availableReplicas),
    scheduled: async (name?) =>
      (await binding(name))?.status?.conditions?.find(({ type }) => type === 'Scheduled'),
  };
}

test('replicas leave a dead member and return, and a ConfigMap of another policy leaves after them', async () => {
  const fleet = await start();
  const { policy, deploy, configMap, healthy, data, proxies, workloads, binding } = fleet;
  const placement = { ...divided(), ...groups(['east'], ['west']) };
  for (const kind of [Deployment, ConfigMap])
    await policy(kind.plural, { resourceSelectors: [selecting(kind)], placement }, soon);
  await deploy(2);
  await configMap('menu');
  await poll(healthy).toEqual([2, undefined]);
  await poll(() => data('menu')).toEqual([{ a: '1' }, undefined]);
  proxies.east.refuse();
  await poll(healthy).toEqual([2, 2]);
  await poll(() => data('menu')).toEqual([{ a: '1' }, { a: '1' }]);
  await fleet.east.delete(Deployment, web);
  workloads.east.set(Deployment, web, 'running');
  await proxies.east.heal();
  await poll(async () => (await binding('menu-configmap')).spec.schedule.clusters).toEqual([
    { name: 'east', reason: 'Chosen' },
    { name: 'west', reason: 'NeededByWorkloads' },
  ]);
  workloads.east.set(Deployment, web, 'ready');
  await poll(healthy).toEqual([2, undefined]);
  await poll(() => data('menu')).toEqual([{ a: '1' }, undefined]);
});

test.each([[[]], [['west']]])(
  'a failover in the midst of a rollout runs the last good revision, with %j pulled',
  async (pulled) => {
    const { policy, deploy, healthy, proxies, host, east, west, bound } = await start({ pulled });
    const stages = { 'kubeloop.dev/rollout-stages': '[{clusters: [east]}]' };
    await policy(
      'all',
      { placement: { ...divided(), ...groups(['east'], ['west']) } },
      { ...soon, ...stages },
    );
    const imageIn = async (member) =>
      (await member.get(Deployment, web)).spec.template.spec.containers[0].image;
    await deploy(2);
    await poll(healthy).toEqual([2, undefined]);
    await poll(() => host.list(RolloutRevision)).toMatchObject([{ progress: { good: true } }]);
    const good = await imageIn(east);
    proxies.east.refuse();
    const path = '/spec/template/spec/containers/0/image';
    await host.patch(Deployment, web, [{ op: 'replace', path, value: 'web:next' }]);
    await poll(healthy).toEqual([2, 2]);
    await poll(() => bound('web-deployment')).toMatchObject({ west: 'WaitingForStage' });
    expect(await imageIn(west)).toBe(good);
    await proxies.east.heal();
    await poll(healthy).toEqual([2, undefined]);
    expect(await imageIn(east)).toBe('web:next');
  },
);

test('a claim that an override adds keeps its workload in a dead member', async () => {
  const { policy, override, deploy, replicas, proxies, scheduled } = await start({
    runsPods: false,
  });
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  await override('west', '/spec/template/spec/volumes', volumes);
  await policy('all', { placement: divided() });
  await deploy(2);
  await poll(replicas).toEqual([1, 1]);
  proxies.west.refuse();
  await poll(scheduled).toMatchObject({ reason: 'HasClaims' });
});

test('a pulled member with another object of the name gets its share once that is taken over', async () => {
  const { policy, editPolicy, deploy, healthy, west, binding } = await start({ pulled: ['west'] });
  const { spec } = deployment();
  await west.create(Deployment, { metadata: web, spec: { ...spec, replicas: 2 } });
  await policy('all', { placement: divided() });
  await deploy(4);
  await poll(healthy).toEqual([4, 2]);
  expect((await binding()).spec.schedule.clusters[1]).toMatchObject({ reason: 'CopyRefused' });
  await editPolicy('all', { conflictResolution: 'Overwrite' });
  await poll(healthy).toEqual([2, 2]);
  // It was never scaled down.
  expect((await west.get(Deployment, web)).metadata.generation).toBeLessThanOrEqual(2);
});

test('replicas leave a member that refuses the copy, and return when it takes one', async () => {
  const { policy, deploy, healthy, operator } = await start();
  const refusal = operator.faults.fail(
    { cluster: 'west', verb: 'write', kind: Deployment },
    { code: 403, times: Infinity },
  );
  await policy('all', { placement: divided() });
  await deploy(4);
  await poll(healthy).toEqual([4, undefined]);
  refusal.remove();
  // No event tells of this, so the copy waits for its backoff, which settling skips.
  await operator.settled();
  await poll(healthy).toEqual([2, 2]);
});

test('replicas that are divided by room fail over to a pulled member, and back', async () => {
  const { policy, deploy, healthy, proxies, east, west } = await start({ pulled: ['west'] });
  await Promise.all([addNode(east, { cpu: '8' }), addNode(west, { cpu: '8' })]);
  await policy('all', { placement: dynamic }, soon);
  await deploy(4);
  await poll(healthy).toEqual([2, 2]);
  proxies.east.refuse();
  await poll(healthy).toEqual([2, 4]);
  await proxies.east.heal();
  await poll(healthy).toEqual([2, 2]);
});

test('cutting the hub off from all members moves and deletes nothing', async () => {
  const fleet = await start();
  const { policy, deploy, healthy, proxies, scheduled, binding, operator, bound } = fleet;
  await policy('all', { placement: divided() });
  await deploy(4);
  await poll(healthy).toEqual([2, 2]);
  const { spec } = await binding();
  operator.takeWrites();
  proxies.east.refuse();
  // The probes of this member hang, so it is called ready long after the other is due to fail over.
  proxies.west.stall();
  await poll(scheduled).toMatchObject({ reason: 'MostMembersFailed' });
  proxies.west.refuse();
  await operator.restart();
  await proxies.west.heal();
  await poll(() => bound('web-deployment')).toMatchObject({ east: 'ClusterNotReady', west: 'ok' });
  expect(await scheduled()).toMatchObject({ reason: 'MostMembersFailed' });
  await proxies.east.heal();
  await poll(scheduled).toMatchObject({ status: 'True' });
  expect((await binding()).spec).toEqual(spec);
  expect(fleet.memberWrites()).toEqual([]);
});

test('a drain waits for healthy replicas, and the ConfigMap arrives with them and leaves last', async () => {
  const fleet = await start();
  const { policy, deploy, configMap, healthy, replicas, data, fed, workloads, host } = fleet;
  await policy('all', { placement: { ...divided(), ...groups(['east'], ['west']) } });
  await deploy(2);
  await configMap('menu');
  await poll(healthy).toEqual([2, undefined]);
  workloads.west.set(Deployment, web, 'running');
  const early = await fed('drain', 'east', '--timeout=1ms');
  expect(early).toMatchObject({ code: 1, stderr: expect.stringContaining('not drained yet') });
  expect(early.stdout).toContain('Deployment shop/web has not left yet');

  await poll(async () => (await fleet.binding('menu-configmap')).spec.schedule.clusters[0]).toEqual(
    { name: 'east', reason: 'NeededByWorkloads' },
  );
  const menuUid = async () => (await fleet.east.get(ConfigMap, inShop('menu')))?.metadata.uid;
  const menu = await menuUid();

  // Neither a restart nor the loss of the workload's binding ends the wait.
  const { uid } = (await fleet.binding()).metadata;
  await fleet.whileDown(() => host.delete(PolicyBinding, inShop('web-deployment')));
  await poll(async () => (await fleet.binding())?.metadata.uid ?? uid).not.toBe(uid);
  await poll(async () => (await fleet.scheduled())?.message).toContain('west has 0 of 2 healthy');
  expect(await replicas()).toEqual([2, 2]);
  await poll(() => data('menu')).toEqual([{ a: '1' }, { a: '1' }]);
  expect(await menuUid()).toBe(menu);

  workloads.west.set(Deployment, web, 'ready');
  expect(await fed('drain', 'east', '--timeout=20s')).toMatchObject({
    code: 0,
    stdout: 'cluster "east" drained\n',
  });
  expect(await healthy()).toEqual([undefined, 2]);
  expect(await data('menu')).toEqual([undefined, { a: '1' }]);

  expect(await fed('uncordon', 'east')).toMatchObject({ code: 0 });
  await poll(healthy).toEqual([2, undefined]);
  await poll(() => data('menu')).toEqual([{ a: '1' }, undefined]);
});

test('a drain says what will not move, and keeps what that may need', async () => {
  const { policy, configMap, host, fed, replicas, data } = await start({ runsPods: false });
  const resourceSelectors = [selecting(StatefulSet), selecting(ConfigMap)];
  await policy('all', { resourceSelectors, placement: divided() });
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, ...claim }];
  const spec = { ...deployment().spec, replicas: 2, volumeClaimTemplates };
  await host.create(StatefulSet, { metadata: web, spec });
  await configMap('menu');
  await poll(() => replicas(StatefulSet)).toEqual([1, 1]);
  const { code, stdout } = await fed('drain', 'east');
  expect(code).toBe(1);
  expect(stdout).toContain('StatefulSet shop/web stays: it has claims');
  expect(stdout).toContain('ConfigMap shop/menu stays: workloads there may need it');
  expect(await replicas(StatefulSet)).toEqual([1, 1]);
  expect(await data('menu')).toEqual([{ a: '1' }, { a: '1' }]);
  expect(await fed('cordon', 'north')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the members are east, west'),
  });
});

test('a drain ends although a Namespace stays, and names a workload that has lost its policy', async () => {
  const { clusterPolicy, host, fed, replicas, healthy, deploy } = await start();
  const key = { namespace: 'plain', name: 'web' };
  await host.create(Namespace, { metadata: { name: 'plain' } });
  await host.create(Deployment, { metadata: key, ...deployment() });
  await clusterPolicy('all');
  await poll(() => replicas(Deployment, key)).toEqual([1, 1]);
  expect(await fed('drain', 'east', '--timeout=20s')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(
      'Namespace plain stays: it may hold data\ncluster "east" drained',
    ),
  });
  await deploy(1);
  await poll(healthy).toEqual([undefined, 1]);
  await host.delete(ClusterPropagationPolicy, 'all');
  expect(await fed('drain', 'west', '--timeout=20s')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Deployment shop/web stays: No policy selects'),
  });
});

test('room is what Pods leave of the Nodes, less what was just scheduled', async () => {
  const fleet = await start({ runsPods: false });
  const { policy, host, east, west, replicas, operator } = fleet;
  const containers = [{ name: 'web', image: 'web:1', resources: { requests: { cpu: '1' } } }];
  await Promise.all([addNode(east, { cpu: '7' }), addNode(west, { cpu: '4' })]);
  const metadata = { namespace: 'default', name: 'other' };
  await east.create(Pod, { metadata, spec: { nodeName: 'one', containers } });
  await policy('all', { placement: aggregated });
  const { spec } = deployment();
  const keys = ['a', 'b', 'c', 'd', 'e', 'f'].map(inShop);
  const template = { ...spec.template, spec: { containers } };
  await Promise.all(
    keys.map((key) =>
      host.create(Deployment, { metadata: key, spec: { ...spec, replicas: 2, template } }),
    ),
  );
  const inAll = async () => {
    const counts = await Promise.all(keys.map((key) => replicas(Deployment, key)));
    return [0, 1].map((at) => counts.reduce((sum, it) => sum + (it[at] ?? 0), 0));
  };
  await poll(inAll).toEqual([6, 4]);
  const faults = async () =>
    (await Promise.all(keys.map(({ name }) => fleet.scheduled(`${name}-deployment`)))).flatMap(
      (it) => (it?.status === 'False' ? [it.message] : []),
    );
  await poll(faults).toEqual(['the members can take 0 of 2 replicas']);
  expect(operator.requests.filter((it) => it.verb === 'watch' && it.kind?.kind === 'Pod')).toEqual(
    [],
  );
});

test.each([[[]], [['west']]])(
  'a kind with a scale subresource is divided among the members that serve it, with %j pulled',
  async (pulled) => {
    const { policy, host, east, west } = await start({ runsPods: false, pulled });
    const count = { type: 'integer' };
    const Pool = defineResource({
      group: 'example.com',
      version: 'v1',
      kind: 'Pool',
      plural: 'pools',
      scope: 'Namespaced',
      spec: { type: 'object', properties: { size: count } },
      status: { type: 'object', properties: { replicas: count } },
      scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.replicas' },
    });
    await Promise.all([host, east].map((it) => installCrds(it, [Pool])));
    await policy('all', { resourceSelectors: [selecting(Pool)], placement: divided() });
    await host.create(Pool, { metadata: web, spec: { size: 4 } });
    const sizeIn = async (member) => (await member.get(Pool, web))?.spec.size;
    await poll(() => sizeIn(east)).toBe(4);
    await poll(
      async () => (await host.list(PolicyBinding, { namespace: 'shop' }))[0]?.status?.notChosen,
    ).toEqual([{ reason: 'KindNotServed', clusters: ['west'] }]);
    await installCrds(west, [Pool]);
    await poll(() => sizeIn(west)).toBe(2);
    expect(await sizeIn(east)).toBe(4);
    await east.patch(Pool, web, { status: { replicas: 4 } }, { subresource: 'status' });
    await west.patch(Pool, web, { status: { replicas: 2 } }, { subresource: 'status' });
    await poll(() => sizeIn(east)).toBe(2);
  },
);

test('with failover.application, replicas leave a member in which they stay unhealthy', async () => {
  const { policy, deploy, healthy, replicas, workloads, override } = await start();
  workloads.east.set(Deployment, web, 'running');
  // A duplicate with fewer replicas is whole with those.
  await override('west', '/spec/replicas', 2);
  const failover = { application: { decisionConditions: { tolerationSeconds: 1 } } };
  await policy('all', { failover, propagateDeps: true });
  await deploy(5);
  await poll(replicas).toEqual([undefined, 2]);
  expect(await healthy()).toEqual([undefined, 2]);
});
