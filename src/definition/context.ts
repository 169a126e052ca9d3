import type { Connection } from '../client/connection.js';
import type {
  Client,
  DeleteOptions,
  DiscoveredResource,
  KindQuery,
  Patch,
  PatchOptions,
  Selection,
  UpdateOptions,
  WriteOptions,
} from '../client/types.js';
import type { Condition } from '../objects/conditions.js';
import type { Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type {
  Draft,
  KubernetesObject,
  ObjectRef,
  PolicyRule,
  StringMap,
} from '../objects/types.js';
import type { Logger } from '../support/log.js';
import type { Metrics } from '../support/metrics.js';
import type { Controller, UseEntry } from './types.js';

export interface CachedListOptions extends Selection {
  /** Values to look up in the `indexes` of the kind's `uses` entry. */
  readonly index?: StringMap;
}

export interface CreateOptions extends Omit<WriteOptions, 'signal'> {
  /** False adds no ownership. */
  readonly owner?: boolean;
}

export interface ApplyOptions {
  /** False adds no ownership and never prunes, and the object may be anyone's. */
  readonly owner?: boolean;
  /** Takes an existing object that has no controller. */
  readonly adopt?: boolean;
  /** False throws where another manager owns a field. */
  readonly force?: boolean;
  /** JSON pointers to fields that are set at creation and then left to others. */
  readonly initial?: readonly string[];
  /** Field managers whose fields this controller inherits. */
  readonly takeOver?: readonly string[];
}

/** Tracked reads in one cluster: whatever they read, found or not, wakes the reader when it changes. */
export interface ClusterReads {
  /** The object, or `undefined`. A bare name means the reconciled object's namespace. */
  get<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    ref: ObjectRef,
  ): Promise<T | undefined>;
  /** The selected objects, ordered by namespace and name. */
  list<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    options?: CachedListOptions,
  ): Promise<T[]>;
  /** The descriptor of a kind, or `undefined` if it is not installed. */
  kind(this: void, query: KindQuery): Promise<DiscoveredResource | undefined>;
  /** The uncached client. Its reads are not tracked. */
  readonly live: Client;
}

/** Reads and writes in one cluster. */
export interface ClusterContext extends ClusterReads {
  /** States the whole object, as a child of the reconciled one. Sends nothing if nothing would change. */
  apply<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: ApplyOptions,
  ): Promise<T>;
  /** Creates a child that is never pruned. */
  create<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: CreateOptions,
  ): Promise<T>;
  update<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: Omit<UpdateOptions, 'signal'>,
  ): Promise<T>;
  patch<T extends KubernetesObject>(
    this: void,
    kind: Resource<T>,
    ref: ObjectRef,
    patch: Patch,
    options?: Omit<PatchOptions, 'signal'>,
  ): Promise<T>;
  /** Resolves to false if there was no such object. */
  delete(
    this: void,
    kind: Resource,
    ref: ObjectRef,
    options?: Omit<DeleteOptions, 'signal'>,
  ): Promise<boolean>;
  /** Spares children from this run's pruning: one, those of a kind, or all. */
  keep(this: void, kind?: Resource, ref?: ObjectRef): void;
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

/** What every run has, with or without an object. */
export interface BaseContext extends ClusterContext {
  /** The cluster of the reconciled object: a member's name, or empty for the hub. */
  readonly clusterName: string;
  /**
   * The same reads and writes in another cluster. It never throws; its calls do.
   * A `signal` gives up those calls, so that the run can end without a member that hangs.
   */
  cluster(this: void, name: string, options?: { readonly signal?: AbortSignal }): ClusterContext;
  /** The members, unreachable ones too, without the hub. Tracked. */
  clusters(this: void): Promise<ClusterInfo[]>;
  /** Records an Event in the background. It never fails the run. */
  readonly event: RecordEvent;
  /** Runs this key again after a delay. The earliest call wins. */
  requeueAfter(this: void, ms: number): void;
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

export interface Context<T extends KubernetesObject = KubernetesObject> extends BaseContext {
  /** Writes the reconciled object's status at once, unless it is unchanged. */
  status(this: void, fields: StatusUpdate<T>, options?: StatusOptions): Promise<T>;
  /** Keeps a controller running for as long as this object's successful runs ask for it. */
  start(this: void, controller: Controller, options?: StartOptions): void;
}

/** One member, as a provider gives it. */
export interface ClusterSpec {
  readonly name: string;
  readonly labels?: StringMap;
  /** Leave it out, and give `disabled`, for a member that cannot be used now. */
  readonly connection?: Connection;
  /** Why the member cannot be used. It stays listed, and calls to it throw. */
  readonly disabled?: string;
  /** Tells two clusters apart that had the same name and address. */
  readonly uid?: string;
  /** Bytes that one cached kind of this member may take; one reply may have a quarter. Default 256 MiB. */
  readonly sizeLimit?: number;
  /** @internal A kcp wildcard endpoint that serves this member's watches together with its neighbours'. */
  readonly wildcard?: {
    readonly connection: Connection;
    /** The member's `kcp.io/cluster` annotation. */
    readonly logicalCluster: string;
    /** The kinds that it serves, as `Kind.group`. Default: all. */
    readonly kinds?: readonly string[];
  };
}

export interface EndpointOptions {
  /** False makes a read throw while its cache syncs; the provider runs again once it has. Default true. */
  readonly wait?: boolean;
}

/** What a provider lists its members with. Its reads are in the hub, and are tracked. */
export interface ProviderContext
  extends ClusterReads, Pick<BaseContext, 'requeueAfter' | 'log' | 'signal'> {
  /** How the hub is reached. */
  readonly connection: Connection;
  /** Tracked reads at another address. */
  connect(this: void, connection: Connection, options?: EndpointOptions): ClusterReads;
  event(this: void, event: EventOptions & { readonly object: KubernetesObject }): void;
  /** What this provider gave last time. */
  readonly previous: readonly ClusterSpec[];
}

/** A source of member clusters. Like a controller, it runs again when something that it read changes. */
export interface ClusterProvider {
  readonly name: string;
  /** The kinds that it reads. */
  readonly uses?: readonly (Resource | UseEntry)[];
  /** RBAC in the hub beyond what `uses` gives. */
  readonly rules?: readonly PolicyRule[];
  /** All its members. After a throw, the last list stands and it is retried. */
  clusters(ctx: ProviderContext): readonly ClusterSpec[] | Promise<readonly ClusterSpec[]>;
}
