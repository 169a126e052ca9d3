import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { expect, test } from 'vitest';
import { freshNamespace } from '../../support/operators.js';
import { cluster, Part, Widget, world } from './world.js';

const name = 'example.com/test';

export function deleting() {
  const applyAll = (spec, ctx, kind: typeof ConfigMap | typeof Secret = ConfigMap) =>
    Promise.all(
      (spec.children ?? []).map((child) => ctx.apply(kind, { metadata: { name: child } })),
    );

  test('`prune` is off by default', async () => {
    const { add, edit, names, start } = await world();
    await add('a', { children: ['x'] });
    const operator = await start({
      uses: [ConfigMap],
      reconcile: ({ spec }, ctx) => applyAll(spec, ctx),
    });
    await operator.settled();
    await edit('a', { children: [] });
    await operator.settled();
    expect(await names(ConfigMap)).toEqual(['x']);
  });

  test.each([
    ['named', [ConfigMap]],
    ['dynamic', 'dynamic'],
  ] as const)(
    'a run that returns deletes the %s children that it did not apply, also after a restart, and only its own',
    async (_how, uses) => {
      const { add, edit, put, names, start, takeRuns } = await world();
      const { apiVersion, kind, metadata } = await add('a', { children: ['x', 'y'] });
      await Promise.all([add('b', { children: ['z'] }), put('unowned')]);
      const ownerReferences = [
        { apiVersion, kind, name: 'a', uid: metadata.uid, controller: true },
      ];
      await cluster.client.create(ConfigMap, {
        metadata: { namespace: metadata.namespace, name: 'by-hand', ownerReferences },
      });
      const options = { uses, prune: true, reconcile: ({ spec }, ctx) => applyAll(spec, ctx) };
      const first = await start(options);
      await first.settled();
      await first.stop();
      await edit('a', { children: [] });
      takeRuns();
      await (await start(options)).settled();
      expect([await names(ConfigMap), takeRuns()]).toEqual([
        ['by-hand', 'unowned', 'z'],
        ['a', 'b'],
      ]);
    },
  );

  test('`ctx.keep` spares one child, a kind, or all', async () => {
    const { add, edit, names, start } = await world();
    await add('a', { children: ['x', 'y'] });
    const keeps = { all: [], kind: [ConfigMap], one: [ConfigMap, 'x'] };
    const operator = await start({
      uses: [ConfigMap, Secret],
      prune: true,
      reconcile: ({ spec }, ctx) =>
        spec.keep
          ? ctx.keep(...(keeps[spec.keep as string] as []))
          : Promise.all([applyAll(spec, ctx), applyAll(spec, ctx, Secret)]),
    });
    await operator.settled();
    const after = async (keep: string) => (
      await edit('a', { keep }),
      await operator.settled(),
      `${(await names(ConfigMap)).join()} ${(await names(Secret)).join()}`
    );
    expect([await after('all'), await after('kind'), await after('one')]).toEqual([
      'x,y x,y',
      'x,y ',
      'x ',
    ]);
  });

  test('a child whose apply failed is spared, even if the error was caught; what `create` made is never pruned', async () => {
    const { add, edit, names, start } = await world();
    await add('a', { children: ['failing', 'stale'] });
    const operator = await start({
      uses: [ConfigMap],
      prune: true,
      async reconcile({ spec }, ctx) {
        if (!spec.later)
          return Promise.all([
            applyAll(spec, ctx),
            ctx.create(ConfigMap, { metadata: { name: 'created' } }),
          ]);
        await ctx
          .apply(ConfigMap, { metadata: { name: 'failing' }, data: { 'not a key': '' } })
          .catch(() => {});
      },
    });
    await operator.settled();
    await edit('a', { later: true });
    await operator.settled();
    expect(await names(ConfigMap)).toEqual(['created', 'failing']);
  });

  test('a child that cannot have an owner reference is recorded first, labelled, pruned, and deleted after `cleanup`', async () => {
    const { add, edit, client, namespace, names, start, takeRuns } = await world();
    const other = await freshNamespace(cluster.client);
    const { uid } = (await add('a', { children: ['x', 'y'] })).metadata;
    let atCleanup;
    const operator = await start({
      uses: [ConfigMap, ClusterRole],
      prune: true,
      finalizer: { name, cleanup: async () => (atCleanup = await names(ConfigMap, other)) },
      async reconcile({ spec }, ctx) {
        for (const child of spec.children as string[])
          await ctx.apply(ConfigMap, { metadata: { namespace: other, name: child } });
        if (!(await ctx.get(ClusterRole, namespace)))
          await ctx.create(ClusterRole, { metadata: { name: namespace } });
      },
    });
    await operator.settled();
    expect(operator.written()).toEqual([
      'patch Widget a',
      'patch Widget a',
      'apply ConfigMap x',
      'apply ConfigMap y',
      'patch Widget a',
      `create ClusterRole ${namespace}`,
    ]);
    expect(takeRuns()).toEqual(['a']);
    const { metadata } = (await client.get(Widget, 'a'))!;
    expect(metadata.finalizers).toEqual([name, 'kubeloop.dev/children-op.test']);
    expect(JSON.parse(metadata.annotations!['kubeloop.dev/children-op.test']!)).toEqual([
      {
        group: '',
        version: 'v1',
        kind: 'ConfigMap',
        plural: 'configmaps',
        scope: 'Namespaced',
        labelled: true,
      },
      {
        group: 'rbac.authorization.k8s.io',
        version: 'v1',
        kind: 'ClusterRole',
        plural: 'clusterroles',
        scope: 'Cluster',
        labelled: true,
      },
    ]);
    const child = (await client.get(ConfigMap, { namespace: other, name: 'x' }))!.metadata;
    expect([child.labels, child.ownerReferences]).toEqual([
      { 'kubeloop.dev/owner-uid': uid, 'kubeloop.dev/controller': 'op.test' },
      undefined,
    ]);

    await edit('a', { children: ['x'] });
    await operator.settled();
    expect(operator.written()).toEqual(['delete ConfigMap y']);
    await client.delete(Widget, 'a');
    await operator.settled();
    expect([
      atCleanup,
      await names(ConfigMap, other),
      await client.get(ClusterRole, namespace),
      await names(Widget),
    ]).toEqual([['x'], [], undefined, []]);
  });

  test("children that cannot be deleted keep the parent's finalizer, with an Event; with none left, it comes off", async () => {
    const { add, edit, client, namespace, names, start } = await world();
    const other = await freshNamespace(cluster.client);
    await Promise.all([add('a', { wanted: true }), add('b', { wanted: true })]);
    const operator = await start({
      uses: [Part],
      prune: true,
      reconcile: ({ metadata, spec }, ctx) =>
        spec.wanted &&
        ctx.apply(Part, { metadata: { namespace: other, name: metadata.name }, spec: {} }),
    });
    await operator.settled();
    await edit('b', { wanted: false });
    await operator.settled();
    expect((await client.get(Widget, 'b'))?.metadata).not.toHaveProperty('finalizers');
    const refusal = operator.faults.fail({ verb: 'delete', kind: Part }, { times: Infinity });
    await client.delete(Widget, 'a');
    await operator.errors();
    const events = await client.list((await client.kind({ group: '', kind: 'Event' }))!, {
      namespace,
    });
    expect([await names(Widget), events.map(({ reason }) => reason)]).toEqual([
      ['a', 'b'],
      ['DeletionBlocked'],
    ]);
    refusal.remove();
    await operator.settled();
    expect([await names(Widget), await names(Part, other)]).toEqual([['b'], []]);
  });

  test('finalizers are patched with a resourceVersion, never applied', async () => {
    const { add, client, names, start, takeRuns } = await world();
    const operator = await start({ finalizer: { name, cleanup() {} } });
    const held = operator.faults.delay({ verb: 'patch', kind: Widget }, Infinity, { times: 2 });
    await Promise.all([add('raced'), add('deleted')]);
    await expect.poll(() => held.hits).toBe(2);
    await client.patch(Widget, 'raced', { metadata: { finalizers: ['example.com/theirs'] } });
    await client.delete(Widget, 'deleted');
    held.remove();
    await operator.settled();
    expect((await client.get(Widget, 'raced'))?.metadata.finalizers).toEqual([
      'example.com/theirs',
      name,
    ]);
    expect([await names(Widget), [...new Set(takeRuns())], operator.logged('error')]).toEqual([
      ['raced'],
      ['raced'],
      [],
    ]);
  });

  test('once deletion starts only `cleanup` runs, perhaps with no earlier `reconcile`, and `requeueAfter` keeps the finalizer', async () => {
    const { add, client, start, takeRuns } = await world();
    await add('a', {}, { finalizers: ['example.com/theirs', name] });
    await client.delete(Widget, 'a');
    let cleanups = 0;
    const operator = await start({
      finalizer: { name, cleanup: (_, ctx) => ++cleanups === 1 && ctx.requeueAfter(1000) },
    });
    const finalizers = async () => (
      await operator.settled(),
      (await client.get(Widget, 'a'))?.metadata.finalizers
    );
    expect(await finalizers()).toEqual(['example.com/theirs', name]);
    await operator.advance(1000);
    expect([await finalizers(), cleanups, takeRuns()]).toEqual([['example.com/theirs'], 2, []]);
  });

  test('filters never hide a deletion', async () => {
    const { add, client, names, start, takeRuns } = await world();
    await Promise.all([
      add('kept', {}, { labels: { on: 'yes' } }),
      add('unlabelled', {}, { labels: { on: 'yes' } }),
      add('never'),
    ]);
    const cleaned: string[] = [];
    const operator = await start({
      for: { labels: { on: 'yes' }, wakeOn: () => false },
      finalizer: { name, cleanup: ({ metadata }) => cleaned.push(metadata.name) },
    });
    await operator.settled();
    await client.patch(Widget, 'unlabelled', { metadata: { labels: null } });
    await operator.settled();
    for (const it of await names(Widget)) await client.delete(Widget, it);
    await operator.settled();
    expect([takeRuns(), cleaned.sort(), await names(Widget)]).toEqual([
      ['kept', 'unlabelled'],
      ['kept', 'unlabelled'],
      [],
    ]);
  });

  test('deletes use background propagation', async () => {
    const { add, client, start } = await world();
    // A Job's own default orphans its Pods, through a finalizer that nothing here would remove.
    await client.create(Job, {
      metadata: { name: 'job' },
      spec: {
        template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } },
      },
    });
    await add('a');
    await (await start({ uses: [Job], reconcile: (_, ctx) => ctx.delete(Job, 'job') })).settled();
    expect(await client.get(Job, 'job')).toBeUndefined();
  });

  test('a child that is applied with `{owner: false}` from now on is not pruned', async () => {
    const { add, edit, names, start } = await world();
    await add('a', { owner: true });
    const operator = await start({
      uses: [ConfigMap],
      prune: true,
      reconcile: ({ spec }, ctx) => ctx.apply(ConfigMap, { metadata: { name: 'x' } }, spec),
    });
    await operator.settled();
    await edit('a', { owner: false });
    await operator.settled();
    expect([await names(ConfigMap), operator.sent('delete', 'ConfigMap')]).toEqual([['x'], []]);
  });

  test("controllers that share a field manager do not prune each other's children", async () => {
    const { add, names, start } = await world();
    await add('a');
    for (const name of ['one', 'two']) {
      const operator = await start({
        name,
        fieldManager: 'manager',
        uses: [ConfigMap],
        prune: true,
        reconcile: (_, ctx) => ctx.apply(ConfigMap, { metadata: { name } }),
      });
      await operator.settled();
      expect(operator.written()).toEqual([`apply ConfigMap ${name}`]);
    }
    expect(await names(ConfigMap)).toEqual(['one', 'two']);
  });

  test('recorded children are still found after `uses` has been narrowed, or where its labels hide them', async () => {
    const { add, client, names, start } = await world();
    const namespace = await freshNamespace(cluster.client);
    await add('a');
    const first = await start({
      uses: [ConfigMap, Secret],
      reconcile: (_, ctx) =>
        Promise.all([
          ctx.apply(ConfigMap, { metadata: { namespace, name: 'x' } }),
          ctx.create(Secret, { metadata: { namespace, name: 'y' } }),
        ]),
    });
    await first.settled();
    await first.stop();
    const second = await start({
      uses: [
        { kind: ConfigMap, namespaces: [namespace] },
        { kind: Secret, labels: 'other' },
      ],
      prune: true,
    });
    await second.settled();
    expect([await names(ConfigMap, namespace), await names(Secret, namespace)]).toEqual([
      [],
      ['y'],
    ]);
    await client.delete(Widget, 'a');
    await second.settled();
    expect([await names(Secret, namespace), await names(Widget)]).toEqual([[], []]);
  });

  test('an orphaning deletion spares labelled children, and one that keeps failing costs no writes to the parent', async () => {
    const { add, edit, client, names, start } = await world();
    const namespace = await freshNamespace(cluster.client);
    await add('a');
    const operator = await start({
      uses: [ConfigMap, Secret],
      prune: true,
      reconcile: (_, ctx) =>
        Promise.allSettled([
          ctx.apply(ConfigMap, { metadata: { namespace, name: 'x' } }),
          ctx.apply(Secret, { metadata: { namespace, name: 'Not Valid' } }),
        ]),
    });
    await operator.settled();
    operator.written();
    await edit('a', { n: 1 });
    await operator.settled();
    expect(operator.written()).toEqual([]);
    await client.delete(Widget, 'a', { propagationPolicy: 'Orphan' });
    await operator.settled();
    expect([
      await names(ConfigMap, namespace),
      (await client.get(Widget, 'a'))?.metadata.finalizers,
    ]).toEqual([['x'], ['orphan']]);
  });

  test('a refusal that `cleanup` has handled does not keep the finalizer', async () => {
    const { add, client, namespace, names, start } = await world();
    await add('a', {}, { finalizers: [name] });
    await client.delete(Namespace, namespace);
    await client.delete(Widget, 'a');
    let refusal;
    const operator = await start({
      uses: [ConfigMap],
      finalizer: {
        name,
        cleanup: (_, ctx) =>
          ctx
            .create(ConfigMap, { metadata: { name: 'farewell' } })
            .catch((error) => (refusal = error.code)),
      },
    });
    await operator.settled();
    expect([refusal, await names(Widget)]).toEqual([403, []]);
  });
}
