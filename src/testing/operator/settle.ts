import { setImmediate } from 'node:timers/promises';
import { abortable, AbortScope, pause, type Notifier } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import { startingWork, troubles, work, type Trouble } from './activity.js';
import { staleCaches } from './agreement.js';
import type { Replica } from './replica.js';

/** Operators that are waited for together. */
export interface Subject {
  readonly name: string;
  readonly replicas: readonly Replica[];
  /** Counters that grow with each reply or watch event, with each write, and with each passing fault. */
  readonly counts: { readonly stirs: number; readonly writes: number; readonly strikes: number };
  readonly stirred: Notifier;
  /** Work that is no replica's, in words. Throws if waiting is of no use. */
  ownWork(): string[];
}

export class NotSettledError extends KubeloopError {
  override name = 'NotSettledError';
}

const longestPoll = 20;
const mostNamed = 8;

/** One wait, with one deadline, for operators to have nothing left to do. */
export class Settling {
  readonly #subject: Subject;
  readonly #scope: AbortScope;
  #stale: string[] = [];

  constructor(subject: Subject, timeout: number, signal?: AbortSignal) {
    this.#subject = subject;
    this.#scope = new AbortScope(signal).abortAfter(timeout, () => {
      const { replicas } = subject;
      const busy = [...replicas.flatMap(work), ...this.#stale];
      const failing = replicas.flatMap(troubles).map(({ description }) => description);
      const causes = busy.length > 0 ? busy : ['it keeps finding more to do'];
      return this.#error(`within ${formatDuration(timeout)}`, [...causes, ...failing]);
    });
  }

  release(): void {
    this.#scope.release();
  }

  async started(): Promise<void> {
    await this.#while(startingWork);
  }

  /** Waits until nothing runs or is due, and each cache agrees with its server. */
  async calm(): Promise<void> {
    const { signal } = this.#scope;
    const subject = this.#subject;
    for (;;) {
      await this.#while(work);
      const { writes } = subject.counts;
      await abortable(Promise.all(subject.replicas.map((it) => prod(it, signal))), signal);
      await this.#while(work);
      // The lists prove something only if nothing at all happens while they are read.
      const { stirs } = subject.counts;
      const stale = await Promise.all(subject.replicas.map((it) => staleCaches(it, signal)));
      await setImmediate();
      signal.throwIfAborted();
      this.#stale = stale.flat();
      const isUnmoved = subject.counts.stirs === stirs && subject.counts.writes === writes;
      if (!isUnmoved || this.#isBusy(work)) continue;
      if (this.#stale.length === 0) return;
      await this.#nextStir(longestPoll);
    }
  }

  /** Calms and retries until nothing fails, or `patience` retries in a row did not help. Gives what is left. */
  async recover(patience: number): Promise<Trouble[]> {
    const subject = this.#subject;
    for (let retries = 0, { strikes } = subject.counts; ; retries++) {
      await this.calm();
      const left = subject.replicas.flatMap(troubles);
      if (subject.counts.strikes !== strikes) [retries, strikes] = [0, subject.counts.strikes];
      if (left.length === 0 || retries >= patience) return left.filter((it) => !it.isExcused);
      for (const trouble of left) trouble.retry?.();
    }
  }

  failing(left: readonly Trouble[]): Error {
    const causes = left.map(({ description }) => description);
    return this.#error('as retries do not help', causes);
  }

  async #while(workOf: (replica: Replica) => string[]): Promise<void> {
    for (let delay = 1; ; delay = Math.min(delay * 2, longestPoll)) {
      for (const replica of this.#subject.replicas) hurry(replica);
      // Between two steps of a promise chain, work can be neither running nor due.
      await setImmediate();
      this.#scope.signal.throwIfAborted();
      if (!this.#isBusy(workOf)) return;
      await this.#nextStir(delay);
    }
  }

  #isBusy(workOf: (replica: Replica) => string[]): boolean {
    const subject = this.#subject;
    return subject.ownWork().length > 0 || subject.replicas.some((it) => workOf(it).length > 0);
  }

  /** The delay is for work that ends with no request; it decides nothing. */
  async #nextStir(delay: number): Promise<void> {
    const scope = new AbortScope(this.#scope.signal);
    await Promise.race([
      pause(delay, scope.signal),
      this.#subject.stirred.next(scope.signal).catch(() => {}),
    ]);
    scope.abort(null);
  }

  #error(when: string, causes: readonly string[]): Error {
    const more = causes.length > mostNamed ? `; and ${causes.length - mostNamed} more` : '';
    return new NotSettledError(
      `operator "${this.#subject.name}" did not settle ${when}: ${causes.slice(0, mostNamed).join('; ')}${more}`,
    );
  }
}

/** Cuts short the pauses of watches that are about to resume. */
function hurry({ taps }: Replica): void {
  for (const cluster of taps.keys()) {
    for (const informer of cluster.cache.informers())
      if (!('error' in informer.state)) informer.retryNow();
  }
}

/** Does now what the runtime does on real timers: probes, failed lists, discovery and Events. */
async function prod({ taps }: Replica, signal: AbortSignal): Promise<void> {
  const each = [...taps].map(async ([cluster, { isSilent }]) => {
    if (isSilent) return;
    if ('reason' in cluster.channel.state) return cluster.channel.probe();
    cluster.cache.retryNow();
    await Promise.all([cluster.kinds.refresh(), cluster.flushEvents(signal)]);
  });
  await Promise.all(each);
}
