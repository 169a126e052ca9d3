import { addTo, type Room } from './room.js';

/** Replicas whose Pods never appear, as those of an object that was deleted, count for this long. */
const lifetimeMs = 5 * 60_000;

interface Reservation {
  readonly request: Room;
  readonly replicas: number;
  /** The replicas that the object then stated in all. */
  readonly upTo: number;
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

  /** Reserves the replicas between `from` and `upTo`, as far as an earlier run has not. */
  add(uid: string, request: Room, from: number, upTo: number, now: number): void {
    if (now - this.#sweptAt > lifetimeMs) this.forgetUpTo(now - lifetimeMs, now);
    const replicas = upTo - Math.max(from, this.pendingUpTo(uid));
    if (replicas <= 0) return;
    const before = this.#byObject.get(uid) ?? [];
    this.#byObject.set(uid, [...before, { request, replicas, upTo, madeAt: now }]);
    addTo(this.#total, request, replicas);
  }

  /** The most replicas that the object stated, of which not all Pods are known to exist. Or 0. */
  pendingUpTo(uid: string): number {
    const last = this.#byObject.get(uid)?.at(-1);
    return last && last.settledAt === undefined ? last.upTo : 0;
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
