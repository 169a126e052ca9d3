import { expect, test } from 'vitest';

const hold = ['example.com/hold'];
const release = { metadata: { finalizers: null } };

export function deletion(site) {
  const path = (name) => site.at(`configmaps/${name}`);
  const codeOf = (at) => async () => (await site.api.get(at)).code;
  const metadataOf = (name) => async () => (await site.api.get(path(name))).body.metadata;

  async function make(name, owners = [], finalizers?) {
    const ownerReferences = owners.map(({ apiVersion, kind, metadata }) => ({
      apiVersion,
      kind,
      name: metadata.name,
      uid: metadata.uid,
      blockOwnerDeletion: true,
    }));
    return (
      await site.api.post(site.at('configmaps'), {
        metadata: { name, ownerReferences, finalizers },
      })
    ).body;
  }

  test('a finalizer holds an object until a write removes it', async () => {
    await make('a', [], hold);
    const { metadata } = (await site.api.delete(path('a'))).body;
    expect(metadata).toMatchObject({ deletionTimestamp: expect.any(String), finalizers: hold });
    expect(
      (await site.api.patch(path('a'), { metadata: { finalizers: ['example.com/new'] } })).code,
    ).toBe(422);
    const last = await site.api.patch(path('a'), release);
    expect([last.code, last.body.metadata.resourceVersion]).toEqual([
      200,
      metadata.resourceVersion,
    ]);
    expect(await codeOf(path('a'))()).toBe(404);
  });

  test('dependents follow their last owner', async () => {
    const [first, second] = [await make('first'), await make('second')];
    await make('grandchild', [await make('child', [first, second])]);
    await site.api.delete(path('first'));
    await expect.poll(metadataOf('child')).toMatchObject({ ownerReferences: [{ name: 'second' }] });
    await site.api.delete(path('second'));
    await expect.poll(codeOf(path('grandchild'))).toBe(404);
  });

  test('an owner of the right name and another UID is no owner', async () => {
    const owner = await make('owner');
    await make('child', [{ ...owner, metadata: { name: 'owner', uid: 'earlier' } }]);
    await expect.poll(codeOf(path('child'))).toBe(404);
  });

  test('a foreground deletion waits for the whole tree', async () => {
    await make('grandchild', [await make('child', [await make('owner')])], hold);
    const watch = await site.api.watch(site.at('configmaps?resourceVersion=0'));
    await site.api.delete(path('owner'), { propagationPolicy: 'Foreground' });
    await expect.poll(metadataOf('grandchild')).toHaveProperty('deletionTimestamp');
    expect(await metadataOf('child')()).toMatchObject({ finalizers: ['foregroundDeletion'] });
    await site.api.patch(path('grandchild'), release);
    const order = [];
    while (order.length < 3) {
      const { type, object } = await watch.next();
      if (type === 'DELETED') order.push(object.metadata.name);
    }
    expect(order).toEqual(['grandchild', 'child', 'owner']);
  });

  test('a cycle of owners does not block a foreground deletion', async () => {
    const { metadata } = await make('b', [await make('a')]);
    const owner = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      name: 'b',
      uid: metadata.uid,
      blockOwnerDeletion: true,
    };
    await site.api.patch(path('a'), { metadata: { ownerReferences: [owner] } });
    await site.api.delete(path('a'), { propagationPolicy: 'Foreground' });
    await expect
      .poll(async () => (await site.api.get(site.at('configmaps'))).body.items)
      .toEqual([]);
  });

  test('an orphaning deletion leaves the dependents', async () => {
    await make('child', [await make('owner')]);
    await site.api.delete(path('owner'), { propagationPolicy: 'Orphan' });
    await expect.poll(codeOf(path('owner'))).toBe(404);
    const metadata = await metadataOf('child')();
    expect([metadata.name, metadata.ownerReferences]).toEqual(['child', undefined]);
  });

  test('a namespace takes no new objects, and goes after its contents', async () => {
    const home = `/api/v1/namespaces/${site.namespace}`;
    await make('plain');
    await make('held', [], hold);
    expect((await site.api.delete(home)).body.status.phase).toBe('Terminating');
    await expect.poll(codeOf(path('plain'))).toBe(404);
    expect(await make('late')).toMatchObject({
      code: 403,
      details: { causes: [{ reason: 'NamespaceTerminating' }] },
    });
    expect(await codeOf(home)()).toBe(200);
    await site.api.patch(path('held'), release);
    await expect.poll(codeOf(home), { timeout: 40_000 }).toBe(404);
    await expect
      .poll(() => make('late'))
      .toMatchObject({ code: 404, details: { kind: 'namespaces' } });
    expect((await site.api.delete('/api/v1/namespaces/default')).code).toBe(403);
  });

  test('a Pod on a node leaves gracefully, and holds its claim until then', async () => {
    const { api, at } = site;
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await api.post(at('persistentvolumeclaims'), { metadata: { name: 'a' }, spec });
    const volumes = [{ name: 'a', persistentVolumeClaim: { claimName: 'a' } }];
    await api.post(at('pods'), {
      metadata: { name: 'a' },
      spec: { nodeName: 'n', volumes, containers: [{ name: 'a', image: 'a' }] },
    });
    await api.delete(at('persistentvolumeclaims/a'));
    expect((await api.delete(at('pods/a'))).body.metadata.deletionGracePeriodSeconds).toBe(30);
    expect(await codeOf(at('persistentvolumeclaims/a'))()).toBe(200);
    await api.delete(at('pods/a'), { gracePeriodSeconds: 0 });
    expect(await codeOf(at('pods/a'))()).toBe(404);
    await expect.poll(codeOf(at('persistentvolumeclaims/a'))).toBe(404);
  });
}
