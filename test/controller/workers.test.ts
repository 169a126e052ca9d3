import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Workers } from '../../src/controller/workers.js';
import { systemClock } from '../../src/support/clock.js';

test('past the default number of runs, one starts in a turn of the event loop', async () => {
  const workers = new Workers({
    concurrency: 19,
    fairness: undefined,
    clock: systemClock,
    isShared: () => false,
    work: () => new Promise(() => {}),
    added() {},
  });
  for (let index = 0; index < 30; index++)
    workers.queue.add({ key: { cluster: '', name: `a${index}` } }, 'high');
  const counts = [];
  for (let turn = 0; turn < 5; turn++) {
    await nextTurn();
    counts.push(workers.running.size);
  }
  expect(counts).toEqual([16, 17, 18, 19, 19]);
});
