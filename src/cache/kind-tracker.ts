import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { Channel } from '../client/channel.js';
import type { Discovery } from '../client/discovery.js';
import type { DiscoveredResource, KindQuery } from '../client/types.js';
import { jsonEqual } from '../objects/json.js';
import { formatGroupKind } from '../objects/resource.js';
import { backoff } from '../support/clock.js';
import type { Cache } from './cache.js';

// Discovery lags a little behind a CRD's event, so a poll is soon followed by another.
const firstPollMs = 50;
const maxPollWhileMissingMs = 5000;
const maxPollMs = 30_000;

type Answer = { readonly kind: DiscoveredResource | undefined } | { readonly error: unknown };

interface TrackedQuery {
  readonly query: KindQuery;
  readonly readers: Set<() => void>;
  readonly first: Promise<Answer>;
  known?: Answer;
}

export interface KindSubscription {
  read(): Promise<DiscoveredResource | undefined>;
  release(this: void): void;
}

/** Keeps the answers to "is this kind installed?" current, for as long as they have readers. */
export class KindTracker {
  readonly #channel: Channel;
  readonly #discovery: Discovery;
  readonly #cache: Cache;
  readonly #queries = new Map<string, TrackedQuery>();
  #lookups: ReturnType<Discovery['lookups']> | undefined;
  #stopWatchingCrds: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #polls = 0;
  #polling = false;

  constructor(channel: Channel, discovery: Discovery, cache: Cache) {
    this.#channel = channel;
    this.#discovery = discovery;
    this.#cache = cache;
  }

  /** Without `watchCrds`, which needs the right to, a change is found by polling alone. */
  subscribe(query: KindQuery, watchCrds: boolean, changed: () => void): KindSubscription {
    const id = `${formatGroupKind(query)}/${query.version ?? ''}`;
    if (watchCrds) this.#stopWatchingCrds ??= this.#watchCrds();
    const tracked = this.#queries.get(id) ?? this.#ask(id, query);
    tracked.readers.add(changed);
    return {
      async read() {
        const answer = tracked.known ?? (await tracked.first);
        if ('error' in answer) throw answer.error;
        return answer.kind;
      },
      release: () => {
        if (!tracked.readers.delete(changed) || tracked.readers.size > 0) return;
        this.#queries.delete(id);
        if (this.#queries.size === 0) this.close();
      },
    };
  }

  /** Restarts the polling at its shortest delay, since the server's kinds may have changed. */
  pollSoon(): void {
    if (this.#polls === 0 && this.#timer) return;
    this.#polls = 0;
    this.#schedule();
  }

  /** Asks the server again now, and resolves when every reader of a changed answer is woken. */
  async refresh(): Promise<void> {
    const lookUp = this.#discovery.lookups(this.#channel);
    const update = async (tracked: TrackedQuery): Promise<void> => {
      const answer = await answerOf(lookUp(tracked.query));
      if (!tracked.known || !isNews(answer, tracked.known)) return;
      tracked.known = answer;
      this.#cache.retryNow();
      for (const changed of tracked.readers) changed();
    };
    await Promise.all([...this.#queries.values()].map(update));
  }

  close(): void {
    this.#queries.clear();
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#stopWatchingCrds?.();
    this.#stopWatchingCrds = undefined;
  }

  #ask(id: string, query: KindQuery): TrackedQuery {
    const first = answerOf(this.#lookUp(query)).then((answer) => {
      tracked.known = answer;
      if (!isInstalled(answer)) this.pollSoon();
      else if (!this.#timer) this.#schedule();
      return answer;
    });
    const tracked: TrackedQuery = { query, readers: new Set(), first };
    this.#queries.set(id, tracked);
    return tracked;
  }

  /** Queries of one tick share a request. */
  #lookUp(query: KindQuery): Promise<DiscoveredResource | undefined> {
    if (!this.#lookups) process.nextTick(() => (this.#lookups = undefined));
    return (this.#lookups ??= this.#discovery.lookups(this.#channel))(query);
  }

  #watchCrds(): () => void {
    const spec = { kind: CustomResourceDefinition, labels: [], fields: [], metadataOnly: true };
    const handle = this.#cache.acquire(spec, { essential: false });
    const stopListening = handle.informer.listen(() => this.pollSoon());
    return () => {
      stopListening();
      handle.release();
    };
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#polling || this.#queries.size === 0) return;
    const settled = [...this.#queries.values()].every(({ known }) => isInstalled(known));
    const max = settled ? maxPollMs : maxPollWhileMissingMs;
    this.#timer = setTimeout(() => void this.#poll(), backoff(this.#polls + 1, firstPollMs, max));
  }

  async #poll(): Promise<void> {
    this.#timer = undefined;
    this.#polling = true;
    this.#polls++;
    await this.refresh();
    this.#polling = false;
    this.#schedule();
  }
}

function answerOf(lookup: Promise<DiscoveredResource | undefined>): Promise<Answer> {
  return lookup.then(
    (kind) => ({ kind }),
    (error: unknown) => ({ error }),
  );
}

function isInstalled(answer: Answer | undefined): boolean {
  return answer !== undefined && 'kind' in answer && answer.kind !== undefined;
}

function isNews(answer: Answer, known: Answer): boolean {
  // For an installed kind a failed poll is no change: its watch reports the outage.
  if ('error' in answer) return 'kind' in known && !known.kind;
  return 'error' in known || !jsonEqual(answer.kind, known.kind);
}
