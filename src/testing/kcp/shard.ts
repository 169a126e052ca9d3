import type { Cluster } from '../fake/kinds/call.js';
import { draftOf, type Doc } from '../fake/model/document.js';
import { Store, type Change, type Collection } from '../fake/model/store.js';

const clusterAnnotation = 'kcp.io/cluster';

/** The storage that a shard's workspaces have in common. */
export class Shard {
  readonly name: string;
  /** Every workspace's objects, each with its cluster put before its namespace. */
  readonly store = new Store();
  /** Set once it listens. */
  url: string | undefined;
  isUp = true;

  constructor(name: string) {
    this.name = name;
  }

  mirror({ collection, revision, before, after }: Change): void {
    const target = this.store.collection(collection.name);
    target.record({
      collection: target,
      revision,
      before: toShardObject(before),
      after: toShardObject(after),
    });
  }
}

/** One workspace's objects. They name their cluster, and take their versions from the shard. */
export class WorkspaceStore extends Store {
  readonly #shard: Shard;
  readonly #cluster: string;

  constructor(shard: Shard, cluster: string) {
    super();
    this.#shard = shard;
    this.#cluster = cluster;
    this.observe((change) => shard.mirror(change));
  }

  override write(collection: Collection, before: Doc | undefined, after: Doc | undefined): string {
    if (after) {
      const { metadata } = after;
      metadata.annotations = { ...metadata.annotations, [clusterAnnotation]: this.#cluster };
    }
    this.revision = this.#shard.store.revision++;
    return super.write(collection, before, after);
  }
}

/** A change by kcp itself, which no admission sees. */
export function rewrite({ store }: Cluster, collection: string, before: Doc, after: Doc): void {
  store.write(store.collection(collection), before, draftOf(after));
}

/** An object as the shard's store holds it, with the namespace `CLUSTER|NAMESPACE`. */
function toShardObject(object: Doc | undefined): Doc | undefined {
  if (!object) return undefined;
  const { annotations, namespace = '' } = object.metadata;
  return draftOf(object, { namespace: `${annotations![clusterAnnotation]}|${namespace}` });
}

/** An object of the shard's store, as its workspace has it. */
export function toWorkspaceObject(object: Doc): Doc {
  return draftOf(object, { namespace: object.metadata.namespace!.split('|')[1] || undefined });
}
