import type { ApiReply } from '../client/channel.js';
import { isUnauthorized, isUnreachable } from '../client/errors.js';
import type { Write } from '../client/resource-client.js';
import { formatGroupKind } from '../objects/resource.js';
import { formatLabels } from '../objects/selectors.js';
import type { GroupKind, KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import type { LogFields, Logger } from '../support/log.js';
import { MultiMap } from '../support/multimap.js';
import type { ReportFailure } from './callback-log.js';
import { watchId, type Feed, type FeedState, type Sink, type WatchSpec } from './feed.js';
import { Informer, type InformerSpec } from './informer.js';
import { isUnavailable } from './unavailable.js';
import { outcomeOfError, outcomeOfReply, type WriteOutcome } from './write-outcome.js';

export interface CacheOptions {
  readonly log: Logger;
  /** The level at which a watch's start is logged. */
  readonly announce: 'info' | 'debug';
  /** Freezes a reply's object so that it shares its parts with others. */
  readonly share?: <T>(fresh: T) => T;
  feed(spec: WatchSpec, sink: Sink): Feed;
  keyOf?(this: void, object: KubernetesObject): string;
  /** An informer has started, stopped or changed its state. */
  changed(): void;
  readonly callbackFailed: ReportFailure;
}

/** A hold on a shared informer. The last release stops it. Every read has one, so it has no closure. */
export class InformerHandle {
  readonly informer: Informer;
  #entry: Entry | undefined;

  constructor(entry: Entry) {
    this.informer = entry.informer;
    this.#entry = entry;
    entry.holders++;
  }

  release(): void {
    const entry = this.#entry;
    this.#entry = undefined;
    if (entry && --entry.holders === 0) entry.stop();
  }
}

interface Entry {
  readonly informer: Informer;
  holders: number;
  /**
   * Whether its failures are errors. False if it only speeds something up, as the watch of CRDs
   * does for polling.
   */
  essential: boolean;
  /** Whether a missing CRD is an error. False for a kind in `uses` that nothing has read yet. */
  needed: boolean;
  reported?: string;
  stop(): void;
}

/** One cluster's informers, shared by everyone who watches the same thing. */
export class Cache {
  readonly #options: CacheOptions;
  readonly #byWatch = new MultiMap<string, Entry>();
  readonly #byKind = new MultiMap<string, Informer>();
  readonly #writtenKinds = new Set<string>();
  #closed: Error | undefined;

  constructor(options: CacheOptions) {
    this.#options = options;
  }

  informers(): Iterable<Informer> {
    return this.#byKind.values();
  }

  countOf(kind: GroupKind): number {
    return this.#byKind.countOf(formatGroupKind(kind));
  }

  /** Those that something depends on, as opposed to those that only speed things up. */
  essentialInformers(): Informer[] {
    return [...this.#byWatch.values()].flatMap((it) => (it.essential ? it.informer : []));
  }

  acquire(
    spec: InformerSpec,
    { essential = true, needed = true, id = watchId(spec) } = {},
  ): InformerHandle {
    if (this.#closed) throw this.#closed;
    const entry =
      [...this.#byWatch.get(id)].find(
        ({ informer }) => informer.spec.transform === spec.transform,
      ) ?? this.#start(id, spec);
    const handle = new InformerHandle(entry);
    entry.essential ||= essential;
    if (needed && !entry.needed) {
      entry.needed = true;
      this.#report(entry, entry.informer.state);
    }
    return handle;
  }

  /** Sends a write, and makes its result what the next read sees. */
  async observe(write: Write, send: () => Promise<ApiReply>, writer?: object): Promise<ApiReply> {
    const concerned = (): Informer[] =>
      [...this.#byKind.get(formatGroupKind(write.kind))].filter(
        ({ spec }) => !spec.namespace || spec.namespace === write.key.namespace,
      );
    this.#writtenKinds.add(formatGroupKind(write.kind));
    const began = concerned();
    for (const informer of began) informer.beginWrite(write);
    let outcome: WriteOutcome = { type: 'unknown' };
    try {
      const reply = await send();
      outcome = outcomeOfReply(write, reply, this.#options.share);
      return reply;
    } catch (error) {
      outcome = outcomeOfError(write, error);
      throw error;
    } finally {
      for (const informer of concerned()) {
        informer.endWrite(write, outcome, writer, began.includes(informer));
      }
    }
  }

  retryNow(): void {
    for (const informer of this.informers()) informer.retryNow();
  }

  close(reason: Error): void {
    this.#closed = reason;
    for (const informer of this.informers()) informer.stop(reason);
  }

  #start(id: string, spec: InformerSpec): Entry {
    const { keyOf, log, announce, callbackFailed } = this.#options;
    const informer = new Informer(spec, {
      keyOf,
      callbackFailed,
      feed: (sink) => this.#options.feed(spec, sink),
      wasWritten: () => this.#writtenKinds.has(formatGroupKind(spec.kind)),
      stateChanged: (state) => {
        this.#report(entry, state);
        this.#options.changed();
      },
    });
    const entry: Entry = {
      informer,
      holders: 0,
      essential: false,
      needed: false,
      stop: () => this.#stop(id, entry),
    };
    this.#byWatch.add(id, entry);
    this.#byKind.add(formatGroupKind(spec.kind), informer);
    log[announce](describe(spec), 'watching');
    return entry;
  }

  #stop(id: string, entry: Entry): void {
    const { spec } = entry.informer;
    this.#byWatch.delete(id, entry);
    this.#byKind.delete(formatGroupKind(spec.kind), entry.informer);
    entry.informer.stop(new KubeloopError(`the watch of ${spec.kind.kind} has stopped`));
    this.#options.log.debug(describe(spec), 'stopped watching');
    this.#options.changed();
  }

  #report(entry: Entry, state: FeedState): void {
    const { log } = this.#options;
    const { spec } = entry.informer;
    if (state.name === 'ready') {
      if (entry.reported) log.info(describe(spec), 'the watch works again');
      entry.reported = undefined;
    } else if (state.name !== 'syncing' && entry.reported !== state.error.message) {
      const { error } = state;
      // A cluster that is down, or refuses its credentials, is reported once and not for each kind.
      const known = isUnreachable(error) || isUnauthorized(error) || isUnavailable(error);
      const isHarmless = !entry.essential || (state.name === 'missing' && !entry.needed);
      if (known || isHarmless) return log.debug(describe(spec), error.message);
      entry.reported = error.message;
      log.error(describe(spec), error.message);
    }
  }
}

function describe({ kind, namespace, labels, metadataOnly }: WatchSpec): LogFields {
  return {
    group: kind.group,
    version: kind.version,
    kind: kind.kind,
    namespace,
    labels: formatLabels(labels) || undefined,
    cache: metadataOnly ? 'metadata' : undefined,
  };
}
