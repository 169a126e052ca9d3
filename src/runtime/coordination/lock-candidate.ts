import { systemClock } from '../../support/clock.js';
import type { Lock, LockRecord } from './locks.js';
import type { LeaseSettings } from './settings.js';

/** One replica's use of one lock: it observes the holder, and acquires, renews and releases it. */
export class LockCandidate {
  readonly #lock: Lock;
  readonly #settings: LeaseSettings;
  /** Tells this process from another that was given the same identity. */
  #acquireTime: string | undefined;
  #seen: string | undefined;
  #otherHolder: { identity: string; duration: number; expiresAt: number } | undefined;

  constructor(lock: Lock, settings: LeaseSettings) {
    this.#lock = lock;
    this.#settings = settings;
  }

  /** Whether this replica ever sent a write to take the lock, which may then have been stored. */
  get claimed(): boolean {
    return this.#acquireTime !== undefined;
  }

  /** Reads the lock, and gives its other holder, if any, with the local time at which that expires. */
  async observe(signal: AbortSignal): Promise<{ identity: string; expiresAt: number } | undefined> {
    await this.#lock.read(signal);
    const { record } = this.#lock;
    const seen = JSON.stringify(record);
    if (seen === this.#seen) return this.#otherHolder;
    this.#seen = seen;
    const now = systemClock.now();
    if (!record) {
      // Its holder may still be working, so a deleted lock counts as renewed just now.
      this.#otherHolder &&= { ...this.#otherHolder, expiresAt: now + this.#otherHolder.duration };
    } else if (record.holderIdentity === '' || this.#isOurs(record)) {
      this.#otherHolder = undefined;
    } else {
      const duration = 1000 * (record.leaseDurationSeconds ?? this.#settings.leaseDurationSeconds);
      this.#otherHolder = { identity: record.holderIdentity, duration, expiresAt: now + duration };
    }
    return this.#otherHolder;
  }

  /** Takes or renews the lock. Fails if it changed after it was last seen. */
  async acquireOrRenew(signal: AbortSignal): Promise<void> {
    const { record } = this.#lock;
    const { identity, leaseDurationSeconds } = this.#settings;
    const renewTime = this.#lock.now();
    const renewal = this.#isOurs(record);
    const acquireTime = renewal ? this.#acquireTime : renewTime;
    this.#acquireTime = acquireTime;
    const leaseTransitions = record ? record.leaseTransitions + (renewal ? 0 : 1) : 0;
    await this.#lock.write(
      { holderIdentity: identity, leaseDurationSeconds, acquireTime, renewTime, leaseTransitions },
      signal,
    );
    this.#otherHolder = undefined;
  }

  /** Frees the lock if it is this replica's. */
  async release(signal: AbortSignal): Promise<void> {
    await this.#lock.read(signal);
    const { record } = this.#lock;
    if (!record || !this.#isOurs(record)) return;
    const now = this.#lock.now();
    await this.#lock.write(
      { ...record, holderIdentity: '', leaseDurationSeconds: 1, acquireTime: now, renewTime: now },
      signal,
    );
  }

  #isOurs(record: LockRecord | undefined): boolean {
    return (
      this.claimed &&
      record?.holderIdentity === this.#settings.identity &&
      record.acquireTime === this.#acquireTime
    );
  }
}
