// Short histories that `policy-model.slow.test.ts` would need luck to meet.
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { PolicyBinding, PropagationPolicy } from 'kubeloop/federation';
import { expect, test } from 'vitest';
import { Work } from '../../src/operators/federation/api/work.js';
import { bindingState, onlyIn, policyFederation, selecting } from './policy-rig.js';
import { deployment, FederatedConfigMap, inShop, only, own } from './rig.js';
import { spread } from './schedule-model.js';

const { poll } = expect;

test('what runs in a pulled member stays there when its binding or its Work is lost', async () => {
  const fleet = await policyFederation({ pulled: ['west'] });
  const { host, east, bound } = fleet;
  await fleet.policy('all', { placement: onlyIn('west') });
  await host.create(Deployment, { metadata: inShop('web'), ...deployment() });
  const { spec } = deployment();
  spec.template.spec.volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  await host.create(Deployment, { metadata: inShop('db'), spec });
  const keys = ['web-deployment', 'db-deployment'];
  const inWest = keys.map(() => ({ is: 'True', west: 'ok' }));
  const states = () => Promise.all(keys.map((it) => bound(it)));
  await poll(states).toEqual(inWest);
  const uids = async () => (await host.list(PolicyBinding)).map((it) => it.metadata.uid);
  const before = await uids();

  // A new object would go to east, whose name sorts first.
  await fleet.whileDown(async () => {
    await fleet.editPolicy('all', { placement: { clusterAffinity: null, ...spread(1) } });
    await host.deleteAll(PolicyBinding, { namespace: 'shop' });
    for (const it of await host.list(Work))
      if (it.spec.target.name === 'db') await host.delete(Work, it);
  });
  await poll(async () => (await uids()).filter((it) => !before.includes(it))).toHaveLength(2);
  await poll(states).toEqual(inWest);
  expect(await east.list(Deployment)).toEqual([]);
});

test('a deletion that waits for another member gives an agent no order twice', async () => {
  const fleet = await policyFederation({ pulled: ['west'] });
  const { host, bound, data, operator } = fleet;
  await fleet.policy('all');
  await fleet.configMap('menu');
  await poll(() => bound('menu-configmap')).toEqual({ is: 'True', east: 'ok', west: 'ok' });
  const refusal = operator.faults.fail({ verb: 'delete', cluster: 'east' }, { times: Infinity });
  operator.takeWrites();
  await host.delete(ConfigMap, inShop('menu'));
  await poll(() => bound('menu-configmap')).toEqual({
    is: 'CheckClusters',
    east: 'DeletionFailed',
  });
  const works = async () => (await host.list(Work)).filter((it) => it.spec.target.name === 'menu');
  expect(await works()).toHaveLength(1);
  refusal.remove();
  await operator.restart();
  await poll(() => host.list(PolicyBinding)).toEqual([]);
  expect([await data('menu'), await works()]).toEqual([[undefined, undefined], []]);
  const orders = operator.takeWrites().filter(({ kind }) => kind === Work.kind);
  expect(orders.filter(({ verb }) => verb === 'create')).toEqual([]);
});

test("a dependency stays when its binding is restored before its workload's", async () => {
  const fleet = await policyFederation();
  const { host, bound, data } = fleet;
  await fleet.policy('all', { resourceSelectors: [selecting(Deployment)], propagateDeps: true });
  const { spec } = deployment();
  spec.template.spec.volumes = [{ name: 'menu', configMap: { name: 'menu' } }];
  await host.create(Deployment, { metadata: inShop('web'), spec });
  await fleet.configMap('menu');
  await poll(() => bound('menu-configmap')).toEqual({ is: 'True', east: 'ok', west: 'ok' });
  const key = inShop('menu-configmap');
  await fleet.whileDown(async () => {
    const backup = await host.get(PolicyBinding, key);
    await host.delete(Deployment, inShop('web'));
    for (const it of await host.list(PolicyBinding)) {
      await host.patch(PolicyBinding, it, { metadata: { finalizers: null } });
      await host.delete(PolicyBinding, it);
    }
    await host.create(PolicyBinding, { metadata: key, spec: backup.spec });
  });
  await poll(() => host.get(PolicyBinding, key)).toBeUndefined();
  expect(await data('menu')).toEqual([{ a: '1' }, { a: '1' }]);
});

test('a workload that is let go keeps its dependency', async () => {
  const fleet = await policyFederation();
  const { host, east, bound } = fleet;
  await fleet.policy('all', { resourceSelectors: [selecting(Deployment)], propagateDeps: true });
  const { spec } = deployment();
  spec.template.spec.volumes = [{ name: 'menu', configMap: { name: 'menu' } }];
  await host.create(Deployment, { metadata: inShop('web'), spec });
  await fleet.configMap('menu');
  await poll(() => bound('menu-configmap')).toEqual({ is: 'True', east: 'ok', west: 'ok' });
  await host.delete(PropagationPolicy, inShop('all'));
  await poll(() => bound('web-deployment')).toMatchObject({ is: 'NoPolicy' });
  await host.delete(PolicyBinding, inShop('web-deployment'));
  await poll(() => host.list(PolicyBinding)).toEqual([]);
  const { data, metadata } = (await east.get(ConfigMap, inShop('menu'))) ?? {};
  expect([data, metadata?.labels]).toEqual([{ a: '1' }, undefined]);
});

test("a policy does not suspend a federated object's order", async () => {
  const fleet = await policyFederation({ pulled: ['west'] });
  const { host, agents, operator } = fleet;
  await fleet.create('menu', { placement: only('west') });
  await poll(() => fleet.state('menu')).toEqual({ is: 'True', west: 'ok' });
  await agents.west.stop();
  await host.delete(FederatedConfigMap, inShop('menu'));
  await host.patch(FederatedConfigMap, inShop('menu'), { metadata: { finalizers: null } });
  const order = async () => (await host.list(Work)).find((it) => it.spec.target.name === 'menu');
  await poll(async () => (await order())?.spec.order).toBe('Release');
  operator.takeWrites();
  await fleet.policy('all', { activationPreference: 'Lazy' });
  await fleet.configMap('menu');
  await poll(() => fleet.bound('menu-configmap')).toMatchObject({ is: 'PolicyRefused' });
  expect(operator.takeWrites().filter(({ kind }) => kind === Work.kind)).toEqual([]);
});

test("a member's own Namespace does not make a restart write", async () => {
  const fleet = await policyFederation();
  const { host, east, operator } = fleet;
  for (const it of [host, east]) await it.create(Namespace, { metadata: { name: 'lab' } });
  await fleet.clusterPolicy('all');
  await host.create(ConfigMap, { metadata: { namespace: 'lab', name: 'menu' } });
  await poll(() => bindingState(host, own('lab-namespace'))).toEqual({
    is: 'True',
    east: 'AlreadyExists',
    west: 'ok',
  });
  await operator.settled();
  operator.takeWrites();
  await operator.restart();
  await operator.settled({ retry: false });
  expect(operator.takeWrites().filter(({ kind }) => kind === PolicyBinding.kind)).toEqual([]);
});
