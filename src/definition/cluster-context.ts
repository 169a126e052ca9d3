import type { PodCalls } from '../client/pod-types.js';
import type {
  Client,
  DeleteOptions,
  DiscoveredResource,
  KindQuery,
  PatchOf,
  PatchOptions,
  Selection,
  UpdateOptions,
  WriteOptions,
} from '../client/types.js';
import type { StatusRule } from '../objects/kstatus/options.js';
import type { Manifest } from '../objects/manifests.js';
import type { Resource } from '../objects/resource.js';
import type { KindFields } from '../objects/type-marks.js';
import type {
  Draft,
  KubernetesObject,
  ManagedFieldsEntry,
  ObjectRef,
  StringMap,
  UnknownObject,
} from '../objects/types.js';
import type { Cached, Declared, Listed } from './declared-types.js';

export interface CachedListOptions extends Selection {
  /** Values to look up in the `indexes` of the kind's `uses` entry. Of a list, any value will do. */
  readonly index?: Readonly<Record<string, string | readonly string[]>>;
}

export interface CreateOptions extends Omit<WriteOptions, 'signal'> {
  /** False adds no ownership. */
  readonly owner?: boolean;
}

export interface ApplyOptions {
  /** False adds no ownership and never prunes, and the object may be anyone's. */
  readonly owner?: boolean;
  /** `keep` makes a child that is managed like any other, but never pruned or deleted with its parent. Default `delete`. */
  readonly onDelete?: 'delete' | 'keep';
  /** Takes an existing object that has no controller. */
  readonly adopt?: boolean;
  /** False throws where another manager owns a field. */
  readonly force?: boolean;
  /** JSON pointers to fields of the object that are set once, and then left to others. */
  readonly initial?: readonly string[];
  /**
   * Field managers whose fields this controller inherits. A function chooses among the entries of
   * `managedFields`, and is asked only when there is something to send.
   */
  readonly takeOver?: readonly string[] | ((entry: ManagedFieldsEntry) => boolean);
  /**
   * The stated fields become this controller's alone. Whoever wrote the same value earlier, other than
   * by an apply, loses its share, so the field is removed once it is left out.
   */
  readonly exclusive?: boolean;
  /**
   * The stored object that the caller's decision rests on, or `null` for none. Nothing is read, and
   * a write that would land on anything else throws a conflict.
   */
  readonly over?: KubernetesObject | null;
  /**
   * Deletes the child and creates it anew when an immutable field must change, if a dry run shows that
   * the new one is valid. The run waits while the old one terminates. The default policy is `Background`.
   */
  readonly recreate?: boolean | Pick<DeleteOptions, 'propagationPolicy'>;
  /** @internal The child is one of `applyAll`, and is removed in its stage. */
  readonly isOrdered?: boolean;
}

/** `deadline` and `rules` are for the objects that later ones wait for. */
export interface ApplyAllOptions
  extends ReadyOptions, Pick<ApplyOptions, 'adopt' | 'force' | 'takeOver' | 'recreate'> {
  /** For namespaced objects that name none. Default: the reconciled object's. */
  readonly namespace?: string;
  /**
   * For every object but those with the annotation `helm.sh/resource-policy: keep`. Default: `keep` for
   * CRDs, Namespaces, claims and volumes, and `delete` for the rest.
   */
  readonly onDelete?: 'delete' | 'keep';
  /** Options for one object, which override all others. */
  each?(this: void, manifest: Manifest): ApplyOptions | undefined;
}

export interface ReadyOptions {
  /** Fails the run once it has waited this many milliseconds for one generation of an object. */
  readonly deadline?: number;
  /** Rules of health for your own kinds, as `computeStatus` takes them. */
  readonly rules?: readonly StatusRule[];
}

/** Tracked reads in one cluster: whatever they read, found or not, wakes the reader when it changes. */
export interface ClusterReads<D extends Declared = Declared> {
  /** The object, or `undefined`. A bare name means the reconciled object's namespace. */
  get<T extends KubernetesObject, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D>,
    ref: ObjectRef,
  ): Promise<Cached<T, NoInfer<Mark>, D> | undefined>;
  /** The selected objects, ordered by namespace and name. */
  list<T extends KubernetesObject, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D>,
    options?: CachedListOptions,
  ): Promise<Cached<T, NoInfer<Mark>, D>[]>;
  /** The descriptor of a kind, or `undefined` if it is not installed. */
  kind(this: void, query: KindQuery): Promise<DiscoveredResource | undefined>;
  /** The uncached client. Its reads are not tracked. */
  readonly live: Client;
}

/** Reads and writes in one cluster. */
export interface ClusterContext<D extends Declared = Declared> extends ClusterReads<D>, PodCalls {
  /**
   * Makes the object a child of the reconciled one, with these contents, by server-side apply. State
   * the whole object each time: a field that is left out is removed. Nothing is sent if nothing
   * would change, and an edit or deletion by someone else wakes the parent.
   *
   * @example
   * ```ts
   * import { defineController } from 'kubeloop';
   * import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
   *
   * defineController({
   *   name: 'account-info',
   *   for: ServiceAccount,
   *   uses: [ConfigMap],
   *   async reconcile({ metadata: { name, uid } }, ctx) {
   *     await ctx.apply(ConfigMap, { metadata: { name: `${name}-info` }, data: { uid } });
   *   },
   * });
   * ```
   */
  apply<T extends KubernetesObject, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D>,
    object: NoInfer<Draft<T>>,
    options?: ApplyOptions,
  ): Promise<T>;
  /**
   * Applies manifests of any kinds as children, and returns the stored objects in the same order. CRDs
   * and Namespaces go first, and custom objects last: the run waits until their CRD and webhooks can
   * serve them. Pruning and the parent's deletion go in reverse, and wait for each stage.
   *
   * @example
   * ```ts
   * import { readFile } from 'node:fs/promises';
   * import { defineController } from 'kubeloop';
   * import { Namespace } from 'kubeloop/api/core/v1';
   * import { parseObjects } from 'kubeloop/yaml';
   *
   * const manifests = parseObjects(await readFile('agent.yaml'), 'agent.yaml');
   *
   * defineController({
   *   name: 'agents',
   *   for: { kind: Namespace, labels: 'example.com/agent' },
   *   uses: 'dynamic',
   *   prune: true,
   *   reconcile: ({ metadata }, ctx) => ctx.applyAll(manifests, { namespace: metadata.name }),
   * });
   * ```
   */
  applyAll(
    this: void,
    objects: readonly (Manifest | Pick<KubernetesObject, 'apiVersion' | 'kind'>)[],
    options?: ApplyAllOptions,
  ): Promise<UnknownObject[]>;
  /**
   * Returns the objects as they are now if all are Current. Otherwise the run ends here as waiting, even
   * if the throw is caught: nothing is pruned, and their next change runs it again. A Failed object
   * throws a `TerminalError`. `undefined`, as from `ctx.get`, is an object that does not exist yet.
   *
   * @example
   * ```ts
   * import { defineController } from 'kubeloop';
   * import { Deployment } from 'kubeloop/api/apps/v1';
   * import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
   *
   * defineController({
   *   name: 'after-database',
   *   for: ServiceAccount,
   *   uses: [ConfigMap, { kind: Deployment, readOnly: true }],
   *   async reconcile({ metadata: { name } }, ctx) {
   *     await ctx.ready(await ctx.get(Deployment, 'database'), { deadline: 600_000 });
   *     await ctx.apply(ConfigMap, { metadata: { name }, data: { database: 'up' } });
   *   },
   * });
   * ```
   */
  ready<const T extends KubernetesObject | undefined | readonly (KubernetesObject | undefined)[]>(
    this: void,
    objects: T,
    options?: ReadyOptions,
  ): Promise<T extends readonly unknown[] ? { [I in keyof T]: NonNullable<T[I]> } : NonNullable<T>>;
  /** Creates a child that is never pruned. */
  create<T extends KubernetesObject, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D>,
    object: NoInfer<Draft<T>>,
    options?: CreateOptions,
  ): Promise<T>;
  update<T extends KubernetesObject, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D>,
    object: NoInfer<Draft<T>>,
    options?: Omit<UpdateOptions, 'signal'>,
  ): Promise<T>;
  patch<T extends KubernetesObject, Known = unknown, P = unknown, Mark = unknown>(
    this: void,
    kind: Resource<T> & Listed<Mark, D> & KindFields<Known>,
    ref: ObjectRef,
    patch: PatchOf<P, Known>,
    options?: Omit<PatchOptions, 'signal'>,
  ): Promise<T>;
  /** Resolves to false if there was no such object. */
  delete<Mark = unknown>(
    this: void,
    kind: Resource & Listed<Mark, D>,
    ref: ObjectRef,
    options?: Omit<DeleteOptions, 'signal'>,
  ): Promise<boolean>;
  /**
   * Spares children from this run's pruning: one, those of a kind, or all. In a finalizer's `cleanup`,
   * it spares them from being deleted with the parent.
   */
  keep(this: void, kind?: Resource, ref?: ObjectRef): void;
  /** @internal Spares this cluster's children from this run's pruning, and not from the parent's deletion: all, or those that pass a test. */
  spare(this: void, test?: (child: KubernetesObject) => boolean): void;
}

export type ClusterState =
  'connecting' | 'ready' | 'slow' | 'unreachable' | 'forbidden' | 'disabled';

export interface ClusterInfo {
  readonly name: string;
  readonly labels: StringMap;
  readonly state: ClusterState;
  /** Why it is not ready. */
  readonly reason?: string;
}

export interface EventOptions {
  /** Default `Normal`. */
  readonly type?: 'Normal' | 'Warning';
  /** One CamelCase word. */
  readonly reason: string;
  readonly message: string;
  /** What the Event is about. Default: the reconciled object. */
  readonly object?: KubernetesObject;
  /** The cluster of `object`. Default: that of the reconciled object. */
  readonly cluster?: string;
  /** The source that the Event names. Default: the controller's name. */
  readonly component?: string;
}

export interface RecordEvent {
  (event: EventOptions): void;
  (type: 'Normal' | 'Warning', reason: string, message: string): void;
}
