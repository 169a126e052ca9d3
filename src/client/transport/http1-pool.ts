import type { Agent } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { onAbort } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';
import { http } from '../../support/node-http.js';
import { Interrupted, maxHeaders, type HttpRequest, type HttpResponse } from './types.js';

// Nothing tells whether an idle socket is still alive, so none is kept for long.
const idleTimeout = 15_000;
const callsAtOnce = 64;

/** Keep-alive sockets for a server without HTTP/2. Watches have their own, so that calls never queue behind them. */
export class Http1Pool {
  readonly #host: string;
  readonly #calls: Agent;
  readonly #watches: Agent;

  constructor(host: string, dial: () => Promise<Socket>) {
    this.#host = host;
    this.#calls = new DialingAgent(dial, callsAtOnce);
    this.#watches = new DialingAgent(dial, Infinity);
  }

  request({ method, path, headers, body, signal, long }: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const agent = long ? this.#watches : this.#calls;
      const request = http.request({
        agent,
        method,
        path,
        headers: { ...headers, host: this.#host },
        maxHeaderSize: maxHeaders.bytes,
      });
      request.maxHeadersCount = maxHeaders.count;
      const stopListening = onAbort(signal, () => {
        request.destroy(new Interrupted('aborted'));
        // A request that still waits for its socket reports nothing until it gets one.
        reject(signal.reason);
      });
      request.once('close', stopListening);
      request.on('error', (error) =>
        reject(request.socket ? new Interrupted(messageOf(error)) : error),
      );
      request.once('response', (reply) => {
        reply.on('error', () => {});
        resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply });
      });
      request.end(body);
    });
  }

  destroy(): void {
    this.#calls.destroy();
    this.#watches.destroy();
  }
}

class DialingAgent extends http.Agent {
  readonly #dial: () => Promise<Socket>;

  constructor(dial: () => Promise<Socket>, maxSockets: number) {
    super({ keepAlive: true, maxSockets, timeout: idleTimeout });
    this.#dial = dial;
  }

  override createConnection(
    _options: unknown,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    this.#dial().then(
      (socket) => done?.(null, socket),
      (error: Error) => done?.(error, undefined as never),
    );
  }
}
