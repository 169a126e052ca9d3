import type { Readable } from 'node:stream';

/**
 * A stream's data, with the chunks that are waiting joined into one. From Node 26 a stream gives its
 * chunks one by one, and a server sends one for each object.
 */
export async function* joinedChunks(body: Readable): AsyncIterable<Buffer> {
  for await (const first of body as AsyncIterable<Buffer>) {
    const chunks = [first];
    // `read(size)` would raise the stream's high-water mark, until a slow reader buffers the whole reply.
    for (let left = body.readableLength; left > 0;) {
      const next = body.read() as Buffer | null;
      if (!next) break;
      chunks.push(next);
      left -= next.length;
    }
    yield chunks.length > 1 ? Buffer.concat(chunks) : first;
  }
}
