import type { ApplyOptions } from '../../definition/cluster-context.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import type { Recreation } from '../../tracking/observer.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import type { ApplyIntent } from './apply-plan.js';
import type { ChildSet } from './child-set.js';
import type { Claim } from './claim.js';
import type { ChildContext } from './context.js';
import type { OwnerLink, OwnershipKeys, StoredNames } from './ownership.js';

/** What an apply needs of its run. */
export interface ApplyContext extends ChildContext {
  readonly hasObject: boolean;
  readonly ownership: OwnershipKeys;
  /** The field manager of an apply with this `owner` option, under the present names or former ones. */
  manager(owner: boolean, names?: StoredNames): string;
  readonly recreations: Recreation[];
  /** This run's applies, by object. */
  readonly applies: Map<
    string,
    { readonly call: ApplyCall; readonly result: Promise<KubernetesObject> }
  >;
}

/** One call of `ctx.apply`. */
export interface ApplyCall {
  readonly context: ApplyContext;
  readonly tracked: TrackedClient;
  readonly target: Claim['target'];
  /** Names the object, with its cluster. */
  readonly id: string;
  /** Equal for calls of one parent and object that have the same intent. */
  readonly digest: string;
  readonly source: WatchSource;
  readonly intent: ApplyIntent;
  readonly manager: string;
  /** Absent in `gone`. */
  readonly childSet: ChildSet | undefined;
  /** Absent with `{owner: false}`. */
  readonly link: OwnerLink | undefined;
  readonly options: ApplyOptions;
}

export function describeTarget({ kind, key, cluster }: ApplyCall['target']): string {
  return `${kind.kind} ${formatKey(key)} in ${cluster.channel.label}`;
}
