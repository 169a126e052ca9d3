import type { FieldQuery } from '../objects/field-selectors.js';
import type { Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { LabelQuery } from '../objects/selectors.js';
import type { KubernetesObject, ObjectKey } from '../objects/types.js';

/** The name of the hub, the cluster of the operator's own kubeconfig, wherever a cluster is named. */
export const HUB = '';

/** The identity of a reconciled object. */
export interface Key extends ObjectKey {
  /** A member's name, or `HUB`. */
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
   * Subresources that it calls, such as `exec`, `log`, `portforward`, `eviction`, `scale` or `status`.
   * They are in the RBAC, and allowed even with `readOnly`.
   */
  readonly subresources?: readonly string[];
  /**
   * For a kind that the controller can do without. Once its cache has been syncing for this many
   * milliseconds, reads throw rather than wait. Readers are also woken when the cache stops answering.
   */
  readonly syncTimeout?: number;
  /**
   * Named indexes, for `ctx.list(Kind, {index: {name: value}})`. If a function throws for an object,
   * the lists that might hold that object throw too.
   */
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
