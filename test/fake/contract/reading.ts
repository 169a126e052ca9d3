import { expect, test } from 'vitest';

const names = ({ body }) => body.items.map(({ metadata }) => metadata.name);
const metadataOnly = (as) => ({ accept: `application/json;as=${as};g=meta.k8s.io;v=v1` });

export function reading(site) {
  const make = (name, labels?) =>
    site.api.post(site.at('configmaps'), { metadata: { name, labels }, data: { a: '1' } });

  test('tells a missing object from an unknown kind', async () => {
    const { api, at } = site;
    expect((await api.get(at('configmaps/none'))).body).toMatchObject({
      code: 404,
      message: 'configmaps "none" not found',
      details: { name: 'none', kind: 'configmaps' },
    });
    expect((await api.get(at('nothings/none'))).body.details).toEqual({});
    for (const root of ['/apis/example.com/v1', '/apis/nowhere.example/v1']) {
      expect(await api.get(at('nothings/none', root))).toMatchObject({
        code: 404,
        body: '404 page not found\n',
      });
    }
  });

  test('answers probes and gives its version', async () => {
    expect((await site.api.get('/healthz')).body).toBe('ok');
    expect((await site.api.get('/readyz')).body).toBe('ok');
    expect((await site.api.get('/version')).body.major).toBe('1');
  });

  test('pages through the objects of one moment', async () => {
    const { api, at } = site;
    for (const name of ['d', 'a', 'c', 'b']) await make(name);
    const first = await api.get(at('configmaps?limit=2'));
    await api.delete(at('configmaps/c'));
    await make('e');
    const second = await api.get(at(`configmaps?limit=2&continue=${first.body.metadata.continue}`));
    const { resourceVersion } = first.body.metadata;
    expect([names(first), names(second)]).toEqual([
      ['a', 'b'],
      ['c', 'd'],
    ]);
    expect(first.body.metadata.remainingItemCount).toBe(2);
    expect(second.body.metadata).toEqual({ resourceVersion });
    const exact = await api.get(
      at(`configmaps?resourceVersion=${resourceVersion}&resourceVersionMatch=Exact`),
    );
    expect(names(exact)).toEqual(['a', 'b', 'c', 'd']);
  });

  test.each([
    ['continue=x', 400],
    ['fieldSelector=data.a=1', 400],
    ['resourceVersion=x', 400],
    ['limit=x', 400],
    ['resourceVersionMatch=Exact', 422],
    ['watch=true&resourceVersionMatch=NotOlderThan', 422],
  ])('refuses a list with %s', async (query, code) => {
    expect((await site.api.get(site.at(`configmaps?${query}`))).code).toBe(code);
  });

  test('refuses a list from the future', async () => {
    const { code, headers, body } = await site.api.get(
      site.at('configmaps?resourceVersion=99999999'),
    );
    expect([code, headers['retry-after'], body.details.causes[0].reason]).toEqual([
      504,
      '1',
      'ResourceVersionTooLarge',
    ]);
  });

  test('replays a watch from a version, and shows objects entering and leaving a selector', async () => {
    const { api, at } = site;
    const from = (await make('a')).body.metadata.resourceVersion;
    await api.patch(at('configmaps/a'), { metadata: { labels: { on: 'yes' } } });
    const watch = await api.watch(at(`configmaps?resourceVersion=${from}&labelSelector=on`));
    const left = await api.patch(at('configmaps/a'), { metadata: { labels: null } });
    expect(await watch.next()).toMatchObject({ type: 'ADDED' });
    expect(await watch.next()).toMatchObject({
      type: 'DELETED',
      object: {
        metadata: { labels: { on: 'yes' }, resourceVersion: left.body.metadata.resourceVersion },
      },
    });
  });

  test('starts a watch with the present objects, and ends it with a bookmark', async () => {
    await make('a');
    const watchToEnd = async () => {
      const watch = await site.api.watch(
        site.at('configmaps?resourceVersion=0&allowWatchBookmarks=true&timeoutSeconds=3'),
      );
      await site.api.post('/api/v1/namespaces/default/configmaps', {
        metadata: { generateName: 'elsewhere-' },
      });
      const events = [];
      for (let event; (event = await watch.next());) events.push(event);
      return [events[0].object.metadata.name, events.at(-1)];
    };
    // A real server does not promise a bookmark on every watch.
    const metadata = { resourceVersion: expect.any(String) };
    await expect
      .poll(watchToEnd)
      .toEqual([
        'a',
        { type: 'BOOKMARK', object: { apiVersion: 'v1', kind: 'ConfigMap', metadata } },
      ]);
  });

  test('lists and watches metadata alone', async () => {
    const { api, at } = site;
    const { metadata } = (await make('a')).body;
    const partial = { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata', metadata };
    expect(
      (await api.get(at('configmaps'), metadataOnly('PartialObjectMetadataList'))).body.items,
    ).toEqual([partial]);
    const watch = await api.watch(
      at('configmaps?resourceVersion=0'),
      metadataOnly('PartialObjectMetadata'),
    );
    expect(await watch.next()).toEqual({ type: 'ADDED', object: partial });
    expect((await api.get(at('configmaps'), metadataOnly('PartialObjectMetadata'))).code).toBe(406);
  });

  test('shows one Event in both of its groups', async () => {
    const { api, at, namespace } = site;
    const created = await api.post(at('events', '/apis/events.k8s.io/v1'), {
      metadata: { name: 'a' },
      regarding: { kind: 'Pod', namespace, name: 'web' },
      eventTime: '2020-01-02T03:04:05.000006Z',
      type: 'Normal',
      action: 'See',
      reason: 'Seen',
      note: 'hello',
      reportingController: 'example.com/a',
      reportingInstance: 'a',
    });
    expect(created.code).toBe(201);
    expect(
      (await api.get(at('events?fieldSelector=involvedObject.name=web'))).body.items,
    ).toMatchObject([
      { message: 'hello', reportingComponent: 'example.com/a', firstTimestamp: null },
    ]);
    const change = async (patch) =>
      (await api.patch(at('events/a', '/apis/events.k8s.io/v1'), patch)).code;
    const series = { count: 2, lastObservedTime: '2020-01-02T03:04:06.000000Z' };
    expect([
      await change({ series }),
      await change({ series: { count: 1 } }),
      await change({ note: 'other' }),
    ]).toEqual([200, 422, 422]);
    const misplaced = await api.post(at('events'), {
      metadata: { name: 'b' },
      involvedObject: { name: 'x' },
    });
    expect(misplaced.body.details.causes[0].field).toBe('involvedObject.namespace');
  });
}
