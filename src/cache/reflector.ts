import type { Channel } from '../client/channel.js';
import { Discovery } from '../client/discovery.js';
import {
  apiErrorOf,
  isExpired,
  isNotInstalled,
  isTooManyRequests,
  isUnreachable,
} from '../client/errors.js';
import type { Finish, ReadOptions } from '../client/reads.js';
import { openWatch } from '../client/watches.js';
import type { KubernetesObject } from '../objects/types.js';
import { pause, AbortScope } from '../support/abort.js';
import { backoff, systemClock } from '../support/clock.js';
import { stateAfter404 } from './absence.js';
import {
  selectionOf,
  versionOf,
  type Feed,
  type FeedState,
  type Sink,
  type WatchSpec,
} from './feed.js';
import { SizeGuard, largestMessage } from './size-guard.js';
import { listForCache, type Events } from './listing.js';
import { metadataOf, trim, wasAppliedByUs } from './trim.js';

const firstDelay = 100;
const longestDelay = 5000;
/** A watch that ends sooner than this with nothing to tell has failed. */
const shortestLife = 1000;
const mostFruitlessResumes = 3;
/** After this many short watches in a row, even those with events are followed by a pause. */
const mostShortLives = 10;
/** Some proxies hold a watch's headers back until its first event. */
const assumeAcceptedAfter = 500;
const resumeDeadline = 3000;
/** A list that was too large is costly to ask for again. */
const oversizeDelay = 5 * 60_000;

export interface ReflectorOptions {
  /** With one, the server is not trusted: the sink never holds much more than twice that. */
  readonly sizeLimit?: number;
  /** Makes its lists take turns with others. */
  readonly pacer?: { inTurn<T>(list: () => Promise<T>, signal: AbortSignal): Promise<T> };
}

/** Lists, then watches, until it is stopped. It never gives up. */
export class Reflector implements Feed {
  readonly #channel: Channel;
  readonly #spec: WatchSpec;
  readonly #sink: Sink;
  readonly #pacer: ReflectorOptions['pacer'];
  readonly #request: ReadOptions & { readonly largestEvent?: number };
  readonly #finish: Finish<KubernetesObject>;
  readonly #intake: SizeGuard | undefined;
  /** Where to resume. Without one, the next step is a list. */
  #version: string | undefined;
  #discovery: Discovery | undefined;
  #failures = 0;
  #shortLives = 0;
  #step = new AbortScope();
  #waiting = false;
  #stopped = false;

  constructor(channel: Channel, spec: WatchSpec, sink: Sink, options: ReflectorOptions = {}) {
    const { sizeLimit, pacer } = options;
    const { metadataOnly } = spec;
    this.#channel = channel;
    this.#spec = spec;
    this.#sink = sink;
    this.#pacer = pacer;
    const wantsManagedFields = metadataOnly ? () => false : wasAppliedByUs;
    const largestEvent = largestMessage(sizeLimit);
    this.#request = { ...selectionOf(spec), metadataOnly, wantsManagedFields, largestEvent };
    this.#intake = sizeLimit ? new SizeGuard(spec.kind, channel.label, sizeLimit) : undefined;
    const reduce = metadataOnly ? metadataOf : trim;
    this.#finish = (fresh) => {
      this.#intake?.take(fresh);
      return reduce(fresh, channel.formats?.parts.share);
    };
    queueMicrotask(() => void this.#run());
  }

  relist(): void {
    if (this.#stopped) return;
    this.#version = undefined;
    this.#sink.setState({ name: 'syncing' });
    this.#step.abort();
  }

  retryNow(): void {
    if (this.#waiting) this.#step.abort();
  }

  stop(): void {
    this.#stopped = true;
    this.#step.abort();
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      // Ends a streamed list that was never followed.
      if (this.#failures > 0) this.#step.abort();
      const { signal } = (this.#step = new AbortScope());
      try {
        const resuming = this.#version !== undefined;
        const list = (): Promise<Events | undefined> => this.#list(signal);
        const streamed = resuming ? undefined : await (this.#pacer?.inTurn(list, signal) ?? list());
        await this.#follow(streamed ?? (await this.#open(resuming, signal)), signal);
      } catch (error) {
        if (!signal.aborted) await this.#fail(error as Error, signal);
      }
      if (signal.aborted || (this.#failures === 0 && this.#shortLives <= mostShortLives)) continue;
      this.#waiting = true;
      const delay = this.#failures ? backoff(this.#failures, firstDelay, longestDelay) : firstDelay;
      await pause(this.#intake?.isFull ? oversizeDelay : delay, signal);
      this.#waiting = false;
    }
  }

  /** If the list was streamed, gives the events that follow it. */
  async #list(signal: AbortSignal): Promise<Events | undefined> {
    const askedAt = performance.now();
    const { kind } = this.#spec;
    const { reduce } = this.#sink;
    // A server that is not trusted is held to the limit of one reply.
    const mayLag = !this.#intake && (this.#sink.acceptsLag?.() ?? false);
    const options = { ...this.#request, signal, mayLag, checkpoint: this.#intake?.checkpoint };
    const item: Finish<KubernetesObject> = (fresh) => {
      const object = this.#finish(fresh);
      this.#intake?.checkRoom();
      return reduce?.(object) ?? object;
    };
    this.#intake?.restart();
    const finish = { item, event: this.#finish };
    const { items, resourceVersion, events } = await listForCache(
      this.#channel,
      kind,
      options,
      finish,
    );
    this.#intake?.restart();
    signal.throwIfAborted();
    this.#version = resourceVersion;
    this.#sink.replace({ items, resourceVersion, askedAt, isReduced: reduce !== undefined });
    if (events && !signal.aborted) this.#sink.setState({ name: 'ready' });
    return events;
  }

  async #open(resuming: boolean, signal: AbortSignal): Promise<Events> {
    const ready = (): void => {
      if (!signal.aborted) this.#sink.setState({ name: 'ready' });
    };
    const cancel = resuming
      ? systemClock.after(resumeDeadline, () => this.relist())
      : systemClock.after(assumeAcceptedAfter, ready);
    try {
      const options = { ...this.#request, resourceVersion: this.#version, signal };
      const events = await openWatch(this.#channel, this.#spec.kind, options, this.#finish);
      ready();
      return events;
    } finally {
      cancel();
    }
  }

  async #follow(events: Events, signal: AbortSignal): Promise<void> {
    const opened = performance.now();
    let fruitful = false;
    try {
      for await (const event of events) {
        signal.throwIfAborted();
        fruitful = true;
        this.#version = versionOf(event);
        this.#sink.apply(event);
        // Events add and replace alike, so only a list tells how much there is now.
        if (this.#intake?.isFull) return this.relist();
      }
    } catch (error) {
      if (!isUnreachable(error) || signal.aborted) throw error;
      // A member's address may lead to another cluster now, which would take the version for its own.
      if (this.#intake) this.#version = undefined;
      this.#sink.setState({ name: 'syncing' });
    } finally {
      const wasShort = performance.now() - opened < shortestLife;
      this.#shortLives = wasShort ? this.#shortLives + 1 : 0;
      fruitful ||= !wasShort;
      if (fruitful) this.#failures = 0;
    }
    if (!fruitful && ++this.#failures > mostFruitlessResumes) this.#version = undefined;
  }

  async #fail(error: Error, signal: AbortSignal): Promise<void> {
    this.#failures++;
    // After an outage the server may be another, or restored: only a list can tell what it holds.
    if (!isTooManyRequests(error)) this.#version = undefined;
    let state: FeedState = { name: 'failed', error };
    if (isNotInstalled(error)) {
      const discovery = (this.#discovery ??= new Discovery());
      state = await stateAfter404(error, this.#spec.kind, {
        channel: this.#channel,
        discovery,
        signal,
      });
    }
    // Discovery lags a CRD a little, and a list cures an outdated version.
    const mayPass = isNotInstalled(error) ? state.name === 'failed' : isOutdated(error);
    if (signal.aborted) return;
    this.#sink.setState(
      mayPass && this.#failures <= mostFruitlessResumes ? { name: 'syncing' } : state,
    );
  }
}

function isOutdated(error: Error): boolean {
  const causes = apiErrorOf(error)?.causes ?? [];
  return isExpired(error) || causes.some(({ reason }) => reason === 'ResourceVersionTooLarge');
}
