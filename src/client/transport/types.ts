import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { Signal } from '../../support/abort.js';

export interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: string;
  /** Aborting it ends the request and its body. */
  readonly signal: Signal;
  /** A watch: it may hold a connection for minutes. */
  readonly long: boolean;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Fails if it is cut short. */
  readonly body: Readable;
}

/** Deadlines of a connection, in milliseconds. */
export interface Timeouts {
  /** To connect and shake hands. Default 10 s. */
  readonly connect: number;
  /** For a whole call other than a watch. Default 65 s, a little over the server's own. */
  readonly request: number;
  /** An HTTP/2 connection is pinged once it has been silent for this long, or up to twice that. Default 10 s. */
  readonly pingInterval: number;
  /** For the answer to a ping. Default 10 s. */
  readonly ping: number;
  /** The longest life of a watch over HTTP/1.1, which has no pings. Default 50 s. */
  readonly http1Watch: number;
}

export const defaultTimeouts: Timeouts = {
  connect: 10_000,
  request: 65_000,
  pingInterval: 10_000,
  ping: 10_000,
  http1Watch: 50_000,
};

/** The connection broke under a request. */
export class Interrupted extends Error {
  /** The server is known not to have acted on the request. */
  readonly harmless: boolean;

  constructor(message: string, harmless = false) {
    super(message);
    this.harmless = harmless;
  }
}
