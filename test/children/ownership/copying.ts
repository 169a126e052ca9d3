import { HUB } from 'kubeloop';
import { expect, test } from 'vitest';
import { existing, expectGone, namesOf, parents, put, read, remove, setUp, uidsOf } from './rig.js';

/** Where a child can be copied to: another name, another namespace, the other cluster. */
function placesFor(child, { home, far }) {
  return [
    { ...child, name: `${child.name}-copy` },
    child.namespace && { ...child, namespace: child.namespace === home ? far : home },
    { ...child, cluster: child.cluster === HUB ? 'east' : HUB },
  ].filter(Boolean);
}

export function copying() {
  test.each(parents)('no copy is pruned, or deleted with %s', async (_, parent) => {
    const world = await setUp({ parent });
    const [pruned, staying] = [world.sorts('a'), world.sorts('b')];
    await world.start();
    await world.create([...pruned, ...staying]);
    const copies = [];
    for (const [children, velero] of [
      [pruned, true],
      [staying, false],
    ]) {
      for (const child of children) {
        const saved = await read(child);
        const places = placesFor(child, world);
        await Promise.all(places.map((at) => put(at, saved, { velero })));
        copies.push(...places);
      }
    }
    const uids = await uidsOf(copies);

    await world.want(staying);
    expect(await existing(pruned)).toEqual([]);
    await world.expectSteady();
    await world.stop();
    await world.beginDeletion('Background');
    await world.start();
    await expectGone([world.parent, ...staying]);
    expect(await uidsOf(copies)).toEqual(uids);
  });

  test('a copy that has the owner reference too is not pruned', async () => {
    const world = await setUp();
    const [child] = world.sorts();
    await world.start();
    await world.create([child]);
    const saved = await read(child);
    const copy = { ...child, name: 'copy' };
    await put(copy, saved, { ownerReferences: saved.metadata.ownerReferences, velero: true });
    await world.want([]);
    expect(await existing([child, copy])).toEqual(['copy']);
  });

  test.each(['name', 'namespace', 'cluster'])(
    'a copy with another %s is taken only with adopt',
    async (changed) => {
      const world = await setUp();
      const child = world.sorts()[2];
      await world.start();
      await world.create([child]);
      const copy = placesFor(child, world).find((at) => at[changed] !== child[changed]);
      await put(copy, await read(child), { velero: true });
      const before = await read(copy);

      await world.want([child, copy]);
      expect(world.failure()).toContain(`ConfigMap ${copy.namespace}/${copy.name}`);
      expect(world.failure()).toMatch(/is a copy of the child .*pass {adopt: true}/);
      expect(await read(copy)).toEqual(before);

      await world.want([child, { ...copy, options: { adopt: true } }]);
      await world.expectSteady();
      await world.want([child]);
      expect(await uidsOf([child, copy])).toEqual([expect.any(String), undefined]);
    },
  );

  test('created children go with the parent, and their copies stay', async () => {
    const world = await setUp();
    const named = world.sorts('a', { create: true });
    const generated = world.sorts('b', { generateName: 'job-' });
    await world.start();
    await world.create([...named, ...generated]);
    await world.expectSteady();
    const made = world.operator.writes
      .filter(({ verb }) => verb === 'create')
      .map(({ cluster, kind, namespace, name }) => ({ cluster, kind, namespace, name }));
    expect(made).toHaveLength(12);
    const copies = made.map((at) => ({ ...at, name: `${at.name}-copy` }));
    await Promise.all(made.map(async (at, index) => put(copies[index], await read(at))));

    await world.want([]);
    expect(await existing(made)).toEqual(namesOf(made));
    await world.deleteParent();
    await expectGone(made);
    expect(await existing(copies)).toEqual(namesOf(copies));
  });

  test('adopt does not take the child of a living parent in another cluster', async () => {
    const world = await setUp({ for: { clusters: 'all' } });
    const child = world.sorts()[2];
    await world.start();
    await world.create([child]);
    const before = await read(child);
    await world.create([{ ...child, options: { adopt: true } }], {
      ...world.parent,
      cluster: 'east',
    });
    expect(world.failure()).toContain(`belongs to App.example.com/${world.home}/${world.id}`);
    expect(await read(child)).toEqual(before);
  });

  test('a copy of the parent neither takes nor deletes its children', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const uids = await uidsOf(children);
    const copy = { ...world.parent, name: 'copy' };
    await put(copy, await read(world.parent));
    await world.settled();
    expect(world.failure()).toContain(`belongs to App ${world.id}`);
    await world.want([], copy);
    await remove(copy);
    await expectGone([copy]);
    expect(await uidsOf(children)).toEqual(uids);
  });
}
