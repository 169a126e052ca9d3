import { PermanentError } from './request.js';

export type Bytes = AsyncIterable<Buffer>;

/** The first `count` bytes, or fewer if there are no more, and all the bytes from the start. */
export async function peek(bytes: Bytes, count: number): Promise<[Buffer, Bytes]> {
  const iterator = bytes[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  while (start.length < count) {
    const next = await iterator.next();
    if (next.done) break;
    start = Buffer.concat([start, next.value]);
  }
  async function* all(): Bytes {
    try {
      if (start.length > 0) yield start;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      iterator.return?.().catch(() => {});
    }
  }
  return [start.subarray(0, count), all()];
}

/** Shows each chunk to `see` before it is passed on. */
export async function* observed(bytes: Bytes, see: (chunk: Buffer) => void): Bytes {
  for await (const chunk of bytes) {
    see(chunk);
    yield chunk;
  }
}

/** All the bytes of something small. `what` names it in the error. */
export async function readAll(bytes: Bytes, mebibytes: number, what: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of bytes) {
    if ((length += chunk.length) > mebibytes * 2 ** 20)
      throw new PermanentError(`${what} is larger than ${mebibytes} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
