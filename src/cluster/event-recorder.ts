import { Event } from '../api/core/v1.js';
import { apiErrorOf, isAlreadyExists, isNotFound } from '../client/errors.js';
import type { Client } from '../client/types.js';
import { formatKey } from '../objects/types.js';
import { onAbort, pause, AbortScope } from '../support/abort.js';
import { backoff } from '../support/clock.js';
import { within } from '../support/deadline.js';
import { messageOf } from '../support/errors.js';
import type { Logger } from '../support/log.js';
import { EventCorrelator, type Occurrence, type Series } from './event-correlator.js';

const maxWaiting = 1000;
const maxWriters = 4;
const maxTries = 12;
const requestTimeoutMs = 10_000;
const warningIntervalMs = 600_000;

/** Writes one cluster's Events in the background. */
export class EventRecorder {
  readonly #client: Client;
  readonly #log: Logger;
  readonly #onRecord: ((series: Series) => void) | undefined;
  readonly #correlator = new EventCorrelator();
  readonly #waiting = new Set<Series>();
  readonly #writing = new Set<Series>();
  readonly #stored = new WeakSet<Series>();
  readonly #flushes = new Set<() => void>();
  readonly #warnedAt = new Map<string, number>();
  readonly #life = new AbortScope();
  /** Aborted by a flush, to end the pauses between tries. */
  #pauses = new AbortScope();

  constructor(client: Client, log: Logger, onRecord?: (series: Series) => void) {
    this.#onRecord = onRecord;
    this.#client = client;
    this.#log = log;
  }

  /** Events that are not written yet. */
  get pending(): number {
    return this.#waiting.size + this.#writing.size;
  }

  /** Never blocks and never throws. */
  record(event: Occurrence): void {
    if (this.#life.signal.aborted) return;
    try {
      const now = Date.now();
      const series = this.#correlator.count(event, now);
      this.#onRecord?.(series);
      if (this.#waiting.has(series)) return;
      if (this.#waiting.size >= maxWaiting) {
        this.#warn('full', `${maxWaiting} Events already wait to be written`, series);
      } else if (this.#correlator.admit(series, now)) {
        this.#waiting.add(series);
        this.#advance();
      }
    } catch (error) {
      this.#warn('malformed', `it needs an object, a reason and a message: ${messageOf(error)}`);
    }
  }

  /** Resolves when each pending Event is written or has had a last try, or when the signal aborts. */
  flush(signal: AbortSignal): Promise<void> {
    if (this.pending === 0 || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        this.#flushes.delete(finish);
        stopListening();
        resolve();
      };
      const stopListening = onAbort(signal, finish);
      this.#flushes.add(finish);
      this.#pauses.abort();
      this.#pauses = new AbortScope();
    });
  }

  /** Drops what is pending, and all that comes later. */
  close(): void {
    this.#life.abort();
    this.#pauses.abort();
    this.#waiting.clear();
    this.#writing.clear();
    this.#advance();
  }

  #advance(): void {
    for (const series of this.#waiting) {
      if (this.#writing.size >= maxWriters) break;
      if (this.#writing.has(series)) continue;
      this.#waiting.delete(series);
      this.#writing.add(series);
      void this.#deliver(series).finally(() => {
        this.#writing.delete(series);
        this.#advance();
      });
    }
    if (this.pending === 0) this.#flushes.forEach((finish) => finish());
  }

  async #deliver(series: Series): Promise<void> {
    const life = this.#life.signal;
    for (let tries = 1; !life.aborted; tries++) {
      try {
        await within(requestTimeoutMs, life, (signal) => this.#write(series, signal));
        return;
      } catch (error) {
        if (life.aborted || namespaceIsGone(error)) return;
        const code = apiErrorOf(error)?.code;
        const refused = code !== undefined && code < 500 && code !== 429;
        if (refused || tries === maxTries || this.#flushes.size > 0) {
          return this.#warn(String(code), messageOf(error), series);
        }
        await pause(backoff(tries, 250, 10_000), this.#pauses.signal);
      }
    }
  }

  async #write(series: Series, signal: AbortSignal): Promise<void> {
    const { name, namespace, involvedObject, type, reason, component, count, message } = series;
    const progress = { count, message, lastTimestamp: timestamp(series.last) };
    const patch = () => this.#client.patch(Event, { namespace, name }, progress, { signal });
    const create = () =>
      this.#client.create(
        Event,
        {
          metadata: { namespace, name },
          involvedObject,
          type,
          reason,
          source: { component },
          reportingComponent: component,
          firstTimestamp: timestamp(series.first),
          ...progress,
        },
        { signal },
      );
    // A stored Event may have expired, and a new one may be there after a lost reply.
    const [likely, wrongGuess, other] = this.#stored.has(series)
      ? [patch, isNotFound, create]
      : [create, isAlreadyExists, patch];
    await likely().catch((error: unknown) => (wrongGuess(error) ? other() : Promise.reject(error)));
    this.#stored.add(series);
  }

  #warn(cause: string, error: string, series?: Series): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(cause) ?? -Infinity) < warningIntervalMs) return;
    this.#warnedAt.set(cause, now);
    const object = series && `${series.involvedObject.kind} ${formatKey(series.involvedObject)}`;
    this.#log.warn({ object, reason: series?.reason, error }, 'Dropped an Event');
  }
}

/**
 * An object can be cleaned up while its namespace is being deleted, and its Events cannot be stored
 * then.
 */
function namespaceIsGone(error: unknown): boolean {
  return /because it is being terminated|namespaces "[^"]*" not found/.test(messageOf(error));
}

function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, '');
}
