import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Client, Selection } from '../client/types.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Resource } from '../objects/resource.js';
import type { ObjectKey } from '../objects/types.js';

/** An apply with `recreate` that has deleted the old object. */
export interface Recreation {
  readonly cluster: string;
  readonly kind: Resource;
  readonly key: ObjectKey;
  /** The immutable fields that differ, as the server names them. */
  readonly fields: readonly string[];
  readonly propagationPolicy: string;
}

/** Is told of the calls of one run, for diagnostics. It must not change their results. */
export interface CallObserver {
  /** Must call `send` once and pass on its result. `live` is an uncached client of the cluster. */
  write(
    cluster: Cluster,
    write: Write,
    live: Client,
    send: () => Promise<ApiReply>,
  ): Promise<ApiReply>;
  /** An apply has begun. It may end with nothing sent. What this returns is told if it fails. */
  applying(cluster: string, kind: Resource, key: ObjectKey): ((error: unknown) => void) | undefined;
  /** The server has accepted the deletion. The creation follows, in this run or a later one. */
  recreating(recreation: Recreation): void;
  /** A get or a list through `ctx.live` has been answered. */
  liveRead(cluster: string, kind: Resource, target: ObjectKey | Selection): void;
}
