import { createServer } from 'node:http';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { createRateLimiter } from '../../src/client/rate-limit.js';
import { listen, open } from './support.js';

afterEach(() => void vi.useRealTimers());

test('each call starts in order, when a token bucket would let it', async () => {
  vi.useFakeTimers();
  const gaps = fc.array(fc.oneof(fc.constant(0), fc.nat(3000)), { maxLength: 40 });
  const small = fc.integer({ min: 1, max: 20 });
  await fc.assert(
    fc.asyncProperty(small, small, gaps, async (qps, burst, delays) => {
      const limiter = createRateLimiter({ qps, burst });
      const expected: number[] = [];
      const started: [number, number][] = [];
      let fullAt = -Infinity;
      for (const [index, delay] of delays.entries()) {
        await vi.advanceTimersByTimeAsync(delay);
        const now = performance.now();
        fullAt = Math.max(fullAt, now) + 1000 / qps;
        expected.push(Math.max(now, fullAt - (burst * 1000) / qps));
        void limiter.wait().then(() => started.push([index, performance.now()]));
      }
      await vi.runAllTimersAsync();
      expect(started.map(([index]) => index)).toEqual([...delays.keys()]);
      for (const [index, at] of started) expect(Math.abs(at - expected[index]!)).toBeLessThan(2);
    }),
  );
});

test('an aborted wait gives up its turn, and leaves no timer', async () => {
  vi.useFakeTimers();
  const limiter = createRateLimiter({ qps: 1, burst: 1 });
  await limiter.wait();
  const caller = new AbortController();
  const waits = Promise.allSettled([limiter.wait(caller.signal), limiter.wait(caller.signal)]);
  caller.abort('enough');
  expect(await waits).toEqual(Array(2).fill({ status: 'rejected', reason: 'enough' }));
  expect(vi.getTimerCount()).toBe(0);
  const next = vi.fn();
  void limiter.wait().then(next);
  await vi.advanceTimersByTimeAsync(1000);
  expect(next).toHaveBeenCalled();
});

test.each([
  [0, 1],
  [NaN, 1],
  [5, 0],
])('qps %d with burst %d is refused', (qps, burst) => {
  expect(() => createRateLimiter({ qps, burst })).toThrow(/qps above 0 and a burst of 1/);
});

test('a client keeps to its limit', async () => {
  const { port } = await listen(createServer((_request, response) => response.end('ok')));
  const connection = { server: `http://127.0.0.1:${port}` };
  const client = open({ connection, rateLimit: { qps: 20, burst: 2 } });
  const started = performance.now();
  await Promise.all(Array.from({ length: 8 }, () => client.request('/')));
  expect(performance.now() - started).toBeGreaterThanOrEqual(295);
});
