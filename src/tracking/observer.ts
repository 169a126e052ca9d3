import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Client, Selection } from '../client/types.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Resource } from '../objects/resource.js';
import type { ObjectKey } from '../objects/types.js';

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
  /** A get or a list through `ctx.live` has been answered. */
  liveRead(cluster: string, kind: Resource, target: ObjectKey | Selection): void;
}
