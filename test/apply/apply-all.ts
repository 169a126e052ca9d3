import { defineResource } from 'kubeloop';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration.k8s.io/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, PersistentVolumeClaim, Service } from 'kubeloop/api/core/v1';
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
const keep = { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } };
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

  test('an option that each leaves undefined keeps its default', async () => {
    const each = () => ({ onDelete: undefined });
    const { namespace, state, wrote } = await installer({ each });
    await state([object('v1', 'Namespace', `${namespace}-2`), config('marked', keep)]);
    await state([]);
    expect(wrote()).toEqual(['Namespace', 'ConfigMap']);
  });

  test('the Namespace and the CRD of a kept object stay with it', async () => {
    const { client, namespace, state, settle, wrote, manifests, Thing } = await installer({
      onDelete: 'delete',
    });
    const [full, empty] = [`${namespace}-2`, `${namespace}-3`];
    const kept = { ...keep.metadata, namespace: full, name: 'first' };
    const role = { metadata: { ...keep.metadata, namespace: empty } };
    await state([
      ...[full, empty].map((name) => object('v1', 'Namespace', name)),
      object('rbac.authorization.k8s.io/v1', 'ClusterRole', namespace, role),
      { ...manifests[0], metadata: kept },
      manifests.at(-1),
    ]);
    await expect.poll(() => client.get(Thing, kept).catch(() => {})).toBeDefined();
    await settle().then(wrote);
    await client.delete(Parent, 'parent').then(settle);
    expect(wrote()).toEqual(['delete Namespace']);
    expect((await client.get(Namespace, full)).metadata.deletionTimestamp).toBeFalsy();
  });

  test.each(['pruning', 'deletion'])(
    '%s spares what someone has marked by hand, and not what each overrides',
    async (how) => {
      const each = () => ({ onDelete: 'delete' });
      const { client, namespace, state, settle, operator } = await installer({ each });
      await state([config('by-hand'), config('overridden', keep)]);
      await client.patch(ConfigMap, 'by-hand', keep).then(settle);
      if (how === 'pruning') await state([]);
      else await client.delete(Parent, 'parent').then(settle);
      expect(await operator.errors()).toEqual([]);
      expect(await client.list(ConfigMap, { namespace })).toMatchObject([config('by-hand')]);
      expect(!(await client.get(Parent, 'parent'))).toBe(how === 'deletion');
    },
  );

  test('an orphaning deletion removes nothing, and a parent that is made again keeps what was kept', async () => {
    const { client, operator, state, settle, wrote } = await installer();
    const manifests = [config('plain'), config('marked', keep)];
    await state(manifests).then(wrote);
    await client.delete(Parent, 'parent', { propagationPolicy: 'Orphan' });
    await expect.poll(() => client.get(Parent, 'parent')).toBeUndefined();
    await operator.restart();
    expect(wrote()).toEqual([]);
    await state(manifests).then(wrote);
    await client.delete(Parent, 'parent').then(settle);
    expect(wrote()).toEqual(['delete ConfigMap']);
    expect(await client.get(ConfigMap, 'marked')).toBeDefined();
  });

  test('recreate replaces no object that is marked to be kept', async () => {
    const { client, state, wrote } = await installer({ recreate: true });
    const frozen = (a) =>
      Object.entries({ plain: {}, marked: keep, 'by-hand': {} }).map(([name, rest]) =>
        config(name, { ...rest, immutable: true, data: { a } }),
      );
    await state(frozen('1'));
    await client.patch(ConfigMap, 'by-hand', keep);
    wrote();
    await state(frozen('2'));
    expect(wrote()).toEqual(['delete ConfigMap', 'ConfigMap']);
    expect((await client.get(ConfigMap, 'plain')).data).toEqual({ a: '2' });
  });

  test("a chart's hooks run only if they install, and its Jobs do not expire", async () => {
    const { client, state, wrote, operator, events } = await installer();
    const { template } = workload({ restartPolicy: 'Never' }).spec;
    await state(
      ['test', 'pre-rollback', 'pre-delete', 'post-install'].map((hook) =>
        object('batch/v1', 'Job', hook, {
          metadata: { annotations: { 'helm.sh/hook': hook } },
          spec: { template, ttlSecondsAfterFinished: 0 },
        }),
      ),
    );
    expect([wrote(), await operator.errors()]).toEqual([['Job'], []]);
    const { spec } = await client.get(Job, 'post-install');
    expect(spec).not.toHaveProperty('ttlSecondsAfterFinished');
    await expect
      .poll(() => events('HooksLeftOut'))
      .toEqual([expect.stringContaining('hooks Job pre-delete are left out')]);
  });

  test('a deletion ends though a custom kind cannot be listed once its controller has gone', async () => {
    const { client, operator, install, settle, Thing } = await installer();
    await install();
    await client.patch(Service, 'controller', hold);
    await client.delete(Parent, 'parent').then(settle);
    expect(await client.get(Deployment, 'controller')).toBeUndefined();
    // As when that Deployment served the kind's conversion webhook.
    operator.faults.fail({ verb: 'list', kind: Thing }, { times: Infinity });
    await operator.restart();
    await client.patch(Service, 'controller', release);
    await expect.poll(() => client.get(Parent, 'parent')).toBeUndefined();
  });

  test('a kind that leaves both the manifests and uses is still waited for', async () => {
    const { client, namespace, start, operator, install, Thing } = await installer();
    await install();
    await client.patch(Thing, 'first', hold);
    await operator.stop();
    const next = await start([Deployment], (_parent, ctx) => ctx.applyAll([]), { prune: true });
    expect(await next.errors()).toEqual([]);
    expect((await client.get(Thing, 'first')).metadata.deletionTimestamp).toBeTruthy();
    expect(await client.list(Deployment, { namespace })).toHaveLength(1);
    await client.patch(Thing, 'first', release);
    await next.advance(10_000);
    expect(await client.list(Deployment, { namespace })).toEqual([]);
  });

  test("a deletion does not wait for the parent's own CRD", async () => {
    const { client, namespace, start } = await world();
    const { Thing, manifests, crdName } = productIn(namespace);
    const crd = manifests.at(-1);
    await client.create(CustomResourceDefinition, crd);
    const first = { metadata: { name: 'first' } };
    await expect.poll(() => client.create(Thing, first).catch(() => {})).toBeDefined();
    const operator = await start(
      [],
      (_thing, ctx) => ctx.applyAll([crd], { adopt: true, onDelete: 'delete' }),
      { for: Thing, uses: 'dynamic' },
    );
    expect(await operator.errors()).toEqual([]);
    await client.delete(Thing, 'first');
    await expect.poll(() => client.get(CustomResourceDefinition, crdName)).toBeUndefined();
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
    for (const [bad, message] of [
      [{ apiVersion: 'v1' }, 'object 2 has no kind'],
      [config(undefined), 'has no metadata.name'],
      [config('new', { data: { a: 'b' } }), 'new is stated twice'],
      [object('apps/v1beta1', 'Deployment', 'a'), 'does not have in apps/v1beta1'],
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
