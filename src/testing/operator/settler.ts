/*
 * How `settled()` knows that an operator has nothing left to do, without sleeping.
 *
 * Guarantees: when `waitUntilIdle` resolves, no key is running or due, no request is in flight,
 * Events are written, and each cache has the resource versions that its server lists. Caches that a
 * fault stalls, or whose cluster cannot be reached, are not compared.
 *
 * Each round:
 * - Waits until no replica has work.
 * - Does at once what the runtime would do on real timers, and waits again.
 * - Lists what each cache covers, and compares. If a request or a watch event came meanwhile, or a
 *   cache is behind, another round follows.
 *
 * Failed keys wait in backoff, and do not count as work, and nor do keys that a `rateLimit` holds;
 * `recover` runs both at once. When the deadline passes, a NotSettledError names what was still busy or failing.
 */
import { setImmediate } from 'node:timers/promises';
import { abortable, AbortScope, pause, type Notifier } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import {
  liftRateLimits,
  startingWork,
  pendingRetries,
  work,
  type PendingRetry,
} from './activity.js';
import { staleCaches } from './stale-caches.js';
import type { Replica } from './replica.js';

/** Operators that are waited for together. */
export interface SettleTarget {
  readonly name: string;
  readonly replicas: readonly Replica[];
  /** Running totals: of replies and watch events, of writes, and of faults that will not last. */
  readonly counts: {
    readonly activity: number;
    readonly writes: number;
    readonly transientFaults: number;
  };
  readonly activity: Notifier;
  /**
   * Describes work outside the replicas, such as a restart. Throws if the operator cannot settle
   * any more.
   */
  ownWork(): string[];
}

export class NotSettledError extends KubeloopError {
  override name = 'NotSettledError';
}

const maxPollMs = 20;
const maxNamedCauses = 8;

/** One wait, with one deadline, for operators to have nothing left to do. */
export class Settler {
  readonly #target: SettleTarget;
  readonly #scope: AbortScope;
  #stale: string[] = [];
  #liftsRateLimits = false;

  constructor(target: SettleTarget, timeout: number, signal?: AbortSignal) {
    this.#target = target;
    this.#scope = new AbortScope(signal).abortAfter(timeout, () => {
      const { replicas } = target;
      const busy = [...replicas.flatMap(work), ...this.#stale];
      const failing = replicas.flatMap(pendingRetries).map(({ description }) => description);
      const causes = busy.length > 0 ? busy : ['it keeps finding more to do'];
      return this.#error(`within ${formatDuration(timeout)}`, [...causes, ...failing]);
    });
  }

  release(): void {
    this.#scope.release();
    if (this.#liftsRateLimits) for (const it of this.#target.replicas) liftRateLimits(it, false);
  }

  async started(): Promise<void> {
    await this.#while(startingWork);
  }

  /** Waits until nothing runs or is due, and each cache agrees with its server. */
  async waitUntilIdle(): Promise<void> {
    const { signal } = this.#scope;
    const target = this.#target;
    for (;;) {
      await this.#while(work);
      const { writes } = target.counts;
      await abortable(Promise.all(target.replicas.map((it) => runTimedWork(it, signal))), signal);
      await this.#while(work);
      // The lists prove something only if nothing at all happens while they are read.
      const { activity } = target.counts;
      const stale = await Promise.all(target.replicas.map((it) => staleCaches(it, signal)));
      await setImmediate();
      signal.throwIfAborted();
      this.#stale = stale.flat();
      const isUnchanged = target.counts.activity === activity && target.counts.writes === writes;
      if (!isUnchanged || this.#isBusy(work)) continue;
      if (this.#stale.length === 0) return;
      await this.#nextActivity(maxPollMs);
    }
  }

  /**
   * Waits until idle and retries what failed, until nothing fails or `maxRetries` retries in a row
   * did not help. The count starts again after each transient fault. Resolves to what still fails.
   */
  async recover(maxRetries: number): Promise<PendingRetry[]> {
    const target = this.#target;
    this.#liftsRateLimits = true;
    for (let retries = 0, { transientFaults } = target.counts; ; retries++) {
      await this.waitUntilIdle();
      const left = target.replicas.flatMap(pendingRetries);
      if (target.counts.transientFaults !== transientFaults)
        [retries, transientFaults] = [0, target.counts.transientFaults];
      if (left.length === 0 || retries >= maxRetries) return left.filter((it) => !it.isTolerated);
      for (const pending of left) pending.retry?.();
    }
  }

  failing(left: readonly PendingRetry[]): Error {
    const causes = left.map(({ description }) => description);
    return this.#error('as retries do not help', causes);
  }

  async #while(workOf: (replica: Replica) => string[]): Promise<void> {
    for (let delay = 1; ; delay = Math.min(delay * 2, maxPollMs)) {
      for (const replica of this.#target.replicas) {
        resumeWatches(replica);
        if (this.#liftsRateLimits) liftRateLimits(replica, true);
      }
      // Between two steps of a promise chain, work can be neither running nor due.
      await setImmediate();
      this.#scope.signal.throwIfAborted();
      if (!this.#isBusy(workOf)) return;
      await this.#nextActivity(delay);
    }
  }

  #isBusy(workOf: (replica: Replica) => string[]): boolean {
    const target = this.#target;
    return target.ownWork().length > 0 || target.replicas.some((it) => workOf(it).length > 0);
  }

  /**
   * Waits for a reply or a watch event. `delay` bounds the wait, since some work ends with neither.
   */
  async #nextActivity(delay: number): Promise<void> {
    const scope = new AbortScope(this.#scope.signal);
    await Promise.race([
      pause(delay, scope.signal),
      this.#target.activity.next(scope.signal).catch(() => {}),
    ]);
    scope.abort(null);
  }

  #error(when: string, causes: readonly string[]): Error {
    const more =
      causes.length > maxNamedCauses ? `; and ${causes.length - maxNamedCauses} more` : '';
    return new NotSettledError(
      `operator "${this.#target.name}" did not settle ${when}: ${causes.slice(0, maxNamedCauses).join('; ')}${more}`,
    );
  }
}

/** Cuts short the pauses of watches that are about to resume. */
function resumeWatches({ taps }: Replica): void {
  for (const cluster of taps.keys()) {
    for (const informer of cluster.cache.informers())
      if (!('error' in informer.state)) informer.retryNow();
  }
}

/** Does now what the runtime does on real timers: probes, failed lists, discovery and Events. */
async function runTimedWork({ taps }: Replica, signal: AbortSignal): Promise<void> {
  const each = [...taps].map(async ([cluster, { isSilent }]) => {
    if (isSilent) return;
    if ('reason' in cluster.channel.state) return cluster.channel.probe();
    cluster.cache.retryNow();
    await Promise.all([cluster.kinds.refresh(), cluster.flushEvents(signal)]);
  });
  await Promise.all(each);
}
