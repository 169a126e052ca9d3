import { UnavailableError } from '../cache/unavailable.js';
import type { ApiReply, ApiRequest, ApiStream, Channel } from '../client/channel.js';
import {
  ApiError,
  apiErrorOf,
  ConnectionError,
  describeAction,
  isUnauthorized,
} from '../client/errors.js';
import type { Requester } from '../client/requester.js';
import { Notifier, AbortScope, type Signal } from '../support/abort.js';
import { afterSilence, backoff } from '../support/clock.js';
import { formatDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import { SlowCallGuard } from './slow-call-guard.js';

export interface HealthTimeouts {
  /** A probe is sent when calls have gone unanswered for this long. */
  readonly silence: number;
  /** The first probe's deadline. Later ones wait longer, so that a slow server can pass. */
  readonly probe: number;
  /** The longest wait between probes. */
  readonly retry: number;
  /** The deadline of a call with all its retries. Only with one is there a `SlowCallGuard`. */
  readonly call?: number;
}

export type HealthState =
  | { readonly name: 'connecting' | 'ready' }
  | { readonly name: 'unreachable' | 'forbidden'; readonly reason: string; readonly cause: Error };

const maxProbeTimeoutMs = 15_000;

/**
 * Fails calls at once while a server is down, so that they do not each hold a worker until they
 * time out. A failed or unanswered call starts a probe. If that fails, the state is `unreachable`,
 * or `forbidden` for a 401, until a later probe passes.
 */
export class CircuitBreaker implements Channel {
  readonly label: string;
  readonly formats: Channel['formats'];
  readonly #requester: Requester;
  readonly #server: Channel;
  readonly #timeouts: HealthTimeouts;
  readonly #changed: (previous: HealthState) => void;
  readonly #slowCalls: SlowCallGuard | undefined;
  readonly #life = new AbortScope();
  readonly #stateChanges = new Notifier();
  #state: HealthState;
  #startedAt: number | undefined;
  #calls = 0;
  #answers = 0;
  #failedProbes = 0;
  #probeTook = 0;
  #probing = false;
  #retry: NodeJS.Timeout | undefined;
  #silence: NodeJS.Timeout | undefined;

  constructor(
    requester: Requester,
    options: {
      timeouts: HealthTimeouts;
      /** Sends the calls in place of the requester, for the testing kit. */
      through?: Channel;
      presumeReady: boolean;
      changed: (previous: HealthState) => void;
      slownessChanged: () => void;
    },
  ) {
    this.label = requester.label;
    this.formats = requester.formats;
    this.#requester = requester;
    this.#server = options.through ?? requester;
    this.#timeouts = options.timeouts;
    this.#changed = options.changed;
    const { call } = options.timeouts;
    this.#slowCalls = call
      ? new SlowCallGuard(this.#server, call, options.slownessChanged)
      : undefined;
    this.#state = { name: options.presumeReady ? 'ready' : 'connecting' };
  }

  get state(): HealthState {
    return this.#state;
  }

  /** Why it is slow, if it is. */
  get slowness(): string | undefined {
    return this.#slowCalls?.reason;
  }

  /**
   * Sends the first probe. It is on demand, so that a cluster which nobody uses gets no request.
   */
  start(): void {
    if (this.#startedAt !== undefined) return;
    this.#startedAt = performance.now();
    if (this.#state.name === 'connecting') this.probe();
  }

  /**
   * Waits for the first answer or failure. Once the `silence` timeout has passed since `start`, it
   * throws at once.
   */
  async whenKnown(signal: Signal): Promise<void> {
    this.start();
    const left = this.#startedAt! + this.#timeouts.silence - performance.now();
    const late = (): Error => new UnavailableError(`${this.label} has not answered yet`);
    if (left <= 0) throw late();
    const scope = new AbortScope(signal).abortAfter(left, late);
    await this.#stateChanges.next(scope.signal).finally(() => scope.release());
  }

  send(request: ApiRequest): Promise<ApiReply> {
    return this.#call(request, () => (this.#slowCalls ?? this.#server).send(request));
  }

  watch(request: ApiRequest): Promise<ApiStream> {
    return this.#call(request, () => this.#server.watch(request));
  }

  /** Throws if the server is known to be unreachable, or to refuse the credentials. */
  check(action: string): void {
    const state = this.#state;
    if (!('reason' in state)) return;
    throw new UnavailableError(`cannot ${action} in ${this.label}: ${state.reason}`, {
      cause: state.cause,
    });
  }

  probe(): void {
    if (this.#probing || this.#life.aborted) return;
    clearTimeout(this.#retry);
    this.#probing = true;
    void this.#ask().then((failure) => {
      this.#probing = false;
      if (!this.#life.aborted) this.#conclude(failure);
    });
  }

  close(): void {
    this.#life.abort();
    this.#stateChanges.notify();
    this.#slowCalls?.close();
    clearTimeout(this.#retry);
    clearTimeout(this.#silence);
  }

  async #call<T>(request: ApiRequest, send: () => Promise<T>): Promise<T> {
    this.start();
    if ('reason' in this.#state) this.check(describeAction(request.action, request.path));
    this.#calls++;
    this.#listenForSilence();
    try {
      const reply = await send();
      this.#answers++;
      if (this.#state.name === 'connecting') this.#set({ name: 'ready' });
      return reply;
    } catch (error) {
      const suspect = error instanceof ConnectionError || isUnauthorized(error);
      if (suspect && !('reason' in this.#state)) this.probe();
      throw error;
    } finally {
      this.#calls--;
    }
  }

  #listenForSilence(): void {
    if (this.#silence || this.#life.aborted) return;
    const answers = this.#answers;
    this.#silence = setTimeout(() => {
      this.#silence = undefined;
      if (this.#calls === 0) return;
      if (this.#answers === answers) this.probe();
      this.#listenForSilence();
    }, this.#timeouts.silence).unref();
  }

  async #ask(): Promise<Error | undefined> {
    const wanted = Math.max(this.#timeouts.probe * (1 + this.#failedProbes), 3 * this.#probeTook);
    const deadline = Math.min(wanted, maxProbeTimeoutMs);
    const late = new ConnectionError(
      `cannot reach ${this.label}`,
      `no answer within ${formatDuration(deadline)}; check the server's address and the network`,
      { timedOut: true },
    );
    const scope = new AbortScope(this.#life);
    const cancelDeadline = afterSilence(deadline, () => scope.abort(late));
    const [started, answers] = [performance.now(), this.#answers];
    // A 429 is an answer, so the probe need not wait to be let in.
    const throttled = (): void => {
      this.#answers++;
      scope.abort();
    };
    try {
      // Any signed-in user may read this path, and no one else.
      await this.#server.send({
        method: 'GET',
        path: '/api',
        action: { verb: 'get' },
        signal: scope,
        throttled,
      });
      this.#probeTook = performance.now() - started;
      return undefined;
    } catch (error) {
      const answered = error instanceof ApiError && error.code < 500 && error.code !== 401;
      return answered || this.#answers > answers ? undefined : (error as Error);
    } finally {
      cancelDeadline();
      scope.release();
    }
  }

  #conclude(cause: Error | undefined): void {
    if (!cause) {
      this.#failedProbes = 0;
      return this.#set({ name: 'ready' });
    }
    if (isUnauthorized(cause)) {
      const reason =
        apiErrorOf(cause)?.causes[0]?.message ??
        'the server refuses the credentials (401 Unauthorized); renew them';
      this.#set({ name: 'forbidden', reason, cause });
    } else {
      const reason = cause instanceof ConnectionError ? cause.reason : messageOf(cause);
      this.#set({ name: 'unreachable', reason, cause });
      this.#requester.reset(reason);
    }
    const delay = backoff(++this.#failedProbes, 200, this.#timeouts.retry);
    this.#retry = setTimeout(() => this.probe(), delay);
  }

  #set(state: HealthState): void {
    const previous = this.#state;
    if (previous.name === state.name) return;
    this.#state = state;
    if ('reason' in previous) this.#slowCalls?.reset();
    this.#stateChanges.notify();
    this.#changed(previous);
  }
}
