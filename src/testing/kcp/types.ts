import type { Resource } from '../../objects/resource.js';
import type { KcpReference } from '../../providers/kcp/provider.js';
import type { ClusterAccess, TestCluster } from '../cluster.js';
import type { CrdSource } from '../install-crds.js';

export interface FakeKcpOptions {
  /** Kinds that every workspace serves, as if an APIExport gave them. */
  readonly kinds?: readonly Resource[];
  /** Installed in `root`. */
  readonly crds?: readonly CrdSource[];
  /** The release of kcp to follow where they differ. Default `0.32`. */
  readonly version?: '0.28' | '0.32';
  /** Milliseconds that kcp's own controllers take to follow a change. Default 5. */
  readonly lag?: number;
}

export interface FakeWorkspaceOptions {
  /** Its WorkspaceType. With no `path`, that is in the parent. Default: one with no initializers. */
  readonly type?: KcpReference;
  /** Default `root`. */
  readonly shard?: string;
  readonly crds?: readonly CrdSource[];
}

/** An administrator's access to one workspace, through the front proxy. */
export interface FakeWorkspace extends ClusterAccess {
  readonly path: string;
  /** The logical cluster's name. */
  readonly name: string;
}

export interface FakeShard {
  readonly name: string;
  /** What its virtual workspaces' URLs start with. */
  readonly url: string;
  /** Drops its connections and refuses new ones. Its data stays, and its URLs stay published. */
  takeDown(): Promise<void>;
  bringUp(): Promise<void>;
}

export interface KcpRequest {
  readonly method: string;
  /** The path and the query. */
  readonly url: string;
  /** The shard that was asked; absent for the front proxy. */
  readonly shard?: string;
}

/** A plain-text answer in place of the server's. */
export interface KcpRefusal {
  readonly code: number;
  readonly text: string;
}

export type KcpInterceptor = (
  request: KcpRequest,
) => KcpRefusal | undefined | void | Promise<KcpRefusal | undefined | void>;

/** An in-memory kcp. Its own `client`, `connection` and `kubeconfig` are those of `root`. */
export interface FakeKcp extends TestCluster {
  /** Makes a workspace, such as `root:org`, in its parent. It waits for its type's initializers. */
  createWorkspace(path: string, options?: FakeWorkspaceOptions): Promise<FakeWorkspace>;
  /** Removes a workspace and those below it, at once. */
  deleteWorkspace(path: string): void;
  /** Starts a shard, and publishes its URLs. */
  addShard(name: string): Promise<FakeShard>;
  /** The watches that are open now. */
  watches(): KcpRequest[];
  /** Sees each request first, and may delay or refuse it. Returns a function that ends it. */
  intercept(interceptor: KcpInterceptor): () => void;
}
