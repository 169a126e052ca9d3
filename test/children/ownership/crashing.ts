import { expect, test } from 'vitest';
import { backUp } from './restoring.js';
import {
  choices,
  existing,
  expectGone,
  isWrite,
  namesOf,
  read,
  remove,
  setUp,
  uidsOf,
} from './rig.js';

/** Has the operator die after each write that it has not sent before. */
function faults(it) {
  const sent = new Set();
  const isNew = (request) => {
    const text = JSON.stringify(request, (key, value) => (key === 'resourceVersion' ? '' : value));
    return !sent.has(text) && Boolean(sent.add(text));
  };
  it.crashAfter((request) => isWrite(request) && isNew(request), { times: Infinity });
}

const someOf = (sorts) => [sorts[0], sorts[2], sorts[5]];

export function crashing() {
  test('children are made, changed, pruned and deleted', async () => {
    const world = await setUp();
    const [a, b] = [someOf(world.sorts()), someOf(world.sorts('b'))];
    await world.start({}, { faults });
    await world.create([...a, ...b]);
    await world.want(b.map((it) => ({ ...it, options: choices.unowned })));
    expect(await existing([...a, ...b])).toEqual(namesOf(b));
    await world.want(b);
    await world.expectSteady();
    await world.deleteParent('Foreground');
    await expectGone([...b, ...(await world.inventories())]);
  });

  test('a child is found if the parent is deleted after any write of its first run', async () => {
    for (let last = 1; ; last++) {
      const world = await setUp();
      const children = someOf(world.sorts());
      let count = 0;
      const isLater = (request) => isWrite(request) && ++count > last;
      await world.start({}, { faults: (it) => it.fail(isLater, { times: Infinity }) });
      await world.create(children);
      await world.stop();
      await remove(world.parent);
      await world.start();
      await expectGone([world.parent, ...children, ...(await world.inventories())]);
      await world.stop();
      if (count <= last) return expect(last).toBeGreaterThan(5);
    }
  });

  test('a restore and a rename are taken over', async () => {
    const world = await setUp();
    const children = someOf(world.sorts('a', { fields: ['a', 'old'] }));
    await world.start();
    await world.create(children);
    const backup = await backUp(world, children);
    await backup.parent({ children: children.map((it) => ({ ...it, fields: ['a'] })) });
    await backup.children({ velero: true });
    await backup.inventory();
    const uids = await uidsOf(children);
    await world.start({ name: 'site', formerNames: ['app'] }, { faults });
    await world.expectSteady();
    expect(await uidsOf(children)).toEqual(uids);
    for (const child of children) expect((await read(child)).data).toEqual({ a: 'x' });
    expect(await world.inventories()).toHaveLength(1);
    await world.deleteParent();
    await expectGone(children);
  });

  test.each(['orphaned', 'kept in cleanup'])('children that are %s stay', async (how) => {
    const cleanup = (_, ctx) => (how === 'orphaned' ? undefined : ctx.keep());
    const world = await setUp({ finalizer: { name: 'example.com/cleanup', cleanup } });
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.start({}, { faults });
    await world.deleteParent(how === 'orphaned' ? 'Orphan' : 'Background');
    expect(await existing(children)).toEqual(namesOf(children));
  });
}
