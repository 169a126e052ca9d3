import { defineController, defineOperator, defineResource, TerminalError } from 'kubeloop';
import { ConfigMap, Event } from 'kubeloop/api/core/v1';
import { installCrds, startOperator } from 'kubeloop/testing';
import { describe, expect, test } from 'vitest';
import {
  copier,
  fakeCluster,
  Note,
  note,
  operatorOf,
  spreader,
  started,
  summary,
  textIn,
} from './support.js';

describe('settled', () => {
  test('waits for a slow run and for its Event', async () => {
    const cluster = await fakeCluster();
    const slow = operatorOf(async (_, ctx) => {
      await new Promise((resolve) => setTimeout(resolve, 150));
      ctx.event('Normal', 'Done', 'all done');
    });
    const operator = await started(slow, cluster);
    operator.faults.fail({ kind: Event });
    await cluster.client.create(Note, note('a'));
    await operator.settled();
    expect(await cluster.client.list(Event)).toMatchObject([{ reason: 'Done' }]);
    expect(operator.writes).toEqual([]);
  });

  test('retries failed keys without moving the clock', async () => {
    const cluster = await fakeCluster();
    const runs = { flaky: 0, patient: 0 };
    const flaky = operatorOf(({ metadata: { name } }, ctx) => {
      if (++runs[name] < 4 && name === 'flaky') throw new Error('not yet');
      ctx.requeueAfter(1);
    });
    const operator = await started(flaky, cluster);
    for (const name in runs) await cluster.client.create(Note, note(name));
    await operator.settled();
    expect(runs).toEqual({ flaky: 4, patient: 1 });
    expect(operator.failures).toEqual([]);
  });

  test('says what keeps failing', async () => {
    const cluster = await fakeCluster();
    const operator = await started(
      operatorOf(() => Promise.reject(new Error('no disk'))),
      cluster,
    );
    await cluster.client.create(Note, note('a'));
    await expect(operator.settled()).rejects.toThrow(
      'operator "kit" did not settle as retries do not help: notes default/a has failed 11 times: no disk',
    );
    expect(operator.logs).toContainEqual(
      expect.objectContaining({ level: 'error', error: 'no disk' }),
    );
  });

  test('leaves a terminal failure alone, and lists it', async () => {
    const cluster = await fakeCluster();
    const refuser = operatorOf(() => Promise.reject(new TerminalError('bad spec')), {
      resync: 1000,
    });
    const operator = await started(refuser, cluster);
    await cluster.client.create(Note, note('a'));
    await operator.settled();
    expect(operator.failures).toMatchObject([
      { controller: 'notes', name: 'a', error: 'bad spec', count: 1, terminal: true },
    ]);
  });

  test('says what was still running at a timeout', async () => {
    const cluster = await fakeCluster();
    const operator = await started(copier, cluster);
    const held = operator.faults.delay({ verb: 'apply' }, Infinity);
    await cluster.client.create(Note, note('a'));
    await expect.poll(() => held.hits).toBe(1);
    await expect(operator.settled({ timeout: 50 })).rejects.toThrow(
      /within 50ms: notes default\/a is running; no reply to patch ConfigMap default\/a/,
    );
    await expect(
      operator.settled({ signal: AbortSignal.abort(new Error('enough')) }),
    ).rejects.toThrow('enough');
    held.remove();
    await operator.settled();
    expect(await textIn(cluster, 'a')).toBe('one');
  });

  test('is never reached by a key that requeues at once', async () => {
    const cluster = await fakeCluster();
    const operator = await started(
      operatorOf((_, ctx) => ctx.requeueAfter(0)),
      cluster,
    );
    await cluster.client.create(Note, note('a'));
    await expect(operator.settled({ timeout: 300 })).rejects.toThrow('did not settle within');
  });

  test('names a kind that is not installed, and notices its arrival', async () => {
    const cluster = await fakeCluster();
    const operator = await started(copier, cluster, { installCrds: false });
    await expect(operator.settled()).rejects.toThrow(/Note .* is not installed/);
    await installCrds(cluster.client, [Note]);
    await cluster.client.create(Note, note('a'));
    await operator.settled();
    expect(await textIn(cluster, 'a')).toBe('one');
  });

  test('covers kinds found at run time and controllers started for them', async () => {
    const cluster = await fakeCluster();
    const names = { group: 'kit.example.com', kind: 'Late' };
    const Late = defineResource({ ...names, version: 'v1', plural: 'lates', scope: 'Namespaced' });
    const seen: string[] = [];
    const starter = operatorOf(
      async (_, ctx) => {
        const kind = await ctx.kind(names);
        const reconcile = ({ metadata }) => void seen.push(metadata.name);
        if (kind) ctx.start(defineController({ name: 'late', for: kind, reconcile }));
      },
      { uses: 'dynamic' },
    );
    const operator = await started(starter, cluster);
    await cluster.client.create(Note, note('a'));
    await operator.settled();
    await installCrds(cluster.client, [Late]);
    await cluster.client.create(Late, { metadata: { name: 'x' } });
    await operator.settled();
    expect(seen).toEqual(['x']);
  });

  test('covers stand-ins, whose writes are not listed', async () => {
    const cluster = await fakeCluster();
    const reconcile = async (map, ctx) => {
      await ctx.patch(ConfigMap, map, { data: { seen: 'yes' } });
    };
    const controllers = [defineController({ name: 'marks', for: ConfigMap, reconcile })];
    const standIns = [defineOperator({ name: 'marker', controllers })];
    const waiter = operatorOf(async (_, ctx) => {
      const child = await ctx.apply(ConfigMap, { metadata: { name: 'child' } });
      if (child.data?.seen) await ctx.status({ sent: true });
    });
    const operator = await started(waiter, cluster, { standIns });
    await cluster.client.create(Note, note('a'));
    await operator.settled();
    expect(summary(operator.writes)).toEqual(['apply ConfigMap child', 'patch Note a status']);
  });
});

describe('the clock', () => {
  test('runs each requeueAfter in turn', async () => {
    const cluster = await fakeCluster();
    let runs = 0;
    const hourly = operatorOf((_, ctx) => {
      runs++;
      ctx.requeueAfter(3_600_000);
    });
    const operator = await started(hourly, cluster);
    await cluster.client.create(Note, note('a'));
    await operator.advance(3_599_999);
    expect(runs).toBe(1);
    await operator.advance(1);
    expect(runs).toBe(2);
    await operator.advance(3 * 3_600_000);
    expect(runs).toBe(5);
  });

  test('holds a failed key until its backoff has passed', async () => {
    const cluster = await fakeCluster();
    const failing = operatorOf(() => Promise.reject(new Error('no')), { backoff: { first: 1000 } });
    const operator = await started(failing, cluster);
    await cluster.client.create(Note, note('a'));
    await operator.settled({ retry: false });
    await operator.advance(700);
    expect(operator.failures).toMatchObject([{ count: 1, terminal: false }]);
    await operator.advance(300);
    expect(operator.failures).toMatchObject([{ count: 2 }]);
  });

  test('can be the real one', async () => {
    const cluster = await fakeCluster();
    const operator = await started(copier, cluster, { clock: 'real' });
    operator.faults.fail({ verb: 'write' });
    await cluster.client.create(Note, note('a'));
    await expect.poll(() => textIn(cluster, 'a')).toBe('one');
    await expect(operator.advance(1)).rejects.toThrow('needs the fake clock');
  });
});

describe('members', () => {
  test('are given by name, with labels', async () => {
    const [hub, east, west] = [await fakeCluster(), await fakeCluster(), await fakeCluster()];
    const members = { east, west: { ...west, labels: { skip: 'yes' } } };
    const operator = await started(spreader, hub, { members });
    await hub.client.create(Note, note('a'));
    await operator.settled();
    expect([await textIn(east, 'a'), await textIn(west, 'a')]).toEqual(['one', undefined]);

    operator.takeWrites();
    await east.client.delete(ConfigMap, 'a');
    await operator.settled();
    expect(operator.takeWrites()).toMatchObject([{ verb: 'apply', cluster: 'east', name: 'a' }]);
  });

  test("are followed when the operator's own provider finds them", async () => {
    const [hub, east] = [await fakeCluster(), await fakeCluster()];
    const clusters = {
      name: 'addresses',
      uses: [ConfigMap],
      clusters: async (ctx) =>
        (await ctx.list(ConfigMap)).map(({ metadata: { name }, data }) => ({
          name,
          connection: data,
        })),
    };
    const operator = await started({ ...spreader, clusters }, hub);
    const fault = operator.faults.fail({ cluster: 'east', verb: 'list' }, { times: 3 });
    await hub.client.create(Note, note('a'));
    const data = { server: east.connection.server };
    await hub.client.create(ConfigMap, { metadata: { name: 'east' }, data });
    await operator.settled();
    expect([fault.hits, await textIn(east, 'a')]).toEqual([3, 'one']);
  });

  test('may be down, as long as no key fails', async () => {
    const [hub, east, gone] = [await fakeCluster(), await fakeCluster(), await fakeCluster()];
    const everywhere = operatorOf(
      async (_, ctx) => {
        await ctx.status({ sent: true });
      },
      {
        for: { kind: Note, clusters: 'members' },
      },
    );
    for (const { client } of [east, gone]) await installCrds(client, [Note]);
    const operator = await started(everywhere, hub, { members: { east, gone } });
    await operator.settled();
    await gone.stop();
    await east.client.create(Note, note('a'));
    await operator.settled();
    expect(operator.writes).toMatchObject([{ cluster: 'east', subresource: 'status' }]);
  });
});

test('a restart calls a function for a new operator, which writes nothing', async () => {
  const cluster = await fakeCluster();
  let lives = 0;
  const operator = await started(() => (lives++, copier), cluster);
  await cluster.client.create(Note, note('a'));
  await operator.settled();
  expect(summary(operator.takeWrites())).toEqual(['apply ConfigMap a', 'patch Note a status']);
  await operator.restart();
  await operator.restart({ crash: true });
  await operator.settled();
  expect([lives, operator.takeWrites()]).toEqual([3, []]);
  await operator.stop();
  await expect(operator.settled()).rejects.toThrow('has been stopped');
});

test('mistakes in the arguments are named', async () => {
  const starting = fakeCluster();
  await expect(startOperator(copier, starting as never)).rejects.toThrow('needs a cluster');
  const members = { east: starting as never };
  await expect(startOperator(copier, await starting, { members })).rejects.toThrow('members.east');
  const operator = await started(copier, await starting);
  await expect(operator.advance(-1)).rejects.toThrow('finite number');
});
