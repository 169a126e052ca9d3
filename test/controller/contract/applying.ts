import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { NetworkPolicy } from 'kubeloop/api/networking/v1';
import { Role } from 'kubeloop/api/rbac/v1';
import { expect, test } from 'vitest';
import { deployment, Part, Widget, world } from './world.js';

const hashOf = ({ metadata }) =>
  Object.entries(metadata.annotations).filter(([name]) => name.startsWith('kubeloop.dev/applied-'));

export function applying() {
  test('`apply` states the whole object, forces, and returns the stored one, under `<operator>/<controller>`', async () => {
    const { add, edit, client, namespace, start } = await world();
    const { metadata } = await add('a', { data: { one: '1', two: '2' } });
    let stored;
    const operator = await start({
      uses: [ConfigMap],
      reconcile: async ({ spec }, ctx) =>
        (stored = await ctx.apply(ConfigMap, {
          metadata: { name: 'child' },
          data: spec.data as never,
        })),
    });
    await operator.settled();
    const owner = {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      name: 'a',
      uid: metadata.uid,
      controller: true,
      blockOwnerDeletion: true,
    };
    expect(stored).toMatchObject({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace, uid: expect.any(String), ownerReferences: [owner] },
    });
    await client.patch(ConfigMap, 'child', { data: { one: 'edited', theirs: 'kept' } });
    await edit('a', { data: { two: null } });
    await operator.settled();
    const child = (await client.get(ConfigMap, 'child'))!;
    expect(child.data).toEqual({ one: '1', theirs: 'kept' });
    expect(child.metadata.managedFields?.map(({ manager }) => manager).sort()).toEqual([
      'op/test',
      'someone',
    ]);
  });

  test('a second, different apply of one object in one run throws', async () => {
    const { add, start } = await world();
    await add('a');
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        const apply = (n: string) =>
          ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: { n } });
        await Promise.all([apply('1'), apply('1')]);
        await apply('2');
      },
    });
    expect(await operator.errors()).toEqual([
      expect.stringContaining('applied it already with other contents'),
    ]);
    expect(operator.written()).toEqual(['apply ConfigMap child']);
  });

  test('`{force: false}` throws conflicts', async () => {
    const { add, client, start } = await world();
    await add('a');
    const operator = await start({
      uses: [ConfigMap],
      reconcile: (_, ctx) =>
        ctx.apply(
          ConfigMap,
          { metadata: { name: 'child' }, data: { n: 'ours' } },
          { force: false },
        ),
    });
    await operator.settled();
    await client.patch(ConfigMap, 'child', { data: { n: 'theirs' } });
    expect(await operator.errors()).toEqual([expect.stringContaining('conflict with "someone"')]);
    expect(operator.sent('apply', 'ConfigMap')).toHaveLength(2);
  });

  test("`stringData` is turned into `data`, and a Secret's data is compared, never hashed", async () => {
    const { add, edit, client, start } = await world();
    await add('a', { password: 'one' });
    const operator = await start({
      uses: [Secret],
      reconcile: ({ spec }, ctx) =>
        ctx.apply(Secret, {
          metadata: { name: 's' },
          stringData: { password: spec.password as string, empty: '' },
        }),
    });
    const stored = async () => (await operator.settled(), (await client.get(Secret, 's'))!);
    const first = await stored();
    await edit('a', { password: 'two' });
    const second = await stored();
    expect([first, second].map(({ data }) => atob(data!.password!))).toEqual(['one', 'two']);
    expect([hashOf(second), hashOf(second).length]).toEqual([hashOf(first), 1]);
    await operator.restart();
    await operator.settled();
    expect(operator.written()).toEqual(['apply Secret s', 'apply Secret s']);
  });

  test('`apply` sends nothing when the hash matches and its entry covers what it sent, whatever the server rewrote', async () => {
    const { add, start, takeRuns } = await world();
    await add('a');
    const metadata = { name: 'web', labels: {}, annotations: { note: '' } };
    const operator = await start({
      uses: [Deployment, Service, Role, NetworkPolicy, Part],
      reconcile: (_, ctx) =>
        Promise.all([
          ctx.apply(
            Deployment,
            deployment(
              'web',
              {
                env: [{ name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
                volumeMounts: [],
                securityContext: {},
                stdin: false,
              },
              { strategy: {}, paused: false },
            ),
          ),
          ctx.apply(Service, {
            metadata,
            spec: {
              selector: { app: 'web' },
              ports: [
                { name: 'a', port: 53 },
                { name: 'b', port: 53, protocol: 'UDP' },
              ],
            },
          }),
          ctx.apply(Role, {
            metadata,
            rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
          }),
          ctx.apply(NetworkPolicy, {
            metadata,
            spec: { podSelector: {}, ingress: [{ ports: [{ port: 80 }] }] },
          }),
          ctx.apply(Part, {
            metadata,
            spec: { list: [1, { a: [] }], empty: {}, nested: { a: { b: false } } },
          }),
        ]),
    });
    await operator.settled();
    expect([operator.written().length, takeRuns()]).toEqual([5, ['a']]);
    await operator.restart();
    await operator.settled();
    expect(operator.written()).toEqual([]);
  });

  test('a defaulted Deployment is restored when edited or deleted, and a field that is no longer sent is removed', async () => {
    const { add, edit, client, start, takeRuns } = await world();
    await add('a', { args: ['-a', '-b'], env: [{ name: 'A', value: '1' }] });
    const operator = await start({
      uses: [Deployment],
      reconcile: ({ spec }, ctx) => ctx.apply(Deployment, deployment('web', spec)),
    });
    const after = async (change: Promise<unknown>) => (
      await change,
      await operator.settled(),
      (await client.get(Deployment, 'web'))!.spec!.template.spec!.containers[0]!
    );
    const original = await after(operator.settled());
    expect(original.resources).toEqual({ requests: { cpu: '500m' } });
    const at = '/spec/template/spec/containers/0';
    for (const operation of [
      { op: 'replace', path: `${at}/image`, value: 'other' },
      { op: 'remove', path: `${at}/args/1` },
      { op: 'remove', path: `${at}/ports` },
      { op: 'remove', path: `${at}/resources/requests` },
    ] as const) {
      expect(await after(client.patch(Deployment, 'web', [operation]))).toEqual(original);
    }
    expect(await after(client.delete(Deployment, 'web'))).toEqual(original);
    takeRuns();
    expect(await after(edit('a', { args: ['-a'], env: null }))).toEqual({
      ...original,
      args: ['-a'],
      env: undefined,
    });
    expect(takeRuns()).toEqual(['a']);
    operator.written();
    await after(
      client.patch(Deployment, 'web', { status: { replicas: 1 } }, { subresource: 'status' }),
    );
    expect(operator.written()).toEqual([]);
  });

  test('a map that has lost all its fields to another writer is restored', async () => {
    const { add, client, start } = await world();
    await add('a');
    const operator = await start({
      uses: [Part],
      reconcile: (_, ctx) =>
        ctx.apply(Part, { metadata: { name: 'p' }, spec: { only: { field: 1 } } }),
    });
    await operator.settled();
    await client.patch(Part, 'p', { spec: { only: { field: 2 } } });
    await operator.settled();
    expect((await client.get(Part, 'p'))?.spec).toEqual({ only: { field: 1 } });
  });

  test('when unsure, `apply` sends once and remembers the reply', async () => {
    const { add, edit, start } = await world();
    await add('a');
    // The server keeps no trace of a status that it ignores, and this descriptor does not say that it will.
    const kind = { ...Part, subresources: undefined };
    const operator = await start({
      uses: [kind],
      reconcile: (_, ctx) =>
        ctx.apply(kind, { metadata: { name: 'p' }, spec: {}, status: { ignored: true } }),
    });
    await operator.settled();
    await edit('a', { n: 1 });
    await operator.settled();
    expect(operator.written()).toEqual(['apply Part p']);
  });

  test("`apply` throws on an existing object that is not this parent's child, even one that the cache has not seen", async () => {
    const { add, put, client, start } = await world();
    const operator = await start({
      uses: [ConfigMap],
      reconcile: (_, ctx) =>
        ctx.apply(ConfigMap, { metadata: { name: 'theirs' }, data: { by: 'us' } }),
    });
    operator.faults.stallWatches({ kind: ConfigMap });
    await put('theirs', { by: 'them' });
    await add('a');
    expect(await operator.errors()).toEqual([
      expect.stringMatching(
        /not a child of Widget \S+\/a; use another name, or pass {adopt: true}/,
      ),
    ]);
    expect((await client.get(ConfigMap, 'theirs'))?.data).toEqual({ by: 'them' });
  });

  test('`apply` does not overwrite an object that has replaced its child', async () => {
    const { add, edit, put, client, start } = await world();
    await add('a', { n: '1' });
    const operator = await start({
      uses: [ConfigMap],
      reconcile: ({ spec }, ctx) =>
        ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: spec as never }),
    });
    await operator.settled();
    operator.faults.stallWatches({ kind: ConfigMap });
    await client.delete(ConfigMap, 'child');
    await edit('a', { n: '2' });
    await operator.settled();
    expect((await client.get(ConfigMap, 'child'))?.data).toEqual({ n: '2' });
    await client.delete(ConfigMap, 'child');
    await put('child', { n: 'theirs' });
    await edit('a', { n: '3' });
    expect(await operator.errors()).toEqual([expect.stringContaining('not a child')]);
  });

  test('`apply` throws on a terminating object, and applies it anew once it is gone', async () => {
    const { add, client, start } = await world();
    await add('a');
    const operator = await start({
      uses: [ConfigMap],
      reconcile: (_, ctx) => ctx.apply(ConfigMap, { metadata: { name: 'child' } }),
    });
    await operator.settled();
    await client.patch(ConfigMap, 'child', { metadata: { finalizers: ['example.com/hold'] } });
    await client.delete(ConfigMap, 'child');
    expect(await operator.errors()).toEqual([expect.stringContaining('it is being deleted')]);
    await client.patch(ConfigMap, 'child', { metadata: { finalizers: null } });
    expect(await operator.errors()).toEqual([]);
    expect(await client.get(ConfigMap, 'child')).toBeDefined();
  });

  test('`{adopt: true}` takes an object that has no controller, and no other', async () => {
    const { add, put, client, start } = await world();
    await Promise.all([put('stray'), add('first')]);
    const operator = await start({
      uses: [ConfigMap],
      reconcile: (_, ctx) => ctx.apply(ConfigMap, { metadata: { name: 'stray' } }, { adopt: true }),
    });
    await operator.settled();
    await add('second');
    expect(await operator.errors()).toEqual([expect.stringContaining('belongs to Widget first')]);
    expect((await client.get(ConfigMap, 'stray'))?.metadata.ownerReferences).toMatchObject([
      { name: 'first' },
    ]);
  });

  test("`{owner: false}` adds no ownership, never prunes, and uses a manager of that parent's own", async () => {
    const { add, edit, client, start } = await world();
    await Promise.all([add('a'), add('b')]);
    const operator = await start({
      uses: [ConfigMap],
      prune: true,
      async reconcile({ metadata: { name }, spec }, ctx) {
        if (spec.idle) return;
        await ctx.apply(
          ConfigMap,
          { metadata: { name: 'shared' }, data: { [name]: 'here' } },
          { owner: false },
        );
        if (!(await ctx.get(ConfigMap, name)))
          await ctx.create(ConfigMap, { metadata: { name } }, { owner: false });
      },
    });
    await operator.settled();
    await edit('a', { idle: true });
    await operator.settled();
    const [shared, made] = [
      await client.get(ConfigMap, 'shared'),
      await client.get(ConfigMap, 'a'),
    ];
    expect([
      shared?.data,
      shared?.metadata.ownerReferences,
      made?.metadata.ownerReferences,
    ]).toEqual([{ a: 'here', b: 'here' }, undefined, undefined]);
    expect(operator.written()).toHaveLength(4);
  });

  test('`{initial}` sets a field at creation and then leaves it to others', async () => {
    const { add, edit, client, start } = await world();
    await add('a', { replicas: 3, image: 'app:1' });
    const operator = await start({
      uses: [Deployment],
      reconcile: ({ spec: { replicas, image } }, ctx) =>
        ctx.apply(Deployment, deployment('web', { image }, { replicas }), {
          initial: ['/spec/replicas'],
        }),
    });
    const after = async (change: Promise<unknown>) => (
      await change,
      await operator.settled(),
      (await client.get(Deployment, 'web'))!.spec!.replicas
    );
    const scale = (replicas: number) =>
      client.subresource(Deployment, 'web', 'scale', {
        method: 'PATCH',
        body: { spec: { replicas } },
      });
    expect(await after(operator.settled())).toBe(3);
    expect(await after(edit('a', { replicas: 4, image: 'app:2' }))).toBe(3);
    expect(await after(client.patch(Deployment, 'web', { metadata: { annotations: null } }))).toBe(
      3,
    );
    operator.faults.stallWatches({ kind: Deployment });
    await scale(9);
    expect(await after(edit('a', { image: 'app:3' }))).toBe(9);
    operator.faults.clear();
    operator.written();
    expect([await after(scale(5)), operator.written()]).toEqual([5, []]);
  });

  test("`{takeOver}` inherits an earlier operator's fields", async () => {
    const { add, client, start } = await world();
    const { apiVersion, kind, metadata } = await add('a');
    const ownerReferences = [{ apiVersion, kind, name: 'a', uid: metadata.uid, controller: true }];
    await client.create(
      ConfigMap,
      { metadata: { name: 'child', ownerReferences }, data: { kept: '1', stale: '1' } },
      { fieldManager: 'manager' },
    );
    await client.patch(ConfigMap, 'child', { data: { theirs: '1' } });
    const operator = await start({
      uses: [ConfigMap],
      reconcile: (_, ctx) =>
        ctx.apply(
          ConfigMap,
          { metadata: { name: 'child' }, data: { kept: '1' } },
          { takeOver: ['manager'] },
        ),
    });
    await operator.settled();
    expect((await client.get(ConfigMap, 'child'))?.data).toEqual({ kept: '1', theirs: '1' });
    operator.written();
    await operator.restart();
    await operator.settled();
    expect(operator.written()).toEqual([]);
  });

  test('the reconciled object cannot be its own child, but takes an apply with `{owner: false}`', async () => {
    const { add, edit, client, start } = await world();
    await add('a', { owner: true });
    const operator = await start({
      reconcile: ({ spec }, ctx) =>
        ctx.apply(
          Widget,
          { metadata: { name: 'a', labels: { seen: 'yes' } } },
          { owner: spec.owner as boolean },
        ),
    });
    expect(await operator.errors()).toEqual([
      expect.stringContaining('cannot be its own child; pass {owner: false}'),
    ]);
    await edit('a', { owner: false });
    await operator.settled();
    expect((await client.get(Widget, 'a'))?.metadata.labels).toEqual({ seen: 'yes' });
  });

  test('an apply never brings back the reconciled object', async () => {
    const { add, client, names, start } = await world();
    await add('a');
    const operator = await start({
      async reconcile(_, ctx) {
        await client.delete(Widget, 'a');
        await ctx.apply(
          Widget,
          { metadata: { name: 'a', labels: { seen: 'yes' } } },
          { owner: false },
        );
      },
    });
    await operator.settled();
    expect([await names(Widget), operator.logged('error')]).toEqual([[], []]);
  });

  test("`{initial}` keeps a Secret's generated `stringData`, and line breaks in base64 cause no write", async () => {
    const { add, edit, start } = await world();
    await add('a');
    const operator = await start({
      uses: [Secret],
      reconcile: (_, ctx) =>
        ctx.apply(
          Secret,
          {
            metadata: { name: 's' },
            data: { wrapped: 'YWJj\nZGVm\n' },
            stringData: { password: crypto.randomUUID() },
          },
          { initial: ['/stringData/password'] },
        ),
    });
    await operator.settled();
    await edit('a', { n: 1 });
    await operator.settled();
    expect(operator.written()).toEqual(['apply Secret s']);
  });

  test("a copy does not get the original's owners and finalizers", async () => {
    const { add, client, start } = await world();
    const ownerReferences = [
      { apiVersion: 'v1', kind: 'Pod', name: 'p', uid: 'u', controller: true },
    ];
    await client.create(ConfigMap, {
      metadata: { name: 'original', ownerReferences, finalizers: ['example.com/x'] },
      data: { a: 'b' },
    });
    await add('a');
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        const original = (await ctx.get(ConfigMap, 'original'))!;
        await ctx.apply(ConfigMap, {
          ...original,
          metadata: { ...original.metadata, name: 'copy' },
        });
      },
    });
    await operator.settled();
    const { metadata, data } = (await client.get(ConfigMap, 'copy'))!;
    expect([data, metadata.finalizers, metadata.ownerReferences]).toMatchObject([
      { a: 'b' },
      undefined,
      [{ name: 'a' }],
    ]);
  });

  test('a removed list item is restored though its key was left to a default', async () => {
    const { add, client, start } = await world();
    await add('a');
    const ports = [
      { name: 'tcp', port: 53 },
      { name: 'udp', port: 53, protocol: 'UDP' as const },
    ];
    const operator = await start({
      uses: [Service],
      reconcile: (_, ctx) => ctx.apply(Service, { metadata: { name: 'dns' }, spec: { ports } }),
    });
    await operator.settled();
    await client.patch(Service, 'dns', [{ op: 'remove', path: '/spec/ports/0' }]);
    await operator.settled();
    expect((await client.get(Service, 'dns'))?.spec?.ports).toHaveLength(2);
  });
}
