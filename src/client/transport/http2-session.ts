import { connect, constants, type ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { merged } from '../../objects/json.js';
import { abortable, onAbort } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';
import type { Timeouts } from '../settings.js';
import { Interrupted, maxHeaders, type HttpRequest, type HttpResponse } from './types.js';

// The default 64 KiB window would make a large list wait for a round trip after each frame.
const streamWindow = 2 * 2 ** 20;
const sessionWindow = 32 * 2 ** 20;

/** One HTTP/2 connection. It counts its streams, and ends itself when it is idle or stalled. */
export class Http2Session {
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  readonly #timeouts: Required<Timeouts>;
  #streams = 0;
  #timer: NodeJS.Timeout | undefined;
  #failure: string | undefined;
  #hasStalled = false;

  private constructor(
    socket: Socket,
    origin: string,
    timeouts: Required<Timeouts>,
    closed: () => void,
  ) {
    this.#socket = socket;
    this.#timeouts = timeouts;
    this.#session = connect(origin, {
      createConnection: () => socket,
      settings: {
        initialWindowSize: streamWindow,
        enablePush: false,
        maxHeaderListSize: maxHeaders.bytes,
      },
      maxHeaderListPairs: maxHeaders.count,
      // In MB. The default of 10 refuses streams when several large bodies are under way.
      maxSessionMemory: 4096,
    });
    this.#session.on('error', (error) => (this.#failure ??= messageOf(error)));
    this.#session.once('close', () => {
      clearTimeout(this.#timer);
      socket.destroy();
      closed();
    });
  }

  /** Resolves once the server has said how many streams it allows. */
  static async open(
    socket: Socket,
    options: { origin: string; timeouts: Required<Timeouts>; signal: AbortSignal },
    closed: (session: Http2Session) => void,
  ): Promise<Http2Session> {
    const opened: Http2Session = new Http2Session(socket, options.origin, options.timeouts, () =>
      closed(opened),
    );
    const session = opened.#session;
    const settled = new Promise((resolve, reject) => {
      session.once('remoteSettings', resolve);
      session.once('close', () => reject(opened.#interruption(true)));
    });
    try {
      await abortable(settled, options.signal);
      session.setLocalWindowSize(sessionWindow);
    } catch (error) {
      opened.destroy();
      throw error;
    }
    session.unref();
    opened.#checkLater();
    return opened;
  }

  get hasRoom(): boolean {
    const session = this.#session;
    if (session.closed || session.destroyed) return false;
    return this.#streams < (session.remoteSettings.maxConcurrentStreams ?? 100);
  }

  request({ method, path, headers, body, signal }: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const stream = this.#session.request(merged(headers, { ':method': method, ':path': path }), {
        endStream: body === undefined,
      });
      if (this.#streams++ === 0) this.#session.ref();
      const stopListening = onAbort(signal, () => stream.destroy(new Interrupted('aborted')));
      // A failure also closes the stream, and is reported there.
      stream.on('error', () => {});
      stream.once('close', () => {
        stopListening();
        if (--this.#streams === 0 && !this.#session.destroyed) this.#session.unref();
        const refused = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM;
        if (!answered) reject(this.#interruption(refused));
      });
      let answered = false;
      stream.once('response', (reply) => {
        answered = true;
        resolve({ status: reply[':status'] ?? 0, headers: reply, body: stream });
      });
      // Node ends a stream that lost its connection as if it were complete.
      stream.prependOnceListener('end', () => {
        if (stream.rstCode) stream.emit('error', this.#interruption());
      });
      if (body !== undefined && !stream.destroyed) stream.end(body);
    });
  }

  /** Takes no more requests, and ends after those under way. */
  retire(): void {
    this.#session.close();
  }

  destroy(cause = 'the connection was closed'): void {
    this.#failure ??= cause;
    clearTimeout(this.#timer);
    this.#session.destroy(this.#interruption());
    // A stalled peer would never finish a graceful shutdown.
    this.#socket.destroy();
  }

  #interruption(unprocessed = false): Interrupted {
    const cause = this.#failure ?? 'the connection was lost';
    return new Interrupted(cause, { unprocessed, timedOut: this.#hasStalled });
  }

  #checkLater(): void {
    this.#whenSilentFor(this.#timeouts.pingInterval, () => {
      if (this.#streams === 0) return this.destroy();
      // Node sends no ping on a session that is draining after a GOAWAY, but the peer must acknowledge settings too.
      if (this.#session.closed) this.#session.settings({ enablePush: false });
      else this.#session.ping(() => {});
      this.#whenSilentFor(this.#timeouts.ping, () => {
        this.#hasStalled = true;
        this.destroy('the connection stalled: a ping got no answer');
      });
    });
  }

  #whenSilentFor(ms: number, action: () => void): void {
    const bytesBefore = this.#socket.bytesRead;
    const look = (): void => {
      if (this.#session.destroyed) return;
      if (this.#socket.bytesRead === bytesBefore) action();
      else this.#checkLater();
    };
    // After a pause of the event loop, timers fire before waiting bytes are read.
    this.#timer = setTimeout(() => setImmediate(look), ms).unref();
  }
}
