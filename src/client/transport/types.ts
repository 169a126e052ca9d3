import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { Signal } from '../../support/abort.js';

/** As the only one of `protocols`, it asks for SPDY in place of a WebSocket. */
export const spdy = 'SPDY/3.1';

export interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: string;
  /** Aborting it ends the request and its body. */
  readonly signal: Signal;
  /** A watch: it may hold a connection for minutes. */
  readonly long: boolean;
  /** Asks for a WebSocket with one of these subprotocols. */
  readonly protocols?: readonly string[];
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Fails if it is cut short. */
  readonly body: Readable;
  /** If the server has agreed to a WebSocket. The request's signal no longer ends it. */
  readonly socket?: MessageSocket;
}

/** An open WebSocket, or SPDY streams in its form. */
export interface MessageSocket {
  /** They end when it closes, for any cause. While they are not read, the server is held back. */
  readonly messages: AsyncIterable<Buffer>;
  readonly closed: Promise<void>;
  /** Why it closed, unless one side meant to close it. */
  readonly failure: unknown;
  /** Resolves once the message is written, or to false if the socket has closed. */
  send(message: Uint8Array): Promise<boolean>;
  close(): void;
}

/** The connection broke under a request. */
export class Interrupted extends Error {
  /** The server is known not to have acted on the request. */
  readonly unprocessed: boolean;
  /** The server was silent for too long. */
  readonly timedOut: boolean;

  constructor(message: string, { unprocessed = false, timedOut = false } = {}) {
    super(message);
    this.timedOut = timedOut;
    this.unprocessed = unprocessed;
  }
}

/** A server sends one `Warning` header for each unknown field, which soon passes Node's default limits. */
export const maxHeaders = { count: 10_000, bytes: 2 ** 20 };
