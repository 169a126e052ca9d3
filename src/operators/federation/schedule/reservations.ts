import { addTo, type Room } from './room.js';

/** Replicas whose Pods never appear, as those of an object that was deleted, count for this long. */
const lifetimeMs = 5 * 60_000;

interface Reservation {
  readonly request: Room;
  readonly replicas: number;
  readonly madeAt: number;
  /** When its Pods were first known to exist. */
  readonly settledAt?: number;
}

/**
 * The replicas that were scheduled to one member, and that the last reading of its room may not show.
 * Without them, all the workloads of a failed member would see the same room, and take it.
 */
export class Reservations {
  readonly #byObject = new Map<string, readonly Reservation[]>();
  readonly #total = new Map<string, number>();
  #sweptAt = 0;

  add(uid: string, request: Room, replicas: number, now: number): void {
    if (now - this.#sweptAt > lifetimeMs) this.forgetUpTo(now - lifetimeMs, now);
    this.#byObject.set(uid, [...(this.#byObject.get(uid) ?? []), { request, replicas, madeAt: now }]);
    addTo(this.#total, request, replicas);
  }

  /** The replicas of an object whose Pods are not yet known to exist. */
  pendingOf(uid: string): number {
    const pending = this.#byObject.get(uid)?.filter((it) => it.settledAt === undefined) ?? [];
    return pending.reduce((count, it) => count + it.replicas, 0);
  }

  /** The object's Pods exist, or never will, so the next reading is right about them. */
  settle(uid: string, now: number): void {
    const settled = this.#byObject.get(uid)?.map((it) => ({ settledAt: now, ...it }));
    if (settled) this.#byObject.set(uid, settled);
  }

  /** Forgets what a reading that began at `readAt` shows. */
  forgetUpTo(readAt: number, now: number): void {
    this.#sweptAt = now;
    this.#total.clear();
    for (const [uid, all] of this.#byObject) {
      const left = all.filter(
        ({ madeAt, settledAt = Infinity }) => settledAt >= readAt && now - madeAt < lifetimeMs,
      );
      for (const it of left) addTo(this.#total, it.request, it.replicas);
      if (left.length > 0) this.#byObject.set(uid, left);
      else this.#byObject.delete(uid);
    }
  }

  subtractFrom(room: Room): Map<string, number> {
    const free = new Map(Object.entries(room));
    addTo(free, Object.fromEntries(this.#total), -1);
    return free;
  }
}
