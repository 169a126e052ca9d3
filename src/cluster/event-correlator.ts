import { randomBytes, randomUUID } from 'node:crypto';
import { isDnsSubdomain, shortHash } from '../objects/names.js';
import type { KubernetesObject } from '../objects/types.js';
import { LruMap } from '../support/lru-map.js';

export interface Occurrence {
  readonly object: KubernetesObject;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  readonly component: string;
}

/** The occurrences that one Event stands for. */
export interface Series extends Pick<Occurrence, 'type' | 'reason' | 'component'> {
  readonly name: string;
  readonly namespace: string;
  readonly involvedObject: {
    readonly apiVersion: string;
    readonly kind: string;
    readonly namespace?: string;
    readonly name: string;
    readonly uid: string;
    readonly resourceVersion: string;
  };
  /** Names the component, object and type, which share a rate limit. */
  readonly source: string;
  readonly first: number;
  last: number;
  count: number;
  message: string;
}

const remembered = 4096;
const messageBytes = 1024;
const similar = { messages: 10, window: 600_000 };
const rate = { burst: 25, interval: 300_000 };

/**
 * Counts repeats, combines similar messages and limits the rate of writes. Times are Unix
 * milliseconds.
 */
export class EventCorrelator {
  readonly #series = new LruMap<Series>(remembered);
  readonly #groups = new LruMap<{ messages: Set<string>; last: number }>(remembered);
  readonly #budgets = new LruMap<{ tokens: number; at: number }>(remembered);

  /** Adds an occurrence to its series. */
  count(occurrence: Occurrence, now: number): Series {
    const { object, type, reason, component } = occurrence;
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const { apiVersion, kind } = object;
    const source = JSON.stringify([component, kind, namespace, name, uid, type]);
    const topic = `${source}${JSON.stringify(reason)}`;
    const digest = shortHash(occurrence.message, 16);

    const group = this.#groups.obtain(
      topic,
      () => ({ messages: new Set(), last: now }),
      ({ last }) => now - last <= similar.window,
    );
    group.last = now;
    if (group.messages.size < similar.messages - 1) group.messages.add(digest);
    const combined = !group.messages.has(digest);

    const series = this.#series.obtain(combined ? topic : `${topic}${digest}`, () => ({
      name: eventName(name, now),
      namespace: namespace || 'default',
      involvedObject: { apiVersion, kind, namespace, name, uid, resourceVersion },
      type,
      reason,
      component,
      source,
      first: now,
      last: now,
      count: 0,
      message: '',
    }));
    series.count++;
    series.last = now;
    series.message = shorten(
      `${combined ? '(combined from similar events): ' : ''}${occurrence.message}`,
    );
    return series;
  }

  /** Takes one token from the rate limit of the series' source. False if there is none. */
  admit({ source }: Series, now: number): boolean {
    const budget = this.#budgets.obtain(source, () => ({ tokens: rate.burst, at: now }));
    const earned = Math.max(0, now - budget.at) / rate.interval;
    budget.tokens = Math.min(rate.burst, budget.tokens + earned);
    budget.at = now;
    if (budget.tokens < 1) return false;
    budget.tokens--;
    return true;
  }
}

// The suffix reads as nanoseconds, like that of other Events; its low bits are random.
function eventName(objectName: string, now: number): string {
  const nanoseconds =
    BigInt(Math.floor(now)) * 1_000_000n + BigInt(randomBytes(3).readUIntBE(0, 3));
  const name = `${objectName}.${nanoseconds.toString(16)}`;
  return isDnsSubdomain(name) ? name : randomUUID();
}

function shorten(message: string): string {
  if (Buffer.byteLength(message) <= messageBytes) return message;
  const room = Buffer.alloc(messageBytes - 3);
  return `${room.toString('utf8', 0, room.write(message))}...`;
}
