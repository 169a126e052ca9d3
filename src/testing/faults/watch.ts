import type { ApiStream } from '../../client/channel.js';
import { Frames } from '../../client/frames.js';
import { Notifier, type AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import type { OperatorRequest } from './requests.js';

export interface WatchHooks {
  /** Aborting it ends the watch at the server. It follows the caller's signal. */
  readonly scope: AbortScope;
  /** How late events are now: `Infinity` if the watch is stalled. */
  lag(): number;
  arrived(): void;
  delivered(): void;
  /** The error of a lost connection. */
  lost(): Error;
  /** The error of a version that the server no longer has. */
  expired(): Error;
}

type Item = { readonly at: number } & (
  | { readonly event: Buffer }
  /** With no error: the server ended the watch. */
  | { readonly event?: undefined; readonly error?: unknown }
);

/** An open watch whose events can be kept back, one at a time. */
export class TappedWatch {
  readonly request: OperatorRequest;
  readonly #hooks: WatchHooks;
  readonly #queue: Item[] = [];
  readonly #changes = new Notifier();
  #ending: 'drop' | 'expire' | undefined;
  #passes = 0;
  /** How long its reader is waiting for the next event, if it is. */
  #wait: number | undefined;

  constructor(request: OperatorRequest, hooks: WatchHooks) {
    this.request = request;
    this.#hooks = hooks;
  }

  /** Whether an event is on its way, and only time keeps it back. */
  get isLagging(): boolean {
    return this.#wait !== undefined && this.#wait < Infinity;
  }

  /** Whether its reader waits for an event that has arrived. */
  get isHolding(): boolean {
    return this.#wait !== undefined && this.#queue.length > 0;
  }

  /** Lets the oldest event through a stall. */
  passOne(): void {
    if (this.isHolding) this.#passes = 1;
    this.reconsider();
  }

  end(how: 'drop' | 'expire'): void {
    this.#ending ??= how;
    this.reconsider();
  }

  reconsider(): void {
    this.#changes.notify();
  }

  async *relay(stream: ApiStream): AsyncIterable<Buffer> {
    const { scope } = this.#hooks;
    void this.#collect(stream);
    try {
      while (!this.#ending) {
        scope.signal.throwIfAborted();
        const wait = this.#timeToNext();
        if (wait > 0) {
          await this.#waitFor(wait);
          continue;
        }
        const item = this.#queue.shift()!;
        this.#passes = 0;
        this.#hooks.delivered();
        if (item.event) yield item.event;
        else if (item.error) throw item.error;
        else return;
      }
      this.#hooks.delivered();
      throw this.#ending === 'drop' ? this.#hooks.lost() : this.#hooks.expired();
    } finally {
      scope.abort();
    }
  }

  #timeToNext(): number {
    const [next] = this.#queue;
    if (!next) return Infinity;
    return this.#passes > 0 ? 0 : next.at + this.#hooks.lag() - performance.now();
  }

  async #waitFor(ms: number): Promise<void> {
    this.#wait = ms;
    const cancel = this.isLagging ? systemClock.after(ms, () => this.reconsider()) : undefined;
    try {
      await this.#changes.next(this.#hooks.scope.signal);
    } finally {
      cancel?.();
      this.#wait = undefined;
    }
  }

  async #collect({ contentType, chunks }: ApiStream): Promise<void> {
    const frames = new Frames(contentType);
    try {
      for await (const chunk of chunks) {
        for (const event of frames.push(chunk)) {
          this.#queue.push({ at: performance.now(), event });
          this.#hooks.arrived();
        }
        this.reconsider();
      }
      this.#queue.push({ at: performance.now() });
    } catch (error) {
      this.#queue.push({ at: performance.now(), error });
    }
    this.reconsider();
  }
}
