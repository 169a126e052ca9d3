import { expect, test } from 'vitest';
import {
  choices,
  existing,
  expectGone,
  lose,
  namesOf,
  parents,
  patch,
  put,
  read,
  remove,
  setUp,
  uidsOf,
} from './rig.js';

/** Saves the parent, its inventory and these children, stops the operator, and loses them all. */
export async function backUp(world, children) {
  const inventories = await world.inventories();
  const all = [world.parent, ...inventories, ...children];
  const saved = new Map(await Promise.all(all.map(async (at) => [at, await read(at)])));
  await world.stop();
  await lose(all);
  let uid;
  const restore = (at, { references = 'dropped', velero = false } = {}) => {
    const old = saved.get(at).metadata.ownerReferences;
    const ownerReferences = { stale: old, remapped: old?.map((it) => ({ ...it, uid })) }[
      references
    ];
    return put(at, saved.get(at), { ownerReferences, velero });
  };
  return {
    async parent(spec?) {
      if (spec) saved.set(world.parent, { ...saved.get(world.parent), spec });
      ({ uid } = (await restore(world.parent)).metadata);
    },
    children: (options?) => Promise.all(children.map((at) => restore(at, options))),
    inventory: (options?) => Promise.all(inventories.map((at) => restore(at, options))),
  };
}

/** The parent edits, prunes and deletes its children, as if it had made them. */
async function expectOwned(world, children) {
  await world.expectSteady();
  const [first, ...rest] = children;
  await world.want(rest.map((it) => ({ ...it, fields: ['a', 'b'] })));
  expect(await existing([first])).toEqual([]);
  expect((await read(rest.at(-1))).data).toEqual({ a: 'x', b: 'x' });
  await world.want(rest.map((it) => ({ ...it, fields: ['b'] })));
  expect((await read(rest.at(-1))).data).toEqual({ b: 'x' });
  await world.deleteParent();
  await expectGone([...children, ...(await world.inventories())]);
}

export function restoring() {
  // `start` is the operator's.
  test.each([
    ['children parent start', 'dropped', false, {}],
    ['start children inventory parent', 'dropped', true, {}],
    ['parent children inventory start', 'remapped', true, {}],
    ['parent inventory children start', 'dropped', false, { cluster: 'east' }],
    ['inventory children parent start', 'dropped', true, { kind: 'Realm' }],
    ['parent children start', 'remapped', false, { kind: 'Realm' }],
  ])(
    'children are taken back: %s, references %s, managedFields %s, parent %o',
    async (order, references, velero, parent) => {
      const world = await setUp({ parent });
      const children = world.sorts();
      await world.start();
      await world.create(children);
      const backup = await backUp(world, children);
      let uids;
      for (const step of order.split(' ')) {
        if (step === 'start') await world.start();
        else if (step === 'parent') await backup.parent();
        else await backup[step]({ references, velero });
        if (step === 'children') uids = await uidsOf(children);
        await world.settled();
      }
      expect(await uidsOf(children)).toEqual(uids);
      expect(await world.events('FormerChildren')).toEqual([]);
      await expectOwned(world, children);
    },
  );

  test('a restored parent that is deleted before its first run names the children that it leaves', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const backup = await backUp(world, children);
    await backup.children();
    await backup.parent();
    await remove(world.parent);
    await world.start();
    await expectGone([world.parent]);
    expect(await existing(children)).toHaveLength(children.length);
    await expect.poll(() => world.events('FormerChildren')).not.toEqual([]);
  });

  test('children that a restore writes over those that a running parent has made are taken back', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const saved = await Promise.all(children.map(read));
    const backup = await backUp(world, children);
    await world.start();
    await backup.parent();
    await world.settled();
    const uids = await uidsOf(children);
    for (const [index, { metadata }] of saved.entries()) {
      const { labels, annotations } = metadata;
      await patch(children[index], { metadata: { labels, annotations, ownerReferences: null } });
    }
    await world.settled();
    expect(await uidsOf(children)).toEqual(uids);
    await expectOwned(world, children);
  });

  test('children that come after a running parent has dropped them are reported, and stay', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const backup = await backUp(world, children);
    await world.start();
    const others = world.sorts('b');
    await backup.parent({ children: others });
    await world.settled();
    await backup.children({ velero: true });
    await world.settled();

    const reported = (await world.events('FormerChildren')).join('\n');
    for (const { name } of children) expect(reported).toMatch(new RegExp(`${name}[ ,]`));
    expect(reported).toMatch(/belonged to an earlier App .* delete it by hand/);
    await world.expectSteady();
    await world.deleteParent();
    await expectGone(others);
    expect(await existing(children)).toEqual(namesOf(children));
  });

  test('a stale owner reference that the garbage collector has spared is replaced', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const [stale] = (await read(children[0])).metadata.ownerReferences;
    const backup = await backUp(world, children);
    await backup.children();
    await backup.parent();
    // The garbage collector leaves an object with an owner whose kind it does not know.
    const unknown = { apiVersion: 'unknown.example.com/v1', kind: 'Thing', name: 'a', uid: 'a' };
    await patch(children[0], { metadata: { ownerReferences: [unknown, stale] } });
    const uids = await uidsOf(children);
    await world.start();
    expect(await uidsOf(children)).toEqual(uids);
    expect((await read(children[0])).metadata.ownerReferences.map(({ uid }) => uid)).toEqual([
      'a',
      (await read(world.parent)).metadata.uid,
    ]);
    await world.expectSteady();
  });

  test('with stale references only the garbage collector deletes, and the parent makes those anew', async () => {
    const world = await setUp();
    const children = world.sorts();
    const labelled = children.filter((it) => !world.canRefer(it));
    await world.start();
    await world.create(children);
    const backup = await backUp(world, children);
    await world.start();
    await backup.children({ references: 'stale' });
    await backup.inventory({ references: 'stale' });
    await expect.poll(() => existing(children)).toEqual(namesOf(labelled));
    await world.settled();
    expect(world.operator.writes).toEqual([]);
    const uids = await uidsOf(labelled);
    await backup.parent();
    await world.settled();
    expect(await uidsOf(labelled)).toEqual(uids);
    await expectOwned(world, children);
  });

  test('children are taken back without force, and after a second restore', async () => {
    const world = await setUp();
    const children = world.sorts('a', { options: { force: false } });
    await world.start();
    await world.create(children);
    for (const velero of [false, true]) {
      const backup = await backUp(world, children);
      await backup.children({ velero });
      await backup.parent();
      const uids = await uidsOf(children);
      await world.start();
      await world.expectSteady();
      expect(await uidsOf(children)).toEqual(uids);
    }
  });

  test('a read-only parent takes its children back', async () => {
    const world = await setUp({ for: { readOnly: true } });
    const children = world.sorts().filter(world.canRefer).reverse();
    await world.start();
    await world.create(children);
    const backup = await backUp(world, children);
    await backup.children();
    await backup.inventory();
    await backup.parent();
    await world.start();
    await expectOwned(world, children);
  });

  test.each(['owned', 'kept'])(
    "a new tenant of a namespace needs adopt for the last one's %s children outside it",
    async (choice) => {
      const world = await setUp();
      const outside = world
        .sorts('a', { options: choices[choice] })
        .filter((it) => !world.canRefer(it));
      await world.start();
      await world.create(outside);
      await world.deleteParent(choice === 'owned' ? 'Orphan' : 'Background');
      const before = await Promise.all(outside.map(read));
      await world.create([]);
      for (const child of outside) {
        await world.want([child]);
        expect(world.failure()).toContain(child.name);
        expect(world.failure()).toMatch(/child of an earlier App .* pass {adopt: true}/);
      }
      await world.want([]);
      await world.deleteParent();
      expect(await Promise.all(outside.map(read))).toEqual(before);

      await world.create(outside.map((it) => ({ ...it, options: { adopt: true } })));
      await world.expectSteady();
      await world.deleteParent();
      expect(await existing(outside)).toEqual([]);
    },
  );

  test.each(parents)('%s that is made again takes back its kept children', async (_, parent) => {
    const world = await setUp({ parent });
    const children = world.sorts('a', { options: choices.kept }).filter(world.canRefer);
    await world.start();
    await world.create(children);
    const uids = await uidsOf(children);
    await world.deleteParent('Foreground');
    await world.create(children.map((it) => ({ ...it, fields: ['b'] })));
    await world.expectSteady();
    expect(await uidsOf(children)).toEqual(uids);
    expect((await read(children[0])).data).toEqual({ b: 'x' });
  });
}
