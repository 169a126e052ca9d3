import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { Part, world } from './world.js';

const teamsOf = ({ data }: ConfigMap) => data!.teams!.split(',');
const said = (operator) => operator.logged('error').map(({ msg }) => msg);

export function callbacks() {
  test('an index that throws fails its lists, and no child is pruned', async () => {
    const { add, put, names, namespace, start } = await world();
    await Promise.all([put('source', { teams: 'red,blue' }), add('red'), add('blue')]);
    const copier = (team) => ({
      uses: [{ kind: ConfigMap, namespaces: [namespace], indexes: { team } }, Part],
      prune: true,
      async reconcile({ metadata: { name } }, ctx) {
        for (const it of await ctx.list(ConfigMap, { namespace, index: { team: name } }))
          await ctx.apply(Part, { metadata: { name: `${name}-${it.metadata.name}` } });
      },
    });
    const first = await start(copier(teamsOf));
    await first.settled();
    await first.stop();

    const next = await start(copier(({ data }) => data.teams.spilt(',')));
    const cause = `the index "team" failed for ConfigMap ${namespace}/source in https://`;
    expect(await next.errors()).toEqual(Array(2).fill(expect.stringContaining(cause)));
    expect(await names(Part)).toEqual(['blue-source', 'red-source']);
    expect(said(next)).toEqual([expect.stringContaining('spilt is not a function')]);
  });

  test('a list by several values of an index has each object once, and any of them wakes it', async () => {
    const { add, put, names, namespace, start } = await world();
    await Promise.all([
      put('both', { teams: 'red,blue' }),
      put('other', { teams: 'green' }),
      add('a'),
    ]);
    const operator = await start({
      uses: [{ kind: ConfigMap, namespaces: [namespace], indexes: { team: teamsOf } }, Part],
      async reconcile(_, ctx) {
        const found = await ctx.list(ConfigMap, { namespace, index: { team: ['red', 'blue'] } });
        await ctx.apply(Part, {
          metadata: { name: found.map((it) => it.metadata.name).join('-') },
        });
      },
    });
    await operator.settled();
    await put('late', { teams: 'blue' });
    await operator.settled();
    expect(await names(Part)).toEqual(['both', 'both-late']);
  });

  test('a run that catches the failure of an index prunes nothing, and a later object is named too', async () => {
    const { add, put, client, names, namespace, start } = await world();
    await Promise.all([put('source', { teams: 'red' }), add('red')]);
    const operator = await start({
      uses: [{ kind: ConfigMap, namespaces: [namespace], indexes: { team: teamsOf } }, Part],
      prune: true,
      async reconcile(_, ctx) {
        const sources = await ctx
          .list(ConfigMap, { namespace, index: { team: 'red' } })
          .catch(() => []);
        for (const {
          metadata: { name },
        } of sources)
          await ctx.apply(Part, { metadata: { name } });
      },
    });
    await operator.settled();
    for (const name of ['first', 'second']) {
      await put(name);
      expect(await operator.errors()).toHaveLength(1);
      expect(await names(Part)).toEqual(['source']);
      expect(JSON.stringify(operator.logged('error').at(-1))).toContain(`${namespace}/${name}`);
      await client.delete(ConfigMap, name);
      await operator.settled();
    }
  });

  test('one odd object fails only the lists that might hold it, until it is mended', async () => {
    const { add, put, namespace, start, takeRuns } = await world();
    await Promise.all([put('good', { teams: 'red' }, { tier: 'a' }), add('all'), add('narrow')]);
    const seen = {};
    const operator = await start({
      // `wakeOn` must hide neither the failure nor its end.
      uses: [{ kind: ConfigMap, indexes: { team: teamsOf }, wakeOn: () => false }],
      async reconcile({ metadata: { name } }, ctx) {
        const labels = name === 'narrow' ? { tier: 'a' } : undefined;
        const found = await ctx.list(ConfigMap, { namespace, labels, index: { team: 'red' } });
        seen[name] = found.map(({ metadata }) => metadata.name);
      },
    });
    await put('odd', { teams: 'red' });
    await operator.settled();
    takeRuns();
    await put('odd');
    expect(await operator.errors()).toEqual([expect.stringContaining(`${namespace}/odd`)]);
    expect(takeRuns()).toEqual(['all']);
    await put('odd', { teams: 'red' });
    expect(await operator.errors()).toEqual([]);
    expect(seen).toEqual({ all: ['good', 'odd'], narrow: ['good'] });
  });

  test.each([
    ['a number', () => [80]],
    ['a promise', async () => ['red']],
  ])('an index that returns %s fails its lists', async (_what, team) => {
    const { add, put, namespace, start } = await world();
    await Promise.all([put('source'), add('a')]);
    const operator = await start({
      uses: [{ kind: ConfigMap, indexes: { team } as never }],
      reconcile: (_, ctx) => ctx.list(ConfigMap, { namespace, index: { team: 'red' } }),
    });
    expect(await operator.errors()).toEqual([expect.stringContaining('an array of strings')]);
  });

  test.each([
    ['an index', { index: { team: 'red' } }],
    ['a field', { fields: { 'data.teams': 'red' } }],
  ])('a transform that throws fails a list by %s of what it would keep', async (_by, selection) => {
    const { add, put, namespace, start } = await world();
    await Promise.all([put('good', { teams: 'red' }), put('odd'), add('a')]);
    const operator = await start({
      uses: [
        {
          kind: ConfigMap,
          namespaces: [namespace],
          transform: ({ data }: ConfigMap) => ({ data: { teams: data!.teams } }),
          indexes: { team: ({ data }: ConfigMap) => data?.teams?.split(',') ?? [] },
        },
      ],
      reconcile: (_, ctx) => ctx.list(ConfigMap, { namespace, ...selection }),
    });
    const cause = `the transform failed for ConfigMap ${namespace}/odd`;
    expect(await operator.errors()).toEqual([expect.stringContaining(cause)]);
    expect(said(operator)).toEqual([expect.stringContaining(cause)]);
  });

  test('`where`, `wakeOn` and `keys` that keep throwing are each logged once', async () => {
    const { add, put, namespace, start, takeRuns } = await world();
    await Promise.all([put('read'), add('reader'), add('odd-1'), add('odd-2')]);
    const fail = (message) => {
      throw new Error(message);
    };
    const within = { kind: ConfigMap, namespaces: [namespace] };
    const operator = await start({
      for: { where: ({ metadata }) => metadata.name === 'reader' || fail('bad where') },
      uses: [{ ...within, wakeOn: () => fail('bad wakeOn') }],
      watches: [{ ...within, keys: () => fail('bad keys') }],
      reconcile: (_, ctx) => ctx.get(ConfigMap, 'read'),
    });
    expect(await operator.errors()).toEqual(Array(2).fill(expect.stringContaining('bad where')));
    takeRuns();
    for (const version of ['1', '2']) {
      await put('read', { version });
      await operator.errors();
      expect(takeRuns()).toEqual(['reader']);
    }
    // The second odd object's run says why it failed, in a line of its own.
    const causes = said(operator).flatMap((msg) => /bad \w+/.exec(msg) ?? []);
    expect(causes.sort()).toEqual(['bad keys', 'bad wakeOn', 'bad where']);
  });

  test('a callback that quotes a Secret leaks nothing', async () => {
    const { add, client, namespace, start } = await world();
    await add('a');
    await client.create(Secret, { metadata: { name: 'db' }, stringData: { json: 'hunter2-pass' } });
    const parse = ({ data }: Secret) => JSON.parse(atob(data!.json!));
    const operator = await start(
      {
        uses: [{ kind: Secret, namespaces: [namespace], indexes: { host: parse } }],
        reconcile: (_, ctx) => ctx.list(Secret, { namespace, index: { host: 'x' } }),
      },
      { logLevel: 'debug' },
    );
    expect(await operator.errors()).toEqual([expect.stringContaining('[redacted]')]);
    expect(JSON.stringify([operator.logs, await operator.errors()])).not.toContain('hunter2');
  });

  test('an index goes with its last reader', async () => {
    const { add, edit, put, namespace, start } = await world();
    await Promise.all([add('a', { lists: true }), add('b', { lists: true })]);
    const indexed = new Set();
    const team = ({ metadata }: ConfigMap) => (indexed.add(metadata.name), []);
    const operator = await start({
      uses: [{ kind: ConfigMap, namespaces: [namespace], indexes: { team } }],
      async reconcile({ spec }, ctx) {
        if (spec.lists) await ctx.list(ConfigMap, { namespace, index: { team: 'red' } });
      },
    });
    await operator.settled();
    for (const name of ['a', 'b']) {
      await edit(name, { lists: false });
      await operator.settled();
      await put(`after-${name}`);
      await operator.settled();
    }
    expect([...indexed]).toEqual(['after-a']);
  });

  test.each([
    [
      'a write',
      (live) => live.create(ConfigMap, { metadata: { name: 'taken' } }),
      'already exists',
    ],
    ['a read', (live) => live.request('/no/such/path'), '/no/such/path'],
    ['a mistake', (live) => live.request('no-slash'), 'must start with'],
  ])(
    'a failed call of `ctx.live` that nothing awaited fails the run: %s',
    async (_, call, cause) => {
      const { add, put, start } = await world();
      await Promise.all([put('taken'), add('forgets'), add('catches')]);
      const operator = await start({
        reconcile({ metadata: { name } }, ctx) {
          const calling = call(ctx.live);
          if (name === 'catches') return calling.catch(() => {});
        },
      });
      expect(await operator.errors()).toEqual([expect.stringContaining(cause)]);
      expect(operator.logged('error')).toMatchObject([{ name: 'forgets' }]);
    },
  );
}
