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
  /** `undefined` leaves the object to the next rule, and in the end to the usual checks. */
  compute(this: void, object: UnknownObject, options: ComputeOptions): StatusVerdict | undefined;
}

export interface ComputeOptions {
  /** Tried in order, before any other check. */
  readonly rules?: readonly StatusRule[];
  /** Only kstatus's checks: no conventions and no built-in rules. `rules` still apply. */
  readonly kstatusOnly?: boolean;
  /** `false` leaves the kinds that kubeloop has rules for to the conventions. */
  readonly builtInRules?: boolean;
  /** Whether the object's kind has a status, if you know. With `false`, none is waited for. */
  readonly kindHasStatus?: boolean;
  /** A Job is InProgress until it completes or fails. */
  readonly waitForJobs?: boolean;
  /** A custom resource with no status is InProgress, however old it is. */
  readonly waitForFirstStatus?: boolean;
  /** Your rules and `kstatusOnly` also distrust a condition from an older generation. */
  readonly checkConditionGeneration?: boolean;
  /** Default: the present. */
  readonly now?: Date;
}
