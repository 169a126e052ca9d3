import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import {
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
  PropagationPolicy,
} from 'kubeloop/federation';
import { installCrds } from 'kubeloop/testing';
import { describe, expect, test } from 'vitest';
import { kubeloop } from '../support/command.js';
import { makeHealthy, onlyIn, policyFederation, selecting } from './policy-rig.js';
import {
  deployment,
  eventsOf,
  fakeCluster,
  FederatedNamespace,
  Gadget,
  inShop,
  inSync,
  joinPulled,
  only,
  own,
} from './rig.js';

const [one, two] = [{ a: '1' }, { a: '2' }];
const workloads = (name?) => ({
  resourceSelectors: [selecting(Deployment, name)],
  propagateDeps: true,
});
const confirmed = (member) => ({
  metadata: { annotations: { 'kubeloop.dev/confirm-removal': member } },
});

/** A Deployment that mounts these ConfigMaps. */
function deploy({ host }, name, ...needed) {
  const { spec } = deployment();
  spec.template.spec.volumes = needed.map((it) => ({ name: it, configMap: { name: it } }));
  return host.create(Deployment, { metadata: inShop(name), spec });
}

/** The Deployment `web` and its ConfigMap `menu`, in both members by the policy `p`. */
async function withDependency(options = {}) {
  const fleet = await policyFederation(options);
  await fleet.policy('p', workloads());
  await fleet.configMap('menu');
  await deploy(fleet, 'web', 'menu');
  for (const it of ['web-deployment', 'menu-configmap'])
    await expect.poll(() => fleet.bound(it)).toEqual(inSync);
  return fleet;
}

const fed = ({ hub }, ...args) => kubeloop(['fed', '--kubeconfig', hub.kubeconfig, ...args]).exited;

const isGone = ({ host }, name) =>
  expect.poll(() => host.get(PolicyBinding, inShop(name))).toBeUndefined();

describe('a dependency', () => {
  test('stays with a preserved workload when another that shares it is deleted', async () => {
    const fleet = await policyFederation();
    const { host, policy, bound, data } = fleet;
    const preserving = { preserveResourcesOnDeletion: true, placement: onlyIn('east') };
    await policy('p', { ...workloads('web'), ...preserving });
    await policy('q', { ...workloads('api'), placement: onlyIn('west') });
    await fleet.configMap('menu');
    for (const name of ['web', 'api']) await deploy(fleet, name, 'menu');
    await expect.poll(() => bound('menu-configmap')).toEqual(inSync);
    await host.delete(Deployment, inShop('web'));
    await isGone(fleet, 'web-deployment');
    await fleet.operator.settled();
    expect(await fed(fleet, 'drain', 'east', '--timeout=5s')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('ConfigMap shop/menu stays'),
    });
    await host.delete(Deployment, inShop('api'));
    await isGone(fleet, 'menu-configmap');
    expect((await data('menu'))[0]).toEqual(one);
  });

  test('is preserved by a wish that the operator sees only with the deletion', async () => {
    const fleet = await withDependency();
    await fleet.whileDown(async () => {
      await fleet.editPolicy('p', { preserveResourcesOnDeletion: true });
      await fleet.host.delete(ConfigMap, inShop('menu'));
      await fleet.host.delete(Deployment, inShop('web'));
    });
    await isGone(fleet, 'menu-configmap');
    expect(await fleet.data('menu')).toEqual([one, one]);
  });

  test('is preserved by its own policy, though that is deleted first', async () => {
    const fleet = await withDependency();
    const { host, operator } = fleet;
    const resourceSelectors = [selecting(ConfigMap, 'menu')];
    await fleet.policy('q', { resourceSelectors, preserveResourcesOnDeletion: true });
    const specOf = async () => (await host.get(PolicyBinding, inShop('menu-configmap'))).spec;
    await expect.poll(specOf).toMatchObject({ preserve: true });
    await host.delete(PropagationPolicy, inShop('q'));
    await operator.settled();
    await host.delete(ConfigMap, inShop('menu'));
    await isGone(fleet, 'menu-configmap');
    expect(await fleet.data('menu')).toEqual([one, one]);
  });

  test('leaves a member that its namespace has lost only after its workload', async () => {
    const fleet = await withDependency({ maxRemovals: 1 });
    const { host, bound, data, operator } = fleet;
    await deploy(fleet, 'api');
    await expect.poll(() => bound('api-deployment')).toEqual(inSync);
    await host.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only('east') } });
    await expect.poll(() => bound('web-deployment')).toMatchObject({ west: 'MassRemovalHeld' });
    await operator.settled();
    expect(await data('menu')).toEqual([one, one]);
    await host.patch(PolicyBinding, inShop('web-deployment'), confirmed('west'));
    await expect.poll(() => data('menu')).toEqual([one, undefined]);
  });

  test("stays needed when its workload's binding is made anew under a refused policy", async () => {
    const { host, editPolicy, bound } = await withDependency();
    const read = () => host.get(PolicyBinding, inShop('web-deployment'));
    await editPolicy('p', { schedulerName: 'mine' });
    await expect.poll(() => bound('web-deployment')).toMatchObject({ is: 'PolicyRefused' });
    await host.delete(PolicyBinding, inShop('web-deployment'));
    await expect.poll(() => bound('web-deployment')).toEqual({ is: 'PolicyRefused' });
    expect((await read()).spec.dependencies).toEqual(['/ConfigMap/menu']);
  });

  test("stays needed when its workload's binding is lost while a member connects", async () => {
    const { hub, host, operator } = await withDependency();
    const key = inShop('web-deployment');
    // It has no agent, so a schedule waits for its first report.
    await joinPulled(hub, 'north', await fakeCluster());
    await operator.settled();
    await host.delete(PolicyBinding, key);
    const read = async () => (await host.get(PolicyBinding, key))?.spec;
    await expect.poll(read).toMatchObject({
      dependencies: ['/ConfigMap/menu'],
      schedule: { clusters: [] },
    });
    await host.delete(KubeFedCluster, own('north'));
    await expect.poll(async () => (await read()).schedule.clusters).toHaveLength(2);
  });

  test('is suspended with its workload', async () => {
    const { host, editPolicy, bound, data } = await withDependency();
    await editPolicy('p', { suspension: { dispatchingOnClusters: { clusterNames: ['west'] } } });
    await expect.poll(() => bound('menu-configmap')).toMatchObject({ west: 'Paused' });
    await host.patch(ConfigMap, inShop('menu'), { data: two });
    await expect.poll(() => data('menu')).toEqual([two, one]);
    await editPolicy('p', { suspension: null });
    await expect.poll(() => data('menu')).toEqual([two, two]);
  });

  test('is among many removals when propagateDeps is turned off', async () => {
    const fleet = await policyFederation({ maxRemovals: 1 });
    const { host, east, bound, data } = fleet;
    await fleet.policy('p', { ...workloads(), placement: onlyIn('east') });
    for (const name of ['c', 'd']) await fleet.configMap(name);
    await deploy(fleet, 'web', 'c', 'd');
    for (const name of ['c', 'd']) await expect.poll(() => data(name)).toEqual([one, undefined]);
    await makeHealthy(east);
    await fleet.editPolicy('p', { propagateDeps: false });
    for (const name of ['c', 'd'])
      await expect
        .poll(() => bound(`${name}-configmap`))
        .toMatchObject({ east: 'MassRemovalHeld' });
    await host.patch(PolicyBinding, inShop('c-configmap'), confirmed('east'));
    await isGone(fleet, 'c-configmap');
    expect([await data('c'), await data('d')].map(([it]) => it)).toEqual([undefined, one]);
  });
});

describe('a binding tells of', () => {
  async function placed() {
    const fleet = await policyFederation();
    await fleet.policy('p');
    await fleet.configMap('c');
    await expect.poll(() => fleet.bound('c-configmap')).toEqual(inSync);
    return fleet;
  }

  test('a template that a finalizer holds, whose copies go when it does', async () => {
    const { host, bound, data } = await placed();
    await host.patch(ConfigMap, inShop('c'), { metadata: { finalizers: ['example.com/keep'] } });
    await host.delete(ConfigMap, inShop('c'));
    await expect.poll(() => bound('c-configmap')).toMatchObject({ is: 'TemplateTerminating' });
    expect(await data('c')).toEqual([one, one]);
    await host.patch(ConfigMap, inShop('c'), { metadata: { finalizers: null } });
    await expect.poll(() => data('c')).toEqual([undefined, undefined]);
  });

  test('a FederatedNamespace with an invalid selector', async () => {
    const { host, bound } = await placed();
    const clusterSelector = { matchExpressions: [{ key: 'region', operator: 'Near' }] };
    await host.patch(FederatedNamespace, inShop('shop'), {
      spec: { placement: { clusterSelector } },
    });
    await expect.poll(() => bound('c-configmap')).toMatchObject({ is: 'ComputePlacementFailed' });
  });

  test('a kind that the hub has lost', async () => {
    const fleet = await policyFederation();
    const { host, east, west, policy, bound, whileDown } = fleet;
    await Promise.all([host, east, west].map((it) => installCrds(it, [Gadget])));
    await policy('p', { resourceSelectors: [selecting(Gadget)] });
    await host.create(Gadget, { metadata: inShop('g'), spec: {} });
    const state = async () => bound((await host.list(PolicyBinding))[0]?.metadata.name ?? 'none');
    await expect.poll(state).toEqual(inSync);
    await whileDown(async () => {
      await host.delete(CustomResourceDefinition, 'gadgets.example.com');
      await expect
        .poll(() => host.get(CustomResourceDefinition, 'gadgets.example.com'))
        .toBeUndefined();
    });
    await expect.poll(state).toMatchObject({ is: 'KindNotServed' });
    expect((await fed(fleet, 'status')).stdout).toMatch(/shop +Gadget +g +KindNotServed/);
    expect((await fed(fleet, 'drain', 'east', '--timeout=5s')).stdout).toContain(
      'Gadget shop/g stays: The hub does not serve Gadget',
    );
  });

  test("a member's refusal of a Secret, without the values that it quotes", async () => {
    const { host, policy, bound } = await policyFederation();
    await policy('p', { resourceSelectors: [selecting(Secret)] });
    // A member quotes a label's value that it refuses.
    const plaintext = [{ operator: 'add', path: '/metadata/labels/note', value: 'correct horse' }];
    await host.create(OverridePolicy, {
      metadata: inShop('o'),
      spec: { overrideRules: [{ overriders: { plaintext } }] },
    });
    await host.create(Secret, { metadata: inShop('s'), stringData: { key: 'correct horse' } });
    await expect.poll(() => bound('s-secret')).toMatchObject({ east: 'CreationFailed' });
    await expect.poll(() => eventsOf(host, 's')).toContain('Invalid value');
    const told = [await host.list(PolicyBinding), await eventsOf(host, 's')];
    expect(JSON.stringify(told)).not.toContain('correct horse');
  });
});
