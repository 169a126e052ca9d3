import type { SecretRedactor } from '../../objects/secret-redactor.js';
import type { CallObserver } from '../../tracking/observer.js';
import type { WakeReason } from '../../tracking/wake-reason.js';
import type { ControllerSpec } from './controller-spec.js';
import type { KeyState } from './key-state.js';
import type { ReconcileResult } from './result.js';

/** Follows one run to its end. Diagnostics implement it, so that the core need not import them. */
export interface ReconcileObserver extends CallObserver {
  /** Must call `run` once and pass on its result. It can give the run an async context. */
  around?<T>(run: () => T): T;
  ended(result: ReconcileResult): void;
}

/** A run that is about to begin. */
export interface ObservedRun {
  readonly spec: ControllerSpec;
  readonly keyState: KeyState;
  /** Why the key was woken. */
  readonly reasons: readonly WakeReason[];
  /** Learns each Secret that the run sees. Any text that is kept of the run must pass through it. */
  readonly redactor: SecretRedactor;
}

export type Observe = (run: ObservedRun) => ReconcileObserver;
