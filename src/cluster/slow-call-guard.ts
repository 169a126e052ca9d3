import { UnavailableError } from '../cache/unavailable.js';
import type { ApiReply, ApiRequest, Channel } from '../client/channel.js';
import { ApiError, ConnectionError, describeAction } from '../client/errors.js';
import { merged } from '../objects/json.js';
import { AbortScope } from '../support/abort.js';
import { formatDuration } from '../support/duration.js';

/** How long a member shows as slow after its last slow call. */
const shownFor = 30_000;

/**
 * Keeps a member that passes probes, and yet sits on calls, from holding every worker. Once a call
 * has been slow, those with its verb and kind go one at a time until one is answered promptly.
 */
export class SlowCallGuard {
  /** Why the member shows as slow, while it does. */
  reason: string | undefined;
  readonly #channel: Channel;
  readonly #deadline: number;
  readonly #slow: number;
  readonly #changed: () => void;
  readonly #stalled = new Set<string>();
  /** The stalled sorts of call of which one is under way. */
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
    const { verb, kind } = request.action;
    const sort = describeAction({ verb, kind }, 'other paths');
    const cannot = (): string =>
      `cannot ${describeAction(request.action, request.path)} in ${this.#channel.label}`;
    if (this.#trying.has(sort))
      throw new UnavailableError(`${cannot()}: ${this.#describe(sort)}, and one is under way`);
    const isTrial = this.#stalled.has(sort);
    if (isTrial) this.#trying.add(sort);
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
      if (isTrial) this.#trying.delete(sort);
      if (performance.now() - started > this.#slow) this.#stall(sort);
      else if (answered && this.#stalled.delete(sort) && this.#stalled.size === 0) this.#show();
    }
  }

  /** Forgets what was seen, for when the whole server was away. */
  reset(): void {
    this.#stalled.clear();
    this.reason = undefined;
    clearTimeout(this.#hide);
  }

  close(): void {
    this.#closed = true;
    this.reset();
  }

  #describe(sort: string): string {
    return `calls to ${sort} take more than ${formatDuration(Math.round(this.#slow))}`;
  }

  #stall(sort: string): void {
    if (this.#closed) return;
    this.#stalled.add(sort);
    this.#show(this.reason ?? this.#describe(sort));
    // Code that passes over a slow member would otherwise never find that it has recovered.
    this.#hide = setTimeout(() => this.#show(), shownFor).unref();
  }

  #show(reason?: string): void {
    clearTimeout(this.#hide);
    if (reason === this.reason) return;
    this.reason = reason;
    this.#changed();
  }
}
