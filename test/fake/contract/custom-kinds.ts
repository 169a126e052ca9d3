import { installCrds } from 'kubeloop/testing';
import { expect, test } from 'vitest';
import { crdOf, versionOf } from '../support/widget.js';

const crds = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const text = { type: 'string' };

export function customKinds(site) {
  const at = (path, version = 'v1') => site.at(path, `/apis/example.com/${version}`);
  const object = (kind, name, rest) => ({
    apiVersion: 'example.com/v1',
    kind,
    metadata: { name },
    ...rest,
  });
  const causes = ({ body }) =>
    body.details.causes.map(({ field, reason }) => `${field} ${reason.slice(10)}`);

  test('a changed schema defaults and prunes reads, and forgives what is unchanged', async () => {
    const { api, cluster } = site;
    await installCrds(cluster.client, [
      crdOf('Gear', [versionOf('v1', { name: text, old: text })]),
    ]);
    await api.post(at('gears'), object('Gear', 'a', { name: 'long', old: 'x' }));
    const properties = { name: { ...text, maxLength: 2 }, size: { ...text, default: 'small' } };
    await installCrds(cluster.client, [
      crdOf('Gear', [versionOf('v1', properties), versionOf('v2', properties)]),
    ]);
    const { body } = await api.get(at('gears/a', 'v2'));
    expect([body.apiVersion, body.size, body.old]).toEqual(['example.com/v2', 'small', undefined]);
    expect((await api.patch(at('gears/a', 'v2'), { size: 'large' })).code).toBe(200);
    expect(causes(await api.patch(at('gears/a', 'v2'), { name: 'longer' }))).toEqual([
      'name TooLong',
    ]);
    expect((await cluster.client.kind({ group: 'example.com', kind: 'Gear' })).plural).toBe(
      'gears',
    );
  });

  test('checks each keyword of a schema', async () => {
    const number = { type: 'number' };
    const cases = [
      [{ ...number, multipleOf: 0.5 }, 1.5, 1.2],
      [{ ...number, minimum: 1, exclusiveMinimum: true }, 1.5, 1],
      [{ ...text, format: 'ipv4' }, '192.0.2.1', '192.0.2'],
      [{ ...text, format: 'date' }, '2020-02-29', '2021-02-29'],
      [{ ...text, format: 'byte' }, 'AQI=', 'AQI'],
      [{ ...text, pattern: '(?i)^[[:alpha:]]+\\z' }, 'aB', 'a1'],
      [{ ...text, maxLength: 1 }, '😀', 'ab'],
      [{ ...text, not: { enum: ['x'] } }, 'y', 'x'],
      [{ type: 'array', items: text, minItems: 1 }, ['a'], []],
      [
        { type: 'object', additionalProperties: text, maxProperties: 1 },
        { a: '' },
        { a: '', b: '' },
      ],
      [
        {
          type: 'object',
          properties: { a: text, b: text },
          oneOf: [{ required: ['a'] }, { required: ['b'] }],
        },
        { a: '' },
        { a: '', b: '' },
      ],
      [
        {
          type: 'object',
          'x-kubernetes-embedded-resource': true,
          'x-kubernetes-preserve-unknown-fields': true,
        },
        { apiVersion: 'v1', kind: 'Pod', spec: {} },
        { spec: {} },
      ],
    ];
    const column = (n) => Object.fromEntries(cases.map((row, i) => [`f${i}`, row[n]]));
    await installCrds(site.cluster.client, [crdOf('Bolt', [versionOf('v1', column(0))])]);
    expect((await site.api.post(at('bolts'), object('Bolt', 'a', column(1)))).body).toMatchObject(
      column(1),
    );
    const found = [];
    for (const [name, value] of Object.entries(column(2))) {
      found.push(
        causes(
          await site.api.patch(at('bolts/a'), [{ op: 'add', path: `/${name}`, value }], 'json'),
        )[0],
      );
    }
    expect(found).toEqual([
      'f0 Invalid',
      'f1 Invalid',
      'f2 TypeInvalid',
      'f3 TypeInvalid',
      'f4 TypeInvalid',
      'f5 Invalid',
      'f6 TooLong',
      '<nil> Invalid',
      'f8 Invalid',
      'f9 TooMany',
      '<nil> Invalid',
      'f11.apiVersion Required',
    ]);
  });

  test.each([
    ['no type', [versionOf('v1', { a: {} })]],
    ['no storage version', [versionOf('v2', {})]],
    ['a default that its schema refuses', [versionOf('v1', { a: { ...text, default: 1 } })]],
    ['an array without items', [versionOf('v1', { a: { type: 'array' } })]],
  ])('refuses a CRD with %s', async (_, versions) => {
    expect((await site.api.post(crds, crdOf('Flaw', versions))).body.reason).toBe('Invalid');
  });

  test('does not serve a CRD whose kind is taken', async () => {
    const twin = crdOf('Twin', [versionOf('v1', {})], {
      names: { kind: 'Widget', plural: 'twins', singular: 'twin', listKind: 'TwinList' },
    });
    await expect(installCrds(site.cluster.client, [twin])).rejects.toThrow(
      '"Widget" is already in use',
    );
    expect((await site.api.get(at('twins'))).code).toBe(404);
  });

  test('deleting a CRD deletes its objects first, and ends its watches', async () => {
    const { api } = site;
    await installCrds(site.cluster.client, [crdOf('Nut', [versionOf('v1', {})])]);
    const held = object('Nut', 'a', { metadata: { name: 'a', finalizers: ['example.com/hold'] } });
    const { resourceVersion } = (await api.post(at('nuts'), held)).body.metadata;
    const watch = await api.watch(at(`nuts?resourceVersion=${resourceVersion}`));
    await api.delete(`${crds}/nuts.example.com`);
    expect(await watch.next()).toMatchObject({ type: 'MODIFIED' });
    await expect.poll(async () => (await api.post(at('nuts'), object('Nut', 'a'))).code).toBe(403);
    await api.patch(at('nuts/a'), { metadata: { finalizers: null } });
    expect(await watch.next()).toMatchObject({ type: 'DELETED' });
    expect(await watch.next()).toBeUndefined();
    await expect.poll(async () => (await api.get(at('nuts'))).body).toBe('404 page not found\n');
  });
}
