import { expect, test } from 'vitest';

export function writing(site) {
  const apply = (manager, metadata, data, query = '') =>
    site.api.patch(
      site.at(`configmaps/a?fieldManager=${manager}${query}`),
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', ...metadata }, data },
      'apply',
    );
  const owners = ({ body }) =>
    Object.fromEntries(
      body.metadata.managedFields.map(({ manager, fieldsV1 }) => [manager, fieldsV1]),
    );

  test('an apply with version 1 creates, and never updates', async () => {
    expect((await apply('one', { resourceVersion: '1' }, { a: '1' })).code).toBe(201);
    expect((await apply('one', { resourceVersion: '1' }, { a: '2' })).body.reason).toBe('Conflict');
  });

  test.each([
    ['ConfigMap', 'data', 200],
    ['ConfigMap', 'binaryData', 422],
    ['Secret', 'data', 422],
  ])(
    'an empty map for the absent %s.%s of an immutable object gets %i',
    async (kind, part, code) => {
      const { api, at } = site;
      const collection = at(`${kind.toLowerCase()}s`);
      const path = `${collection}/a?fieldManager=one`;
      const object = { apiVersion: 'v1', kind, metadata: { name: 'a' }, immutable: true };
      const withEmpty = { ...object, [part]: {} };
      expect((await api.post(collection, withEmpty)).code).toBe(201);
      const replies = {
        put: await api.put(path, withEmpty),
        merge: await api.patch(path, { [part]: {} }),
        strategic: await api.patch(path, { [part]: {} }, 'strategic'),
        json: await api.patch(path, [{ op: 'add', path: `/${part}`, value: {} }], 'json'),
        apply: await api.patch(path, withEmpty, 'apply'),
      };
      for (const [verb, reply] of Object.entries(replies)) {
        expect(reply.code, verb).toBe(code);
        expect(reply.body.details?.causes[0].field, verb).toBe(code === 422 ? part : undefined);
      }
      expect((await api.put(path, object)).code).toBe(200);
      expect((await api.patch(path, { metadata: { labels: { a: 'b' } } })).code).toBe(200);
    },
  );

  test('an apply with a UID never creates, and never touches another object', async () => {
    expect((await apply('one', { uid: 'gone' })).body.reason).toBe('Conflict');
    const { uid } = (await apply('one', {})).body.metadata;
    expect((await apply('one', { uid })).code).toBe(200);
    expect((await apply('one', { uid: 'gone' })).body.details.causes[0].field).toBe('metadata.uid');
  });

  test('ownership is shared, contested, forced, and moved by an update', async () => {
    await apply('one', {}, { a: '1', b: '1' });
    await apply('two', {}, { a: '1' });
    expect((await apply('two', {}, { a: '2' })).body).toMatchObject({
      code: 409,
      message: 'Apply failed with 1 conflict: conflict with "one": .data.a',
    });
    await apply('two', {}, { a: '2' }, '&force=true');
    expect(owners(await site.api.patch(site.at('configmaps/a'), { data: { b: '2' } }))).toEqual({
      two: { 'f:data': { 'f:a': {} } },
      tester: { 'f:data': { 'f:b': {} } },
    });
    expect((await apply('two', {})).body.data).toEqual({ b: '2' });
  });

  test('a patch of managedFields hands fields over', async () => {
    const { body } = await site.api.post(site.at('configmaps'), {
      metadata: { name: 'a' },
      data: { a: '1', b: '1' },
    });
    const value = body.metadata.managedFields.map((entry) => ({
      ...entry,
      manager: 'heir',
      operation: 'Apply',
    }));
    await site.api.patch(
      site.at('configmaps/a'),
      [{ op: 'replace', path: '/metadata/managedFields', value }],
      'json',
    );
    expect((await apply('heir', {}, { a: '1' })).body.data).toEqual({ a: '1' });
  });

  test.each([
    ['a default', { spec: {} }, false],
    ['a status, which is ignored', { spec: {}, status: { phase: 'Up' } }, false],
    [
      'empty labels, which are stored but never read',
      { metadata: { name: 'a', labels: {} }, spec: {} },
      true,
    ],
  ])('an apply with %s, repeated later', async (_, content, moves) => {
    const path = site.at('widgets/a?fieldManager=one', '/apis/example.com/v1');
    const widget = {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: 'a' },
      ...content,
    };
    await site.api.patch(path, widget, 'apply');
    const time = '2020-01-01T00:00:00Z';
    const backdate = [
      { op: 'replace', path: '/metadata/managedFields/0/time', value: time },
      { op: 'add', path: '/spec/color', value: 'red' },
    ];
    const before = (await site.api.patch(path, backdate, 'json')).body.metadata;
    const after = (await site.api.patch(path, widget, 'apply')).body.metadata;
    expect([
      after.resourceVersion !== before.resourceVersion,
      after.managedFields[0].time !== time,
    ]).toEqual([moves, moves]);
  });

  test('keeps at most ten updaters', async () => {
    let reply = await apply('one', { labels: { a: '1' } });
    for (const key of 'abcdefghijkl') {
      reply = await site.api.patch(site.at(`configmaps/a?fieldManager=${key}`), {
        data: { [key]: '1' },
      });
    }
    expect(Object.keys(owners(reply))).toHaveLength(11);
    expect(Object.keys(owners(reply)['ancient-changes']['f:data'])).toEqual([
      '.',
      'f:a',
      'f:b',
      'f:c',
    ]);
  });

  test('a patch of status honours a version and ignores a UID', async () => {
    const path = site.at('widgets', '/apis/example.com/v1');
    const widget = {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: 'a' },
      spec: {},
    };
    const { resourceVersion } = (await site.api.post(path, widget)).body.metadata;
    const write = (metadata, phase) =>
      site.api.patch(`${path}/a/status`, { metadata, status: { phase } });
    expect((await write({ resourceVersion }, 'Up')).body).toMatchObject({
      metadata: { generation: 1 },
      status: { phase: 'Up' },
    });
    expect((await write({ resourceVersion }, 'Down')).code).toBe(409);
    expect((await write({ uid: 'other' }, 'Down')).code).toBe(200);
  });

  test('of two writers of one version, one wins', async () => {
    const path = site.at('leases', '/apis/coordination.k8s.io/v1');
    const { metadata } = (await site.api.post(path, { metadata: { name: 'a' } })).body;
    const replies = await Promise.all(
      ['x', 'y'].map((holderIdentity) =>
        site.api.put(`${path}/a`, { metadata, spec: { holderIdentity } }),
      ),
    );
    expect(new Set(replies.map(({ code }) => code))).toEqual(new Set([200, 409]));
    const coarse = { metadata: { name: 'b' }, spec: { renewTime: '2020-01-02T03:04:05.678Z' } };
    expect((await site.api.post(path, coarse)).code).toBe(400);
  });

  test('reads YAML, and keeps keys that JavaScript objects have of their own', async () => {
    const body = 'metadata:\r\n  name: a\r\ndata:\r\n  __proto__: one\r\n  constructor: two\r\n';
    await site.api.send('POST', site.at('configmaps'), body, {
      'content-type': 'application/yaml',
    });
    const patched = await site.api.patch(
      site.at('configmaps/a'),
      '{"data":{"__proto__":"three"}}',
      'strategic',
    );
    expect(Object.entries(patched.body.data)).toEqual([
      ['__proto__', 'three'],
      ['constructor', 'two'],
    ]);
  });

  test.each([
    ['POST', 'configmaps', '{bad', 400],
    ['POST', 'configmaps', { metadata: { name: 'a' }, data: [] }, 400],
    ['POST', 'configmaps', { kind: 'Secret', metadata: { name: 'a' } }, 400],
    ['POST', 'configmaps', { metadata: { name: 'a', resourceVersion: '5' } }, 500],
    ['POST', 'configmaps?dryRun=Some', { metadata: { name: 'a' } }, 422],
    ['POST', 'secrets', { metadata: { name: 'a' }, data: { a: 'not base64' } }, 400],
    ['POST', 'secrets', { metadata: { name: 'a' }, type: 'kubernetes.io/tls' }, 422],
    ['PUT', 'configmaps/a', { metadata: { name: 'b' } }, 400],
    ['PUT', 'configmaps', {}, 405],
    ['PATCH', 'configmaps/a', {}, 415],
  ])('refuses %s %s %j', async (method, path, body, code) => {
    expect((await site.api.send(method, site.at(path), body)).code).toBe(code);
  });

  test('refuses an object that is too large', async () => {
    const data = { a: 'x'.repeat(1024 * 1024 + 1) };
    const { body } = await site.api.post(site.at('configmaps'), { metadata: { name: 'a' }, data });
    expect(body.details.causes).toMatchObject([{ reason: 'FieldValueTooLong' }]);
  });
}
