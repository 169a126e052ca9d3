import { defineResource } from 'kubeloop';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration.k8s.io/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { Parent, rolledOut, workload, world } from './world.js';

const object = (apiVersion, kind, name, rest = {}) => ({
  apiVersion,
  kind,
  ...rest,
  metadata: { name, ...rest.metadata },
});
const config = (name, rest = {}) => object('v1', 'ConfigMap', name, rest);
const hold = { metadata: { finalizers: ['example.com/hold'] } };
const release = { metadata: { finalizers: null } };

/** Another project's controller with its CRD, its webhook and one of its objects, in the worst order. */
function productIn(namespace) {
  const group = `${namespace}.example.com`;
  const names = { kind: 'Thing', plural: 'things' };
  const schema = { openAPIV3Schema: { type: 'object' } };
  const webhook = {
    name: group,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { namespace, name: 'controller' } },
    rules: [{ apiGroups: [group], apiVersions: ['*'], operations: ['CREATE'], resources: ['*'] }],
    // Nothing serves it, so it must never be called.
    objectSelector: { matchLabels: { never: 'set' } },
  };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  return {
    Thing: defineResource({ group, version: 'v1', scope: 'Namespaced', ...names }),
    crdName: `things.${group}`,
    manifests: [
      object(`${group}/v1`, 'Thing', 'first'),
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', namespace, {
        webhooks: [webhook],
      }),
      object('apps/v1', 'Deployment', 'controller', workload()),
      object('v1', 'Service', 'controller', {
        spec: { selector: { app: 'shop' }, ports: [{ port: 443 }] },
      }),
      object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `things.${group}`, {
        spec: { group, scope: 'Namespaced', names, versions },
      }),
    ],
  };
}

/** Starts an operator that applies the manifests in its one parent's spec. */
async function installer(options = {}, handle = (error) => Promise.reject(error)) {
  const place = await world();
  const { client, namespace } = place;
  const result = { stored: [] };
  const operator = await place.start(
    [],
    async ({ spec }, ctx) => {
      result.stored = await ctx.applyAll(JSON.parse(spec.text), options).catch(handle);
    },
    { uses: 'dynamic', prune: true },
  );
  const settle = () => operator.settled({ retry: false });
  const product = productIn(namespace);
  const state = (manifests) =>
    client
      .apply(Parent, { metadata: { name: 'parent' }, spec: { text: JSON.stringify(manifests) } })
      .then(settle);
  const rollOut = () =>
    client.patch(Deployment, 'controller', { status: rolledOut() }, { subresource: 'status' });
  return {
    ...place,
    ...product,
    operator,
    result,
    settle,
    state,
    rollOut,
    async install() {
      await state(product.manifests);
      await rollOut();
      await expect.poll(() => result.stored).toHaveLength(product.manifests.length);
      await settle();
      operator.takeWrites();
    },
    wrote: () =>
      operator
        .takeWrites()
        .filter(({ kind }) => kind !== 'Parent')
        .map(({ verb, kind }) => (verb === 'delete' ? `delete ${kind}` : kind)),
  };
}

export function applyAll() {
  test('objects go in by stages, a custom one only once its webhook runs, and then nothing is written', async () => {
    const { state, manifests, wrote, rollOut, result, operator } = await installer();
    await state(manifests);
    expect(wrote()).toEqual(
      manifests
        .slice(1)
        .map(({ kind }) => kind)
        .reverse(),
    );
    expect(await operator.errors()).toEqual([]);
    await rollOut();
    await expect.poll(() => result.stored).toMatchObject(manifests);
    expect(result.stored.map(({ metadata }) => metadata.uid)).not.toContain(undefined);
    await operator.restart();
    await operator.settled();
    expect(wrote()).toEqual(['Thing']);
  });

  test('a custom object waits for the CA that its webhook asks for', async () => {
    const { client, namespace, state, manifests, rollOut, settle, wrote, result } =
      await installer();
    manifests[1].metadata.annotations = { 'cert-manager.io/inject-ca-from': 'a/b' };
    await state(manifests).then(rollOut).then(settle);
    expect(wrote()).not.toContain('Thing');
    const injection = { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: btoa('ca') };
    await client.patch(ValidatingWebhookConfiguration, namespace, [injection]);
    await expect.poll(() => result.stored).toHaveLength(manifests.length);
  });

  test.each(['pruning', 'Background', 'Foreground'])(
    '%s removes a controller only after its objects, also across a restart',
    async (how) => {
      const { client, operator, install, state, settle, wrote, Thing } = await installer();
      await install();
      await client.patch(Thing, 'first', hold);
      if (how === 'pruning') await state([]);
      else await client.delete(Parent, 'parent', { propagationPolicy: how }).then(settle);
      await operator.restart();
      expect(await operator.errors()).toEqual([]);
      expect(wrote()).toEqual(['delete Thing']);
      expect((await client.get(Deployment, 'controller')).metadata.deletionTimestamp).toBeFalsy();
      await client.patch(Thing, 'first', release).then(settle);
      expect(wrote()).toEqual([
        'delete ValidatingWebhookConfiguration',
        'delete Deployment',
        'delete Service',
      ]);
      await expect.poll(async () => !(await client.get(Parent, 'parent'))).toBe(how !== 'pruning');
    },
  );

  test("a CRD that is to be deleted goes while its controller can still finalize other people's objects", async () => {
    const { client, operator, install, settle, Thing, crdName } = await installer({
      onDelete: 'delete',
    });
    await install();
    await client.create(Thing, { metadata: { name: 'theirs', ...hold.metadata } });
    await client.delete(Parent, 'parent').then(settle);
    await expect
      .poll(async () => (await client.get(Thing, 'theirs')).metadata.deletionTimestamp)
      .toBeTruthy();
    expect(await client.get(Deployment, 'controller')).toBeDefined();
    await client.patch(Thing, 'theirs', release);
    await expect.poll(() => client.get(Parent, 'parent')).toBeUndefined();
    expect(await client.get(CustomResourceDefinition, crdName)).toBeUndefined();
    expect(operator.logs.filter(({ level }) => level === 'error')).toEqual([]);
    expect(await client.get(Deployment, 'controller')).toBeUndefined();
  });

  test('Namespaces, claims and what Helm marks are kept, and options can be given for one object', async () => {
    const each = ({ metadata }) => (metadata.name === 'chosen' ? { onDelete: 'keep' } : undefined);
    const { client, namespace, state, settle, wrote } = await installer({ each, recreate: true });
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const annotations = { 'helm.sh/resource-policy': 'keep' };
    await state([
      null,
      { kind: 'List', items: [config('plain'), config('chosen')] },
      config('marked', { metadata: { namespace: `${namespace}-2`, annotations } }),
      object('v1', 'PersistentVolumeClaim', 'data', { spec }),
      object('v1', 'Namespace', `${namespace}-2`),
    ]);
    expect(wrote()).toHaveLength(5);
    await client.delete(Parent, 'parent').then(settle);
    expect(wrote()).toEqual(['delete ConfigMap']);
    expect(await client.get(ConfigMap, 'plain')).toBeUndefined();
    for (const kept of [
      await client.get(PersistentVolumeClaim, 'data'),
      await client.get(Namespace, `${namespace}-2`),
    ])
      expect(kept.metadata).not.toHaveProperty('ownerReferences');
  });

  test('a kind that a workload installs later is waited for, and holds up nothing else', async () => {
    const { client, operator, state, manifests, wrote, Thing } = await installer();
    await state(manifests.slice(0, 1).concat(manifests[2]));
    expect([wrote(), await operator.errors()]).toEqual([['Deployment'], []]);
    await client.create(CustomResourceDefinition, manifests.at(-1));
    await expect.poll(() => client.get(Thing, 'first').catch(() => {})).toBeDefined();
  });

  test('bad input writes nothing, and prunes nothing though the error is caught', async () => {
    const errors: string[] = [];
    const { state, wrote } = await installer({}, (error) => errors.push(error.message));
    await state([config('old')]);
    wrote();
    const annotations = { 'helm.sh/hook': 'pre-delete' };
    for (const [bad, message] of [
      [{ apiVersion: 'v1' }, 'object 2 has no kind'],
      [config(undefined), 'has no metadata.name'],
      [config('new', { data: { a: 'b' } }), 'new is stated twice'],
      [object('apps/v1beta1', 'Deployment', 'a'), 'does not have in apps/v1beta1'],
      [config('hook', { metadata: { annotations } }), 'is a Helm hook'],
    ]) {
      await state([config('new'), bad]);
      expect([wrote(), errors.at(-1)]).toEqual([[], expect.stringContaining(message)]);
    }
  });

  test('a refused object stops later stages, and not the others of its own', async () => {
    const { state, wrote, operator, manifests } = await installer();
    await state([config('Bad_Name'), config('good'), manifests[2]]);
    expect(await operator.errors()).toEqual([expect.stringContaining('Bad_Name')]);
    expect(wrote()).toEqual(['ConfigMap']);
  });
}
