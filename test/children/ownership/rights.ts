import { HUB } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { manifestsOf, memberManifestsOf } from '../../../src/deploy/manifests.js';
import {
  clusters,
  existing,
  expectGone,
  isWrite,
  namesOf,
  parents,
  patch,
  read,
  replace,
  setUp,
  writesAmong,
} from './rig.js';
import { boundRoles } from '../../support/bound-roles.js';

let accounts = 0;

/** Options for `start`: accounts with the rules of the operator's manifests, less those for one resource. */
async function granted(operator, without?) {
  const access = async (cluster, manifests) => {
    const name = `account-${++accounts}`;
    const rulesOf = (roles) =>
      roles
        .flatMap(({ rules }) => rules)
        .map((rule) => ({ ...rule, resources: rule.resources.filter((it) => it !== without) }))
        .filter(({ resources }) => resources.length > 0);
    const roles = manifests.filter(
      ({ kind, metadata }) => kind === 'Role' && metadata.namespace !== 'shop-system',
    );
    for (const role of roles)
      await cluster.addUser({ name, namespace: role.metadata.namespace, rules: rulesOf([role]) });
    const clusterRules = rulesOf(
      boundRoles(manifests).filter(({ kind }) => kind === 'ClusterRole'),
    );
    return cluster.addUser({ name, clusterRules });
  };
  const [as, east] = await Promise.all([
    access(clusters[HUB], manifestsOf(operator, { image: 'shop' })),
    access(clusters.east, memberManifestsOf(operator)),
  ]);
  return { as, members: { east } };
}

const complaintsOf = ({ logs }) =>
  logs.filter(({ level }) => level === 'warn' || level === 'error').map(({ msg }) => msg);

export function rights() {
  test.each([
    ...parents.map(([name, parent]) => [name, () => ({ parent })]),
    ['a read-only parent', () => ({ for: { readOnly: true } })],
  ])('the manifests grant all that is needed for %s', async (name, options) => {
    const world = await setUp(options());
    const children = world.sorts().filter((it) => !/read-only/.test(name) || world.canRefer(it));
    await world.start({}, await granted(world.define()));
    await world.create(children);
    const inventories = await world.inventories();
    expect(inventories).toHaveLength(1);
    await replace(world.parent, { spec: { children: children.slice(1) } });
    await world.expectSteady();
    await world.deleteParent('Orphan');
    expect(await existing([...inventories, ...children])).toEqual(namesOf(children.slice(1)));
    expect(complaintsOf(world.operator)).toEqual([]);
  });

  test('an operator that is confined to namespaces needs no more', async () => {
    const world = await setUp();
    const controller = {
      for: { ...world.define().controllers[0].for, namespaces: [world.home] },
      uses: [{ kind: ConfigMap, namespaces: [world.home, world.far] }],
    };
    const children = world.sorts().filter(({ kind }) => kind === 'ConfigMap');

    // A parent outside those namespaces, which the operator may not read, has a child inside.
    const outsider = { ...world.parent, namespace: world.far };
    const theirs = { ...children[0], name: 'theirs' };
    await world.start();
    await world.create([theirs], outsider);

    await world.start(controller, await granted(world.define(controller)));
    await world.create(children);
    expect(await world.inventories()).toHaveLength(1);
    await world.expectSteady();
    await world.want([...children, { ...theirs, options: { adopt: true } }]);
    expect(world.failure()).toContain(`belongs to App.example.com/${world.far}/${world.id}`);
    await world.deleteParent('Foreground');
    expect(await existing([...children, theirs])).toEqual(['theirs']);
  });

  test('without the right to inventories it says so once, works, and is silent', async () => {
    const world = await setUp();
    const children = world.sorts();
    const operator = await world.start({}, await granted(world.define(), 'podtemplates'));
    await world.create(children);
    await world.create(world.sorts('b'), { ...world.parent, name: 'second' });
    await world.want(children.slice(0, -2));
    expect(await existing(children)).toEqual(namesOf(children.slice(0, -2)));
    expect(complaintsOf(operator)).toEqual([expect.stringMatching(/grant .* on podtemplates/)]);

    const before = operator.requests.length;
    await operator.advance(24 * 3600_000);
    expect(writesAmong(operator.requests.slice(before))).toEqual([]);
    await world.expectSteady();
    await replace(world.parent);
    await world.settled();
    await world.deleteParent();
    await expectGone(children);

    await world.create(children);
    await world.deleteParent('Orphan');
    expect(await existing(children)).toEqual(namesOf(children));
  });

  test('the record moves to an inventory once that is allowed', async () => {
    const world = await setUp({ uses: 'dynamic' });
    const children = world.sorts().filter(world.canRefer);
    const faults = (it) => it.fail(({ kind }) => kind === 'PodTemplate', { code: 403, times: 99 });
    await world.start({}, { faults });
    await world.create(children);
    expect(await world.inventories()).toEqual([]);
    await world.stop();
    await world.want(children.slice(1));
    await world.start();
    expect(await existing(children)).toEqual(namesOf(children.slice(1)));
    expect(await world.inventories()).toHaveLength(1);
    expect((await read(world.parent)).metadata.annotations).toBeUndefined();
  });

  test.each([1, 0])(
    'an inventory that can be read and not changed is not fought over, with %i children left',
    async (left) => {
      const world = await setUp();
      const children = world.sorts();
      const operator = await world.start();
      await world.create(children);
      operator.faults.fail((it) => isWrite(it) && it.kind === 'PodTemplate', {
        code: 403,
        times: Infinity,
      });
      await world.want(children.slice(0, left));
      expect(await existing(children)).toEqual(namesOf(children.slice(0, left)));
      const before = operator.requests.length;
      await patch(world.parent, { spec: { note: 'changed' } });
      await world.settled();
      expect(writesAmong(operator.requests.slice(before))).toEqual([]);
      await world.deleteParent();
      await expectGone(children);
    },
  );

  const dropped = { uses: [ConfigMap] };
  const isDropped = ({ kind }) => kind !== 'ConfigMap';

  /** Runs a release with every kind, and leaves the parent wanting only ConfigMaps. */
  async function beforeDrop(options?) {
    const world = await setUp(options);
    const remote = { ...world.sorts('b').at(-1), kind: 'Secret' };
    const children = [...world.sorts(), remote];
    await world.start();
    await world.create(children);
    await world.stop();
    await world.want(children.filter((it) => !isDropped(it)));
    return { world, children, old: children.filter(isDropped) };
  }

  test('a kind that has left uses is pruned where the rights allow', async () => {
    const { world, children, old } = await beforeDrop();
    await world.start(dropped);
    expect(await existing(old)).toEqual([]);
    expect(await existing(children)).toHaveLength(3);
    await world.expectSteady();
  });

  test('where they do not, an Event names the children, and granting them works', async () => {
    const { world, old } = await beforeDrop();
    await world.start(dropped, await granted(world.define(dropped)));
    const reported = (await world.events('ChildrenAbandoned')).join('\n');
    for (const { name } of old) expect(reported).toContain(name);
    expect(reported).toContain('grant list and delete on secrets and restart the operator');
    await world.expectSteady();
    expect(await existing(old)).toEqual(namesOf(old));
    await world.start(dropped);
    expect(await existing(old)).toEqual([]);
  });

  test.each([
    ['Background', [ConfigMap]],
    ['Foreground', [ConfigMap]],
    ['Background', []],
  ])('they do not block a %s deletion, with uses %#', async (policy, uses) => {
    const { world, old } = await beforeDrop({ prune: false });
    if (uses.length === 0) await world.want([]);
    const operator = await world.start({ uses }, await granted(world.define({ uses })));
    await world.deleteParent(policy);
    const left = old.filter((it) => !world.canRefer(it));
    await expect.poll(() => existing(old)).toEqual(namesOf(left));
    const reported = (await world.events('ChildrenAbandoned')).join('\n');
    // A controller that writes nothing has no right to the inventory, which holds the names.
    for (const { name, kind } of left) expect(reported).toContain(uses.length > 0 ? name : kind);
    expect(complaintsOf(operator).join()).not.toContain('podtemplates');
  });
}
