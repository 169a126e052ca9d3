import { defineController, defineOperator, HUB } from 'kubeloop';
import { PodTemplate } from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import {
  clusters,
  existing,
  expectGone,
  namesOf,
  patch,
  put,
  read,
  remove,
  setUp,
  writesAmong,
} from './rig.js';

const annotation = 'kubeloop.dev/children-shop.app';
const recordAnnotation = 'kubeloop.dev/record';
const annotate = (at, name, text) => patch(at, { metadata: { annotations: { [name]: text } } });

export function recording() {
  test.each([{}, { kind: 'Realm' }])(
    'a controller that does not prune pays no write for children with references: %o',
    async (parent) => {
      const world = await setUp({ parent, prune: false });
      const applied = world.sorts().filter(world.canRefer);
      const created = world.sorts('b', { create: true }).filter(world.canRefer);
      const kept = world.sorts('c', { options: { onDelete: 'keep' } }).filter(world.canRefer);
      await world.start();
      await world.create([...applied, ...created, ...kept]);
      await world.expectSteady();
      await world.deleteParent();
      expect(writesAmong(world.operator.requests)).toEqual(
        [...applied, ...created, ...kept].map(
          ({ create, kind, name }) => `${create ? 'create' : 'apply'} ${kind} ${name}`,
        ),
      );
    },
  );

  test.each(['full', 'metadata'])('inventories are never reconciled: %s cache', async (cache) => {
    const world = await setUp();
    await world.start();
    await world.create(world.sorts());
    const [inventory] = await world.inventories();
    const { template } = await read(inventory);
    await put({ ...inventory, name: 'theirs' }, { metadata: {}, template });
    const seen = [];
    const templates = defineController({
      name: 'templates',
      for: { kind: PodTemplate, namespaces: [world.home], cache },
      reconcile: ({ metadata }) => void seen.push(metadata.name),
      gone: ({ name }) => void seen.push(name),
    });
    const operator = defineOperator({ name: 'other', controllers: [templates] });
    const other = await startOperator(operator, clusters[HUB]);
    onTestFinished(() => other.stop());
    await other.settled();
    await world.deleteParent();
    await expectGone([inventory]);
    await other.settled();
    expect(seen).toEqual(['theirs']);
  });

  test('a forged record deletes nothing', async () => {
    const world = await setUp();
    const [own, theirs] = [world.sorts(), world.sorts('theirs')];
    const other = { ...world.parent, name: 'other' };
    await world.start();
    await world.create(theirs, other);
    const [inventoryOfOther] = await world.inventories();
    const record = (await read(inventoryOfOther)).metadata.annotations[recordAnnotation];
    const { uid } = (await world.create([own[2]])).metadata;
    const inventory = (await world.inventories()).find((it) => it.name !== inventoryOfOther.name);
    await world.stop();
    const labels = { 'kubeloop.dev/owner-uid': uid, 'kubeloop.dev/controller': 'shop.app' };
    const { annotations } = (await read(own[2])).metadata;
    const applied = Object.entries(annotations).filter(([name]) => name.includes('applied-'));
    const bystander = { ...own[2], name: 'bystander' };
    await put(bystander, { metadata: { labels, annotations: Object.fromEntries(applied) } });
    await annotate(inventory, recordAnnotation, record);
    await annotate(world.parent, annotation, record);
    await annotate(world.parent, 'kubeloop.dev/uids', (await read(other)).metadata.uid);
    await world.start();
    await world.expectSteady();
    await world.deleteParent();
    expect(await existing([own[2], bystander, ...theirs])).toEqual(namesOf([bystander, ...theirs]));
  });

  const location = { group: '', version: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
  test.each([
    '{',
    '[null]',
    JSON.stringify([{ ...location, scope: 'Namespaced', labelled: true, namespace: 7 }]),
    JSON.stringify([{ ...location, scope: 'Namespaced', labelled: true, plural: '' }]),
  ])('either half of a record mends the other from %s', async (damage) => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    const [inventory] = await world.inventories();
    for (const [at, name] of [
      [inventory, recordAnnotation],
      [world.parent, annotation],
    ]) {
      const whole = (await read(at)).metadata.annotations[name];
      await world.stop();
      await annotate(at, name, damage);
      await world.start();
      expect(world.failure()).toBe('');
      expect((await read(at)).metadata.annotations[name]).toBe(whole);
    }
    expect(await existing(children)).toEqual(namesOf(children));
  });

  test('with both halves damaged nothing is deleted, and the fix that is named works', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    await remove((await world.inventories())[0]);
    await annotate(world.parent, annotation, '{');
    await world.start();
    expect(world.failure()).toMatch(/annotation \S+ of App .* is damaged.* remove it/);
    expect(await existing(children)).toEqual(namesOf(children));
    await annotate(world.parent, annotation, null);
    await world.expectSteady();
    await world.deleteParent();
    await expectGone(children);
  });

  test('a deletion that finds no record deletes nothing, and says so', async () => {
    const world = await setUp();
    const child = world.sorts()[2];
    await world.start();
    const { uid } = (await world.create([child])).metadata;
    await world.stop();
    await annotate(world.parent, annotation, null);
    await world.beginDeletion('Foreground');
    await world.start();
    expect(await existing([world.parent, child])).toEqual([child.name]);
    expect(await world.events('ChildrenAbandoned')).toEqual([
      expect.stringMatching(`record .* is missing.*owner-uid=${uid}`),
    ]);
  });

  test('a damaged mark has its child neither pruned by mistake nor lost', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    for (const child of children) await annotate(child, 'kubeloop.dev/child-of-shop.app', '{');
    await world.start();
    await world.expectSteady();
    expect(await existing(children)).toEqual(namesOf(children));
    await world.want([]);
    expect(await existing(children)).toEqual([]);
  });

  test('a copy of an inventory is neither believed nor deleted', async () => {
    const world = await setUp({ uses: 'dynamic' });
    const children = world.sorts().filter(world.canRefer);
    await world.start();
    await world.create(children.slice(0, 1));
    const [inventory] = await world.inventories();
    const copy = { ...inventory, namespace: world.far };
    await put(copy, await read(inventory));
    await world.want(children);
    await world.stop();
    await world.want([]);
    await world.start();
    expect(await existing([...children, copy])).toEqual([copy.name]);
  });

  test('a parent that for stops selecting for a while keeps its record', async () => {
    const world = await setUp({ uses: 'dynamic' });
    const children = world.sorts().filter(world.canRefer);
    await world.start();
    await world.create(children);
    await patch(world.parent, { metadata: { labels: { test: null } }, spec: { children: [] } });
    await world.settled();
    expect(await existing(children)).toEqual(namesOf(children));
    await patch(world.parent, { metadata: { labels: { test: world.id } } });
    await world.settled();
    expect(await existing(children)).toEqual([]);
  });

  test('a parent that has become read-only still runs', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    await world.want(children.filter(world.canRefer));
    await world.start({ for: { ...world.define().controllers[0].for, readOnly: true } });
    await world.expectSteady();
    expect(await existing(children)).toEqual(namesOf(children.filter(world.canRefer)));
  });

  test('an inventory that has lost its reference by hand does not orphan the children', async () => {
    const world = await setUp();
    const children = world.sorts();
    await world.start();
    await world.create(children);
    await world.stop();
    await patch((await world.inventories())[0], { metadata: { ownerReferences: null } });
    await world.start();
    await world.deleteParent();
    await expectGone(children);
  });
}
