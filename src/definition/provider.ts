import type { Connection } from '../client/connection.js';
import type { Resource } from '../objects/resource.js';
import type { KubernetesObject, PolicyRule, StringMap } from '../objects/types.js';
import type { Logger } from '../support/log.js';
import type { ClusterReads, EventOptions } from './cluster-context.js';
import type { UseEntry } from './entries.js';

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
    /** It differs from the member's only in its path. */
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
export interface ProviderContext extends ClusterReads {
  /** How the hub is reached. */
  readonly connection: Connection;
  /** Tracked reads at another address. */
  connect(this: void, connection: Connection, options?: EndpointOptions): ClusterReads;
  event(this: void, event: EventOptions & { readonly object: KubernetesObject }): void;
  /** What this provider gave last time. */
  readonly previous: readonly ClusterSpec[];
  /** Lists the members again after a delay. The earliest call wins. */
  requeueAfter(this: void, ms: number): void;
  readonly log: Logger;
  /** Aborts when the listing times out, or the operator stops. */
  readonly signal: AbortSignal;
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
