import { expect, test } from 'vitest';
import { WriteLimiter } from '../../src/cluster/write-limiter.js';

test('a write that gives up its wait for a member takes no turn from the others', async () => {
  const limiter = new WriteLimiter();
  const { signal } = new AbortController();
  const finishers = [];
  const work = () => new Promise((resolve) => finishers.push(resolve));
  const first = Array.from({ length: 32 }, () => limiter.inTurn('west', signal, work));
  const given = new AbortController();
  const dropped = limiter.inTurn('west', given.signal, work);
  const last = limiter.inTurn('west', signal, async () => 'last');
  expect(await limiter.inTurn('east', signal, async () => 'free')).toBe('free');
  given.abort(new Error('too late'));
  await expect(dropped).rejects.toThrow('too late');
  finishers[0]();
  expect(await last).toBe('last');
  expect(finishers).toHaveLength(32);
  for (const finish of finishers) finish();
  await Promise.all(first);
});
