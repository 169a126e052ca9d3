import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Queue } from '../../src/controller/queue/queue.js';
import { systemClock } from '../../src/support/clock.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

/** When an item runs, if it is added at these times. */
function runsFor(adds: number[]) {
  const queue = new Queue({ clock: systemClock, debounce: 100, laneOf: () => '', added() {} });
  const runs: number[] = [];
  for (let now = 0; now < 3000; now++, vi.advanceTimersByTime(1)) {
    if (adds.includes(now)) queue.add('key', 'high');
    if (!queue.take()) continue;
    runs.push(now);
    queue.done('key');
  }
  return runs;
}

test('changes that are apart run at once', () => {
  expect(runsFor([0, 100, 500])).toEqual([0, 100, 500]);
});

test('a burst runs at its start and after its end', () => {
  expect(runsFor([0, 10, 20, 90, 1000])).toEqual([0, 190, 1000]);
});

test('a long burst runs every ten periods', () => {
  expect(runsFor(Array.from({ length: 50 }, (_, at) => at * 50))).toEqual([0, 1050, 2100, 2550]);
});

test('a waiting item counts as due, and leaves no timer when it is removed', () => {
  const queue = new Queue({ clock: systemClock, debounce: 100, laneOf: () => '', added() {} });
  queue.add('key', 'high');
  queue.take();
  queue.add('key', 'high');
  queue.done('key');
  expect([queue.take(), queue.stateOf('key')]).toEqual([undefined, 'due']);
  queue.remove('key');
  expect(vi.getTimerCount()).toBe(0);
});
