/*
 * As much of a SPDY/3.1 server as Kubernetes' clients use. An API server speaks it to a kubelet, also
 * for a caller that came by WebSocket. Those clients have no flow control, so there is none here.
 */
import { Duplex } from 'node:stream';
import { createInflate } from 'node:zlib';
import {
  controlPrefix,
  fin,
  frame,
  framesOf,
  headerBlock,
  types,
  uint32,
} from '../../../client/transport/spdy-frames.js';
import { Notifier } from '../../../support/abort.js';
import { dictionary } from './spdy-dictionary.js';

export interface SpdyStream {
  /** By their names in lower case. */
  readonly headers: ReadonlyMap<string, string>;
  readonly data: Duplex;
}

const maxDataBytes = 2 ** 20;

/** Accepts each stream that the client opens, and resolves when the connection has ended. */
export async function serveSpdy(
  socket: Duplex,
  accept: (stream: SpdyStream) => void,
): Promise<void> {
  const streams = new Map<number, Duplex>();
  const room = new Notifier();
  const inflate = createInflate({ dictionary }).on('error', () => socket.destroy());
  const inflated: Buffer[] = [];
  inflate.on('data', (chunk: Buffer) => inflated.push(chunk));
  socket.once('close', () => room.notify());
  let hasReplied = false;

  const open = async (id: number, block: Buffer): Promise<void> => {
    await new Promise((resolve) => inflate.write(block, resolve));
    const headers = parseHeaders(Buffer.concat(inflated.splice(0)));
    const reply = [uint32(id), headerBlock({}, !hasReplied)];
    hasReplied = true;
    socket.write(frame(controlPrefix + types.synReply, 0, Buffer.concat(reply)));
    const data = streamOn(socket, id, room).once('close', () => streams.delete(id));
    streams.set(id, data);
    accept({ headers, data });
  };

  try {
    for await (const { head, flags, body } of framesOf(socket)) {
      if (head < controlPrefix) {
        const stream = streams.get(head);
        const hasRoom = body.length === 0 || stream?.push(body) !== false;
        if (flags & fin) stream?.push(null);
        else if (!hasRoom && !socket.destroyed) await room.next();
        continue;
      }
      const type = head - controlPrefix;
      if (type === types.synStream) await open(body.readUInt32BE(), body.subarray(10));
      else if (type === types.reset) streams.get(body.readUInt32BE())?.destroy();
      else if (type === types.ping) socket.write(frame(head, 0, body));
      else if (type === types.goAway) break;
    }
  } finally {
    inflate.destroy();
    socket.destroy();
    for (const stream of streams.values()) stream.destroy();
  }
}

function streamOn(socket: Duplex, id: number, room: Notifier): Duplex {
  return new Duplex({
    read: () => room.notify(),
    write(chunk: Buffer, _encoding, done) {
      for (let at = 0; at < chunk.length; at += maxDataBytes)
        socket.write(frame(id, 0, chunk.subarray(at, at + maxDataBytes)));
      socket.write('', () => done());
    },
    final: (done) => void socket.write(frame(id, fin, Buffer.alloc(0)), () => done()),
    destroy(_error, done) {
      room.notify();
      done(null);
    },
  });
}

/** A count, and then each name and each value after its length. */
function parseHeaders(block: Buffer): Map<string, string> {
  let at = 4;
  const next = (): string => {
    const start = at + 4;
    at = start + block.readUInt32BE(at);
    return block.toString('utf8', start, at);
  };
  const headers = new Map<string, string>();
  while (at < block.length) headers.set(next().toLowerCase(), next());
  return headers;
}
