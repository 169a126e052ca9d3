/*
 * List and watch, for one kind in one cluster.
 *
 * Guarantees: the sink gets a complete list, and then every change after it, in order. Wherever there
 * may be a gap, the sink is first told that it is not `ready`. The reflector never gives up.
 *
 * Phases:
 *   listing     Gets all objects and replaces the sink's. Then `watching`.
 *   watching    Passes events on. When the server ends the watch, it resumes from the last version.
 *   backingOff  After a failure, waits for up to 5 s. Then `listing`, or `watching` if it may resume.
 *   stopped     Final.
 *
 * What can go wrong:
 *   - The connection breaks: the sink is `syncing` until the watch has resumed. If that takes over 3 s
 *     or fails, it lists, because the server may have been restored or replaced meanwhile.
 *   - The server has another history, as after a restore: each resume checks for that (`history.ts`).
 *   - A CRD's schema changes: the server ends the watch. Soon after each resume it asks whether the
 *     schema is new, and then lists, since new defaults change objects without a new version.
 *   - The version has expired (410) or is ahead of the server: it lists.
 *   - The kind is not installed: the sink is `missing`, but only once discovery agrees with the 404.
 *   - The server is busy (429): it waits as asked, and resumes without a list.
 *   - The kind cannot be watched (405): it lists every 15 s instead.
 *   - Any other error: the sink is `failed`, and its readers get that error.
 */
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
import { jsonEqual } from '../objects/json.js';
import { formatPlural } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { AbortScope, pause } from '../support/abort.js';
import { backoff, systemClock } from '../support/clock.js';
import type { Logger } from '../support/log.js';
import { stateAfter404 } from './absence.js';
import {
  selectionOf,
  versionOf,
  type Feed,
  type FeedState,
  type Sink,
  type WatchSpec,
} from './feed.js';
import { checkHistory, newestOf, type Sample } from './history.js';
import { listForCache, type Events } from './listing.js';
import { maxMessageBytes, SizeGuard } from './size-guard.js';
import { metadataOf, trim, wasAppliedByUs } from './trim.js';

const firstBackoffMs = 100;
const maxBackoffMs = 5000;
/** A watch that ends sooner than this without an event counts as a failure. */
const minWatchMs = 1000;
/** After this many failures in a row, it stops resuming, and stops treating an error as temporary. */
const maxResumeFailures = 3;
/** After this many short watches in a row, it pauses before the next even if they had events. */
const maxShortWatches = 10;
/** Some proxies hold a watch's headers back until its first event. */
const assumeAcceptedAfterMs = 500;
const resumeTimeoutMs = 3000;
const pollIntervalMs = 15_000;
/** A server that has just answered 429 is not asked about its history before this has passed. */
const busyDelayMs = 10_000;
/** A server takes about a second to publish a new schema. */
const schemaDelayMs = 2000;
/** A list that was over the size limit is costly to ask for again. */
const oversizeBackoffMs = 5 * 60_000;

interface Watching {
  readonly name: 'watching';
  /** The last `resourceVersion` that the server sent. */
  version: string;
  /** The object that changed last. */
  last: Sample | undefined;
}

type Step = { readonly name: 'listing' } | Watching;

type Phase =
  Step | { readonly name: 'backingOff'; readonly next: Step } | { readonly name: 'stopped' };

const listing: Step = { name: 'listing' };

interface Listed {
  readonly watching: Watching;
  /** If the list was streamed: the events that follow it. */
  readonly events: Events | undefined;
}

export interface ReflectorOptions {
  readonly log?: Logger;
  /** Gives a text that changes with the kind's schema, if the server tells. It must not throw. */
  schemaVersion?(this: void): Promise<string | undefined>;
  /** Whether it watches across kcp's logical clusters, where no object can be asked for by name. */
  readonly isWildcard?: boolean;
  /** In bytes. With one, objects are checked, and the sink never holds much more than twice this. */
  readonly sizeLimit?: number;
  /** After a broken connection, list again instead of resuming from the last version. */
  readonly relistAfterDisconnect?: boolean;
  /** Allows a large first list to come from the server's own cache, if the sink accepts that too. */
  readonly mayLag?: boolean;
  /** Limits the lists under way, together with those of other reflectors. */
  readonly pacer?: { inTurn<T>(list: () => Promise<T>, signal: AbortSignal): Promise<T> };
}

/** Keeps a sink equal to the server's objects of one kind, by list and watch. */
export class Reflector implements Feed {
  readonly #channel: Channel;
  readonly #spec: WatchSpec;
  readonly #sink: Sink;
  readonly #options: ReflectorOptions;
  readonly #request: ReadOptions & { readonly maxEventBytes?: number };
  readonly #trim: Finish<KubernetesObject>;
  readonly #finish: Finish<KubernetesObject>;
  readonly #sizeGuard: SizeGuard | undefined;
  readonly #life = new AbortScope();
  #phase: Phase = listing;
  /** Aborting it interrupts the present phase, and the loop goes on from `#phase`. */
  #step = new AbortScope();
  #discovery: Discovery | undefined;
  #failures = 0;
  #shortWatches = 0;
  #polls = false;
  /** Whether it has listed since the kind was installed. */
  #hasListed = false;
  #schemaVersion: string | undefined;
  /** True from when a new schema is seen until it has been listed. */
  #isSchemaNew = false;

  constructor(channel: Channel, spec: WatchSpec, sink: Sink, options: ReflectorOptions = {}) {
    const { sizeLimit } = options;
    const { metadataOnly } = spec;
    this.#channel = channel;
    this.#spec = spec;
    this.#sink = sink;
    this.#options = options;
    const wantsManagedFields = metadataOnly ? () => false : wasAppliedByUs;
    const maxEventBytes = maxMessageBytes(sizeLimit);
    this.#request = { ...selectionOf(spec), metadataOnly, wantsManagedFields, maxEventBytes };
    this.#sizeGuard = sizeLimit ? new SizeGuard(spec.kind, channel.label, sizeLimit) : undefined;
    const reduce = metadataOnly ? metadataOf : trim;
    this.#trim = (fresh) => reduce(fresh, channel.formats?.parts.share);
    this.#finish = (fresh) => {
      this.#sizeGuard?.take(fresh);
      // The echo of our own write is cached already, from its reply.
      const known = !sink.reduce && !this.#isSchemaNew && sink.unchanged?.(fresh);
      return known || this.#trim(fresh);
    };
    queueMicrotask(() => void this.#run());
  }

  relist(): void {
    if (this.#phase.name === 'stopped') return;
    this.#phase = listing;
    this.#sink.setState({ name: 'syncing' });
    this.#step.abort();
  }

  retryNow(): void {
    if (this.#phase.name === 'backingOff') this.#step.abort();
  }

  stop(): void {
    this.#phase = { name: 'stopped' };
    this.#life.abort();
    this.#step.abort();
  }

  async #run(): Promise<void> {
    for (let phase = this.#phase; phase.name !== 'stopped'; phase = this.#phase) {
      // Closes what a failed step may have left open, such as a streamed list.
      if (this.#failures > 0) this.#step.abort();
      const { signal } = (this.#step = new AbortScope());
      if (phase.name === 'backingOff') {
        await pause(this.#backoffMs(), signal);
        if (this.#phase === phase) this.#phase = phase.next;
        continue;
      }
      const next = await this.#listAndWatch(phase, signal).catch((error: Error) =>
        this.#fail(error, signal),
      );
      // `relist` and `stop` have set the phase themselves.
      if (signal.aborted) continue;
      const mustPause = this.#failures > 0 || this.#shortWatches > maxShortWatches;
      this.#phase = mustPause ? { name: 'backingOff', next } : next;
    }
  }

  #backoffMs(): number {
    if (this.#sizeGuard?.isFull) return oversizeBackoffMs;
    return this.#failures ? backoff(this.#failures, firstBackoffMs, maxBackoffMs) : firstBackoffMs;
  }

  /** Resolves to the next step when the watch ends. */
  async #listAndWatch(step: Step, signal: AbortSignal): Promise<Step> {
    if (step.name === 'watching')
      return this.#follow(step, await this.#resume(step, signal), signal);
    if (!this.#polls) void this.#checkSchema();
    const list = (): Promise<Listed> => this.#list(signal);
    const { watching, events } = await (this.#options.pacer?.inTurn(list, signal) ?? list());
    if (events) return this.#follow(watching, events, signal);
    const opened = this.#polls ? undefined : await this.#openUnlessRefused(watching, signal);
    if (opened) return this.#follow(watching, opened, signal);
    this.#setReady(signal);
    this.#failures = 0;
    await pause(pollIntervalMs, signal);
    return listing;
  }

  /** Gives `undefined` for a kind that can be listed and not watched, as those of metrics.k8s.io. */
  async #openUnlessRefused(
    { version }: Watching,
    signal: AbortSignal,
  ): Promise<Events | undefined> {
    const cancel = systemClock.after(assumeAcceptedAfterMs, () => this.#setReady(signal));
    try {
      const events = await this.#open(version, signal);
      this.#setReady(signal);
      return events;
    } catch (error) {
      if (apiErrorOf(error)?.code !== 405) throw error;
      this.#polls = true;
      return undefined;
    } finally {
      cancel();
    }
  }

  async #list(signal: AbortSignal): Promise<Listed> {
    const askedAt = performance.now();
    const { kind } = this.#spec;
    const { reduce } = this.#sink;
    const isSchemaNew = this.#isSchemaNew;
    const mayLag = Boolean(this.#options.mayLag && this.#sink.acceptsLag?.());
    const options = { ...this.#request, signal, mayLag, checkpoint: this.#sizeGuard?.checkpoint };
    const item: Finish<KubernetesObject> = (fresh) => {
      this.#sizeGuard?.take(fresh);
      this.#sizeGuard?.checkRoom();
      const kept = this.#sink.unchanged?.(fresh);
      const object = this.#trim(fresh);
      const reduced = reduce?.(object) ?? object;
      // The version alone is no proof, since a restored server uses its versions again.
      return kept && jsonEqual(kept, reduced) ? kept : reduced;
    };
    this.#sizeGuard?.restart();
    const finish = { item, event: this.#finish };
    const { items, resourceVersion, events } = await listForCache(
      this.#channel,
      kind,
      options,
      finish,
    );
    this.#sizeGuard?.restart();
    signal.throwIfAborted();
    const last = newestOf(items);
    const watching = (this.#phase = { name: 'watching', version: resourceVersion, last });
    this.#hasListed = true;
    this.#isSchemaNew = false;
    const isReduced = reduce !== undefined;
    this.#sink.replace({ items, resourceVersion, askedAt, isReduced, isSchemaNew });
    if (events) this.#setReady(signal);
    return { watching, events };
  }

  #open(resourceVersion: string, signal: AbortSignal, throttled?: () => void): Promise<Events> {
    const options = { ...this.#request, resourceVersion, signal, throttled };
    return openWatch(this.#channel, this.#spec.kind, options, this.#finish);
  }

  #setReady(signal: AbortSignal): void {
    if (!signal.aborted) this.#sink.setState({ name: 'ready' });
  }

  async #resume(watching: Watching, signal: AbortSignal): Promise<Events> {
    const cancel = systemClock.after(resumeTimeoutMs, () => this.relist());
    // The wait that a busy server asks for causes no list, and the check of its history waits too.
    const checking = new AbortScope(signal);
    const throttled = (): void => {
      cancel();
      checking.abort();
    };
    try {
      const events = await this.#open(watching.version, signal, throttled);
      if (!checking.aborted) await this.#checkHistory(watching, checking.signal, throttled);
      if (checking.aborted)
        void this.#later(busyDelayMs, watching, () => this.#checkHistory(watching));
      if (this.#options.schemaVersion)
        void this.#later(schemaDelayMs, watching, () => this.#checkSchema());
      this.#setReady(signal);
      return events;
    } finally {
      cancel();
      checking.release();
    }
  }

  /** Calls back after the delay, unless this watch has been given up by then. */
  async #later(delay: number, watching: Watching, check: () => Promise<void>): Promise<void> {
    await pause(delay, this.#life.signal);
    if (this.#phase === watching) await check();
  }

  /** Lists again if the server has another history, or may have. One that cannot answer such a list is believed. */
  async #checkHistory(
    watching: Watching,
    signal = this.#life.signal,
    throttled?: () => void,
  ): Promise<void> {
    const { version, last } = watching;
    const known = [last, last?.isGone ? newestOf(this.#sink.objects?.() ?? []) : undefined];
    const samples = this.#options.isWildcard ? [] : known.filter((it) => it !== undefined);
    const verdict = await checkHistory(
      this.#channel,
      this.#spec,
      { version, samples },
      { signal, throttled },
    ).catch((error: unknown) => {
      if (isTooManyRequests(error)) return 'busy';
      return (apiErrorOf(error)?.code ?? 500) < 500 ? 'same' : 'unsure';
    });
    if (verdict === 'same' || signal.aborted) return;
    if (verdict === 'busy')
      return void this.#later(busyDelayMs, watching, () => this.#checkHistory(watching));
    if (verdict === 'other') {
      this.#options.log?.warn(
        `${this.#channel.label} no longer has the history of ${formatPlural(this.#spec.kind)} up to version ${version}, as after a restore; listing them again`,
      );
    }
    this.relist();
  }

  async #checkSchema(): Promise<void> {
    const isBaseline = !this.#hasListed;
    const version = await this.#options.schemaVersion?.();
    const known = this.#schemaVersion;
    this.#schemaVersion = version ?? known;
    // A server publishes a new CRD's schema late. One that was unknown at the first list may have changed since.
    if (isBaseline || !version || version === known) return;
    this.#isSchemaNew = true;
    this.relist();
  }

  async #follow(watching: Watching, events: Events, signal: AbortSignal): Promise<Step> {
    const opened = performance.now();
    let next: Step = watching;
    let hasWorked = false;
    try {
      for await (const event of events) {
        signal.throwIfAborted();
        hasWorked = true;
        watching.version = versionOf(event);
        if (event.type !== 'BOOKMARK')
          watching.last = { metadata: event.object.metadata, isGone: event.type === 'DELETED' };
        this.#sink.apply(event);
        // The guard counts an edit like a new object, so only a list tells the true size.
        if (this.#sizeGuard?.isFull) {
          this.relist();
          return listing;
        }
      }
    } catch (error) {
      if (!isUnreachable(error) || signal.aborted) throw error;
      if (this.#options.relistAfterDisconnect) next = listing;
      this.#sink.setState({ name: 'syncing' });
    } finally {
      const wasShort = performance.now() - opened < minWatchMs;
      this.#shortWatches = wasShort ? this.#shortWatches + 1 : 0;
      hasWorked ||= !wasShort;
      if (hasWorked) this.#failures = 0;
    }
    const hasFailedOften = !hasWorked && ++this.#failures > maxResumeFailures;
    // A server whose objects have no versions cannot resume, and a new watch would miss deletions.
    return hasFailedOften || !watching.version ? listing : next;
  }

  /** Tells the sink, and resolves to the next step. */
  async #fail(error: Error, signal: AbortSignal): Promise<Step> {
    if (signal.aborted) return listing;
    this.#failures++;
    // After an outage the server may be another, or restored: only a list can tell what it holds.
    const next =
      isTooManyRequests(error) && this.#phase.name === 'watching' ? this.#phase : listing;
    let state: FeedState = { name: 'failed', error };
    if (isNotInstalled(error)) {
      const discovery = (this.#discovery ??= new Discovery());
      state = await stateAfter404(error, this.#spec.kind, {
        channel: this.#channel,
        discovery,
        signal,
      });
    }
    // Readers keep waiting through these: discovery lags behind a new CRD, and a list cures an outdated version.
    const isTemporary = isNotInstalled(error) ? state.name === 'failed' : isOutdated(error);
    if (isTemporary && this.#failures <= maxResumeFailures) state = { name: 'syncing' };
    if (state.name === 'missing') this.#hasListed = false;
    if (!signal.aborted) this.#sink.setState(state);
    return next;
  }
}

function isOutdated(error: Error): boolean {
  const causes = apiErrorOf(error)?.causes ?? [];
  return isExpired(error) || causes.some(({ reason }) => reason === 'ResourceVersionTooLarge');
}
