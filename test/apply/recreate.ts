import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, PersistentVolumeClaim, Secret, Service } from 'kubeloop/api/core/v1';
import { RoleBinding } from 'kubeloop/api/rbac.authorization.k8s.io/v1';
import { expect, test } from 'vitest';
import { customKind, Parent, workload, world } from './world.js';

const on = { recreate: true };
const selecting = (app, spec = {}, container = {}) => {
  const { template } = workload({}, {}, container).spec;
  const labels = { app };
  return {
    spec: {
      selector: { matchLabels: labels },
      template: { ...template, metadata: { labels } },
      ...spec,
    },
  };
};
const claim = (storage) => ({
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage } },
});
const servers = (storage, whenDeleted, app = 'a') =>
  selecting(app, {
    serviceName: 'a',
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim(storage) }],
    persistentVolumeClaimRetentionPolicy: { whenDeleted },
  });
const job = (image) => ({
  spec: { template: workload({ restartPolicy: 'Never' }, {}, { image }).spec.template },
});
const binding = (name) => ({
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name },
});
const service = (spec) => ({ spec: { ports: [{ port: 80 }], ...spec } });

async function replaces(kind, before, after) {
  const { applier, events } = await world();
  const operator = await applier(kind, before, on);
  const old = await operator.child();
  await operator.state(after);
  expect(await operator.errors()).toEqual([]);
  const now = await operator.child();
  expect(now).toMatchObject(after);
  expect(now.metadata.uid).not.toBe(old.metadata.uid);
  expect(await events('Recreating')).toHaveLength(1);
  operator.written();
  await operator.restart();
  expect(operator.written()).toEqual([]);
}

export function recreate() {
  test.each(
    [
      [Deployment, selecting('a'), selecting('b')],
      [StatefulSet, servers('1Gi', 'Retain'), servers('2Gi', 'Retain')],
      [Job, job('a'), job('b')],
      [Service, service({}), service({ clusterIP: 'None' })],
      [RoleBinding, binding('a'), binding('b')],
      [ConfigMap, { immutable: true, data: { a: '1' } }, { immutable: true, data: { a: '2' } }],
      [Secret, { type: 'example.com/a' }, { type: 'example.com/b' }],
    ].map((row) => [row[0].kind, ...row]),
  )('a %s is replaced when an immutable field changes', (_name, ...row) => replaces(...row));

  test('a change that the server accepts, or a mistake, deletes nothing', async () => {
    const operator = await (await world()).applier(Deployment, selecting('a'), on);
    const { uid } = (await operator.child()).metadata;
    await operator.state(selecting('a', { replicas: 2 }));
    for (const mistake of [
      selecting('a', { replicas: -1 }),
      selecting('b', { replicas: -1 }),
      selecting('b', { replicsa: 1 }),
      selecting('a', { selector: { matchLabels: { app: 'typo' } } }),
    ]) {
      await operator.state(mistake);
      expect(await operator.errors()).toHaveLength(1);
    }
    expect(await operator.child()).toMatchObject({ metadata: { uid }, spec: { replicas: 2 } });
  });

  test('the run waits for a terminating object, and initial values are carried over a restart', async () => {
    const { applier, client } = await world();
    const options = { ...on, initial: ['/spec/replicas'] };
    const operator = await applier(Deployment, selecting('a', { replicas: 1 }), options);
    await operator.edit({ metadata: { finalizers: ['example.com/hold'] }, spec: { replicas: 7 } });
    await operator.state(selecting('b', { replicas: 1 }));
    await operator.restart();
    expect(await operator.errors()).toEqual([]);
    await client.patch(Deployment, 'child', { metadata: { finalizers: null } });
    await operator.settled();
    expect(await operator.child()).toMatchObject(selecting('b', { replicas: 7 }));
  });

  test('numbers survive a restart between the deletion and the creation, and text is not shown', async () => {
    const { applier, client } = await world();
    const initial = ['/spec/replicas', '/spec/template/spec/containers/0/image'];
    const stated = (app) => selecting(app, { replicas: 1 }, { image: 'private' });
    const operator = await applier(Deployment, stated('a'), { ...on, initial });
    const saved = async () =>
      Object.values((await client.get(Parent, 'parent')).metadata.annotations ?? {});
    await operator.edit({ metadata: { finalizers: ['example.com/hold'] }, spec: { replicas: 7 } });
    await operator.state(stated('b'));
    expect(await saved()).toEqual([expect.stringMatching(/^{"\w+":7}$/)]);
    operator.faults.fail({ verb: 'apply', kind: Deployment }, { code: 403, times: Infinity });
    await operator.edit({ metadata: { finalizers: null } });
    await operator.restart();
    expect(await operator.child()).toBeUndefined();
    operator.faults.clear();
    await operator.settled();
    expect(await operator.child()).toMatchObject({ spec: { replicas: 7 } });
    expect(await saved()).toEqual([]);
  });

  test('a StatefulSet is not replaced by one that would scale down and delete claims', async () => {
    const scaled = (storage, spec = {}) => {
      const persistentVolumeClaimRetentionPolicy = { whenScaled: 'Delete' };
      return {
        spec: { ...servers(storage, 'Retain').spec, persistentVolumeClaimRetentionPolicy, ...spec },
      };
    };
    const options = { recreate: { propagationPolicy: 'Orphan' } };
    const operator = await (await world()).applier(StatefulSet, scaled('1Gi'), options);
    await operator.edit({ spec: { replicas: 3 } });
    await operator.state(scaled('2Gi'));
    expect(await operator.errors()).toEqual([expect.stringContaining('would scale down')]);
    await operator.state(scaled('2Gi', { replicas: 1 }), {
      ...options,
      initial: ['/spec/replicas'],
    });
    await expect.poll(operator.child).toMatchObject(scaled('2Gi', { replicas: 3 }));
  });

  test('a password survives though the old Secret goes while the operator knows nothing of it', async () => {
    const { applier, client, namespace } = await world();
    const secret = (type, password) => ({ type, stringData: { password } });
    const options = { ...on, initial: ['/stringData/password'] };
    const operator = await applier(Secret, secret('example.com/a', 'first'), options);
    await operator.edit({ metadata: { finalizers: ['example.com/hold'] } });
    await operator.state(secret('example.com/b', 'second'));
    await operator.restart();
    await client.patch(Secret, 'child', { metadata: { finalizers: null } });
    await operator.settled();
    expect(await client.list(Secret, { namespace })).toMatchObject([
      { type: 'example.com/b', data: { password: btoa('first') } },
    ]);
  });

  test.each(['Delete', 'Retain'])(
    'a StatefulSet that owns its claims under %s leaves them behind, or stays',
    async (policy) => {
      const { applier, client } = await world();
      const options = { recreate: { propagationPolicy: 'Background' } };
      const operator = await applier(StatefulSet, servers('1Gi', policy), options);
      const { apiVersion, kind, metadata } = await operator.child();
      const ownerReferences = [{ apiVersion, kind, name: 'child', uid: metadata.uid }];
      const data = { metadata: { name: 'data-child-0', ownerReferences }, spec: claim('1Gi') };
      await client.create(PersistentVolumeClaim, data);
      await operator.state(servers('2Gi', policy, 'b'));
      expect(await operator.errors()).toEqual([expect.stringContaining('its claims would be')]);
      await operator.state(servers('2Gi', policy));
      await expect.poll(operator.child).toMatchObject(servers('2Gi', policy));
      const left = await client.get(PersistentVolumeClaim, 'data-child-0');
      expect(left.metadata).not.toHaveProperty('ownerReferences');
      expect(left.metadata).not.toHaveProperty('deletionTimestamp');
    },
  );

  test('claims, and objects that are not children, are refused', async () => {
    const claims = await (await world()).applier(PersistentVolumeClaim, { spec: claim('1') }, on);
    expect(await claims.errors()).toEqual([expect.stringContaining('loses what it holds')]);
    const { applier, client } = await world();
    const made = await client.create(Deployment, { metadata: { name: 'child' }, ...workload() });
    const operator = await applier(Deployment, selecting('b'), { ...on, adopt: true });
    expect(await operator.errors()).toEqual([expect.stringContaining('not a child yet')]);
    await operator.state(selecting('b'), { ...on, owner: false });
    expect(await operator.errors()).toEqual([expect.stringContaining('only children')]);
    expect((await operator.child()).metadata.uid).toBe(made.metadata.uid);
  });
}

export const frozen = customKind('Frozen', {
  type: 'object',
  properties: {
    zone: { type: 'string', 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] },
    size: {
      type: 'integer',
      'x-kubernetes-validations': [{ rule: 'self < 10', message: 'may not be changed to that' }],
    },
  },
});

export function recreateOnRealServer() {
  test('a rule of a CRD makes a field immutable', () =>
    replaces(frozen.kind, { spec: { zone: 'a' } }, { spec: { zone: 'b' } }));

  test('ctx.applyAll replaces a custom object only if each says so', async () => {
    const { client, start } = await world();
    const { apiVersion, kind } = frozen.kind;
    const each = ({ metadata }) => (metadata.name === 'chosen' ? on : undefined);
    await client.create(Parent, { metadata: { name: 'parent' }, spec: { zone: 'a' } });
    const operator = await start([frozen.kind], ({ spec }, ctx) => {
      const named = (name) => ({ apiVersion, kind, metadata: { name }, spec });
      return ctx.applyAll(['chosen', 'database'].map(named), { ...on, each });
    });
    await operator.settled();
    await client.patch(Parent, 'parent', { spec: { zone: 'b' } });
    expect(await operator.errors()).toEqual([expect.stringContaining('database')]);
    expect((await client.get(frozen.kind, 'chosen')).spec).toEqual({ zone: 'b' });
    expect((await client.get(frozen.kind, 'database')).spec).toEqual({ zone: 'a' });
  });

  test('a Service keeps the node port that it holds', () => {
    const ports = [{ port: 80, nodePort: 30555 }];
    const at = (clusterIP) => service({ type: 'NodePort', ports, clusterIP });
    return replaces(Service, at('10.0.0.201'), at('10.0.0.202'));
  });

  test('a refusal that only sounds like one of an immutable field is caught by the dry run', async () => {
    const operator = await (await world()).applier(frozen.kind, { spec: { size: 1 } }, on);
    await operator.state({ spec: { size: 11 } });
    expect(await operator.errors()).toEqual([expect.stringContaining('so the old one stays')]);
    expect((await operator.child()).spec).toEqual({ size: 1 });
  });
}
