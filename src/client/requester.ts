/*
 * One request to an API server: its credentials, its deadline and its retries.
 *
 * Guarantees: a write is sent again only if the server refused it, asked for a retry, or is known not
 * to have processed it. Each try has its own deadline. A refusal throws `ApiError`, no answer throws
 * `ConnectionError`, and an abort throws the reason of the caller's signal.
 *
 * Under `kubeloop plan`, the request first passes `dry-run-gate.ts`.
 *
 * Each try waits for the rate limit (a watch does not), gets credentials, and is sent. It is repeated:
 *   - after a 401, once, if renewing the credentials gave different ones;
 *   - after a 429 or a 5xx that has `Retry-After`, up to 10 times, after that delay (5 min at most);
 *   - after a redirect within the same server that keeps the method, up to 10 times;
 *   - after a broken connection, twice, if it is a GET or the server did not accept the stream.
 *
 * What can go wrong:
 *   - A write times out or loses its connection: it is not repeated, and may have been stored.
 *   - The credentials cannot be read or renewed: that throws as a 401, not as a server that is down.
 *   - A watch breaks after it was accepted: its chunks throw, and resuming is up to the caller.
 *   - `reset` or `close` is called: every call under way fails.
 */
import type { OutgoingHttpHeaders } from 'node:http';
import { stringifyJson } from '../objects/json.js';
import { AbortScope, pause } from '../support/abort.js';
import { systemClock } from '../support/clock.js';
import { formatDuration } from '../support/duration.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { Logger } from '../support/log.js';
import { noMetrics, type Counter, type Histogram, type Metrics } from '../support/metrics.js';
import type { Tracer } from '../support/tracing.js';
import { readBody, ReplyTooLarge } from './body.js';
import type { ApiReply, ApiRequest, ApiStream, Channel } from './channel.js';
import type { Connection, CredentialSettings } from './connection.js';
import { createCredentials, type Credentials, type Identity } from './credentials/credentials.js';
import { ApiError, ConnectionError, describeAction, refusal } from './errors.js';
import { allowsOnlyDryRuns, DryRunGate } from './dry-run-gate.js';
import { Formats } from './formats.js';
import { joinedChunks } from './joined-chunks.js';
import { createRateLimiter, type RateLimiter } from './rate-limit.js';
import { requestTracer, type RequestSpan, type TraceRequest } from './request-span.js';
import { withDefaultTimeouts, type RequestSettings, type Timeouts } from './settings.js';
import { Transport } from './transport/transport.js';
import { Interrupted, type HttpRequest, type HttpResponse } from './transport/types.js';

export interface RequesterOptions extends RequestSettings {
  readonly log: Logger;
  readonly userAgent: string;
  /** A member's name, for errors. */
  readonly cluster?: string;
  /** In bytes. Default: as much as a string can hold. */
  readonly maxReplyBytes?: number;
  readonly formats?: Formats;
  readonly metrics?: Metrics;
  /** Gives the `host` label of the request metrics. */
  metricsHost?(host: string): string;
  readonly tracer?: Tracer;
  /**
   * A requester whose connection differs only in its path. Its credentials and HTTP/2 sessions are
   * used, so it must be closed after this one.
   */
  readonly sharesWith?: Requester;
}

const maxRetriesAsked = 10;
const maxRetriesInterrupted = 2;
const maxRedirects = 10;
const maxRetryAfterSeconds = 300;
const watchGraceMs = 5000;
const durationBuckets = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60];

/** The channel that talks to a real server. */
export class Requester implements Channel {
  readonly label: string;
  readonly formats: Formats;
  readonly #connection: Connection;
  readonly #options: RequesterOptions;
  readonly #timeouts: Required<Timeouts>;
  readonly #transport: Transport;
  readonly #prefix: string;
  readonly #host: string;
  readonly #compress: boolean;
  readonly #limiter: RateLimiter | undefined;
  readonly #requests: Counter;
  readonly #durations: Histogram;
  readonly #trace: TraceRequest;
  readonly #warned = new Set<string>();
  /** Aborted to end every call that is under way. */
  #life = new AbortScope();
  #credentials: Credentials;
  #formerCredentials: Credentials | undefined;
  #gate: DryRunGate | undefined;

  constructor(connection: Connection, options: RequesterOptions) {
    const url = serverUrl(connection);
    this.#prefix = url.pathname.replace(/\/+$/, '');
    const address = `${url.origin}${this.#prefix}`;
    this.label = options.cluster ? `cluster "${options.cluster}" (${address})` : address;
    this.formats = options.formats ?? new Formats(options.log);
    this.#connection = connection;
    this.#options = options;
    this.#host = options.metricsHost?.(url.host) ?? url.host;
    // On loopback, compressing costs both sides more than sending does.
    const local = /^(127\.[\d.]+|localhost|\[::1\])$/.test(url.hostname);
    this.#compress = !connection.disableCompression && !local;
    this.#timeouts = withDefaultTimeouts(options.timeouts);
    const { sharesWith } = options;
    this.#transport = new Transport(
      connection,
      this.#timeouts,
      sharesWith && sharesWith.#transport,
    );
    this.#credentials = sharesWith
      ? sharesWith.#credentials.share()
      : createCredentials(connection, options.log);
    this.#limiter = options.rateLimit && createRateLimiter(options.rateLimit);
    this.#trace = requestTracer(url, options);
    const { metrics = noMetrics } = options;
    this.#requests = metrics.counter({
      name: 'rest_client_requests_total',
      help: 'Requests to API servers, by status code, method and host.',
      labels: ['code', 'method', 'host'],
    });
    this.#durations = metrics.histogram({
      name: 'rest_client_request_duration_seconds',
      help: 'Time until an API server began to answer, by method and host.',
      labels: ['verb', 'host'],
      buckets: durationBuckets,
    });
  }

  send(request: ApiRequest): Promise<ApiReply> {
    return this.#call(request, false, async (response, scope) => {
      const { status, headers, socket } = response;
      const body = socket ? undefined : await this.#read(request, response);
      scope.release();
      return { status, etag: headers.etag, body, socket };
    });
  }

  watch(request: ApiRequest): Promise<ApiStream> {
    return this.#call(request, true, (response, scope) =>
      Promise.resolve({
        contentType: response.headers['content-type'],
        chunks: this.#chunks(request, response, scope),
      }),
    );
  }

  /** Later requests use these. Open watches go on. */
  setCredentials(credentials: CredentialSettings | undefined): void {
    // Calls may still be waiting for the present ones.
    this.#formerCredentials?.close();
    this.#formerCredentials = this.#credentials;
    this.#credentials = createCredentials({ ...this.#connection, credentials }, this.#options.log);
  }

  /** Fails every call and drops every connection, for when they are believed to be dead. */
  reset(cause: string): void {
    if (this.#life.aborted) return;
    this.#life.abort(new KubeloopError(cause));
    this.#life = new AbortScope();
    this.#transport.reset(cause);
  }

  close(): void {
    this.#life.abort(new KubeloopError('the client is closed'));
    this.#transport.close();
    this.#credentials.close();
    this.#formerCredentials?.close();
  }

  async #call<T>(given: ApiRequest, long: boolean, accept: Accept<T>): Promise<T> {
    const request = allowsOnlyDryRuns()
      ? await (this.#gate ??= new DryRunGate(this)).pass(given)
      : given;
    const body = request.body === undefined ? undefined : stringifyJson(request.body);
    const retries: Retries = { asked: 0, interrupted: 0, redirects: [], renewedCredentials: false };
    for (let resends = 0; ; resends++) {
      if (!long && this.#limiter) await this.#limiter.wait(request.signal);
      const outcome = await this.#trace(request, resends, (span) =>
        this.#attempt({ request, body, long, span, retries }, accept),
      );
      if ('value' in outcome) return outcome.value;
      const waiting = new AbortScope(request.signal, this.#life);
      await pause(outcome.retryAfter, waiting);
      waiting.release();
    }
  }

  async #attempt<T>(
    attempt: Attempt,
    accept: Accept<T>,
  ): Promise<{ value: T } | { retryAfter: number }> {
    const { request, retries } = attempt;
    const scope = new AbortScope(request.signal, this.#life);
    try {
      // Before the deadline starts: a plugin may be waiting for someone to log in.
      const identity = await this.#authenticate(request, scope, this.#credentials.current(scope));
      const response = await this.#exchange(attempt, identity, scope);
      if (response.status < 300 || response.status === 304) {
        return { value: await accept(response, scope) };
      }
      const read = await this.#read(request, response);
      const body = Buffer.isBuffer(read) ? request.readStatus?.(read) : read;
      if (response.status === 401 && !retries.renewedCredentials) {
        retries.renewedCredentials = true;
        const renewing = this.#credentials.rejected(identity, scope);
        if (await this.#authenticate(request, scope, renewing)) {
          scope.release();
          return { retryAfter: 0 };
        }
      }
      scope.release();
      if (response.status < 400 && response.headers.location) {
        retries.redirects.push(this.#redirectOf(attempt, response));
        return { retryAfter: 0 };
      }
      const refused = refusal(response.status, body, request.action, this.#errorPrefix(request));
      // A disruption budget may forbid an eviction for hours. That is the answer, not a busy server.
      if (refused.causes.some(({ reason }) => reason === 'DisruptionBudget')) throw refused;
      if (response.status === 429) request.throttled?.();
      const seconds = retryAfterSeconds(response);
      if (seconds !== undefined && retries.asked++ < maxRetriesAsked) {
        return { retryAfter: seconds * 1000 };
      }
      throw refused;
    } catch (error) {
      attempt.span.failed(scope.aborted ? scope.reason : error);
      scope.release();
      const repeatable =
        error instanceof Interrupted && (error.unprocessed || request.method === 'GET');
      if (repeatable && !scope.aborted && retries.interrupted++ < maxRetriesInterrupted) {
        return { retryAfter: 0 };
      }
      throw this.#explain(error, request, scope);
    }
  }

  /** The path to follow. Throws for a redirect that would change the method, or take the credentials elsewhere. */
  #redirectOf({ request, retries }: Attempt, { status, headers }: HttpResponse): string {
    const { origin } = serverUrl(this.#connection);
    const from = `${origin}${retries.redirects.at(-1) ?? `${this.#prefix}${request.path}`}`;
    const to = URL.canParse(headers.location!, from) ? new URL(headers.location!, from) : undefined;
    // The new address of a dry run could lack `dryRun`.
    const keepsMethod =
      request.method === 'GET' || ((status === 307 || status === 308) && !allowsOnlyDryRuns());
    if (to?.origin === origin && keepsMethod && retries.redirects.length < maxRedirects)
      return to.pathname + to.search;
    // The query of a login page can hold a token.
    const target = to ? `${to.origin}${to.pathname}` : 'an invalid address';
    const cause =
      retries.redirects.length < maxRedirects
        ? `the server redirects (${status}) to ${target}`
        : `the server redirects in a circle, through ${target}`;
    throw new ApiError(
      `${this.#errorPrefix(request)}: ${cause}; if the API server is there, use that as the server's address`,
      { code: status, reason: 'Redirected' },
    );
  }

  #read({ readStatus, maxReplyBytes }: ApiRequest, response: HttpResponse): Promise<unknown> {
    const limit = Math.min(maxReplyBytes ?? Infinity, this.#options.maxReplyBytes ?? Infinity);
    return readBody(response, limit, readStatus !== undefined);
  }

  /** Turns a failure to get credentials into a 401, so that it is not taken for an outage. */
  async #authenticate<T>(request: ApiRequest, scope: AbortScope, step: Promise<T>): Promise<T> {
    try {
      return await step;
    } catch (error) {
      if (scope.aborted) throw error;
      const message = messageOf(error);
      const status = { code: 401, reason: 'Unauthorized', causes: [{ message }] };
      throw new ApiError(`${this.#errorPrefix(request)}: ${message}`, status);
    }
  }

  async #exchange(
    { request, body, long, span, retries }: Attempt,
    identity: Identity,
    scope: AbortScope,
  ): Promise<HttpResponse> {
    const { method, protocols, isEndless } = request;
    const headers: OutgoingHttpHeaders = {
      accept: 'application/json, */*',
      'user-agent': this.#options.userAgent,
    };
    if (body !== undefined) headers['content-type'] = 'application/json';
    if (this.#compress && !long) headers['accept-encoding'] = 'gzip';
    Object.assign(headers, span.headers(), request.headers, identity.headers);
    if (body !== undefined) headers['content-length'] = Buffer.byteLength(body);
    const expire = (ms: number): void => void scope.abortAfter(ms, () => noAnswer(ms));
    const limit = this.#timeouts.request;
    const answered = isEndless && systemClock.after(limit, () => scope.abort(noAnswer(limit)));

    const started = performance.now();
    let code = '<error>';
    try {
      if (!long) expire(limit);
      const build = (hasPings: boolean): HttpRequest => {
        request.check?.();
        let { query } = request;
        if (long && !isEndless) {
          const seconds = watchSeconds(hasPings ? 600_000 : this.#timeouts.http1Watch);
          expire(seconds * 1000 + Math.min(watchGraceMs, this.#timeouts.ping));
          query = { ...query, timeoutSeconds: String(seconds) };
        }
        const path =
          retries.redirects.at(-1) ?? `${this.#prefix}${request.path}${queryText(query)}`;
        // The words of a command may hold a password.
        span.sending(protocols ? path.split('?')[0]! : path);
        return { method, path, headers, body, signal: scope, long, protocols };
      };
      const response = await (protocols
        ? this.#transport.upgrade(identity.certificate, scope, build, protocols)
        : this.#transport.request(identity.certificate, scope, build));
      code = String(response.status);
      span.answered(response.status);
      if (response.headers.warning) this.#warn(response.headers.warning, request);
      return response;
    } finally {
      if (answered) answered();
      this.#requests.inc({ code, method, host: this.#host });
      const seconds = (performance.now() - started) / 1000;
      this.#durations.observe({ verb: method, host: this.#host }, seconds);
    }
  }

  async *#chunks(
    request: ApiRequest,
    { body }: HttpResponse,
    scope: AbortScope,
  ): AsyncIterable<Buffer> {
    try {
      yield* joinedChunks(body);
      scope.throwIfAborted();
    } catch (error) {
      throw this.#explain(error, request, scope);
    } finally {
      scope.release();
      if (!body.readableEnded) body.destroy();
    }
  }

  #explain(error: unknown, request: ApiRequest, scope: AbortScope): unknown {
    if (error instanceof ApiError) return error;
    if (request.signal?.aborted) return request.signal.reason;
    if (error instanceof ReplyTooLarge)
      return new ReplyTooLarge(`${this.#errorPrefix(request)}: ${error.message}`);
    const cause = scope.aborted ? scope.reason : error;
    const timedOut = cause instanceof Interrupted && cause.timedOut;
    return new ConnectionError(this.#errorPrefix(request), messageOf(cause), { timedOut });
  }

  #errorPrefix({ action, path }: ApiRequest): string {
    return `cannot ${describeAction(action, path)} in ${this.label}`;
  }

  #warn(header: string, { action, path }: ApiRequest): void {
    for (const [, quoted = ''] of header.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)) {
      const warning = quoted.replace(/\\(.)/g, '$1');
      if (this.#warned.has(warning)) continue;
      if (this.#warned.size >= 1000) this.#warned.clear();
      this.#warned.add(warning);
      const request = describeAction(action, path);
      this.#options.log.warn({ server: this.label, request }, `the server warns: ${warning}`);
    }
  }
}

type Accept<T> = (response: HttpResponse, scope: AbortScope) => Promise<T>;

interface Retries {
  asked: number;
  interrupted: number;
  renewedCredentials: boolean;
  /** The paths that the server has redirected to, each with its query. The last is the one to use. */
  readonly redirects: string[];
}

interface Attempt {
  readonly request: ApiRequest;
  readonly body: string | undefined;
  readonly long: boolean;
  readonly span: RequestSpan;
  readonly retries: Retries;
}

function serverUrl({ server }: Connection): URL {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  throw new KubeloopError("the server's address is not an http or https URL");
}

function noAnswer(ms: number): Error {
  return new Interrupted(`no answer within ${formatDuration(ms)}`, { timedOut: true });
}

function retryAfterSeconds({ status, headers }: HttpResponse): number | undefined {
  const header = headers['retry-after'] ?? '';
  if ((status !== 429 && status < 500) || !/^\d+$/.test(header)) return undefined;
  return Math.min(Number(header), maxRetryAfterSeconds);
}

/** Spread out, so that watches opened together do not all end together. */
function watchSeconds(maxMs: number): number {
  return Math.max(1, Math.floor((maxMs / 1000) * (1 - Math.random() / 5)));
}

function queryText(query: ApiRequest['query']): string {
  let text = '';
  for (const [name, value] of Object.entries(query ?? {})) {
    if (value === undefined) continue;
    for (const item of Array.isArray(value) ? (value as string[]) : [value as string])
      text += `${text ? '&' : '?'}${encodeURIComponent(name)}=${encodeURIComponent(item)}`;
  }
  return text;
}
