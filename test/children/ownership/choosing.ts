import { describe, expect, test } from 'vitest';
import { backUp } from './restoring.js';
import { choices, existing, expectGone, namesOf, patch, read, setUp, uidsOf } from './rig.js';

const changes = Object.keys(choices).flatMap((from) =>
  Object.keys(choices).flatMap((to) => (from === to ? [] : [[from, to]])),
);

const inTurn = { owned: 'kept', kept: 'unowned', unowned: 'owned' };

/** What an object's own metadata says of its ownership. */
function marksOn({ metadata: { labels = {}, annotations = {}, ownerReferences = [] } }) {
  const count = (part) => Object.keys(annotations).filter((it) => it.includes(part)).length;
  const links = ownerReferences.length + Number('kubeloop.dev/owner-uid' in labels);
  return { links, marks: count('child-of-'), applied: count('applied-') };
}

export function choosing() {
  describe.each(['no restore', 'a restore', 'a restore with managedFields'])('after %s', (past) => {
    // The two sorts of restore share the six changes between them.
    const isTried = ([from, to]) =>
      past === 'no restore' || (past === 'a restore') === (inTurn[from] === to);
    test.each(changes.filter(isTried))('%s becomes %s at that apply', async (from, to) => {
      const world = await setUp();
      const children = world.sorts('a', { options: choices[from], fields: ['a', 'old'] });
      // Only a parent with children outside its namespace stores the UID that proves a restore.
      const other = world.sorts('other')[2];
      await world.start();
      await world.create([other, ...children]);
      const wanted = children.map((it) => ({
        ...it,
        options: choices[to],
        fields: ['a', 'new'],
      }));
      let uids = await uidsOf(children);
      if (past === 'no restore') await world.want([other, ...wanted]);
      else {
        const backup = await backUp(world, [other, ...children]);
        await backup.parent({ children: [other, ...wanted] });
        await backup.children({ references: 'remapped', velero: past !== 'a restore' });
        uids = await uidsOf(children);
        await world.start();
      }

      expect(world.failure()).toBe('');
      expect(await uidsOf(children)).toEqual(uids);
      for (const child of children) {
        const object = await read(child);
        expect(marksOn(object), child.name).toEqual({
          links: Number(to === 'owned'),
          marks: Number(to !== 'unowned'),
          applied: 1,
        });
        const managers = object.metadata.managedFields.filter((it) => it.manager !== 'backup');
        expect(managers, child.name).toHaveLength(1);
        // With no `managedFields`, nothing says that the old field was ours.
        if (object.data && past !== 'a restore')
          expect(Object.keys(object.data), child.name).toEqual(['a', 'new']);
      }
      await world.expectSteady();
      const [dropped, last] = [wanted.slice(0, 3), wanted.slice(3)];
      await world.want(last);
      expect(await existing(dropped)).toEqual(to === 'owned' ? [] : namesOf(dropped));
      await world.deleteParent();
      await expectGone([other]);
      expect(await existing(children)).toEqual(to === 'owned' ? [] : namesOf(children));
    });
  });

  test('a kept child stays though another writer puts its old labels back', async () => {
    const world = await setUp();
    const [child, other] = [world.sorts()[2], world.sorts('b')[2]];
    await world.start();
    await world.create([child, other]);
    const { labels } = (await read(child)).metadata;
    await world.want([{ ...child, options: choices.kept }, other]);
    await world.want([other]);
    await patch(child, { metadata: { labels } });
    await world.expectSteady();
    await world.deleteParent();
    expect(await existing([child, other])).toEqual([child.name]);
  });

  test('an object that was only edited with owner: false does not become a child', async () => {
    const world = await setUp();
    const [child] = world.sorts();
    const second = { ...world.parent, name: 'second' };
    await world.start();
    await world.create([{ ...child, options: choices.unowned }], second);
    await world.create([{ ...child, options: choices.unowned }]);
    await world.want([child]);
    expect(world.failure()).toMatch(/is not a child of App .* pass {adopt: true}/);
  });

  test('a new tenant does not get what the last one made with owner: false outside', async () => {
    const world = await setUp();
    const child = world.sorts()[2];
    await world.start();
    await world.create([{ ...child, options: choices.unowned }]);
    await world.deleteParent();
    await world.create([child]);
    expect(world.failure()).toMatch(/is not a child of App .* pass {adopt: true}/);
  });
}
