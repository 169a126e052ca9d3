import { TerminalError } from 'kubeloop';
import { Event, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { ofConfigMaps, running } from './rig.js';

const minute = 60_000;

async function failing(options) {
  const rig = await running([ofConfigMaps(options)]);
  const events = async () => {
    await rig.operator.settled({ retry: false });
    const all = await rig.client.list(Event);
    return all.map(
      (it) => `${it.type} ${it.reason} ${it.involvedObject.name}: ${it.message} x${it.count}`,
    );
  };
  return { ...rig, events };
}

test('a failure that heals at a retry gives no Event', async () => {
  let runs = 0;
  const { put, operator, events } = await failing({
    reconcile() {
      if (++runs < 3) throw new Error('not yet');
    },
  });
  await put('a');
  await operator.advance(minute);
  expect([runs, await events()]).toEqual([3, []]);
});

test('a lasting failure gives one Event for each cause, renewed until it ends', async () => {
  const { put, operator, events } = await failing({
    reconcile({ data }) {
      if (data.cause) throw new Error(data.cause);
    },
  });
  await put('a', { cause: 'no quota' });
  await operator.advance(minute);
  await expect.poll(events).toEqual(['Warning ReconcileFailed a: no quota x1']);
  await operator.advance(9 * minute);
  await expect.poll(events).toEqual(['Warning ReconcileFailed a: no quota x2']);
  await put('a', { cause: 'no route' });
  await put('a', { cause: '' });
  await operator.advance(60 * minute);
  await expect
    .poll(events)
    .toEqual(['Warning ReconcileFailed a: no quota x2', 'Warning ReconcileFailed a: no route x1']);
});

test('a request ID does not make another cause', async () => {
  let runs = 1000;
  const { put, operator, events } = await failing({
    reconcile: () => Promise.reject(new Error(`request f3a-${++runs} was refused`)),
  });
  await put('a');
  await operator.advance(minute);
  await expect.poll(events).toEqual(['Warning ReconcileFailed a: request f3a-1003 was refused x1']);
});

test('a terminal failure shows at once, without its Secret, and is renewed with no further run', async () => {
  let runs = 0;
  const { client, put, operator, events } = await failing({
    uses: [Secret],
    async reconcile(_it, ctx) {
      runs++;
      const { data } = await ctx.get(Secret, 'login');
      throw new TerminalError(`${atob(data.password)} was refused`);
    },
  });
  await client.create(Secret, {
    metadata: { name: 'login' },
    stringData: { password: 'hunter2-hunter2' },
  });
  await put('a');
  await operator.advance(10 * minute - 1);
  await expect.poll(events).toEqual([expect.stringMatching(/a: \S+ was refused x2$/)]);
  expect([runs, (await events())[0].includes('hunter2')]).toEqual([1, false]);
});

test('a clean-up that fails, and a run that hangs, show too', async () => {
  const { put, remove, operator, events } = await failing({
    timeout: 300,
    reconcile: ({ data }, { signal }) =>
      data?.hang && new Promise((resolve) => signal.addEventListener('abort', resolve)),
    finalizer: {
      name: 'example.com/cleanup',
      cleanup: () => Promise.reject(new Error('the bucket is not empty')),
    },
  });
  await put('deleted');
  await remove('deleted');
  await operator.advance(1000);
  await put('slow', { hang: 'yes' });
  await expect
    .poll(events)
    .toEqual([
      'Warning CleanupFailed deleted: the bucket is not empty x1',
      expect.stringMatching(/^Warning ReconcileFailed slow: the run timed out after 300ms/),
    ]);
});

test('a cause that the controller reports itself is not reported twice', async () => {
  const { put, events } = await failing({
    reconcile: () => Promise.reject(new TerminalError('bad spec')),
    onError: ({ message }, _it, ctx) => ctx.event('Warning', 'Invalid', `cannot start: ${message}`),
  });
  await put('a');
  await expect.poll(events).toEqual(['Warning Invalid a: cannot start: bad spec x1']);
});

test("an Event has the error's causes, but not the fields of an object among them", async () => {
  const request = { message: 'refused', headers: { authorization: 'Bearer abc' } };
  const { put, events } = await failing({
    reconcile() {
      throw new TerminalError('cannot call', { cause: new AggregateError([request]) });
    },
  });
  await put('a');
  await expect
    .poll(events)
    .toEqual(['Warning ReconcileFailed a: cannot call; caused by: refused x1']);
});

test("a transform's error keeps no cause that quotes its Secret", async () => {
  const transform = ({ data }) => {
    throw new Error('bad config', { cause: new Error(`cannot read ${atob(data.password)}`) });
  };
  const { client, put, operator, events } = await failing({
    uses: [{ kind: Secret, transform }],
    reconcile: (_it, ctx) => ctx.list(Secret),
  });
  await client.create(Secret, {
    metadata: { name: 'login' },
    stringData: { password: 'Xk29fjQ7zz' },
  });
  await put('a');
  await operator.advance(1000);
  await expect.poll(events).toEqual([expect.stringMatching(/: bad config x1$/)]);
});
