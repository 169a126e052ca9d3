import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { abortable, AbortScope, type Signal } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import type { Connection } from '../connection.js';
import type { Identity } from '../credentials/credentials.js';
import { dial } from '../dial/dial.js';
import type { Timeouts } from '../settings.js';
import { Http1Pool } from './http1-pool.js';
import { Http2Session } from './http2-session.js';
import { spdy, type HttpRequest, type HttpResponse } from './types.js';

type Certificate = Identity['certificate'];

/** The connections to one server: HTTP/2 sessions, as many as the streams need, or HTTP/1.1 sockets. */
export class Transport {
  readonly #connection: Connection;
  readonly #url: URL;
  readonly #timeouts: Required<Timeouts>;
  /** Aborted to end every dial that is under way. */
  #life = new AbortScope();
  readonly #sessions = new Set<Http2Session>();
  #http1: Http1Pool | undefined;
  #opening: Promise<void> | undefined;
  #certificate: Certificate;
  readonly #shared: Transport | undefined;

  /**
   * Requests use the HTTP/2 sessions of `shared`, which `reset` and `close` leave open. HTTP/1.1
   * sockets are not shared: they are few, so calls that hang would hold up those of the others.
   */
  constructor(connection: Connection, timeouts: Required<Timeouts>, shared?: Transport) {
    this.#connection = connection;
    this.#shared = shared;
    this.#url = new URL(connection.server);
    this.#timeouts = timeouts;
    if (this.#url.protocol === 'http:') this.#http1 = this.#createHttp1Pool();
  }

  /** `build` is told whether the connection has pings, which decides how long a watch may last. */
  async request(
    certificate: Certificate,
    signal: Signal,
    build: (multiplexed: boolean) => HttpRequest,
  ): Promise<HttpResponse> {
    if (this.#shared && !this.#shared.#http1)
      return this.#shared.request(certificate, signal, build);
    if (certificate !== this.#certificate) this.#switchTo(certificate);
    for (;;) {
      this.#life.throwIfAborted();
      signal.throwIfAborted();
      if (this.#http1) return this.#http1.request(build(false));
      for (const session of this.#sessions) {
        if (session.hasRoom) return session.request(build(true));
      }
      this.#opening ??= this.#open().finally(() => (this.#opening = undefined));
      await abortable(this.#opening, signal);
    }
  }

  /** Asks for a WebSocket or SPDY, on a connection of its own. */
  async upgrade(
    certificate: Certificate,
    signal: Signal,
    build: (multiplexed: boolean) => HttpRequest,
    protocols: readonly string[],
  ): Promise<HttpResponse> {
    const { upgrade } = await (protocols.includes(spdy)
      ? import('./spdy.js')
      : import('./web-socket.js'));
    if (certificate !== this.#certificate) this.#switchTo(certificate);
    const life = this.#life;
    const socket = await this.#withinDeadline((it) => this.#dial(['http/1.1'], it), signal);
    try {
      return await upgrade(socket, this.#url.host, build(false), life);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  /** Drops every connection. Later requests open new ones. */
  reset(cause: string): void {
    this.#drop(cause);
    this.#life = new AbortScope();
  }

  close(): void {
    this.#drop('the client is closed');
  }

  #drop(cause: string): void {
    this.#life.abort(new KubeloopError(cause));
    for (const session of this.#sessions) session.destroy(cause);
    this.#http1?.destroy();
  }

  #switchTo(certificate: Certificate): void {
    this.#certificate = certificate;
    for (const session of this.#sessions) session.retire();
    // The old pool's sockets end when their requests have, or when they idle out.
    if (this.#url.protocol === 'https:') this.#http1 = undefined;
  }

  async #open(): Promise<void> {
    const certificate = this.#certificate;
    await this.#withinDeadline(async (signal) => {
      const socket = await this.#dial(['h2', 'http/1.1'], signal);
      if (certificate !== this.#certificate) return void socket.destroy();
      if ((socket as TLSSocket).alpnProtocol !== 'h2') {
        socket.destroy();
        this.#http1 = this.#createHttp1Pool();
        return;
      }
      const options = { origin: this.#url.origin, timeouts: this.#timeouts, signal };
      const session = await Http2Session.open(socket, options, (it) => this.#sessions.delete(it));
      this.#sessions.add(session);
      if (this.#life.aborted) session.destroy();
      else if (certificate !== this.#certificate) session.retire();
    });
  }

  #createHttp1Pool(): Http1Pool {
    return new Http1Pool(this.#url.host, () =>
      this.#withinDeadline((signal) => this.#dial(['http/1.1'], signal)),
    );
  }

  #dial(protocols: readonly string[], signal: AbortSignal): Promise<Socket> {
    return dial(this.#connection, { certificate: this.#certificate, protocols, signal });
  }

  async #withinDeadline<T>(
    connect: (signal: AbortSignal) => Promise<T>,
    signal?: Signal,
  ): Promise<T> {
    const limit = this.#timeouts.connect;
    const scope = new AbortScope(this.#life, signal).abortAfter(
      limit,
      () =>
        new KubeloopError(
          `no connection within ${formatDuration(limit)}; check the server's address and the network`,
        ),
    );
    try {
      return await connect(scope.signal);
    } catch (error) {
      throw scope.signal.aborted ? scope.signal.reason : error;
    } finally {
      scope.release();
    }
  }
}
