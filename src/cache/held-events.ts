import type { Write } from '../client/resource-client.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import type { ObjectEvent } from './feed.js';

/** A slow reply must not keep other readers from an event for long. */
const maxHoldMs = 1000;

interface Hold {
  writes: number;
  events: ObjectEvent[];
  timer?: NodeJS.Timeout;
}

/**
 * Holds back an object's events while a write to it is under way. An event often beats the reply,
 * and only the reply tells whether the event is that write's own.
 */
export class HeldEvents {
  readonly #holds = new Map<string, Hold>();
  readonly #overdue: (event: ObjectEvent) => void;

  constructor(overdue: (event: ObjectEvent) => void) {
    this.#overdue = overdue;
  }

  begin(write: Write): void {
    const key = keyOfWrite(write);
    const hold = this.#holds.get(key) ?? { writes: 0, events: [] };
    hold.writes++;
    this.#holds.set(key, hold);
  }

  /** Ends one write's hold, and returns the events that were held. */
  end(write: Write): ObjectEvent[] {
    const key = keyOfWrite(write);
    const hold = this.#holds.get(key);
    if (!hold) return [];
    if (--hold.writes === 0) this.#holds.delete(key);
    return take(hold);
  }

  /**
   * Holds the event if a write to its object is under way, and says so. A new object is also
   * matched by its `generateName`, since its creation does not know its name yet.
   */
  offer(event: ObjectEvent, isNew: (object: KubernetesObject) => boolean): boolean {
    if (this.#holds.size === 0) return false;
    const { metadata } = event.object;
    const unnamed = metadata.generateName !== undefined && isNew(event.object);
    const hold =
      (unnamed && this.#holds.get(generatedKey(metadata.namespace, metadata.generateName))) ||
      this.#holds.get(formatKey(metadata));
    if (!hold) return false;
    hold.events.push(event);
    hold.timer ??= setTimeout(() => take(hold).forEach(this.#overdue), maxHoldMs);
    return true;
  }

  /** Forgets what is held, for when a list replaces it. */
  discard(): void {
    for (const hold of this.#holds.values()) take(hold);
  }
}

function take(hold: Hold): ObjectEvent[] {
  clearTimeout(hold.timer);
  hold.timer = undefined;
  return hold.events.splice(0);
}

function generatedKey(namespace: string | undefined, generateName = ''): string {
  return formatKey({ namespace, name: `${generateName}%` });
}

function keyOfWrite({ key: { namespace, name }, body }: Write): string {
  if (name) return formatKey({ namespace, name });
  return generatedKey(namespace, (body as Partial<KubernetesObject>).metadata?.generateName);
}
