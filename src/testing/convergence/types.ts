import type { Client } from '../../client/types.js';
import type { GroupKind, StringMap } from '../../objects/types.js';
import type { Operator } from '../../runtime/operator.js';
import type { ClusterAccess, TestCluster } from '../cluster.js';
import type { CrdSource } from '../install-crds.js';

/** All that one run of a scenario has. Each run gets a new one. */
export interface World<Outside = undefined, Hub extends TestCluster = TestCluster> {
  readonly hub: Hub;
  /** The hub's client. */
  readonly client: Client;
  /** The state outside Kubernetes. */
  readonly outside: Outside;
  /** One of `members`, or a cluster that was added. */
  cluster(this: void, name: string): ClusterAccess;
  /**
   * Adds a cluster to those that are compared, and starts one if none is given. The operator is
   * not told: this is for members that its own providers find.
   */
  addCluster(this: void, name: string, cluster?: ClusterAccess): Promise<ClusterAccess>;
  /** Ends a step: lets the operator and the stand-ins finish, with their retries and their timers. */
  settled(this: void): Promise<void>;
  /** Runs when the run is over, last first. */
  defer(this: void, cleanup: () => unknown): void;
}

/** Objects, or fields of theirs, that may differ between runs and may be written again and again. */
export interface Exemption {
  readonly kind?: GroupKind;
  readonly cluster?: string;
  readonly namespace?: string;
  readonly name?: string;
  /** JSON pointers, in which `*` is any key or index. Default: the whole object. */
  readonly fields?: readonly string[];
}

export interface ConvergenceOptions<Outside = undefined, Hub extends TestCluster = TestCluster> {
  /** A function is called at each start, and so after each crash. */
  readonly operator: Operator | ((world: World<Outside, Hub>) => Operator);
  /** Values for the operator's `flags`. */
  readonly flags?: object;
  /** What users do while the operator runs. The last `settled` is implied. */
  scenario(this: void, world: World<Outside, Hub>): void | Promise<void>;
  /** What is there before the operator starts. */
  setup?(this: void, world: World<Outside, Hub>): void | Promise<void>;
  /** Clusters to start for each run, and to give the operator in place of its own providers. */
  readonly members?: Readonly<Record<string, { readonly labels?: StringMap }>>;
  /** Operators that play other parts, such as a kubelet. They meet no faults. */
  readonly standIns?: readonly Operator[] | ((world: World<Outside, Hub>) => readonly Operator[]);
  /** Makes one run's state outside Kubernetes. */
  outside?(this: void): Outside | Promise<Outside>;
  /** Gives what to compare beside the objects: JSON, Maps and Sets. Default: `outside`. */
  observe?(this: void, world: World<Outside, Hub>): unknown;
  /** Installed in every cluster that is started. The hub also gets the operator's own. */
  readonly crds?: readonly CrdSource[];
  /** Starts each cluster; the hub's name is `HUB`. Default: `startFakeCluster()`. */
  startCluster?(this: void, name: string): Promise<Hub>;
  readonly exempt?: readonly Exemption[];
  /** Rewrites each text before it is compared, for names that differ by chance. */
  normalize?(this: void, text: string): string;
  /** Lets a run end with keys that still fail. */
  readonly allowFailures?: boolean;
  /** Default 1. */
  readonly seed?: number;
  /** How many runs meet seeded faults. Default 5. */
  readonly faultRuns?: number;
  /** With more writes than this, the seed chooses those to crash after. Default: all. */
  readonly maxCrashes?: number;
  /** Leaves runs out: by their id, such as `restore-2`, or by its first words, such as `restore`. */
  readonly skip?: readonly string[];
  /** Replays one run of a report, such as `crash-3`. */
  readonly only?: string;
  /** Milliseconds that each step may take to settle. Default 30 s. */
  readonly timeout?: number;
  /** Prints the operator's log to standard error. */
  readonly printLogs?: boolean;
  readonly signal?: AbortSignal;
}

export interface ConvergenceRun {
  /** Such as `crash-3`. */
  readonly id: string;
  readonly description: string;
  /** `inconclusive`: the scenario threw while the operator was kept from seeing a step, or during or after a restore. */
  readonly outcome: 'converged' | 'differs' | 'restless' | 'threw' | 'inconclusive';
  readonly problems: readonly string[];
  /** The scenario's steps, the operator's writes and the faults, in order. */
  readonly steps: readonly string[];
}

export interface ConvergenceReport {
  readonly seed: number;
  readonly runs: readonly ConvergenceRun[];
}
