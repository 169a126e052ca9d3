import { PassThrough, Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinedChunks } from '../../src/client/joined-chunks.js';

test('waiting chunks are joined, and a slow reader still holds the sender back', async () => {
  const sent = Array.from({ length: 300 }, (_, at) => Buffer.alloc(100 + ((at * 79) % 900), at));
  const unsent = [...sent];
  const body = new Readable({
    highWaterMark: 2048,
    read() {
      process.nextTick(() => this.push(unsent.shift() ?? null));
    },
  });
  // As from Node 26, the iterator leaves data waiting in the stream.
  body[Symbol.asyncIterator] = async function* () {
    while (!body.readableEnded) {
      const chunk = body.read(1);
      if (chunk) yield chunk;
      else await setImmediate();
    }
  };
  const received = [];
  for await (const chunk of joinedChunks(body)) {
    received.push(chunk);
    await setImmediate();
  }
  expect(Buffer.concat(received).equals(Buffer.concat(sent))).toBe(true);
  expect(received.length).toBeLessThan(sent.length / 2);
  expect(body.readableHighWaterMark).toBe(2048);
});

test('joined chunks are the bytes that were sent', async () => {
  const sends = fc.array(fc.tuple(fc.uint8Array({ maxLength: 300, size: 'max' }), fc.boolean()));
  await fc.assert(
    fc.asyncProperty(sends, fc.integer({ min: 1, max: 512 }), async (all, highWaterMark) => {
      const body = new PassThrough({ highWaterMark });
      void (async () => {
        for (const [bytes, waits] of all) {
          body.write(bytes);
          if (waits) await setImmediate();
        }
        body.end();
      })();
      const received = [];
      for await (const chunk of joinedChunks(body)) received.push(chunk);
      expect(Buffer.concat(received)).toEqual(Buffer.concat(all.map(([bytes]) => bytes)));
    }),
  );
});
