import { ConfigMap, Node, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { freshNamespace } from '../../support/operators.js';
import { cluster, Widget, world } from './world.js';

const messageOf = (call: Promise<unknown>) =>
  call.then(
    () => 'no error',
    (error) => error.message,
  );
const nameOf = ({ metadata }) => metadata.name;

export function reading() {
  test('a read outside `namespaces` throws, and so does a write to a `readOnly` kind', async () => {
    const { add, namespace, start } = await world();
    let messages;
    await add('a');
    const operator = await start({
      uses: [{ kind: ConfigMap, namespaces: [namespace], readOnly: true }],
      async reconcile(_, ctx) {
        const calls = [
          ctx.get(ConfigMap, 'x'),
          ctx.get(ConfigMap, { namespace: 'default', name: 'x' }),
          ctx.list(ConfigMap),
          ctx.delete(ConfigMap, 'x'),
        ];
        messages = await Promise.all(calls.map(messageOf));
      },
    });
    await operator.settled();
    expect(messages).toEqual(
      [
        'no error',
        /in namespace default, but has declared it only for test-/,
        /in all namespaces/,
        /declared as readOnly/,
      ].map((it) => expect.stringMatching(it)),
    );
    expect(operator.sent('list', 'ConfigMap').map((it) => it.namespace)).toEqual([namespace]);
  });

  test('with `labels`, a miss by name is confirmed live, and a list must include those labels', async () => {
    const { add, put, namespace, start } = await world();
    await Promise.all([put('in', {}, { app: 'x', n: '1' }), put('out'), add('a')]);
    let seen;
    const operator = await start({
      uses: [{ kind: ConfigMap, labels: { app: 'x' } }],
      async reconcile(_, ctx) {
        const found = await Promise.all(
          ['in', 'out', 'none'].map(
            async (name) => (await ctx.get(ConfigMap, name))?.metadata.name,
          ),
        );
        const listed = await ctx.list(ConfigMap, { namespace, labels: 'app=x,n' });
        seen = [
          found,
          listed.map(nameOf),
          await messageOf(ctx.list(ConfigMap, { labels: 'n' })),
          await messageOf(ctx.apply(ConfigMap, { metadata: { name: 'new' } })),
        ];
      },
    });
    await operator.settled();
    expect(seen).toEqual([
      ['in', 'out', undefined],
      ['in'],
      expect.stringContaining('watches only "app=x"'),
      expect.stringContaining('give it those labels'),
    ]);
    expect(
      operator
        .sent('get', 'ConfigMap')
        .map(({ name }) => name!)
        .sort(),
    ).toEqual(['new', 'none', 'out']);
  });

  test("`cache: 'metadata'`, the default for Secrets, fetches the bodies that are read and keeps them while they have readers", async () => {
    const { add, edit, client, start } = await world();
    const secret = (name: string, text: string) =>
      client.apply(Secret, { metadata: { name }, stringData: { text } });
    await Promise.all([
      secret('x', 'one'),
      secret('y', 'other'),
      secret('unread', 'never'),
      add('a', { reads: 'x' }),
    ]);
    let text;
    const operator = await start({
      uses: [Secret],
      reconcile: async ({ spec }, ctx) =>
        (text = atob((await ctx.get(Secret, spec.reads as string))!.data!.text!)),
    });
    const after = async (change: Promise<unknown>) => (
      await change,
      await operator.settled(),
      [
        text,
        operator
          .sent('get', 'Secret')
          .map(({ name }) => name)
          .join(''),
      ]
    );
    expect(await after(operator.settled())).toEqual(['one', 'x']);
    expect(await after(edit('a', { n: 1 }))).toEqual(['one', 'x']);
    expect(await after(secret('x', 'two'))).toEqual(['two', 'xx']);
    expect(await after(edit('a', { reads: 'y' }))).toEqual(['other', 'xxy']);
    expect(await after(edit('a', { reads: 'x' }))).toEqual(['two', 'xxyx']);
  });

  test.each([3, 20])('a list of %i Secrets has their bodies', async (count) => {
    const { add, client, namespace, start } = await world();
    const names = Array.from({ length: count }, (_, n) => `s${100 + n}`);
    await Promise.all([
      add('a'),
      ...names.map((name) => client.create(Secret, { metadata: { name }, stringData: { name } })),
    ]);
    let texts;
    const operator = await start({
      uses: [Secret],
      reconcile: async (_, ctx) =>
        (texts = (await ctx.list(Secret, { namespace })).map(({ data }) => atob(data!.name!))),
    });
    await operator.settled();
    expect(texts).toEqual(names);
  });

  test('`ctx.list` with no namespace means all namespaces, and `ctx.live` is not tracked', async () => {
    const { add, put, client, namespace, start, takeRuns } = await world();
    const other = await freshNamespace(cluster.client);
    await Promise.all([
      put('here', {}, { of: namespace }),
      client.create(ConfigMap, {
        metadata: { namespace: other, name: 'there', labels: { of: namespace } },
      }),
      add('a'),
    ]);
    let seen;
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        await ctx.live.get(ConfigMap, 'untracked');
        seen = await ctx.list(ConfigMap, { labels: { of: namespace } });
      },
    });
    await operator.settled();
    await put('untracked');
    await operator.settled();
    expect([seen.map(nameOf).sort(), takeRuns()]).toEqual([['here', 'there'], ['a']]);
    expect([Object.isFrozen(seen[0].metadata.labels), 'managedFields' in seen[0].metadata]).toEqual(
      [true, false],
    );
  });

  test('indexes and field selectors select, and wake only their readers', async () => {
    const { add, put, namespace, start, takeRuns } = await world();
    await Promise.all([
      put('x', { to: 'index,other' }),
      put('y', { to: 'field' }),
      put('bare'),
      add('index'),
      add('field'),
    ]);
    const seen = {};
    const operator = await start({
      uses: [
        { kind: ConfigMap, indexes: { to: ({ data }: ConfigMap) => data?.to?.split(',') ?? [] } },
      ],
      async reconcile({ metadata: { name } }, ctx) {
        seen[name] = (
          await ctx.list(ConfigMap, {
            namespace,
            ...(name === 'index' ? { index: { to: name } } : { fields: { 'data.to': name } }),
          })
        ).map(nameOf);
      },
    });
    await operator.settled();
    expect([seen, takeRuns().length]).toEqual([{ index: ['x'], field: ['y'] }, 2]);
    await put('x', { to: 'other' });
    await operator.settled();
    expect([seen, takeRuns()]).toEqual([{ index: [], field: ['y'] }, ['index']]);
  });

  test('a transform keeps what it returns, and its throw spoils one object', async () => {
    const { add, put, start, takeRuns } = await world();
    await Promise.all([
      put('good', { kept: '1', dropped: '1' }),
      put('bad'),
      add('good'),
      add('bad'),
    ]);
    let seen;
    const operator = await start({
      uses: [
        { kind: ConfigMap, transform: ({ data }: ConfigMap) => ({ data: { kept: data!.kept } }) },
      ],
      reconcile: async ({ metadata }, ctx) =>
        (seen = (await ctx.get(ConfigMap, metadata.name))!.data),
    });
    expect(await operator.errors()).toEqual([
      expect.stringMatching(/the transform failed for ConfigMap \S+\/bad in https:/),
    ]);
    expect([seen, takeRuns().length]).toEqual([{ kept: '1' }, 2]);
    await put('good', { kept: '1', dropped: '2' });
    await operator.errors();
    expect(takeRuns()).toEqual([]);
  });

  test('promise 5 covers `get`, `list`, the reconciled object, deletions and `live` writes', async () => {
    const { add, put, namespace, start } = await world();
    await Promise.all([put('x', { n: '0' }), put('y'), add('a')]);
    const seen: unknown[] = [];
    let armed = false;
    const operator = await start({
      uses: [ConfigMap],
      async reconcile({ status }, ctx) {
        if (!armed || status?.done)
          return armed ? seen.push('its own status') : ctx.requeueAfter(1000);
        await ctx.live.patch(ConfigMap, 'x', { data: { n: '1' } });
        seen.push((await ctx.get(ConfigMap, 'x'))?.data?.n);
        await ctx.delete(ConfigMap, 'y');
        seen.push(
          await ctx.get(ConfigMap, 'y'),
          (await ctx.list(ConfigMap, { namespace })).map(nameOf),
        );
        await ctx.live.create(ConfigMap, { metadata: { name: 'y' }, data: { n: '2' } });
        seen.push((await ctx.get(ConfigMap, 'y'))?.data?.n);
        await ctx.status({ done: true });
        ctx.requeueAfter(0);
      },
    });
    await operator.settled();
    operator.faults.stallWatches({});
    armed = true;
    await operator.advance(2000);
    expect(seen).toEqual(['1', undefined, ['x'], '2', 'its own status']);
    expect(operator.sent('get', 'ConfigMap')).toEqual([]);
  });

  test('after a lost reply, the next read of that object is live', async () => {
    const { add, namespace, start } = await world();
    const seen: unknown[] = [];
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        if (seen.length > 0) return;
        await ctx.create(ConfigMap, { metadata: { name: 'named' } }).catch(() => seen.push('lost'));
        seen.push((await ctx.get(ConfigMap, 'named'))?.metadata.name);
        await ctx
          .create(ConfigMap, { metadata: { generateName: 'generated-' } })
          .catch(() => seen.push('lost'));
        seen.push((await ctx.list(ConfigMap, { namespace })).length);
      },
    });
    operator.faults.stallWatches({ kind: ConfigMap });
    operator.faults.loseReply({ verb: 'create', kind: ConfigMap }, { times: 2 });
    await add('a');
    await operator.settled();
    expect(seen).toEqual(['lost', 'named', 'lost', 2]);
  });

  test("promise 6 yields to promise 2: a write's event is skipped only for the key that wrote it", async () => {
    const { add, put, start, takeRuns } = await world();
    await Promise.all([put('shared'), add('reader')]);
    const operator = await start({
      uses: [ConfigMap],
      async reconcile({ metadata }, ctx) {
        await ctx.get(ConfigMap, 'shared');
        if (metadata.name === 'writer')
          await ctx.patch(ConfigMap, 'shared', { data: { by: 'writer' } });
      },
    });
    await operator.settled();
    takeRuns();
    await add('writer');
    await operator.settled();
    expect(takeRuns()).toEqual(['reader', 'writer']);
  });

  test.each(['changes something', 'changes nothing'])(
    "promise 6 yields to promise 2: a reply that holds another's change wakes the writer, whose write %s",
    async (effect) => {
      const { add, client, put, start } = await world();
      await put('shared', { mine: effect === 'changes nothing' ? 'set' : '' });
      const seen: unknown[] = [];
      const operator = await start({
        uses: [ConfigMap],
        async reconcile(_, ctx) {
          if (seen.push((await ctx.get(ConfigMap, 'shared'))?.data?.theirs) > 1) return;
          await client.patch(ConfigMap, 'shared', { data: { theirs: 'new' } });
          await ctx.patch(ConfigMap, 'shared', { data: { mine: 'set' } });
        },
      });
      await operator.settled();
      operator.faults.stallWatches({ kind: ConfigMap });
      await add('a');
      await operator.settled();
      expect(seen).toEqual([undefined, 'new']);
    },
  );

  test('`wakeOn` ignores edits by aspect or by a function, but not a new object of the same generation', async () => {
    const { add, edit, put, client, start, takeRuns } = await world();
    await Promise.all([add('a'), put('x', { counts: '0' })]);
    const operator = await start({
      for: { wakeOn: ['generation', 'labels'] },
      uses: [
        {
          kind: ConfigMap,
          wakeOn: (before: ConfigMap, after: ConfigMap) =>
            before.data?.counts !== after.data?.counts,
        },
      ],
      reconcile: (_, ctx) => ctx.get(ConfigMap, 'x'),
    });
    const wakes = async (change: () => Promise<unknown>) => (
      await operator.settled(),
      takeRuns(),
      await change(),
      await operator.settled(),
      takeRuns().length > 0
    );
    expect(
      await wakes(() => client.patch(Widget, 'a', { metadata: { annotations: { a: 'b' } } })),
    ).toBe(false);
    expect(await wakes(() => client.patch(Widget, 'a', { metadata: { labels: { a: 'b' } } }))).toBe(
      true,
    );
    expect(await wakes(() => put('x', { counts: '0', other: '1' }))).toBe(false);
    expect(await wakes(() => put('x', { counts: '1' }))).toBe(true);
    const replace = async () => {
      const stall = operator.faults.stallWatches({ kind: Widget });
      await client.delete(Widget, 'a');
      await add('a', {}, { labels: { a: 'b' } });
      operator.faults.expireWatches({ kind: Widget });
      stall.remove();
    };
    expect(await wakes(replace)).toBe(true);
    expect(await wakes(() => edit('a', { n: 1 }))).toBe(true);
  });

  test('an own write keeps an object that the server selects by a field left out', async () => {
    const { add, client, namespace, start } = await world();
    await Promise.all([client.create(Node, { metadata: { name: namespace } }), add('a')]);
    const fields = { 'spec.unschedulable': 'false', 'metadata.name': namespace };
    let listed;
    const operator = await start(
      {
        uses: [{ kind: Node, fields }],
        async reconcile(_, ctx) {
          await ctx.patch(Node, namespace, { metadata: { labels: { a: 'b' } } });
          listed = await ctx.list(Node, { fields });
        },
      },
      { faults: (faults) => faults.stallWatches({ kind: Node }) },
    );
    await operator.settled();
    expect(listed.map(nameOf)).toEqual([namespace]);
  });
}
