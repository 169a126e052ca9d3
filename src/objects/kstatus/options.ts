import type { GroupKind, UnknownObject } from '../types.js';

/** What a rule says about an object. */
export interface StatusVerdict {
  readonly status: 'Current' | 'InProgress' | 'Failed';
  readonly message?: string;
  /** One CamelCase word, for the result's condition. */
  readonly reason?: string;
}

/** Judges the objects of a kind. `*` is any group or kind; `*.example.com` is any group below. */
export interface StatusRule extends GroupKind {
  /** `undefined` leaves the object to the next rule, and in the end to kstatus. */
  compute(this: void, object: UnknownObject, options: ComputeOptions): StatusVerdict | undefined;
}

/** With none of these, the results are those of kstatus. */
export interface ComputeOptions {
  /** Tried in order, before any other check. */
  readonly rules?: readonly StatusRule[];
  /** A Job is InProgress until it completes or fails. */
  readonly waitForJobs?: boolean;
  /** A custom resource with no status is InProgress. */
  readonly waitForFirstStatus?: boolean;
  /** A condition whose own `observedGeneration` is behind makes the object InProgress. */
  readonly checkConditionGeneration?: boolean;
  /** Default: the present. */
  readonly now?: Date;
}
