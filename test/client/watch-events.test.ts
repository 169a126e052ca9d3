import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isExpired, isUnreachable } from 'kubeloop';
import { watchEvents } from '../../src/client/watch-events.js';

async function eventsIn(chunks: Buffer[]) {
  const source = (async function* () {
    yield* chunks;
  })();
  const events: unknown[] = [];
  for await (const event of watchEvents({
    contentType: 'application/json',
    chunks: source,
    action: { verb: 'watch' },
    errorPrefix: 'cannot watch',
    abort() {},
  }))
    events.push(event);
  return events;
}

test('bytes split anywhere give the same events, and a cut-off line gives none', async () => {
  const event = fc
    .string({ unit: 'grapheme' })
    .map((text) => ({ type: 'ADDED', object: { metadata: {}, text } }));
  await fc.assert(
    fc.asyncProperty(fc.array(event), fc.array(fc.nat()), fc.nat(), async (events, splits, cut) => {
      const whole = Buffer.from(events.map((it) => `${JSON.stringify(it)}\n`).join(''));
      const bytes = whole.subarray(0, cut % (whole.length + 1));
      const ends = [...splits.map((at) => at % (bytes.length + 1)), bytes.length].sort(
        (a, b) => a - b,
      );
      const chunks = ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end));
      expect(await eventsIn(chunks)).toEqual(
        events.slice(0, bytes.filter((byte) => byte === 0x0a).length),
      );
    }),
  );
});

test('an ERROR event is a Status, never an object', async () => {
  const line =
    '{"type":"ERROR","object":{"kind":"Status","metadata":{},"code":410,"reason":"Expired"}}\n';
  await expect(eventsIn([Buffer.from(line)])).rejects.toSatisfy(isExpired);
});

test.each(['<html>\n', '{"type":"ADDED"}\n', 'null\n'])(
  'the line %j breaks the watch',
  async (line) => {
    await expect(eventsIn([Buffer.from(line)])).rejects.toSatisfy(isUnreachable);
  },
);

test('a line that never ends is refused', async () => {
  await expect(eventsIn(Array(65).fill(Buffer.alloc(2 ** 20, 'x')))).rejects.toThrow('over 64 MiB');
});
