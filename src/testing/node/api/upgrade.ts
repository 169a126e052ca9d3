// The two ways in which a request to a kubelet becomes streams: SPDY, and channels in a WebSocket.
import type { IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import { WebSocketServer, type WebSocket } from 'ws';
import { serveSpdy, type SpdyStream } from './spdy.js';

/** The caller gets this code and text. */
export class Refusal extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

const closeChannel = 255;

export function isWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === 'websocket';
}

function agree(offered: string | string[] | undefined, known: readonly string[]): string {
  const protocol = String(offered)
    .split(/,\s*/)
    .find((it) => known.includes(it));
  if (protocol) return protocol;
  throw new Refusal(403, '');
}

export function acceptSpdy(
  request: IncomingMessage,
  protocol: string,
  accept: (stream: SpdyStream) => void,
): Promise<void> {
  agree(request.headers['x-stream-protocol-version'], [protocol]);
  const head = [
    'HTTP/1.1 101 Switching Protocols',
    'Connection: Upgrade',
    'Upgrade: SPDY/3.1',
    `X-Stream-Protocol-Version: ${protocol}`,
  ];
  request.socket.write(`${head.join('\r\n')}\r\n\r\n`);
  return serveSpdy(request.socket, accept).catch(() => {});
}

/** A stream for each channel from 0 up. */
export async function acceptChannels(
  request: IncomingMessage,
  protocols: readonly string[],
  count: number,
): Promise<{ channels: Duplex[]; close(this: void): void }> {
  const protocol = agree(request.headers['sec-websocket-protocol'], protocols);
  const server = new WebSocketServer({ noServer: true, handleProtocols: () => protocol });
  const socket = await new Promise<WebSocket>((resolve) =>
    server.handleUpgrade(request, request.socket, Buffer.alloc(0), resolve),
  );
  const channels = Array.from(
    { length: count },
    (_, channel) =>
      new Duplex({
        read: () => socket.resume(),
        write: (chunk: Buffer, _encoding, done) =>
          socket.send(Buffer.concat([Buffer.of(channel), chunk]), () => done()),
      }),
  );
  socket.on('error', () => {});
  socket.on('message', (message: Buffer) => {
    if (message[0] === closeChannel) channels[message[1]!]?.push(null);
    else if (message.length > 1 && channels[message[0]!]?.push(message.subarray(1)) === false)
      socket.pause();
  });
  return {
    channels,
    close() {
      socket.removeAllListeners('message').resume();
      socket.close(1000);
    },
  };
}

export function write(stream: Duplex | undefined, data: string | Uint8Array): Promise<void> {
  return new Promise((resolve) => (stream ? stream.write(data, () => resolve()) : resolve()));
}
