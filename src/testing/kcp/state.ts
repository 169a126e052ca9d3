import { randomInt, randomUUID } from 'node:crypto';
import { isDnsLabel } from '../../objects/names.js';
import { formatPlural, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import {
  APIBinding,
  APIExportEndpointSlice,
  LogicalCluster,
  WorkspaceType,
} from '../../providers/kcp/kinds.js';
import type { KcpReference } from '../../providers/kcp/provider.js';
import { KubeloopError } from '../../support/errors.js';
import { nonEmpty, timestamp, type Doc } from '../fake/model/document.js';
import { FakeServer } from '../fake/server.js';
import { WorkspaceStore, type Shard } from './shard.js';
import type { FakeKcpOptions } from './types.js';

export interface Workspace {
  readonly name: string;
  readonly path: string;
  readonly shard: Shard;
  readonly server: FakeServer;
}

/** An object of one of kcp's cluster-scoped kinds. */
export function objectIn<T extends KubernetesObject>(
  { server }: Workspace,
  kind: Resource<T>,
  name: string,
): (T & Doc) | undefined {
  return server.cluster.store.collection(formatPlural(kind)).get('', name) as (T & Doc) | undefined;
}

/** All shards and workspaces. */
export class KcpState {
  readonly shards = new Map<string, Shard>();
  readonly version: NonNullable<FakeKcpOptions['version']>;
  /** What every workspace serves beside the built-in kinds. */
  readonly kinds: readonly Resource[];
  /** Told of each write in a workspace. */
  changed: (workspace: Workspace, collection: string) => void = () => {};
  readonly #byPath = new Map<string, Workspace>();
  readonly #byName = new Map<string, Workspace>();

  constructor({ kinds = [], version = '0.32' }: FakeKcpOptions) {
    this.version = version;
    this.kinds = [LogicalCluster, WorkspaceType, APIExportEndpointSlice, APIBinding, ...kinds];
  }

  get workspaces(): Iterable<Workspace> {
    return this.#byName.values();
  }

  named(name: string): Workspace | undefined {
    return this.#byName.get(name);
  }

  /** By its path or its name. */
  find(path: string): Workspace | undefined {
    return this.#byPath.get(path) ?? this.named(path);
  }

  async create(path: string, shardName: string, type?: KcpReference): Promise<Workspace> {
    const refuse = (cause: string): never => {
      throw new KubeloopError(`cannot create the workspace ${path}: ${cause}`);
    };
    const shard = this.shards.get(shardName) ?? refuse(`there is no shard "${shardName}"`);
    const parent = this.#byPath.get(path.replace(/:?[^:]*$/, ''));
    if (path !== 'root' && !parent) refuse('its parent does not exist; start the path with root:');
    if (!path.split(':').every(isDnsLabel)) refuse('each step of its path must be a DNS label');
    const initializers = type && parent ? this.#initializersOf(type, parent, refuse) : [];
    const name = parent ? randomName() : 'root';
    const server = await FakeServer.create({ kinds: this.kinds }, new WorkspaceStore(shard, name));
    if (this.#byPath.has(path)) {
      server.close();
      refuse('it exists already');
    }
    const workspace = { name, path, shard, server };
    this.#byPath.set(path, workspace);
    this.#byName.set(name, workspace);
    const { store } = server.cluster;
    store.observe(({ collection }) => this.changed(workspace, collection.name));
    const typeName = type ? `${type.path || parent?.path}:${type.name}` : 'root:universal';
    store.write(
      store.collection(formatPlural(LogicalCluster)),
      undefined,
      newLogicalCluster(workspace, parent, typeName, initializers),
    );
    return workspace;
  }

  delete(path: string): void {
    if (path === 'root' || !this.#byPath.has(path))
      throw new KubeloopError(`cannot delete the workspace ${path}: it is root, or does not exist`);
    for (const workspace of this.workspaces) {
      if (!`${workspace.path}:`.startsWith(`${path}:`)) continue;
      this.#byPath.delete(workspace.path);
      this.#byName.delete(workspace.name);
      const { store } = workspace.server.cluster;
      for (const collection of store.collections())
        for (const object of collection.all()) store.write(collection, object, undefined);
      workspace.server.close();
    }
  }

  close(): void {
    for (const { server } of this.workspaces) server.close();
  }

  /** Those of the type, and of every type that it extends. */
  #initializersOf(type: KcpReference, home: Workspace, refuse: (cause: string) => never): string[] {
    const seen = new Set<Doc>();
    const initializers = new Set<string>();
    const visit = ({ path, name }: KcpReference, from: Workspace): void => {
      const workspace = path ? this.find(path) : from;
      const found = workspace && objectIn(workspace, WorkspaceType, name);
      if (!workspace || !found)
        return refuse(`there is no WorkspaceType ${path || from.path}:${name}`);
      if (seen.has(found)) return;
      seen.add(found);
      if (found.spec?.initializer) initializers.add(`${workspace.name}:${name}`);
      if (found.spec?.defaultAPIBindings?.length) initializers.add('system:apibindings');
      for (const base of found.spec?.extend?.with ?? []) visit(base, workspace);
    };
    visit(type, home);
    return [...initializers];
  }
}

function newLogicalCluster(
  { path }: Workspace,
  parent: Workspace | undefined,
  type: string,
  initializers: readonly string[],
): Doc {
  const creator = { username: 'admin', groups: ['system:authenticated'] };
  const annotations = {
    'kcp.io/path': path,
    'internal.tenancy.kcp.io/type': type,
    'experimental.tenancy.kcp.io/owner': JSON.stringify(creator),
  };
  const owner = parent && {
    apiVersion: 'tenancy.kcp.io/v1alpha1',
    resource: 'workspaces',
    cluster: parent.name,
    name: path.slice(parent.path.length + 1),
    uid: randomUUID(),
  };
  const created = { uid: randomUUID(), creationTimestamp: timestamp(), generation: 1 };
  return {
    apiVersion: LogicalCluster.apiVersion,
    kind: LogicalCluster.kind,
    metadata: { name: 'cluster', ...created, annotations },
    spec: { initializers: nonEmpty(initializers), owner, createdBy: creator },
    status: {
      phase: initializers.length > 0 ? 'Initializing' : 'Ready',
      initializers: nonEmpty(initializers),
    },
  };
}

function randomName(): string {
  return Array.from({ length: 16 }, () => randomInt(36).toString(36)).join('');
}
