// The frames of SPDY/3.1, as far as Kubernetes uses them.
import type { Duplex } from 'node:stream';
import { constants, deflateRawSync } from 'node:zlib';

export const types = { synStream: 1, synReply: 2, reset: 3, ping: 6, goAway: 7 };
export const controlPrefix = 0x8003_0000;
export const fin = 1;
const zlibHeader = Buffer.of(0x78, 0x01);

export async function* framesOf(
  socket: Duplex,
): AsyncIterable<{ head: number; flags: number; body: Buffer }> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of chunksOf(socket)) {
    bytes = Buffer.concat([bytes, chunk]);
    while (bytes.length >= 8) {
      const end = 8 + bytes.readUIntBE(5, 3);
      if (bytes.length < end) break;
      yield { head: bytes.readUInt32BE(), flags: bytes[4]!, body: bytes.subarray(8, end) };
      bytes = bytes.subarray(end);
    }
  }
}

/** A stream's own iterator drops what it has buffered when the connection is reset. */
async function* chunksOf(socket: Duplex): AsyncIterable<Buffer> {
  try {
    yield* socket;
  } catch (error) {
    for (let rest; (rest = socket.read() as Buffer | null);) yield rest;
    throw error;
  }
}

/** `head` is a stream's ID for data, and otherwise the version and the type. */
export function frame(head: number, flags: number, body: Buffer): Buffer {
  return Buffer.concat([uint32(head), uint32(flags * 2 ** 24 + body.length), body]);
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** All the blocks that one side sends are one zlib stream, which the first begins. */
export function headerBlock(headers: Readonly<Record<string, string>>, isFirst: boolean): Buffer {
  const entries = Object.entries(headers);
  const texts = entries.flat().flatMap((it) => [uint32(Buffer.byteLength(it)), Buffer.from(it)]);
  const plain = Buffer.concat([uint32(entries.length), ...texts]);
  const block = deflateRawSync(plain, { finishFlush: constants.Z_SYNC_FLUSH });
  return isFirst ? Buffer.concat([zlibHeader, block]) : block;
}
