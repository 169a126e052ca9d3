import type { RateLimit } from '../client/settings.js';
import type { Condition } from '../objects/conditions.js';
import type { Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { Capture } from '../objects/type-marks.js';
import type { KubernetesObject, UnknownObject } from '../objects/types.js';
import type { Logger } from '../support/log.js';
import type { Metrics } from '../support/metrics.js';
import type { ClusterContext, ClusterInfo, RecordEvent } from './cluster-context.js';
import type { Declared, DeclaredBy } from './declared-types.js';
import type { ForEntry, Key, UseEntry, WakeKey, WatchEntry } from './entries.js';
import type { HasFlags } from './flags.js';
import type { ClusterProvider } from './provider.js';
import type { State } from './state.js';

/** Limits on the calls made through one `ctx.cluster(name)`, so that a run can end without a cluster that hangs. */
export interface ClusterCallOptions {
  /** Cancels the calls when it aborts. They throw its reason. */
  readonly signal?: AbortSignal;
  /**
   * Cancels the calls this many milliseconds after `ctx.cluster` was called. It is one deadline for
   * all of them. They throw an error for which `isTimedOut` is true.
   */
  readonly timeout?: number;
}

/** What every run has, with or without an object. */
export interface BaseContext<D extends Declared = Declared> extends ClusterContext<D>, HasFlags {
  /** The cluster of the reconciled object: a member's name, or `HUB`. */
  readonly clusterName: string;
  /**
   * The same reads and writes in another cluster. If that cluster cannot be used, the calls throw.
   * After a cancelled call nothing is pruned in that cluster, and the key is retried.
   */
  cluster(this: void, name: string, options?: ClusterCallOptions): ClusterContext<D>;
  /** The members, unreachable ones too, without the hub. Tracked. */
  clusters(this: void): Promise<ClusterInfo[]>;
  /** Records an Event in the background. It never fails the run. */
  readonly event: RecordEvent;
  /** Runs this key again after a delay. The earliest call wins. */
  requeueAfter(this: void, ms: number): void;
  /** True under `kubeloop plan`, where writes are dry runs. Skip calls to the outside world then. */
  readonly dryRun: boolean;
  /** The present time. In a test it includes what `advance` has skipped. */
  now(this: void): Date;
  /** The value of a state from `defineState`. It is made at its first use. */
  state<Value>(this: void, state: State<Value>): Value;
  /**
   * Calls the listener when this key is woken while this run is under way. A wake-up that no
   * listener has heard yet counts too. Another run follows in any case, so a slow run can use this
   * to end early. The listener is part of the run: it may use `ctx`, it is awaited, and its throw
   * fails the run. Returns a function that removes the listener.
   */
  onWake(this: void, listener: () => unknown): () => void;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Aborts at a timeout, when the cluster leaves, when leadership is lost or a stop runs out of time. */
  readonly signal: AbortSignal;
}

type StatusOf<T> = T extends { readonly status?: infer Status }
  ? unknown extends Status
    ? Fields
    : NonNullable<Status>
  : Fields;

/** Top-level status fields to replace. `null` removes one. */
export type StatusUpdate<T> = {
  readonly [K in keyof StatusOf<T>]?:
    | (K extends 'conditions'
        ? StatusOf<T>[K] extends readonly (infer Item)[] | undefined
          ? readonly (Condition & Partial<Omit<Item, keyof Condition>>)[]
          : StatusOf<T>[K]
        : StatusOf<T>[K])
    | null;
};

export interface StatusOptions {
  /** `replace` writes `conditions` exactly as given. Default `merge`. */
  readonly conditions?: 'merge' | 'replace';
  /** False throws a conflict where the object changed after this run read it. Default true. */
  readonly retryConflicts?: boolean;
}

export interface StartOptions {
  /** Members for the started controller alone, in place of the operator's. A provider of another name restarts it. */
  readonly clusters?: ClusterProvider;
}

export interface Context<
  T extends KubernetesObject = KubernetesObject,
  D extends Declared = Declared,
> extends BaseContext<D> {
  /**
   * Writes the given top-level fields of the reconciled object's status at once, unless they are
   * unchanged. Other fields stay, and conditions are merged by type.
   *
   * @example
   * ```ts
   * import { defineController } from 'kubeloop';
   * import { Namespace } from 'kubeloop/api/core/v1';
   *
   * defineController({
   *   name: 'audit',
   *   for: Namespace,
   *   async reconcile(namespace, ctx) {
   *     const status = namespace.metadata.labels?.team ? 'True' : 'False';
   *     await ctx.status({ conditions: [{ type: 'HasTeam', status, reason: 'LabelChecked' }] });
   *   },
   * });
   * ```
   */
  status(this: void, fields: StatusUpdate<T>, options?: StatusOptions): Promise<T>;
  /** Keeps a controller running for as long as this object's successful runs ask for it. */
  start(this: void, controller: Controller, options?: StartOptions): void;
}

/** Wakes keys from outside Kubernetes. It runs while the controller does, and is restarted if it throws. */
export type Trigger = (source: {
  wake(this: void, key: WakeKey): void;
  wakeAll(this: void): void;
  readonly signal: AbortSignal;
  readonly log: Logger;
}) => void | Promise<void>;

export const defaultConcurrency = 16;

/**
 * A promise is awaited. `{requeueAfter: MILLISECONDS}` does what `ctx.requeueAfter` does, except that 0
 * asks for nothing, as in Go. `{requeue: true}` asks for a run in a second. Any other value is ignored.
 */
type HandlerResult = unknown;

/** A controller, as the runtime and the deployment tools see it. */
export interface Controller<
  T extends KubernetesObject = KubernetesObject,
  D extends Declared = Declared,
> {
  /** Unique in its operator. */
  readonly name: string;
  /** Earlier names, whose finalizers, children and fields it takes over. */
  readonly formerNames?: readonly string[];
  readonly for: Resource<T> | ForEntry<T>;
  /** Every other kind that it reads or writes. RBAC is derived from this. */
  readonly uses?: 'dynamic' | readonly (Resource | UseEntry)[];
  readonly watches?: readonly WatchEntry[];
  readonly triggers?: readonly Trigger[];
  /** Runs at one time. Default 16. */
  readonly concurrency?: number;
  /** Milliseconds for one run. Default 5 minutes. */
  readonly timeout?: number;
  /** Runs every object again this many milliseconds after its last run. Default: never. */
  readonly resync?: number;
  /**
   * A key that is woken again within this many milliseconds waits for a pause of that length, and
   * at most ten times as long. A first change still runs at once. Default: no wait.
   */
  readonly debounce?: number;
  /** The delay before a retry doubles from `first` (default 50 ms) to `max` (default 5 minutes). */
  readonly backoff?: { readonly first?: number; readonly max?: number };
  /** Runs start at most `qps` times a second, after the first `burst`. It counts each replica apart. Default: no limit. */
  readonly rateLimit?: RateLimit;
  /** While an object has the annotation `kubeloop.dev/paused`, neither `reconcile` nor `cleanup` runs for it. Default false. */
  readonly pausable?: boolean;
  /** What takes turns in the queue. Default `cluster`. */
  readonly fairness?: 'cluster' | 'namespace';
  /** After a run that returns, delete the children that it did not apply. Default false. */
  readonly prune?: boolean;
  /**
   * The runtime keeps `Ready`, `Reconciling`, `Stalled` and `observedGeneration` in the object's status,
   * from each run's result and the health of its children. The CRD gets those fields and printer columns.
   */
  readonly conditions?: 'standard';
  /** Default `<operator>/<controller>`. */
  readonly fieldManager?: string;
  /** For `ctx.start`: a controller is restarted when this changes. */
  readonly revision?: string | number;
  readonly finalizer?: {
    /** Such as `example.com/cleanup`. */
    readonly name: string;
    /** While this is false the finalizer is not added, and one that is there gets `cleanup` and comes off. */
    needed?(object: T): boolean;
    /** Runs once deletion starts, perhaps twice, perhaps with no earlier `reconcile`. */
    cleanup(object: T, ctx: Context<T, D>): HandlerResult;
  };
  reconcile(object: T, ctx: Context<T, D>): HandlerResult;
  /** Runs after a throw or a timeout, with a fresh signal. The key is retried all the same. */
  onError?(error: Error, object: T, ctx: Context<T, D>): HandlerResult;
  /** Runs when a woken key has no object. */
  gone?(key: Key, ctx: BaseContext<D>): HandlerResult;
}

type Typed<T> = T extends KubernetesObject ? T : UnknownObject;

/**
 * The items of `uses` or `watches`, or `unknown` if they cannot be told. A list that has functions, and
 * stands after `reconcile`, is not yet `Given` when `ctx` gets its type, though its `Objects` are known.
 */
type ItemsOf<Given, Objects extends readonly unknown[]> = Given extends readonly (infer Item)[]
  ? Item
  : [Given, Objects['length']] extends [undefined, 0]
    ? never
    : unknown;

/**
 * The argument of `defineController`. Each entry's functions get the type of that entry's kind, which
 * `Uses` and `Watches` list. The last three parameters are the entries as they were given, for `ctx`.
 */
export interface ControllerOptions<
  T extends KubernetesObject,
  Uses extends readonly unknown[],
  Watches extends readonly unknown[],
  For,
  GivenUses,
  GivenWatches,
> extends Omit<
  Controller<
    T,
    NoInfer<DeclaredBy<For | ItemsOf<GivenUses, Uses> | ItemsOf<GivenWatches, Watches>>>
  >,
  'for' | 'uses' | 'watches'
> {
  readonly for: (Resource<T> | ForEntry<T>) & Capture<For>;
  readonly uses?: Capture<GivenUses> &
    (
      | 'dynamic'
      | {
          readonly [I in keyof Uses]:
            | Resource
            | (Omit<UseEntry<Typed<Uses[I]>>, 'kind'> & {
                readonly kind: 'dynamic' | (Resource & { readonly '~object'?: Uses[I] });
              });
        }
    );
  readonly watches?: Capture<GivenWatches> & {
    readonly [I in keyof Watches]: Omit<WatchEntry<Typed<Watches[I]>>, 'kind'> & {
      readonly kind: Resource & { readonly '~object'?: Watches[I] };
    };
  };
}
