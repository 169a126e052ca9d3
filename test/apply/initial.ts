import { randomUUID } from 'node:crypto';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { Parent, workload, world } from './world.js';

const keys = (...names: string[]) => ({ initial: names.map((name) => `/data/${name}`) });
const containers = '/spec/template/spec/containers';
const containersOf = ({ spec }) => spec.template.spec.containers;

export function initialFields() {
  test.each([{}, { owner: false }])(
    "a later release's key is set once, and a removed one stays away, with %j",
    async (options) => {
      const { applier } = await world();
      const first = { data: { a: '1', b: '1' } };
      const operator = await applier(ConfigMap, first, { ...options, ...keys('a', 'b') });
      await operator.edit({ data: { a: 'edited', b: null } });
      const next = { ...options, ...keys('a', 'b', 'c') };
      await operator.state({ data: { a: '2', b: '2', c: '2' } }, next);
      expect((await operator.child()).data).toEqual({ a: 'edited', c: '2' });

      await operator.state({ data: { a: '3', b: '3', c: '3', d: '3' } }, next);
      expect((await operator.child()).data).toEqual({ a: 'edited', c: '2', d: '3' });

      await operator.edit({ data: { c: null } });
      operator.sent();
      await operator.restart();
      expect(operator.sent()).toEqual([]);
      await operator.state({ data: { a: '4', b: '4', c: '4', d: '4' } }, next);
      expect((await operator.child()).data).toEqual({ a: 'edited', d: '4' });
    },
  );

  test('a removed key stays away, and a set one stays, after a rename', async () => {
    const { applier } = await world();
    const before = await applier(ConfigMap, { data: { a: '1', b: '1' } }, keys('a', 'b'));
    await before.edit({ data: { b: null } });
    await before.stop();
    const renamed = { name: 'renamed', formerNames: ['test'] };
    const object = { data: { a: '2', b: '2', c: '2' } };
    const after = await applier(ConfigMap, object, keys('a', 'b', 'c'), renamed);
    expect(await after.errors()).toEqual([]);
    expect((await after.child()).data).toEqual({ a: '1', c: '2' });
  });

  test.each([
    ['replaces a default', undefined, 3],
    ["leaves another writer's value", 7, 7],
  ])('a new initial field %s', async (_name, theirs, replicas) => {
    const { applier } = await world();
    const operator = await applier(Deployment, workload());
    if (theirs) await operator.edit({ spec: { replicas: theirs } });
    await operator.state(workload({}, { replicas: 3 }), { initial: ['/spec/replicas'] });
    expect((await operator.child()).spec.replicas).toBe(replicas);
  });

  test('a list position means the stated item, wherever others have moved it', async () => {
    const { applier } = await world();
    const operator = await applier(Deployment, workload(), { initial: [`${containers}/0/image`] });
    const sidecar = { name: 'sidecar', image: 'sidecar:1' };
    await operator.edit([{ op: 'add', path: `${containers}/0`, value: sidecar }]);
    await operator.state(workload({}, { replicas: 2 }, { image: 'app:2' }));
    expect(await operator.errors()).toEqual([]);
    expect(containersOf(await operator.child())).toMatchObject([sidecar, { image: 'app:1' }]);

    await operator.edit([{ op: 'remove', path: `${containers}/1` }]);
    expect(await operator.errors()).toEqual([]);
    expect(containersOf(await operator.child())).toMatchObject([sidecar, { image: 'app:2' }]);
  });

  test('a release that moves a list item sets only the new one', async () => {
    const { applier } = await world();
    const env = (...names) =>
      workload({}, {}, { env: names.map((name) => ({ name, value: name })) });
    const at = (...all) => ({ initial: all.map((it) => `${containers}/0/env/${it}/value`) });
    const operator = await applier(Deployment, env('A'), at(0));
    await operator.edit([{ op: 'remove', path: `${containers}/0/env/0/value` }]);
    await operator.state(env('B', 'A'), at(0, 1));
    const [app] = containersOf(await operator.child());
    expect(app.env).toEqual([{ name: 'B', value: 'B' }, { name: 'A' }]);
  });

  test('an edit of a field in an atomic map or list stays', async () => {
    const { applier } = await world();
    const spec = { selector: { app: 'shop', colour: 'blue' }, ports: [{ port: 80 }] };
    const service = await applier(Service, { spec }, { initial: ['/spec/selector/colour'] });
    await service.edit({ spec: { selector: { colour: 'green' } } });
    await service.state({ spec: { ...spec, ports: [{ port: 81 }] } });
    expect((await service.child()).spec.selector).toEqual({ app: 'shop', colour: 'green' });
    await service.stop();

    const path = '/spec/template/spec/tolerations/0/value';
    const object = workload({ tolerations: [{ key: 'pool', value: 'a' }] });
    const deployment = await applier(Deployment, object, { initial: [path] });
    await deployment.edit([{ op: 'replace', path, value: 'b' }]);
    const { tolerations } = (await deployment.child()).spec.template.spec;
    expect(tolerations).toEqual([{ key: 'pool', value: 'b' }]);
  });

  test('adoption keeps the values that the object has, and sets the others', async () => {
    const { applier, client } = await world();
    await client.create(ConfigMap, { metadata: { name: 'child' }, data: { a: 'theirs' } });
    const options = { adopt: true, ...keys('a', 'b') };
    const operator = await applier(ConfigMap, { data: { a: '1', b: '1' } }, options);
    expect((await operator.child()).data).toEqual({ a: 'theirs', b: '1' });
  });

  test("a Secret's generated value is never generated again", async () => {
    const { client, start } = await world();
    await client.create(Parent, { metadata: { name: 'parent' }, spec: { names: ['a'] } });
    const operator = await start([Secret], async ({ spec }, ctx) => {
      const generated = spec.names.map((name) => [name, randomUUID()]);
      const stringData = { user: spec.user ?? 'ada', ...Object.fromEntries(generated) };
      const initial = spec.names.map((name) => `/stringData/${name}`);
      await ctx.apply(Secret, { metadata: { name: 'child' }, stringData }, { initial });
    });
    const secret = async () => {
      await operator.settled();
      return (await client.get(Secret, 'child'))!;
    };
    const { a } = (await secret()).data!;
    await client.patch(Parent, 'parent', { spec: { names: ['a', 'b'] } });
    const { b } = (await secret()).data!;
    expect(b).toBeDefined();

    for (const [user, disturb] of Object.entries({
      restart: () => operator.restart(),
      untracked: () => client.patch(Secret, 'child', { metadata: { managedFields: [{}] } }),
      unannotated: () => client.patch(Secret, 'child', { metadata: { annotations: null } }),
    })) {
      await disturb();
      await client.patch(Parent, 'parent', { spec: { user } });
      expect((await secret()).data).toEqual({ a, b, user: btoa(user) });
    }
  });

  test.each([
    ['/spec/replica', 'matches nothing in Deployment'],
    [`${containers}/1/image`, 'matches nothing in Deployment'],
    [`${containers}/0`, 'is a list item of Deployment'],
    ['spec.replicas', 'is not a JSON pointer'],
  ])('the pointer %s is an error', async (pointer, message) => {
    const { applier } = await world();
    const object = workload({}, { replicas: 1 });
    const operator = await applier(Deployment, object, { initial: [pointer] });
    expect(await operator.errors()).toEqual([expect.stringContaining(`"${pointer}" ${message}`)]);
    expect(operator.sent()).toEqual([]);
  });
}
