// What the server sends. `explain -o json` prints an Answer's lists, so those may only gain fields.
// The page is compiled against this file, so it imports nothing.

export type Health = 'Current' | 'InProgress' | 'Failed' | 'Terminating' | 'NotFound' | 'Unknown';
export type RunResult =
  'success' | 'waiting' | 'partial' | 'error' | 'terminal' | 'timeout' | 'aborted';
export type KeyState = 'running' | 'due' | 'delayed' | 'waiting' | 'idle';

export interface ObjectId {
  /** Empty for the hub. */
  readonly cluster: string;
  readonly group: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/** An object, a selection of objects, or something else that a run can depend on. */
export interface Mention {
  readonly text: string;
  readonly object?: ObjectId;
}

/** The first of a list that may be long. */
export interface Some<T> {
  readonly items: readonly T[];
  readonly total: number;
}

export interface Relations<T> extends Some<T & { readonly written: boolean }> {
  /** How many of `total` are written. */
  readonly totalWritten: number;
}

export interface TriggerReport extends Mention {
  readonly type: string;
  /** The names of the fields that changed. Values are never kept. */
  readonly fields?: readonly string[];
}

export interface ReadReport extends Mention {
  readonly live?: true;
}

export interface WriteReport extends Mention {
  readonly verb: string;
  /** `accepted`: the object is not cached, so whether it changed is not known. */
  readonly result: 'created' | 'changed' | 'unchanged' | 'accepted' | 'deleted' | 'failed';
  readonly fields?: readonly string[];
  readonly error?: string;
}

/** One object of one controller. */
export interface Identity extends Mention {
  readonly operator: string;
  readonly controller: string;
  readonly object: ObjectId;
}

export interface RunReport {
  /** ISO 8601. */
  readonly startedAt: string;
  /** Milliseconds. */
  readonly duration: number;
  readonly result: RunResult;
  readonly error?: string;
  /** What it ended to wait for. */
  readonly waiting?: string;
  readonly triggers: readonly TriggerReport[];
  readonly reads: Some<ReadReport>;
  readonly writes: Some<WriteReport>;
}

export interface Verdict {
  readonly health: Health;
  readonly message?: string;
  /** As `computeStatus` gives it. `nothing`: the object shows no sign of health. */
  readonly decidedBy?: string;
}

export interface ConditionReport {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
}

export interface EventReport {
  readonly reason: string;
  readonly message: string;
  readonly count: number;
  /** ISO 8601. */
  readonly lastAt: string;
}

export interface MemberReport {
  readonly cluster: string;
  readonly role: string;
  readonly isUnused?: boolean;
  readonly health?: Health;
  readonly replicas?: { readonly wanted: number; readonly ready?: number };
  readonly facts: readonly { readonly label: string; readonly text: string }[];
  readonly message?: string;
}

export interface MembersReport extends Some<MemberReport> {
  /** The object that says so. */
  readonly source: Mention;
  readonly error?: string;
}

export interface ObjectState {
  /** Set if one of the operator's `memberViews` is for the object, or for one that reports on it. */
  readonly members?: MembersReport;
  readonly conditions: readonly ConditionReport[];
  /** The Warning Events that the operator has recorded, the newest first. */
  readonly events: readonly EventReport[];
}

/** Something that an object's runs read or write, as it is now. */
export interface Link extends Mention, Partial<Verdict> {
  readonly written: boolean;
  /** Whether a change to it wakes the object. */
  readonly tracked: boolean;
  /** For a selection: the least healthy first. */
  readonly matches?: Some<Mention & Partial<Verdict>>;
}

export interface KeySummary extends Identity, Partial<Verdict> {
  /** `gone`: only its history is left. */
  readonly state: KeyState | 'gone';
  /** Failed runs since the last success. */
  readonly failures: number;
  readonly warnings: readonly string[];
}

export interface Explanation extends KeySummary, ObjectState {
  /** `at` is set where a timer will run it. */
  readonly next: { readonly text: string; readonly at?: string };
  /** The least healthy first. */
  readonly links: Relations<Link>;
  /** The newest first. */
  readonly runs: readonly RunReport[];
}

/** An object that is cached, but not reconciled. */
export interface ObjectReport extends Mention, Partial<Verdict>, ObjectState {
  readonly object: ObjectId;
}

export interface Answer {
  readonly explanations: Some<Explanation>;
  readonly objects: Some<ObjectReport>;
  /** The reconciled objects that read or write the object, the least healthy first. */
  readonly readers: Relations<Identity & Pick<Link, 'health' | 'tracked'>>;
  /** What the controllers reconcile, for when nothing was found. */
  readonly kinds: readonly string[];
  /** Whether another replica does the work. */
  readonly standby: boolean;
  /** A stopping operator has forgotten all but the keys that still run. */
  readonly stopping: boolean;
}

/** The runs that ended in one second. */
export interface Tick {
  /** Seconds since 1970. */
  readonly second: number;
  readonly succeeded: number;
  readonly failed: number;
}

export interface ControllerReport {
  readonly operator: string;
  readonly name: string;
  readonly kind: string;
  readonly workers: number;
  readonly keys: Readonly<Record<KeyState | 'all' | 'failing', number>>;
  readonly ticks: readonly Tick[];
}

export interface ClusterReport {
  readonly name: string;
  readonly state: string;
  readonly reason?: string;
  readonly watches: number;
  readonly objects: number;
}

/** A run in the list of all objects' runs. */
export interface RunSummary extends Identity, Omit<RunReport, 'reads' | 'writes'> {
  /** The writes that may have changed something. */
  readonly wrote: number;
  readonly failedWrites: number;
}

export interface ListedKey extends KeySummary {
  /** The newest Warning Event, for an object that has failed although its runs have not. */
  readonly event?: EventReport;
}

export interface OperatorReport {
  readonly name: string;
  readonly standby: boolean;
  readonly stopping: boolean;
}

export interface Overview {
  /** Milliseconds since 1970. */
  readonly now: number;
  readonly operators: readonly OperatorReport[];
  /** How many objects are failing, whatever the filter. */
  readonly failing: number;
  /** How many cannot be judged, as when their cache has failed. */
  readonly unknown: number;
  /** Those with failing objects first. */
  readonly controllers: readonly ControllerReport[];
  /** The least healthy first. */
  readonly clusters: Some<ClusterReport>;
  /** Those that pass the filter, the least healthy first. */
  readonly objects: Some<ListedKey>;
  /** The newest that pass the filter. */
  readonly runs: Some<RunSummary>;
}
