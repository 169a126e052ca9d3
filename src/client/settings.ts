export interface RequestSettings {
  /** Default: no limit; the server's own flow control is honoured in any case. */
  readonly rateLimit?: RateLimit;
  readonly timeouts?: Timeouts;
}

export interface RateLimit {
  /** Requests, or a controller's runs, a second, over time. */
  readonly qps: number;
  /** How many may start at once after a quiet spell. */
  readonly burst: number;
}

/** Deadlines of a connection, in milliseconds. */
export interface Timeouts {
  /** To connect and shake hands. Default 10 s. */
  readonly connect?: number;
  /** For a whole call other than a watch. Default 65 s, a little over the server's own. */
  readonly request?: number;
  /** An HTTP/2 connection is pinged once it has been silent for this long, or up to twice that. Default 10 s. */
  readonly pingInterval?: number;
  /** For the answer to a ping. Default 10 s. */
  readonly ping?: number;
  /** The longest life of a watch over HTTP/1.1, which has no pings. Default 50 s. */
  readonly http1Watch?: number;
}

export function withDefaultTimeouts({
  connect = 10_000,
  request = 65_000,
  pingInterval = 10_000,
  ping = 10_000,
  http1Watch = 50_000,
}: Timeouts = {}): Required<Timeouts> {
  return { connect, request, pingInterval, ping, http1Watch };
}
