/*
 * The streams of a command that has input, over SPDY/3.1, given as the messages of the channel protocol.
 *
 * There is no limit on silence: a node answers no ping while the command leaves its input unread, as a
 * database does during a long statement. The pings let TCP find a peer that has gone.
 */
import { request as send } from 'node:http';
import type { Socket } from 'node:net';
import { onAbort, type Signal } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';
import { controlPrefix, fin, frame, framesOf, headerBlock, types, uint32 } from './spdy-frames.js';
import {
  Interrupted,
  spdy,
  type HttpRequest,
  type HttpResponse,
  type MessageSocket,
} from './types.js';

const pingIntervalMs = 5000;
/** By channel. */
const streamTypes = ['stdin', 'stdout', 'stderr', 'error'];
const closeChannel = 255;

/** A client's streams have odd IDs. */
const idOf = (channel: number): number => 2 * channel + 1;
const channelOf = (id: number): number => (id - 1) / 2;

/** Asks for SPDY over a connected socket. A refusal is given as any other response. */
export function upgrade(
  socket: Socket,
  host: string,
  { method, path, headers, signal }: HttpRequest,
  life: Signal,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    const asked = {
      connection: 'Upgrade',
      upgrade: spdy,
      'x-stream-protocol-version': 'v4.channel.k8s.io',
    };
    const request = send({
      method,
      path,
      headers: { ...headers, ...asked, host },
      createConnection: () => socket,
    });
    const stopListening = onAbort(signal, () => {
      socket.destroy();
      reject(signal.reason);
    });
    request.on('error', (error) => reject(new Interrupted(messageOf(error))));
    request.once('response', (reply) => {
      reply.on('error', () => {}).once('close', () => socket.destroy());
      resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply });
    });
    request.once('upgrade', (reply, _socket, head) => {
      stopListening();
      socket.unshift(head);
      resolve({
        status: 101,
        headers: reply.headers,
        body: reply,
        socket: messageSocket(socket, life),
      });
    });
    request.end();
  });
}

function messageSocket(socket: Socket, life: Signal): MessageSocket {
  let failure: unknown;
  const fail = (cause: unknown): void => {
    failure ??= cause;
    socket.destroy();
  };
  keepReadingAfterFailedWrite(socket, (error) => (failure ??= error));
  const write = async (bytes: Buffer): Promise<boolean> =>
    !failure &&
    new Promise((resolve) => socket.write(bytes, (error) => resolve(!error && !failure)));
  const ping = frame(controlPrefix + types.ping, 0, uint32(1));
  const pings = setInterval(() => void write(ping), pingIntervalMs).unref();
  const closed = new Promise<void>((resolve) =>
    socket.on('error', fail).once('close', () => resolve()),
  );
  void closed.then(onAbort(life, () => fail(life.reason))).then(() => clearInterval(pings));

  // A server drops what comes on a stream that it has not accepted yet.
  let accept: () => void;
  const takesInput = Promise.race([closed, new Promise<void>((resolve) => (accept = resolve))]);
  for (const [channel, streamtype] of streamTypes.entries()) {
    const noParentOrPriority = Buffer.alloc(6);
    const body = [
      uint32(idOf(channel)),
      noParentOrPriority,
      headerBlock({ streamtype }, channel === 0),
    ];
    void write(frame(controlPrefix + types.synStream, 0, Buffer.concat(body)));
  }

  async function* messages(): AsyncIterable<Buffer> {
    const outputs = new Set([1, 2, 3].map(idOf));
    try {
      for await (const { head, flags, body } of framesOf(socket)) {
        const type = head - controlPrefix;
        if (outputs.has(head)) {
          yield Buffer.concat([Buffer.of(channelOf(head)), body]);
          if (flags & fin) outputs.delete(head);
        } else if (type === types.synReply && body.readUInt32BE() === idOf(0)) accept();
        else if (type === types.reset) outputs.delete(body.readUInt32BE());
        // The server's own pings have even IDs.
        else if (type === types.ping && body.readUInt32BE() % 2 === 0)
          void write(frame(head, 0, body));
        if (outputs.size === 0) return;
      }
    } catch (error) {
      fail(error);
    }
  }

  return {
    messages: messages(),
    closed,
    get failure() {
      return failure;
    },
    async send(message) {
      await takesInput;
      const ends = message[0] === closeChannel;
      return write(frame(idOf(0), ends ? fin : 0, Buffer.from(ends ? [] : message.subarray(1))));
    },
    close: () => void socket.destroy(),
  };
}

/**
 * A server that closes with our input unread resets the connection, and Node destroys a socket whose
 * write fails. The command's last output and its status may be waiting in the kernel by then.
 */
function keepReadingAfterFailedWrite(socket: Socket, onError: (error: Error) => void): void {
  const write = socket._write.bind(socket);
  socket._writev = undefined;
  socket._write = (chunk, encoding, done) =>
    write(chunk, encoding, (error) => {
      if (error) onError(error);
      done();
    });
}
