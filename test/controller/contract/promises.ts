import { defineController, defineOperator, isNotInstalled } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { installCrds } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { launch, project } from '../../support/command.js';
import { background, gate } from '../../support/operators.js';
import { httpProxy } from '../../support/proxies.js';
import { cluster, kindNamed, Part, Widget, world } from './world.js';

export function promises() {
  test('1. level-triggered: one identity never runs twice at once, and changes during a run cause one more', async () => {
    const { add, edit, start } = await world();
    const [held, seen] = [gate(), [] as unknown[]];
    const operator = await start({
      async reconcile({ metadata, spec }) {
        seen.push(`${metadata.name} ${spec.n as number}`);
        if (metadata.name === 'a') await held.passed;
      },
    });
    await add('a', { n: 0 });
    await expect.poll(() => seen).toEqual(['a 0']);
    for (const n of [1, 2, 3]) await edit('a', { n });
    // Events come in order, so once this has run, the edits have all been seen.
    await add('b', { n: 0 });
    await expect.poll(() => seen).toEqual(['a 0', 'b 0']);
    held.open();
    await operator.settled();
    expect(seen).toEqual(['a 0', 'b 0', 'a 3']);
  });

  test('2. a read is a subscription: found or not, by name or by selector, before or after the change', async () => {
    const { add, put, client, namespace, start, takeRuns } = await world();
    await add('named');
    await add('selecting');
    const operator = await start({
      uses: [ConfigMap],
      reconcile: ({ metadata }, ctx) =>
        metadata.name === 'named'
          ? ctx.get(ConfigMap, 'x')
          : ctx.list(ConfigMap, { namespace, labels: { app: 'web' } }),
    });
    const after = async (change: Promise<unknown>) => (
      await change,
      await operator.settled(),
      takeRuns()
    );
    expect(await after(put('unread'))).toEqual(['named', 'selecting']);
    expect(await after(put('unread', { n: '1' }))).toEqual([]);
    expect(await after(put('x'))).toEqual(['named']);
    expect(await after(put('y', {}, { app: 'web' }))).toEqual(['selecting']);
    expect(await after(put('y', {}, { app: 'other' }))).toEqual(['selecting']);
    expect(await after(put('y', { n: '1' }, { app: 'other' }))).toEqual([]);
    expect(await after(client.delete(ConfigMap, 'x'))).toEqual(['named']);
  });

  test('2. a read is a subscription: replaced after a success, added to after a failure, dropped with the object', async () => {
    const { add, edit, put, client, start, takeRuns } = await world();
    await add('a', { reads: 'x' });
    const gone: string[] = [];
    const operator = await start({
      uses: [ConfigMap],
      async reconcile({ spec }, ctx) {
        await ctx.get(ConfigMap, spec.reads as string);
        if (spec.fails) throw new Error('failing');
      },
      gone: ({ name }) => gone.push(name),
    });
    let n = 0;
    const wokenBy = async (name: string) => {
      await operator.errors();
      takeRuns();
      await put(name, { n: `${n++}` });
      await operator.errors();
      return takeRuns().length > 0;
    };
    expect(await wokenBy('x')).toBe(true);
    await edit('a', { reads: 'y' });
    expect([await wokenBy('x'), await wokenBy('y')]).toEqual([false, true]);
    await edit('a', { reads: 'z', fails: true });
    expect([await wokenBy('y'), await wokenBy('z')]).toEqual([true, true]);
    await client.delete(Widget, 'a');
    expect([await wokenBy('y'), await wokenBy('z'), gone]).toEqual([false, false, ['a']]);
  });

  test('3. no hidden informers: reading another kind is an error that says what to add', async () => {
    const { add, start } = await world();
    await add('a');
    const operator = await start({ reconcile: (_, ctx) => ctx.get(Secret, 'x') });
    expect(await operator.errors()).toEqual([
      'controller "test" reads Secret, which is not in its uses; add it: uses: [Secret]',
    ]);
    expect(operator.sent('list', 'Secret')).toEqual([]);
  });

  test('3. no hidden informers: a dynamic watch starts with its first reader and stops after its last', async () => {
    const { add, edit, client, start } = await world();
    const operator = await start({
      uses: 'dynamic',
      reconcile: ({ spec }, ctx) => spec.reads && ctx.get(Part, 'x'),
    });
    const watches = async () => {
      await operator.settled();
      const open = operator.faults.dropWatches({ kind: Part });
      await operator.settled();
      return open;
    };
    await add('a', { reads: false });
    expect(await watches()).toBe(0);
    await edit('a', { reads: true });
    await add('b', { reads: true });
    expect(await watches()).toBe(1);
    await edit('a', { reads: false });
    expect(await watches()).toBe(1);
    await client.delete(Widget, 'b');
    expect(await watches()).toBe(0);
  });

  test('4. absence is never a guess: an unsynced cache waits, and a forbidden one throws', async () => {
    const { add, put, start } = await world();
    await put('x', { found: 'yes' });
    await add('a');
    const answers: unknown[] = [];
    let refusal;
    const operator = await start(
      {
        uses: 'dynamic',
        reconcile: async (_, ctx) => answers.push((await ctx.get(ConfigMap, 'x'))?.data),
      },
      {
        faults(faults) {
          faults.delay({ verb: 'list', kind: ConfigMap }, 200);
          refusal = faults.fail({ verb: 'watch', kind: ConfigMap }, { code: 403, times: Infinity });
        },
      },
    );
    expect(await operator.errors()).toEqual([expect.stringContaining('configmaps')]);
    expect(answers).toEqual([]);
    refusal.remove();
    // The clock stands still, so only the cache's recovery can cause this run.
    await expect.poll(() => answers).toEqual([{ found: 'yes' }]);
  });

  test('4. absence is never a guess: a kind that is not installed is a state of its own, and its arrival wakes', async () => {
    const { add, start } = await world();
    const [Latecomer, answers] = [kindNamed('Latecomer'), [] as unknown[]];
    await add('a');
    await start({
      uses: [Latecomer],
      reconcile: async (_, ctx) =>
        answers.push(
          await ctx.list(Latecomer).catch((error) => isNotInstalled(error) && 'not installed'),
        ),
    });
    await expect.poll(() => answers).toEqual(['not installed']);
    await installCrds(cluster.client, [Latecomer]);
    await expect.poll(() => answers).toEqual(['not installed', []]);
  });

  test('5. you read your own writes, in this run and the next', async () => {
    const { add, edit, namespace, start } = await world();
    const seen: unknown[] = [];
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        const look = async () => seen.push((await ctx.list(ConfigMap, { namespace })).length);
        await look();
        if (seen.at(-1) === 0) await ctx.create(ConfigMap, { metadata: { generateName: 'once-' } });
        await look();
      },
    });
    operator.faults.stallWatches({ kind: ConfigMap });
    await add('a');
    await operator.settled();
    await edit('a', { n: 1 });
    await operator.settled();
    // The first run changed its own list, so there are three.
    expect(seen).toEqual([0, 1, 1, 1, 1, 1]);
  });

  test('6. steady state is silent: no write changes nothing, and no own write wakes its run', async () => {
    const { add, edit, put, start, takeRuns } = await world();
    await put('shared');
    await add('a', { text: 'one', extra: 'yes' });
    const operator = await start({
      uses: [ConfigMap],
      finalizer: { name: 'example.com/test', cleanup() {} },
      async reconcile({ spec: { text, extra } }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: { text, extra } as never });
        if ((await ctx.get(ConfigMap, 'shared'))?.data?.text !== text)
          await ctx.patch(ConfigMap, 'shared', { data: { text } });
        await ctx.status({
          text,
          conditions: [{ type: 'Ready', status: 'True', reason: text as string }],
        });
      },
    });
    await operator.settled();
    expect([takeRuns(), operator.written()]).toEqual([
      ['a'],
      [
        'patch Widget a',
        'apply ConfigMap child',
        'patch ConfigMap shared',
        'patch Widget a/status',
      ],
    ]);
    await edit('a', { text: 'two', extra: null });
    await operator.settled();
    expect([takeRuns(), operator.written().length]).toEqual([['a'], 3]);
    await operator.restart();
    await operator.settled();
    expect([takeRuns(), operator.written()]).toEqual([['a'], []]);
  });

  test('7. failure stays where it is: retried with backoff, reported once, and no other key suffers', async () => {
    const { add, start, takeRuns } = await world();
    const hang = gate();
    await add('throws');
    const operator = await start({
      backoff: { first: 1000 },
      async reconcile({ metadata }) {
        if (metadata.name === 'throws') throw new Error('the cause');
        if (metadata.name === 'hangs') await hang.passed;
      },
    });
    await operator.errors();
    const counts: number[] = [];
    // The retries come within 0.75 to 1 s, then after 1.5 to 2 s more, then after 3 to 4 s more.
    for (const ms of [700, 300, 1200, 800, 2200])
      counts.push((await operator.advance(ms), takeRuns().length));
    expect(counts).toEqual([1, 1, 0, 1, 0]);
    expect(operator.logged('error')).toMatchObject([
      { controller: 'test', name: 'throws', error: 'the cause' },
    ]);
    await add('hangs');
    await add('fine');
    const ran: string[] = [];
    await expect.poll(() => (ran.push(...takeRuns()), ran.toSorted())).toEqual(['fine', 'hangs']);
    hang.open();
  });

  test('8. what was read is what is written: unknown fields and 64-bit integers survive', async () => {
    const { add, client, start } = await world();
    const spec = { most: 9223372036854775807n, deep: [{ odd: 9007199254740993n, from: 'x' }] };
    await add('a', spec);
    await client.patch(Widget, 'a', { status: { theirs: spec } }, { subresource: 'status' });
    const operator = await start({
      uses: [Part],
      async reconcile({ spec }, ctx) {
        await ctx.apply(Part, { metadata: { name: 'copy' }, spec });
        await ctx.status({ ours: spec });
      },
    });
    await operator.settled();
    expect((await client.get(Part, 'copy'))?.spec).toEqual(spec);
    expect((await client.get(Widget, 'a'))?.status).toEqual({ theirs: spec, ours: spec });
  });

  test('9. deleting needs proof: the finalizer goes on first, and a clean-up that throws keeps it and is retried', async () => {
    const { add, client, start } = await world();
    let [broken, atFirstRun] = [true, undefined as unknown];
    await add('a');
    const operator = await start({
      finalizer: {
        name: 'example.com/test',
        cleanup() {
          if (broken) throw new Error('not yet');
        },
      },
      reconcile: async () => (atFirstRun ??= (await client.get(Widget, 'a'))?.metadata.finalizers),
    });
    await operator.settled();
    expect(atFirstRun).toEqual(['example.com/test']);
    await client.delete(Widget, 'a');
    await operator.advance(1000);
    expect(operator.logged('error')).toMatchObject([{ error: 'not yet' }]);
    expect((await client.get(Widget, 'a'))?.metadata.finalizers).toEqual(['example.com/test']);
    broken = false;
    await operator.advance(10_000);
    expect(await client.get(Widget, 'a')).toBeUndefined();
  });

  test('9. deleting needs proof: pruning follows only a successful run, and names a UID', async () => {
    const { add, edit, client, names, start } = await world();
    await add('a', { child: 'one' });
    const operator = await start({
      uses: [ConfigMap],
      prune: true,
      async reconcile({ spec }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: spec.child as string } });
        if (spec.fails) throw new Error('failing');
      },
    });
    await operator.settled();
    const { uid } = (await client.get(ConfigMap, 'one'))!.metadata;
    await edit('a', { child: 'two', fails: true });
    await operator.errors();
    expect(await names(ConfigMap)).toEqual(['one', 'two']);
    await edit('a', { fails: false });
    await operator.settled();
    expect(await names(ConfigMap)).toEqual(['two']);
    expect(operator.sent('delete', 'ConfigMap')).toMatchObject([
      { body: { preconditions: { uid } } },
    ]);
  });

  test('10. no process globals: two runtimes of one operator share a process', async () => {
    const { add, namespace } = await world();
    const seen: string[] = [];
    const controller = defineController({
      name: 'same',
      for: { kind: Widget, namespaces: [namespace] },
      reconcile: ({ metadata }) => seen.push(metadata.name),
    });
    const operator = defineOperator({ name: 'same', controllers: [controller] });
    const [first, second] = [1, 2].map(() =>
      background(operator, { kubeconfig: cluster.kubeconfig, metrics: { address: '127.0.0.1:0' } }),
    );
    await add('a');
    await expect.poll(() => seen).toEqual(['a', 'a']);
    await first!.stop();
    await add('b');
    await expect.poll(() => seen).toEqual(['a', 'a', 'b']);
    await second!.stop();
  });

  test('10. no process globals: a stopped runtime leaves no timer, socket or listener', async () => {
    const { add, namespace } = await world();
    for (const name of ['fails', 'requeues']) await add(name);
    const script = `
      import { getEventListeners } from 'node:events';
      import { setImmediate } from 'node:timers/promises';
      import { defineController, defineOperator, defineResource, run } from 'kubeloop';
      import { Secret } from 'kubeloop/api/core/v1';
      const Widget = defineResource({ group: 'example.com', version: 'v1', kind: 'Widget', plural: 'widgets', scope: 'Namespaced' });
      const [stop, seen] = [new AbortController(), new Set()];
      const controller = defineController({
        name: 'busy', for: { kind: Widget, namespaces: ['${namespace}'] }, uses: 'dynamic', resync: 1e9,
        async reconcile({ metadata }, ctx) {
          await Promise.all([ctx.get(Secret, 'x'), ctx.kind({ group: 'none.example', kind: 'None' })]);
          ctx.event('Normal', 'Ran', 'ran');
          ctx.requeueAfter(1e12);
          if (seen.add(metadata.name).size === 2) stop.abort();
          if (metadata.name === 'fails') throw new Error('failing');
        },
      });
      const listeners = () => ['SIGTERM', 'SIGINT', 'exit', 'unhandledRejection'].map((it) => process.listenerCount(it));
      const [before, address] = [listeners(), { address: '127.0.0.1:0' }];
      const options = { signal: stop.signal, probes: address, metrics: address, leaderElection: { namespace: '${namespace}' } };
      await run(defineOperator({ name: 'busy', controllers: [controller] }), options);
      const active = () => process.getActiveResourcesInfo().filter((it) => it !== 'PipeWrap');
      // A closed handle takes a few turns of the event loop to go.
      for (let turn = 0; turn < 10; turn++) await setImmediate();
      console.log(JSON.stringify({ active: active(), same: String(before) === String(listeners()), onSignal: getEventListeners(stop.signal, 'abort').length }));`;
    const { code, stdout } = await launch(process.execPath, ['main.js'], {
      cwd: project({ 'main.js': script }),
      env: { KUBECONFIG: cluster.kubeconfig },
    }).exited;
    expect([code, JSON.parse(stdout)]).toEqual([0, { active: [], same: true, onSignal: 0 }]);
  });

  test('4. absence is never a guess: a 404 that discovery does not confirm deletes nothing from the cache', async () => {
    const { add, namespace } = await world();
    const proxy = await httpProxy(cluster.connection);
    onTestFinished(() => proxy.close());
    await add('a');
    const seen: string[] = [];
    const controller = defineController({
      name: 'test',
      for: { kind: Widget, namespaces: [namespace] },
      reconcile: ({ metadata }) => seen.push(metadata.name),
      gone: () => seen.push('gone'),
    });
    const operator = background(defineOperator({ name: 'op', controllers: [controller] }), {
      connection: proxy.connection,
    });
    onTestFinished(() => operator.stop());
    await expect.poll(() => seen).toEqual(['a']);
    proxy.intercept = ({ response }) => !!response.writeHead(404).end('404 page not found');
    for (const { response } of proxy.seen) response.destroy();
    await expect
      .poll(() => operator.errors())
      .toMatchObject([{ msg: expect.stringContaining('it answers 404') }]);
    proxy.intercept = undefined;
    await add('b');
    await expect.poll(() => seen).toEqual(['a', 'b']);
  });
}
