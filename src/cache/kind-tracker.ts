import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { Channel } from '../client/channel.js';
import type { Discovery } from '../client/discovery.js';
import type { DiscoveredResource, KindQuery } from '../client/types.js';
import { jsonEqual } from '../objects/json.js';
import { formatGroupKind } from '../objects/resource.js';
import { backoff } from '../support/clock.js';
import type { Cache } from './cache.js';

// Discovery lags a CRD's event a little, so each look is soon followed by another.
const firstDelay = 50;
const longestDelayWhileMissing = 5000;
const longestDelay = 30_000;

type Answer = { readonly kind: DiscoveredResource | undefined } | { readonly error: unknown };

interface Question {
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
  readonly #questions = new Map<string, Question>();
  #lookups: ReturnType<Discovery['lookups']> | undefined;
  #stopWatchingCrds: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #looks = 0;
  #looking = false;

  constructor(channel: Channel, discovery: Discovery, cache: Cache) {
    this.#channel = channel;
    this.#discovery = discovery;
    this.#cache = cache;
  }

  /** Without `watchCrds`, which needs the right to, a change is found by polling alone. */
  subscribe(query: KindQuery, watchCrds: boolean, changed: () => void): KindSubscription {
    const id = `${formatGroupKind(query)}/${query.version ?? ''}`;
    if (watchCrds) this.#stopWatchingCrds ??= this.#watchCrds();
    const question = this.#questions.get(id) ?? this.#ask(id, query);
    question.readers.add(changed);
    return {
      async read() {
        const answer = question.known ?? (await question.first);
        if ('error' in answer) throw answer.error;
        return answer.kind;
      },
      release: () => {
        if (!question.readers.delete(changed) || question.readers.size > 0) return;
        this.#questions.delete(id);
        if (this.#questions.size === 0) this.close();
      },
    };
  }

  /** Something suggests that the server's kinds have changed. */
  lookSoon(): void {
    if (this.#looks === 0 && this.#timer) return;
    this.#looks = 0;
    this.#schedule();
  }

  /** Asks the server again now, and resolves when every reader of a changed answer is woken. */
  async refresh(): Promise<void> {
    const lookUp = this.#discovery.lookups(this.#channel);
    const update = async (question: Question): Promise<void> => {
      const answer = await answerOf(lookUp(question.query));
      if (!question.known || !isNews(answer, question.known)) return;
      question.known = answer;
      this.#cache.retryNow();
      for (const changed of question.readers) changed();
    };
    await Promise.all([...this.#questions.values()].map(update));
  }

  close(): void {
    this.#questions.clear();
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#stopWatchingCrds?.();
    this.#stopWatchingCrds = undefined;
  }

  #ask(id: string, query: KindQuery): Question {
    const first = answerOf(this.#lookUp(query)).then((answer) => {
      question.known = answer;
      if (!isInstalled(answer)) this.lookSoon();
      else if (!this.#timer) this.#schedule();
      return answer;
    });
    const question: Question = { query, readers: new Set(), first };
    this.#questions.set(id, question);
    return question;
  }

  /** Questions that are asked in one go share a request. */
  #lookUp(query: KindQuery): Promise<DiscoveredResource | undefined> {
    if (!this.#lookups) process.nextTick(() => (this.#lookups = undefined));
    return (this.#lookups ??= this.#discovery.lookups(this.#channel))(query);
  }

  #watchCrds(): () => void {
    const spec = { kind: CustomResourceDefinition, labels: [], fields: [], metadataOnly: true };
    const { informer, release } = this.#cache.acquire(spec, { essential: false });
    const stopListening = informer.listen(() => this.lookSoon());
    return () => {
      stopListening();
      release();
    };
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#looking || this.#questions.size === 0) return;
    const settled = [...this.#questions.values()].every(({ known }) => isInstalled(known));
    const most = settled ? longestDelay : longestDelayWhileMissing;
    this.#timer = setTimeout(() => void this.#look(), backoff(this.#looks + 1, firstDelay, most));
  }

  async #look(): Promise<void> {
    this.#timer = undefined;
    this.#looking = true;
    this.#looks++;
    await this.refresh();
    this.#looking = false;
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
  // A failure to look says nothing new of an installed kind: its watch reports the outage.
  if ('error' in answer) return 'kind' in known && !known.kind;
  return 'error' in known || !jsonEqual(answer.kind, known.kind);
}
