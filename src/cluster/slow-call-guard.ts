import { UnavailableError } from '../cache/unavailable.js';
import type { ApiReply, ApiRequest, Channel } from '../client/channel.js';
import { ApiError, ConnectionError, describeAction } from '../client/errors.js';
import { isRelayed, subresourceOf } from '../client/paths.js';
import { merged } from '../objects/json.js';
import { AbortScope } from '../support/abort.js';
import { formatDuration } from '../support/duration.js';

/** How long a member shows as slow after its last slow call. */
const shownForMs = 30_000;

/**
 * Keeps a member that passes its probes, but answers some calls slowly, from holding every worker.
 * After a slow call, calls with the same verb and kind go one at a time, and the others fail at
 * once, until one is answered promptly.
 */
export class SlowCallGuard {
  /** Why the member shows as slow, while it does. */
  reason: string | undefined;
  readonly #channel: Channel;
  readonly #deadline: number;
  readonly #slow: number;
  readonly #changed: () => void;
  readonly #stalled = new Set<string>();
  /** The stalled operations for which a trial call is under way. */
  readonly #trying = new Set<string>();
  #hide: NodeJS.Timeout | undefined;
  #closed = false;

  /** The deadline covers a call with all its retries. */
  constructor(channel: Channel, deadline: number, changed: () => void) {
    this.#channel = channel;
    this.#deadline = deadline;
    this.#slow = deadline / 3;
    this.#changed = changed;
  }

  async send(request: ApiRequest): Promise<ApiReply> {
    if (isRelayed(subresourceOf(request.path))) return this.#channel.send(request);
    const { verb, kind } = request.action;
    const operation = describeAction({ verb, kind }, 'other paths');
    const cannot = (): string =>
      `cannot ${describeAction(request.action, request.path)} in ${this.#channel.label}`;
    if (this.#trying.has(operation))
      throw new UnavailableError(`${cannot()}: ${this.#describe(operation)}, and one is under way`);
    const isTrial = this.#stalled.has(operation);
    if (isTrial) this.#trying.add(operation);
    const scope = new AbortScope(request.signal).abortAfter(
      this.#deadline,
      () =>
        new ConnectionError(cannot(), `no answer within ${formatDuration(this.#deadline)}`, {
          timedOut: true,
        }),
    );
    const started = performance.now();
    let answered = true;
    try {
      return await this.#channel.send(merged(request, { signal: scope }));
    } catch (error) {
      answered = error instanceof ApiError;
      throw error;
    } finally {
      scope.release();
      if (isTrial) this.#trying.delete(operation);
      if (performance.now() - started > this.#slow) this.#stall(operation);
      else if (answered && this.#stalled.delete(operation) && this.#stalled.size === 0)
        this.#show();
    }
  }

  /** Forgets the slow calls. Called after an outage, which explains them. */
  reset(): void {
    this.#stalled.clear();
    this.reason = undefined;
    clearTimeout(this.#hide);
  }

  close(): void {
    this.#closed = true;
    this.reset();
  }

  #describe(operation: string): string {
    return `calls to ${operation} take more than ${formatDuration(Math.round(this.#slow))}`;
  }

  #stall(operation: string): void {
    if (this.#closed) return;
    this.#stalled.add(operation);
    this.#show(this.reason ?? this.#describe(operation));
    // The state expires, since code that skips slow members would never make the call that clears
    // it.
    this.#hide = setTimeout(() => this.#show(), shownForMs).unref();
  }

  #show(reason?: string): void {
    clearTimeout(this.#hide);
    if (reason === this.reason) return;
    this.reason = reason;
    this.#changed();
  }
}
