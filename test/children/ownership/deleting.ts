import { HUB } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { describe, expect, test } from 'vitest';
import {
  App,
  clusters,
  existing,
  expectGone,
  holdBack,
  namesOf,
  parents,
  put,
  read,
  remove,
  replace,
  setUp,
  uidsOf,
  writeChildren,
} from './rig.js';

const finalizerWith = (cleanup) => ({ name: 'example.com/cleanup', cleanup });

export function deleting() {
  describe.each(parents)('of %s', (sort, parent) => {
    // What a running operator sees of a deletion does not depend on the sort of parent.
    const states = sort === parents[0][0] ? ['up', 'down'] : ['down'];

    test.each(states)('orphaning leaves every child, with the operator %s', async (state) => {
      const world = await setUp({ parent });
      const children = [...world.sorts(), ...world.sorts('b', { create: true })];
      await world.start();
      await world.create(children);
      const [uids, inventories] = [await uidsOf(children), await world.inventories()];
      expect(inventories).toHaveLength(1);
      if (state === 'down') {
        await world.stop();
        await world.beginDeletion('Orphan');
        await world.start();
      } else await remove(world.parent, 'Orphan');
      await expectGone([world.parent, ...inventories]);
      await world.expectSteady();
      expect(await uidsOf(children)).toEqual(uids);
      for (const child of children)
        expect((await read(child)).metadata.ownerReferences).toBeUndefined();
    });

    test.each(states)(
      'a foreground deletion waits for children with labels, with the operator %s',
      async (state) => {
        const world = await setUp({ parent });
        const children = world.sorts();
        const slow = children.filter((it) => !world.canRefer(it)).slice(-3);
        await world.start();
        await world.create(children);
        const release = await holdBack(slow);
        if (state === 'down') await world.stop();
        await world.beginDeletion('Foreground');
        await (state === 'down' ? world.start() : world.settled());
        expect(await existing([world.parent, ...children])).toEqual(
          namesOf([world.parent, ...slow]),
        );
        await release();
        await expectGone([world.parent, ...children]);
      },
    );

    test.each(states)(
      'children are pruned and deleted after a PUT, with the operator %s',
      async (state) => {
        const world = await setUp({ parent, for: { wakeOn: 'generation' } });
        const children = world.sorts();
        const staying = children.slice(0, 3);
        await world.start();
        await world.create(children);
        if (state === 'down') await world.stop();
        await replace(world.parent, { spec: { children: staying } });
        await (state === 'down' ? world.start() : world.settled());
        expect(await existing(children)).toEqual(namesOf(staying));
        await world.want(children);
        await replace(world.parent);
        await world.expectSteady();
        await world.deleteParent();
        await expectGone(children);
      },
    );
  });

  test('a foreground deletion is known afterwards even if no child held it up', async () => {
    const world = await setUp();
    await world.start();
    await world.create([world.sorts()[2]]);
    const [inventory] = await world.inventories();
    const release = await holdBack([inventory]);
    await world.stop();
    await remove(world.parent, 'Foreground');
    await expect.poll(async () => (await read(inventory)).metadata.deletionTimestamp).toBeDefined();
    // Otherwise the garbage collector could finish with the parent first, and never delete the inventory.
    expect((await read(inventory)).metadata.ownerReferences[0].blockOwnerDeletion).toBe(true);
    await release();
  });

  test('orphaning a parent that has no finalizer leaves no inventory', async () => {
    const world = await setUp({ for: { readOnly: true } });
    const children = world.sorts().filter(world.canRefer);
    await world.start();
    await world.create(children);
    expect(await world.inventories()).toHaveLength(1);
    await world.deleteParent('Orphan');
    expect(await world.inventories()).toEqual([]);
    expect(await existing(children)).toEqual(namesOf(children));
  });

  test.each([
    ['up', true],
    ['down', true],
    ['down', false],
  ])(
    'an apply in cleanup leaves an orphan an orphan: operator %s, prune %s',
    async (state, prune) => {
      const cleanup = ({ spec }, ctx) =>
        writeChildren({ spec: { children: [{ ...spec.children[0], fields: ['last'] }] } }, ctx);
      const world = await setUp({ prune, finalizer: finalizerWith(cleanup) });
      const [child] = world.sorts();
      await world.start();
      await world.create([child]);
      if (state === 'down') {
        await world.stop();
        await world.beginDeletion('Orphan');
        await world.start();
      } else await remove(world.parent, 'Orphan');
      await world.operator.settled();
      await expectGone([world.parent]);
      const left = await read(child);
      expect(left?.data).toEqual({ last: 'x' });
      expect(left.metadata.ownerReferences).toBeUndefined();
    },
  );

  test.each(['current', 'behind'])(
    'a run that was under way leaves an orphan an orphan, with the cache of children %s',
    async (cache) => {
      let meanwhile;
      const reconcile = async (parent, ctx) => {
        const [first, second] = parent.spec.children;
        await writeChildren({ spec: { children: [first] } }, ctx);
        await meanwhile?.(ctx);
        await writeChildren({ spec: { children: [second] } }, ctx);
      };
      const world = await setUp({ reconcile, prune: false });
      const [adopted, child] = world.sorts('a', { options: { adopt: true } });
      const operator = await world.start();
      await world.create([{ ...adopted, name: 'first' }, child]);
      await put(adopted, { metadata: {} });
      if (cache === 'behind') operator.faults.stallWatches({ kind: Secret });
      meanwhile = async (ctx) => {
        meanwhile = undefined;
        await remove(world.parent, 'Orphan');
        await expect.poll(() => ctx.get(App, world.id)).toBeUndefined();
        if (cache === 'behind') return;
        await expect
          .poll(async () => (await ctx.get(Secret, child.name)).metadata.ownerReferences)
          .toBeUndefined();
      };
      await world.want([adopted, { ...child, fields: ['b'] }]);
      expect(await existing([world.parent, adopted, child])).toEqual(namesOf([adopted, child]));
      expect((await read(child)).metadata.ownerReferences).toBeUndefined();
    },
  );

  test('a parent that goes without its finalizer deletes nothing, and the log says so', async () => {
    const world = await setUp();
    const child = world.sorts()[2];
    const { logs } = await world.start();
    const warnings = () => logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg);
    await world.create([child]);
    await world.deleteParent();
    expect(warnings()).toEqual([]);

    const { uid } = (await world.create([child])).metadata;
    const stall = world.operator.faults.stallWatches({ kind: App });
    await replace(world.parent);
    await remove(world.parent);
    stall.remove();
    await world.settled();
    expect(await existing([world.parent, child])).toEqual([child.name]);
    expect(warnings()).toEqual([expect.stringMatching(`ConfigMap .*owner-uid=${uid}`)]);
  });

  test('a child that cleanup applies in a new place is deleted with the parent', async () => {
    const late = [];
    const cleanup = (_, ctx) => writeChildren({ spec: { children: late } }, ctx);
    const world = await setUp({ finalizer: finalizerWith(cleanup) });
    late.push(...world.sorts('late'));
    await world.start();
    await world.create([world.sorts()[2]]);
    await world.deleteParent();
    expect(world.operator.writes.map(({ name }) => name)).toEqual(
      expect.arrayContaining(namesOf(late)),
    );
    await expectGone(late);
  });

  test.each([
    ['all', (ctx) => ctx.keep(), () => true],
    ['a kind', (ctx) => ctx.keep(Secret), ({ kind }) => kind === 'Secret'],
    ['a member', (ctx) => ctx.cluster('east').keep(), ({ cluster }) => cluster === 'east'],
    [
      'one child',
      (ctx, name) => ctx.keep(ConfigMap, `${name}-a-near`),
      ({ name }) => name.endsWith('a-near'),
    ],
  ])('ctx.keep in cleanup spares %s', async (_, keep, isKept) => {
    const finalizer = finalizerWith(({ metadata }, ctx) => keep(ctx, metadata.name));
    const world = await setUp({ finalizer });
    const children = [...world.sorts(), ...world.sorts('b', { create: true })];
    await world.start();
    await world.create(children);
    await world.deleteParent();
    await expect.poll(() => existing(children)).toEqual(namesOf(children.filter(isKept)));
    for (const child of children.filter(isKept))
      expect((await read(child)).metadata.ownerReferences).toBeUndefined();
  });

  test('ctx.keep in cleanup spares dynamic kinds that nothing records', async () => {
    const finalizer = finalizerWith((_, ctx) => ctx.keep());
    const world = await setUp({ finalizer, uses: 'dynamic', prune: false });
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.deleteParent();
    expect(await existing(children)).toEqual(namesOf(children));
    expect((await read(children[0])).metadata.ownerReferences).toBeUndefined();
  });

  test('under a foreground deletion only onDelete spares a child that could have a reference', async () => {
    const world = await setUp({ finalizer: finalizerWith((_, ctx) => ctx.keep()) });
    const [owned, kept] = [world.sorts(), world.sorts('b', { options: { onDelete: 'keep' } })];
    await world.start();
    await world.create([...owned, ...kept]);
    await world.stop();
    await world.beginDeletion('Foreground');
    await world.start();
    expect(await existing([world.parent, ...owned, ...kept])).toEqual(
      namesOf([...owned.filter((it) => !world.canRefer(it)), ...kept]),
    );
  });

  test('dynamic kinds are pruned after a PUT that the operator did not see', async () => {
    const world = await setUp({ uses: 'dynamic' });
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    await replace(world.parent, { spec: { children: [] } });
    await world.start();
    expect(await existing(children)).toEqual([]);
    await world.expectSteady();
    expect(await world.inventories()).toEqual([]);
    expect((await read(world.parent)).metadata.finalizers).toBeUndefined();
  });

  test('a PUT does not cost a parent the proof for its kept children', async () => {
    const world = await setUp({ for: { wakeOn: 'generation' } });
    await world.start();
    await world.create([world.sorts('a', { options: { onDelete: 'keep' } })[2]]);
    const { annotations } = (await read(world.parent)).metadata;
    await replace(world.parent);
    await world.settled();
    expect(annotations).toBeDefined();
    expect((await read(world.parent)).metadata.annotations).toEqual(annotations);
  });

  test.each(['up', 'down'])(
    'a child stays one after a PUT, with the operator %s',
    async (state) => {
      const world = await setUp();
      const children = world.sorts();
      await world.start();
      await world.create(children);
      const uids = await uidsOf(children);
      if (state === 'down') await world.stop();
      await Promise.all(children.map((at) => replace(at)));
      if (state === 'down') await world.start();
      await world.expectSteady();
      expect(await uidsOf(children)).toEqual(uids);
      await world.want([]);
      expect(await existing(children)).toEqual([]);
    },
  );

  test("someone's object under a lost child's name is not taken", async () => {
    const world = await setUp();
    const child = world.sorts()[2];
    await world.start();
    await world.create([child]);
    await world.stop();
    await remove(child);
    const { namespace, name } = child;
    const theirs = await clusters[HUB].client.create(ConfigMap, { metadata: { namespace, name } });
    await world.start();
    expect(world.failure()).toMatch(/is not a child of App .* pass {adopt: true}/);
    await world.deleteParent();
    expect(await read(child)).toEqual(theirs);
  });
}
