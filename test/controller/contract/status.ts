import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { gate } from '../../support/operators.js';
import { deployment, Strict, Widget, world } from './world.js';

const subresource = 'status';

export function status() {
  test('`ctx.status` writes at once, and survives a later throw', async () => {
    const { add, client, start } = await world();
    await add('a');
    const operator = await start({
      async reconcile(_, ctx) {
        await ctx.status({ phase: 'Working' });
        throw new Error((await client.get(Widget, 'a'))?.status?.phase as string);
      },
    });
    expect(await operator.errors()).toEqual(['Working']);
    expect((await client.get(Widget, 'a'))?.status).toEqual({ phase: 'Working' });
  });

  test('given top-level fields are replaced, omitted ones stay, and `null` removes', async () => {
    const { add, client, start } = await world();
    await add('a');
    await client.patch(
      Widget,
      'a',
      { status: { replaced: { old: 1 }, stays: 1, alsoStays: 1, removed: 1 } },
      { subresource },
    );
    const operator = await start({
      reconcile: (_, ctx) =>
        Promise.all([
          ctx.status({ replaced: { new: 1 }, alsoStays: undefined }),
          ctx.status({ removed: null, never: null }),
        ]),
    });
    await operator.settled();
    expect((await client.get(Widget, 'a'))?.status).toEqual({
      replaced: { new: 1 },
      stays: 1,
      alsoStays: 1,
    });
    expect(operator.sent('patch', 'Widget')).toHaveLength(2);
  });

  test('a null field inside a list, which the server drops, neither wakes the writer nor is sent again', async () => {
    const { add, client, start, takeRuns } = await world();
    await add('a');
    await client.patch(Widget, 'a', { status: { items: [{ old: 1 }] } }, { subresource });
    const options = { reconcile: (_, ctx) => ctx.status({ items: [{ a: 1, b: null }, null] }) };
    const first = await start(options);
    await first.settled();
    expect((await client.get(Widget, 'a'))?.status).toEqual({ items: [{ a: 1 }, null] });
    expect(takeRuns()).toEqual(['a']);
    await first.stop();
    const second = await start(options);
    await second.settled();
    expect(second.sent('patch', 'Widget')).toEqual([]);
  });

  test('conditions merge by type, get their generation, and move their time only with their status', async () => {
    const { add, edit, client, start } = await world();
    const lastTransitionTime = '2001-01-01T00:00:00Z';
    const theirs = { type: 'Theirs', status: 'True', lastTransitionTime };
    await add('a', { status: 'True', reason: 'First' });
    await client.patch(
      Widget,
      'a',
      { status: { conditions: [theirs, { ...theirs, type: 'Ready' }] } },
      { subresource },
    );
    const operator = await start({
      reconcile: ({ spec }, ctx) => ctx.status({ conditions: [{ type: 'Ready', ...spec }] }),
    });
    const after = async (change: Promise<unknown>) => (
      await change,
      await operator.settled(),
      (await client.get(Widget, 'a'))?.status?.conditions
    );
    expect(await after(edit('a', { reason: 'Second' }))).toEqual([
      theirs,
      {
        type: 'Ready',
        status: 'True',
        reason: 'Second',
        observedGeneration: 2,
        lastTransitionTime,
      },
    ]);
    const moved = expect.stringMatching(/^20[2-9]\d-.*:\d\dZ$/);
    expect(await after(edit('a', { status: 'False' }))).toEqual([
      theirs,
      {
        type: 'Ready',
        status: 'False',
        reason: 'Second',
        observedGeneration: 3,
        lastTransitionTime: moved,
      },
    ]);
  });

  test('on a conflict the write merges again', async () => {
    const { add, client, start } = await world();
    const operator = await start({
      async reconcile({ status }, ctx) {
        if (status) return;
        operator.faults.stallWatches({});
        await client.patch(
          Widget,
          'a',
          { status: { conditions: [{ type: 'Theirs', status: 'True' }] } },
          { subresource },
        );
        await ctx.status({ conditions: [{ type: 'Ours', status: 'True' }] });
      },
    });
    await add('a');
    await expect
      .poll(async () => (await client.get(Widget, 'a'))?.status?.conditions)
      .toMatchObject([{ type: 'Theirs' }, { type: 'Ours' }]);
    expect([await operator.errors(), operator.sent('patch', 'Widget').length]).toEqual([[], 2]);
  });

  test('the write carries a resourceVersion, and never reaches an object with another UID', async () => {
    const { add, client, start } = await world();
    const operator = await start({
      async reconcile({ spec }, ctx) {
        if (!spec.first) return;
        await client.delete(Widget, 'a');
        await add('a');
        await ctx.status({ of: 'the first' });
      },
    });
    await add('a', { first: true });
    await operator.settled();
    expect([(await client.get(Widget, 'a'))?.status, operator.logged('error')]).toEqual([
      undefined,
      [],
    ]);
  });

  test('a field that the server drops is an error naming its path, not a write repeated for ever', async () => {
    const { client, start } = await world();
    await client.create(Strict, { metadata: { name: 'a' } });
    const operator = await start({
      for: { kind: Strict },
      reconcile: (_, ctx) => ctx.status({ known: 'yes', nested: { mode: 'set', typo: 1 } }),
    });
    expect(await operator.errors()).toEqual([
      expect.stringMatching(/dropped status.nested.typo of Strict \S+\/a/),
    ]);

    await operator.advance(3_600_000);
    expect(operator.written()).toEqual(['patch Strict a/status']);
  });

  test('a status that the server defaults, or leaves zeros out of, is written once', async () => {
    const { client, start } = await world();
    await Promise.all([
      client.create(Strict, { metadata: { name: 'a' } }),
      client.create(Deployment, deployment('a')),
    ]);
    for (const [kind, fields] of [
      [Strict, { nested: {} }],
      [Deployment, { replicas: 1, readyReplicas: 0, conditions: [] }],
    ] as const) {
      const operator = await start({
        for: { kind },
        resync: 1000,
        reconcile: (_, ctx) => ctx.status(fields),
      });
      await operator.advance(5000);
      expect([await operator.errors(), operator.written().length]).toEqual([[], 1]);
    }
  });

  test('a kind with no status subresource says so', async () => {
    const { put, start } = await world();
    await put('a');
    const operator = await start({
      for: { kind: ConfigMap },
      reconcile: (_, ctx) => ctx.status({ n: 1 }),
    });
    expect(await operator.errors()).toEqual([
      expect.stringContaining('its kind has no status subresource'),
    ]);
  });

  test('the runtime writes no status unasked', async () => {
    const { add, start } = await world();
    await add('a');
    const operator = await start({ reconcile: () => Promise.reject('not even an Error') });
    expect([await operator.errors(), operator.written()]).toEqual([['not even an Error'], []]);
  });

  test('`onError` runs after a throw or a timeout, with a fresh signal, and may write status', async () => {
    const { add, client, start } = await world();
    const hang = gate();
    await Promise.all([add('throws'), add('hangs')]);
    await start({
      timeout: 2000,
      reconcile: ({ metadata }) =>
        metadata.name === 'hangs' ? hang.passed : Promise.reject(new Error('thrown')),
      onError: (error, _, ctx) => ctx.status({ error: error.message, aborted: ctx.signal.aborted }),
    });
    const statusOf = async (name: string) => (await client.get(Widget, name))?.status;
    await expect.poll(() => statusOf('throws')).toEqual({ error: 'thrown', aborted: false });
    await expect
      .poll(() => statusOf('hangs'))
      .toEqual({ error: expect.stringContaining('timed out after 2s'), aborted: false });
    hang.open();
  });
}
