import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  choices,
  clusters,
  existing,
  expectGone,
  namesOf,
  read,
  remove,
  setUp,
  uidsOf,
} from './rig.js';

const controller = { name: 'site', formerNames: ['app'] };
const operator = { name: 'store', formerNames: ['shop'] };
const renames = [
  ['controller', controller],
  ['operator', { operator }],
  ['controller and operator', { ...controller, operator }],
];

/** The member under another spelling of its address. */
function readdressed() {
  const { connection } = clusters.east;
  return {
    connection: { ...connection, server: connection.server.replace('127.0.0.1', 'localhost') },
  };
}

export function renaming() {
  describe.each(renames)('of the %s', (_, renamed) => {
    test('with formerNames, all is taken over', async () => {
      const world = await setUp();
      const fields = ['a', 'old'];
      const staying = Object.entries(choices).flatMap(([name, options]) =>
        world.sorts(name, { options, fields }),
      );
      const [stale, created] = [world.sorts('stale'), world.sorts('made', { create: true })];
      await world.start();
      await world.create([...staying, ...stale, ...created]);
      const uids = await uidsOf(staying);
      await world.stop();
      await world.want(staying.map((it) => ({ ...it, fields: ['a'] })));
      await world.start(renamed);

      expect(await existing(stale)).toEqual([]);
      expect(await uidsOf(staying)).toEqual(uids);
      const inventories = await world.inventories();
      expect(inventories).toHaveLength(1);
      for (const at of [world.parent, ...inventories, ...staying]) {
        const { metadata, data = { a: '' } } = await read(at);
        // The runtime's patches to the parent own no field that an apply would have to remove.
        const shown = at === world.parent ? { ...metadata, managedFields: [] } : metadata;
        expect(JSON.stringify(shown)).not.toMatch(/shop[./]app/);
        expect(Object.keys(data)).toEqual(['a']);
      }
      await world.expectSteady();
      await world.deleteParent();
      await expectGone([...created, ...staying.filter(({ options }) => options === choices.owned)]);
      expect(await existing(staying)).toHaveLength(12);
    });

    test('without formerNames, the stranded finalizer and the fix are named', async () => {
      const world = await setUp();
      const children = world.sorts();
      await world.start();
      await world.create(children);
      await world.start({
        name: renamed.name ?? 'app',
        operator: { name: renamed.operator?.name ?? 'shop' },
      });
      expect(world.failure()).toMatch(/a-far .* shop\.app; .* add the old name to formerNames/);
      await remove(world.parent);
      await world.settled();
      // A finalizer that shares no name with this controller could be a running operator's.
      const later = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 31_000);
      onTestFinished(() => later.mockRestore());
      await world.operator.advance(31_000);
      later.mockRestore();
      await world.settled();
      expect(await world.events('StrandedFinalizer')).toEqual([
        expect.stringMatching(/App .* kubeloop\.dev\/children-shop\.app.*formerNames/),
      ]);
      await world.start(renamed);
      await expectGone([world.parent, ...children]);
    });
  });

  test.each(['Background', 'Orphan'])('a deletion under way finishes: %s', async (policy) => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    await world.beginDeletion(policy);
    await world.start({ ...controller, operator });
    await expectGone([world.parent, ...(await world.inventories())]);
    await expect
      .poll(() => existing(children))
      .toEqual(policy === 'Orphan' ? namesOf(children) : []);
  });

  test.each([
    ['renamed, then readdressed', [['west'], ['west', readdressed]]],
    [
      'readdressed, then renamed',
      [
        ['east', readdressed],
        ['west', readdressed],
      ],
    ],
  ])('a member keeps its children when it is %s', async (_, steps) => {
    const world = await setUp();
    const children = [world.sorts('a').at(-1), world.sorts('b').at(-1)];
    await world.start();
    await world.create(children);
    const uids = await uidsOf(children);
    for (const [via, member = () => clusters.east] of steps) {
      await world.stop();
      await world.want(children.map((it) => ({ ...it, via })));
      await world.start({}, { members: { [via]: member() } });
      await world.expectSteady();
    }
    expect(await uidsOf(children)).toEqual(uids);
    await world.want([{ ...children[1], via: 'west' }]);
    expect(await existing(children)).toEqual([children[1].name]);
    await world.deleteParent();
    expect(await existing(children)).toEqual([]);
  });

  test('a parent in a renamed member keeps its children', async () => {
    const world = await setUp({ parent: { cluster: 'east' } });
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    const moved = children.map((it) => (it.cluster === 'east' ? { ...it, via: 'west' } : it));
    await world.want(moved.slice(0, -2));
    await world.start({}, { members: { west: clusters.east } });
    await world.expectSteady();
    expect(await existing(children)).toEqual(namesOf(moved.slice(0, -2)));
    await world.deleteParent();
    await expectGone(children);
  });

  test('children in a member that has left stay, and the Event says how to find them', async () => {
    const world = await setUp();
    const child = world.sorts().at(-1);
    await world.start();
    await world.create([child]);
    await world.stop();
    await world.want([]);
    await world.start({}, { members: {} });
    await world.deleteParent();
    const uid = (await read(child)).metadata.labels['kubeloop.dev/owner-uid'];
    expect(await world.events('ChildrenAbandoned')).toEqual([
      expect.stringMatching(new RegExp(`"east" .* ConfigMap .* kubeloop.dev/owner-uid=${uid}`)),
    ]);
  });
}
