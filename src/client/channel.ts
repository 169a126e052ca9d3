import type { Signal } from '../support/abort.js';
import type { Action } from './errors.js';
import type { Formats } from './formats.js';
import type { MessageSocket } from './transport/types.js';

export interface ApiRequest {
  readonly method: string;
  readonly path: string;
  readonly query?: Readonly<Record<string, string | readonly string[] | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: unknown;
  /**
   * Set if the request accepts protobuf, to decode the Status of a refusal. The body of a
   * successful protobuf reply is returned as bytes.
   */
  readonly readStatus?: (bytes: Buffer) => unknown;
  /** In bytes, where less than the usual limit is wanted. A larger reply throws `ReplyTooLarge`. */
  readonly maxReplyBytes?: number;
  /**
   * Asks for a WebSocket with one of these subprotocols. The method is then `POST`, although the
   * handshake is a GET, since `exec` and `portforward` can change anything. They have no dry run.
   */
  readonly protocols?: readonly string[];
  /** For `watch`: the reply is a followed log, and has no deadline once it has begun. */
  readonly isEndless?: boolean;
  readonly action: Action;
  readonly signal?: Signal;
  /** Called just before each try, after any wait. A throw stops the request. */
  check?(this: void): void;
  /** Called at each 429, before the wait for the next try. The server is busy, but it is there. */
  throttled?(this: void): void;
}

export interface ApiReply {
  readonly status: number;
  readonly etag?: string;
  /** Parsed if it is JSON, else text. */
  readonly body: unknown;
  /** The WebSocket that `protocols` asked for. The caller must close it. */
  readonly socket?: MessageSocket;
}

/** A reply whose body arrives over time. */
export interface ApiStream {
  /** The `Content-Type` header, which says whether the chunks are JSON or protobuf. */
  readonly contentType: string | undefined;
  readonly chunks: AsyncIterable<Buffer>;
}

/**
 * Authenticated requests to one server. A refusal throws `ApiError`; no answer throws
 * `ConnectionError`.
 */
export interface Channel {
  /** The cluster, as errors name it. */
  readonly label: string;
  /** What the server is known to support. If absent, lists come in pages and everything in JSON. */
  readonly formats: Formats | undefined;
  send(request: ApiRequest): Promise<ApiReply>;
  /** For a watch, or another long reply. Resolves when the server has accepted it. The chunks must then be read. */
  watch(request: ApiRequest): Promise<ApiStream>;
}
