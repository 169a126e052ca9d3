import type { Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { FieldQuery, LabelQuery } from '../objects/selectors.js';
import type { KubernetesObject, ObjectKey, UnknownObject } from '../objects/types.js';
import type { Logger } from '../support/log.js';
import type { BaseContext, Context } from './context.js';

/** The identity of a reconciled object. */
export interface Key extends ObjectKey {
  /** A member's name, or empty for the hub. */
  readonly cluster: string;
}

/** A key to wake. With no `cluster`, it is in the cluster that the controller reconciles in. */
export interface WakeKey extends ObjectKey {
  readonly cluster?: string;
}

/** The hub is the cluster of the kubeconfig; members come from the operator's `clusters`. */
export type ClusterChoice = 'hub' | 'members' | 'all';

export type ChangeAspect = 'generation' | 'labels' | 'annotations';

/** Which edits count. Creations and deletions always do. */
export type WakeOn<T> =
  ChangeAspect | readonly ChangeAspect[] | { bivariant(before: T, after: T): boolean }['bivariant'];

/** Which objects of a kind are watched, and how. */
export interface WatchScope<T> {
  /** Default: all. */
  readonly namespaces?: readonly string[];
  readonly labels?: LabelQuery;
  readonly fields?: FieldQuery;
  /** `metadata` watches metadata and fetches the bodies that are read. The default for Secrets. */
  readonly cache?: 'full' | 'metadata';
  /** Default: every edit. */
  readonly wakeOn?: WakeOn<T>;
  readonly clusters?: ClusterChoice;
}

/** The kind that a controller reconciles. `clusters` defaults to `hub`. */
export interface ForEntry<T extends KubernetesObject> extends WatchScope<NoInfer<T>> {
  readonly kind: Resource<T>;
  /** Ignores the objects that fail this test, even while they are deleted. Test only what never changes. */
  where?(this: void, object: NoInfer<T>): boolean;
  /** The controller writes neither these objects nor their status. */
  readonly readOnly?: boolean;
}

/** A kind that a controller reads or writes. `clusters` defaults to `all`. */
export interface UseEntry<T extends KubernetesObject = KubernetesObject> extends WatchScope<T> {
  /** `dynamic` stands for every kind that no other entry names. */
  readonly kind: Resource<T> | 'dynamic';
  readonly readOnly?: boolean;
  /**
   * For a kind that the controller can do without. Once its cache has been syncing for this many
   * milliseconds, reads throw rather than wait. Readers are also woken when the cache stops answering.
   */
  readonly syncTimeout?: number;
  /** Named indexes, for `ctx.list(Kind, {index: {name: value}})`. */
  readonly indexes?: Readonly<
    Record<string, { bivariant(object: T): readonly string[] }['bivariant']>
  >;
  /**
   * Gives the fields to keep in the cache beside `apiVersion`, `kind` and the object's identity.
   * An edit that leaves them equal wakes nobody. The kind becomes read-only.
   */
  transform?(object: T): Fields;
}

/** Wakes keys that no read would. `clusters` defaults to that of `for`. */
export interface WatchEntry<T extends KubernetesObject = KubernetesObject> extends WatchScope<T> {
  readonly kind: Resource<T>;
  /** Called with the object before and after each change. */
  keys(object: T, source: { readonly cluster: string }): readonly WakeKey[];
}

/** Wakes keys from outside Kubernetes. It runs while the controller does, and is restarted if it throws. */
export type Trigger = (source: {
  wake(this: void, key: WakeKey): void;
  wakeAll(this: void): void;
  readonly signal: AbortSignal;
  readonly log: Logger;
}) => void | Promise<void>;

export const defaultConcurrency = 16;

/** A promise is awaited; any value is ignored. */
type Outcome = unknown;

/** A controller, as the runtime and the deployment tools see it. */
export interface Controller<T extends KubernetesObject = KubernetesObject> {
  /** Unique in its operator. */
  readonly name: string;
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
  /** What takes turns in the queue. Default `cluster`. */
  readonly fairness?: 'cluster' | 'namespace';
  /** After a run that returns, delete the children that it did not apply. Default false. */
  readonly prune?: boolean;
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
    cleanup(object: T, ctx: Context<T>): Outcome;
  };
  reconcile(object: T, ctx: Context<T>): Outcome;
  /** Runs after a throw or a timeout, with a fresh signal. The key is retried all the same. */
  onError?(error: Error, object: T, ctx: Context<T>): Outcome;
  /** Runs when a woken key has no object. */
  gone?(key: Key, ctx: BaseContext): Outcome;
}

type Typed<T> = T extends KubernetesObject ? T : UnknownObject;

/** The argument of `defineController`. Each entry's functions get the type of that entry's kind. */
export interface ControllerOptions<
  T extends KubernetesObject,
  Uses extends readonly unknown[],
  Watches extends readonly unknown[],
> extends Omit<Controller<T>, 'uses' | 'watches'> {
  readonly uses?:
    | 'dynamic'
    | {
        readonly [I in keyof Uses]:
          | Resource
          | (Omit<UseEntry<Typed<Uses[I]>>, 'kind'> & {
              readonly kind: 'dynamic' | (Resource & { readonly '~object'?: Uses[I] });
            });
      };
  readonly watches?: {
    readonly [I in keyof Watches]: Omit<WatchEntry<Typed<Watches[I]>>, 'kind'> & {
      readonly kind: Resource & { readonly '~object'?: Watches[I] };
    };
  };
}
