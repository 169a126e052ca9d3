import { defineController, defineOperator, TerminalError, type Context } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { installCrds } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { background, gate } from '../../support/operators.js';
import { cluster, kindNamed, Part, Widget, world } from './world.js';

const day = 86_400_000;

export function running() {
  test('a run ends when its function and the calls that it started have settled', async () => {
    const { add, names, start } = await world();
    let ended: Context | undefined;
    const operator = await start({
      uses: [ConfigMap],
      async reconcile({ metadata }, ctx) {
        ended = ctx;
        const apply = (name: string) => ctx.apply(ConfigMap, { metadata: { name } });
        if (metadata.name === 'forgets') return void apply('Not Valid');
        await Promise.all([
          Promise.reject(new Error('the first')),
          apply('one').then(() => apply('two')),
        ]);
      },
    });
    operator.faults.delay({ verb: 'apply' }, 50, { times: Infinity });
    await add('rejects');
    expect([await operator.errors(), await names(ConfigMap)]).toEqual([
      ['the first'],
      ['one', 'two'],
    ]);
    await expect(ended!.get(ConfigMap, 'one')).rejects.toThrow('ctx was used after its run ended');
    await add('forgets');
    expect(await operator.errors()).toContainEqual(expect.stringContaining('Not Valid'));
  });

  test("a timed-out run's `ctx` refuses calls, and its key stays busy until the function settles", async () => {
    const { add, edit, start, takeRuns } = await world();
    const [hang, ran] = [gate(), [] as string[]];
    let late: Context | undefined;
    await add('hangs', { first: true });
    const operator = await start({
      concurrency: 1,
      timeout: 300,
      uses: [ConfigMap],
      reconcile: ({ spec }, ctx) => spec.first && ((late = ctx), hang.passed),
    });
    await expect.poll(() => late?.signal.aborted).toBe(true);
    await expect(late!.apply(ConfigMap, { metadata: { name: 'late' } })).rejects.toThrow(
      'timed out after 300ms',
    );
    await edit('hangs', { first: false });
    await add('other');
    await expect.poll(() => (ran.push(...takeRuns()), ran)).toEqual(['hangs', 'other']);
    hang.open();
    await operator.settled();
    expect([takeRuns(), operator.written()]).toEqual([['hangs'], []]);
  });

  test('a real change runs a key at once, whatever its backoff', async () => {
    const { add, edit, start, takeRuns } = await world();
    await add('a');
    const operator = await start({
      backoff: { first: day, max: day },
      reconcile: () => Promise.reject(new Error('failing')),
    });
    await operator.errors();
    await edit('a', { n: 1 });
    await operator.errors();
    expect(takeRuns()).toEqual(['a', 'a']);
  });

  test('`TerminalError` stops retries until something that was read changes', async () => {
    const { add, put, start, takeRuns } = await world();
    await add('a');
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        if (!(await ctx.get(ConfigMap, 'x')))
          throw new Error('wrapped', { cause: new TerminalError('no x') });
      },
    });
    await operator.advance(day);
    expect(takeRuns()).toEqual(['a']);
    await put('x');
    expect([await operator.errors(), takeRuns()]).toEqual([[], ['a']]);
  });

  test("`requeueAfter` takes any finite delay; the earliest call wins, also after a throw; each run replaces the last one's timer", async () => {
    const { add, edit, start, takeRuns } = await world();
    await add('a', { delays: [90 * day, 60 * day, 70 * day] });
    const operator = await start({
      backoff: { first: 9 * day, max: 9 * day },
      reconcile({ spec }, ctx) {
        for (const delay of spec.delays as number[]) ctx.requeueAfter(delay);
        if (spec.fails) throw new Error('failing');
      },
    });
    const runsIn = async (ms: number) => (
      await operator.errors(),
      takeRuns(),
      await operator.advance(ms),
      takeRuns().length
    );
    expect([await runsIn(60 * day - 1), await runsIn(1)]).toEqual([0, 1]);
    await edit('a', { delays: [day], fails: true });
    expect(await runsIn(day)).toBe(1);
    await edit('a', { delays: [], fails: false });
    expect(await runsIn(365 * day)).toBe(0);
    await edit('a', { delays: ['soon'] });
    expect(await operator.errors()).toEqual([expect.stringContaining('needs a finite number')]);
  });

  test('nothing of this is stored: every object runs once after a start, and again at each resync', async () => {
    const { add, start, takeRuns } = await world();
    await Promise.all([add('a'), add('b')]);
    const operator = await start({ resync: 1000, reconcile: (_, ctx) => ctx.requeueAfter(day) });
    await operator.settled();
    await operator.restart();
    await operator.settled();
    expect([takeRuns(), operator.written()]).toEqual([['a', 'a', 'b', 'b'], []]);
    await operator.advance(2000);
    expect(takeRuns()).toEqual(['a', 'a', 'b', 'b']);
  });

  test('a real change goes before the initial list', async () => {
    const { add, edit, start } = await world();
    await Promise.all(['a', 'b', 'c', 'd'].map((name) => add(name)));
    const [held, order, watched] = [gate(), [] as string[], [] as unknown[]];
    const operator = await start({
      concurrency: 1,
      for: { wakeOn: () => watched.push(true) > 0 },
      reconcile: ({ metadata }) => (order.push(metadata.name), held.passed),
    });
    await edit('d', { n: 1 });
    await expect.poll(() => watched).toHaveLength(1);
    held.open();
    await operator.settled();
    expect(order).toEqual(['a', 'd', 'b', 'c']);
  });

  test('`ctx.clusters()` leaves out the hub; `ctx.cluster(name)` never throws, but its calls do', async () => {
    const { add, put, start } = await world();
    await Promise.all([add('a'), put('x')]);
    let seen;
    const operator = await start({
      uses: [ConfigMap],
      async reconcile(_, ctx) {
        const unknown = ctx.cluster('unknown');
        seen = [
          await ctx.clusters(),
          (await ctx.cluster(ctx.clusterName).get(ConfigMap, 'x'))?.kind,
          await unknown.get(ConfigMap, 'x').catch(() => 'thrown'),
        ];
      },
    });
    expect(await operator.errors()).toEqual([
      expect.stringContaining('there is no member cluster "unknown"'),
    ]);
    expect(seen).toEqual([[], 'ConfigMap', 'thrown']);
  });

  test('a cluster with a failed call is not pruned, and the key is retried even if the error was caught', async () => {
    const { add, edit, names, start } = await world();
    await add('a', { child: 'one' });
    const operator = await start({
      uses: [ConfigMap],
      prune: true,
      reconcile: ({ spec }, ctx) =>
        ctx.apply(ConfigMap, { metadata: { name: spec.child as string } }).catch(() => {}),
    });
    await operator.settled();
    operator.faults.fail({ verb: 'apply' });
    await edit('a', { child: 'two' });
    await operator.errors();
    expect(await names(ConfigMap)).toEqual(['one']);
    await operator.advance(1000);
    expect(await names(ConfigMap)).toEqual(['two']);
  });

  test('`ctx.kind` is tracked, and gives a descriptor, or `undefined` if the kind is not installed', async () => {
    const { add, start } = await world();
    await add('a');
    let seen;
    await start({
      uses: 'dynamic',
      async reconcile(_, ctx) {
        const kind = await ctx.kind({ group: 'example.com', kind: 'Visitor' });
        seen = kind ? [kind.plural, await ctx.list(kind)] : 'not installed';
      },
    });
    await expect.poll(() => seen).toBe('not installed');
    await installCrds(cluster.client, [kindNamed('Visitor')]);
    await expect.poll(() => seen).toEqual(['visitors', []]);
    await cluster.client.delete(CustomResourceDefinition, 'visitors.example.com');
    await expect.poll(() => seen).toBe('not installed');
  });

  test('`ctx.start` keeps a controller running while successful runs ask for it; a changed `revision` restarts it; stopping deletes nothing', async () => {
    const { add, edit, client, namespace, names, start } = await world();
    await Promise.all([
      client.create(Part, { metadata: { name: 'p' } }),
      add('a', { revision: 1 }),
      add('b', { revision: 1 }),
    ]);
    const ran: unknown[] = [];
    const operator = await start({
      reconcile({ spec: { revision, fails } }, ctx) {
        if (fails) throw new Error('failing');
        if (!revision) return;
        ctx.start(
          defineController({
            name: 'started',
            for: { kind: Part, namespaces: [namespace] },
            uses: [ConfigMap],
            prune: true,
            revision: revision as number,
            reconcile: (_, ctx) => (
              ran.push(revision),
              ctx.apply(ConfigMap, { metadata: { name: 'child' } })
            ),
          }),
        );
      },
    });
    let n = 0;
    const runsAs = async (change: Promise<unknown>) => {
      await change;
      await operator.errors();
      await client.patch(Part, 'p', { spec: { n: n++ } });
      await operator.errors();
      return ran.splice(0);
    };
    expect(await runsAs(operator.settled())).toEqual([1, 1]);
    expect(await runsAs(client.delete(Widget, 'b'))).toEqual([1]);
    expect(await runsAs(edit('a', { fails: true }))).toEqual([1]);
    expect(await runsAs(edit('a', { fails: false, revision: 2 }))).toEqual([2, 2]);
    expect(await runsAs(edit('a', { revision: null }))).toEqual([]);
    expect([await names(ConfigMap), operator.faults.dropWatches({ kind: Part })]).toEqual([
      ['child'],
      0,
    ]);
  });

  test('`watches` wakes keys that no read would, and `gone` runs when a woken key has no object', async () => {
    const { add, put, namespace, start, takeRuns } = await world();
    await Promise.all([add('a'), add('b'), put('pointer', { to: 'a' })]);
    const gone: unknown[] = [];
    const operator = await start({
      watches: [
        {
          kind: ConfigMap,
          namespaces: [namespace],
          keys: ({ data }: ConfigMap) => [{ namespace, name: data!.to! }],
        },
      ],
      gone: (key) => gone.push(key),
    });
    const after = async (change: () => Promise<unknown>) => (
      await operator.settled(),
      takeRuns(),
      await change(),
      await operator.settled(),
      takeRuns()
    );
    expect(await after(() => put('pointer', { to: 'b' }))).toEqual(['a', 'b']);
    expect(await after(() => put('pointer', { to: 'nobody' }))).toEqual(['b']);
    expect(await after(() => put('no-data'))).toEqual([]);
    expect(gone).toEqual([{ cluster: '', namespace, name: 'nobody' }]);
    expect(operator.logged('error')).toMatchObject([
      {
        msg: expect.stringContaining(
          `keys() of a watch of controller "test" failed for ConfigMap ${namespace}/no-data`,
        ),
      },
    ]);
  });

  test('a trigger wakes keys from outside, is started again after a throw, and ends with its controller', async () => {
    const { add, namespace, start, takeRuns } = await world();
    await Promise.all([add('a'), add('b')]);
    let [starts, source] = [0, undefined];
    const operator = await start({
      triggers: [
        (given) =>
          ++starts === 1 ? Promise.reject(new Error('no broker')) : void (source = given as never),
      ],
    });
    await expect.poll(() => source).toBeDefined();
    const { wake, wakeAll, signal } = source!;
    const after = async (action: () => void) => (
      await operator.settled(),
      takeRuns(),
      action(),
      await operator.settled(),
      takeRuns()
    );
    expect([await after(() => wake({ namespace, name: 'b' })), await after(wakeAll)]).toEqual([
      ['b'],
      ['a', 'b'],
    ]);
    await operator.stop();
    expect(signal.aborted).toBe(true);
  });

  test('a failed call that nothing awaited fails the run, even if it failed long before the end', async () => {
    const { add, start } = await world();
    await add('a');
    const operator = await start({
      async reconcile(_, ctx) {
        void ctx.get(ConfigMap, 'x');
        await ctx.status({ n: 1 });
      },
    });
    expect(await operator.errors()).toEqual([expect.stringContaining('not in its uses')]);
  });

  test('a restarted controller leaves alone a key whose old function has not settled', async () => {
    const { add, edit, client, namespace } = await world();
    await Promise.all([
      client.create(Part, { metadata: { name: 'hangs' } }),
      client.create(Part, { metadata: { name: 'fine' } }),
      add('a', { revision: 1 }),
    ]);
    const [hang, ran] = [gate(), [] as string[]];
    const timers: (() => void)[] = [];
    const controller = defineController({
      name: 'starter',
      for: { kind: Widget, namespaces: [namespace] },
      reconcile({ spec }, ctx) {
        const revision = spec.revision as number;
        const reconcile = ({ metadata: { name } }) => (
          ran.push(`${revision} ${name}`),
          name === 'hangs' && hang.passed
        );
        ctx.start(
          defineController({
            name: 'started',
            for: { kind: Part, namespaces: [namespace] },
            revision,
            reconcile,
          }),
        );
      },
    });
    const clock = {
      now: () => 0,
      after: (_ms: number, action: () => void) => (timers.push(action), () => {}),
    };
    const operator = background(defineOperator({ name: 'op', controllers: [controller] }), {
      connection: cluster.connection,
      clock,
    });
    onTestFinished(() => (hang.open(), operator.stop()));
    await expect.poll(() => ran).toEqual(['1 fine', '1 hangs']);
    await edit('a', { revision: 2 });
    await expect.poll(() => timers).toHaveLength(1);
    timers[0]!();
    await expect.poll(() => ran.slice(2)).toEqual(['2 fine']);
    hang.open();
    await expect.poll(() => ran.slice(2)).toEqual(['2 fine', '2 hangs']);
  });
}
