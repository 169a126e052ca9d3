import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Queue, type Priority } from '../../src/controller/queue/queue.js';
import { backoff, systemClock } from '../../src/support/clock.js';

/** Items are `lane/group/name`. */
function queueOf({ groups = false } = {}) {
  const timers = new Set<() => void>();
  const clock = {
    now: () => 0,
    after(_ms: number, action: () => void) {
      timers.add(action);
      return () => void timers.delete(action);
    },
  };
  const part = (at: number) => (item: string) => item.split('/')[at]!;
  const queue = new Queue<string>({
    clock,
    laneOf: part(0),
    groupOf: groups ? part(1) : undefined,
    added() {},
  });
  const next = (admits?: (lane: string) => boolean) => {
    const item = queue.take(admits)?.item;
    if (item) queue.done(item);
    return item;
  };
  const fill = (prefix: string, count: number, priority: Priority) => {
    for (let n = 0; n < count; n++) queue.add(`${prefix}/${n}`, priority);
  };
  return { queue, timers, next, fill };
}

test('no item is handed out twice at once, and none that was added is lost', () => {
  const item = fc.tuple(fc.nat(2), fc.nat(1), fc.nat(2)).map((parts) => parts.join('/'));
  const step = fc.record({
    action: fc.constantFrom('add', 'add', 'take', 'take', 'done', 'delay', 'remove', 'fire'),
    item,
    priority: fc.constantFrom<Priority>('high', 'low'),
    blocked: fc.nat(5),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: 'max' }), fc.boolean(), (steps, groups) => {
      const { queue, timers, next } = queueOf({ groups });
      const [owed, busy, delayed] = [new Set<string>(), new Set<string>(), new Set<string>()];
      for (const { action, item, priority, blocked } of steps) {
        if (action === 'add') {
          queue.add(item, priority);
          owed.add(item);
          delayed.delete(item);
        } else if (action === 'take') {
          const admits = (lane: string) => lane !== String(blocked);
          const due = [...owed].filter((it) => !busy.has(it) && admits(it[0]!));
          const taken = queue.take(admits)?.item;
          expect(due.length > 0 ? due : [undefined]).toContain(taken);
          if (taken && owed.delete(taken)) busy.add(taken);
        } else if (action === 'remove') {
          queue.remove(item);
          owed.delete(item);
          delayed.delete(item);
        } else if (action === 'fire') {
          for (const fire of timers) fire();
          for (const it of delayed) owed.add(it);
          delayed.clear();
        } else if (busy.delete(item)) {
          queue.done(item, action === 'delay' ? { delay: 1, priority } : undefined);
          if (action === 'delay' && !owed.has(item)) delayed.add(item);
        }
        expect(queue.depth.high + queue.depth.low).toBe(
          [...owed].filter((it) => !busy.has(it)).length,
        );
        expect(timers.size).toBe(delayed.size);
      }
      for (const it of busy) queue.done(it);
      expect(new Set(Array.from(owed, () => next()))).toEqual(owed);
      expect(next()).toBeUndefined();
    }),
  );
});

test('a real change goes before the initial list, which is not starved', () => {
  const { queue, next, fill } = queueOf();
  fill('a/initial', 100, 'low');
  queue.add('a/initial/50', 'high');
  expect(next()).toBe('a/initial/50');
  fill('a/changed', 100, 'high');
  expect(
    Array.from({ length: 50 }, () => next()).filter((it) => it!.includes('initial')),
  ).toHaveLength(5);
});

test.each([false, true])(
  'a flood in one lane or group holds up no other (groups: %s)',
  (groups) => {
    const { queue, next, fill } = queueOf({ groups });
    fill('a/x', 10_000, 'high');
    for (const other of groups ? ['a/y/0', 'b/x/0'] : ['b/x/0', 'c/x/0']) {
      next();
      queue.add(other, 'high');
      expect(next()).toBe(other);
    }
  },
);

test('backoff doubles, is jittered and stops at its limit', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 5000 }), (failures) => {
      const most = Math.min(50 * 2 ** (failures - 1), 300_000);
      const delays = Array.from({ length: 5 }, () => backoff(failures, 50, 300_000));
      expect(delays.every((delay) => delay <= most && delay >= 0.75 * most)).toBe(true);
      expect(new Set(delays).size).toBeGreaterThan(1);
    }),
  );
});

test("a delay may be longer than Node's timers", () => {
  vi.useFakeTimers();
  const [day, fired] = [86_400_000, vi.fn<() => void>()];
  systemClock.after(60 * day, fired);
  vi.advanceTimersByTime(60 * day - 1);
  expect(fired).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  vi.useRealTimers();
  expect(fired).toHaveBeenCalledOnce();
});
