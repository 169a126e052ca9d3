import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { createWebSocketStream, WebSocket } from 'ws';
import { onAbort, type Signal } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { messageOf } from '../../support/errors.js';
import { Interrupted, type HttpRequest, type HttpResponse, type MessageSocket } from './types.js';

const pingIntervalMs = 5000;
/** Long, as in client-go: a server answers no ping while a Pod leaves what we sent unread. */
const maxSilenceMs = 60_000;
const maxMessageBytes = 32 * 2 ** 20;
/** A normal closure, and a closing frame with no code. */
const cleanCloses = [1000, 1005];

/** Asks for a WebSocket over a connected socket. A refusal is given as any other response. */
export function upgrade(
  socket: Socket,
  host: string,
  { path, headers, signal, protocols = [] }: HttpRequest,
  life: Signal,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    // `ws:`, since the socket has its TLS already.
    const webSocket = new WebSocket(`ws://${host}${path}`, [...protocols], {
      headers: { ...headers, host },
      createConnection: () => socket,
      perMessageDeflate: false,
      maxPayload: maxMessageBytes,
    });
    const stopListening = onAbort(signal, () => {
      socket.destroy();
      reject(signal.reason);
    });
    webSocket.on('error', (error) => reject(new Interrupted(messageOf(error))));
    webSocket.once('unexpected-response', (_request, reply) => {
      reply.on('error', () => {}).once('close', () => socket.destroy());
      resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply });
    });
    webSocket.once('upgrade', (reply: IncomingMessage) =>
      webSocket.once('open', () => {
        stopListening();
        const { headers } = reply;
        resolve({ status: 101, headers, body: reply, socket: messageSocket(webSocket, life) });
      }),
    );
  });
}

function messageSocket(webSocket: WebSocket, life: Signal): MessageSocket {
  let failure: unknown;
  let isClosedByUs = false;
  let heardAt = performance.now();
  const fail = (cause: unknown): void => {
    failure ??= cause;
    webSocket.terminate();
  };
  const hear = (): number => (heardAt = performance.now());
  const pings = setInterval(() => {
    if (webSocket.isPaused) hear();
    if (performance.now() - heardAt < maxSilenceMs) return webSocket.ping();
    fail(new Interrupted(`no answer within ${formatDuration(maxSilenceMs)}`));
  }, pingIntervalMs).unref();
  const stopListening = onAbort(life, () => fail(life.reason));
  const closed = new Promise<void>((resolve) =>
    webSocket.once('close', (code) => {
      clearInterval(pings);
      stopListening();
      if (!cleanCloses.includes(code) && !isClosedByUs)
        failure ??= new Interrupted('the connection was lost');
      resolve();
    }),
  );
  webSocket.on('message', hear).on('pong', hear);
  const stream = createWebSocketStream(webSocket, { readableObjectMode: true }).on('error', fail);
  return {
    messages: (async function* () {
      try {
        for await (const message of stream) yield Buffer.from(message as Buffer | string);
      } catch (error) {
        fail(error);
      }
    })(),
    closed,
    get failure() {
      return failure;
    },
    send: (message) =>
      new Promise((resolve) => webSocket.send(message, (error) => resolve(!error))),
    close() {
      isClosedByUs = true;
      webSocket.terminate();
    },
  };
}
