import {
  isForbidden,
  isNotInstalled,
  KubeloopError,
  StillSyncingError,
  type DiscoveredResource,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
  type Resource,
} from '../../index.js';
import type { ComputeOptions } from '../../status.js';
import { isGroupKind } from './members.js';
import type { MemberRef, MemberStatus, ResourceGroup } from './resource.js';
import {
  keepSummary,
  briefMessageOf,
  summarize,
  summaryAt,
  summaryIn,
  type Summary,
} from './summary.js';

/** A view of a cluster that holds ResourceGroups whole, and other objects as `keepSummary` leaves them. */
export interface Reader {
  kind(this: void, query: GroupKind): Promise<DiscoveredResource | undefined>;
  get(this: void, kind: Resource, key: ObjectKey): Promise<KubernetesObject | undefined>;
  /** Asks the server, where `kind` may lag or a kind cannot be watched. Its objects are whole. */
  readonly live: Pick<Reader, 'kind' | 'get'>;
}

/** For a `Reader` with a cache of its own: the transform that the cache of each kind must have. */
export function readerTransforms(
  options: ComputeOptions,
): (kind: GroupKind) => ReturnType<typeof keepSummary> | undefined {
  const transform = keepSummary(options);
  return (kind) => (isGroupKind(kind) ? undefined : transform);
}

export interface Observation extends Summary {
  readonly ref: MemberRef;
  /** Where the object was looked for, once the kind's scope is known. */
  readonly namespace: string;
  /** Why it could not be read. */
  readonly unreadable?: 'Forbidden' | 'Unavailable';
  /** For how many milliseconds its kind's list has been awaited, if that is the cause. */
  readonly syncingFor?: number;
  /** The group's stored entry, if that is used because the kind's cache is still syncing. */
  readonly kept?: MemberStatus;
  /** The object, if it is a ResourceGroup. */
  readonly group?: ResourceGroup;
}

/**
 * The state of each object, in the order given. It never rejects: what cannot be read is Unknown.
 * `namespace` is for namespaced objects that are listed with none.
 */
export async function observe(
  reader: Reader,
  refs: readonly MemberRef[],
  namespace: string,
  options: ComputeOptions,
): Promise<Observation[]> {
  const byKind = new Map<string, number[]>();
  for (const [at, { group, kind }] of refs.entries()) {
    const id = `${group.length} ${group}${kind}`;
    if (!byKind.has(id)) byKind.set(id, []);
    byKind.get(id)!.push(at);
  }
  const observations = Array.from<Observation>({ length: refs.length });

  const observeKind = async (indexes: readonly number[]): Promise<void> => {
    const first = refs[indexes[0]!]!;
    const query = { group: first.group, kind: first.kind };
    try {
      const kind = await reader.kind(query);
      if (!kind) {
        const message = `The kind ${[query.kind, query.group].filter(Boolean).join('.')} is not installed`;
        for (const at of indexes)
          observations[at] = notFound(refs[at]!, refs[at]!.namespace, message);
        return;
      }
      if (!offers(kind, 'get') && !isWatchable(kind)) {
        throw new KubeloopError(`a ${kind.kind} cannot be read: its API offers no "get"`);
      }
      let confirming: Promise<DiscoveredResource | undefined> | undefined;
      // A watch also reports "not installed" when only its version is no longer served. So discovery
      // is asked again, once for all members of the kind.
      const confirm = () => (confirming ??= reader.live.kind(query));
      const context = { reader, namespace, options, confirm };
      await forEachLimited(indexes, async (at) => {
        const found = await observeOne(context, kind, refs[at]!);
        observations[at] = isWatchable(kind) ? found : withRecheck(found);
      });
    } catch (error) {
      for (const at of indexes)
        observations[at] = unreadable(refs[at]!, refs[at]!.namespace, error);
    }
  };
  await Promise.all([...byKind.values()].map(observeKind));
  return observations;
}

/** A server that lists no verbs is taken to offer all. */
function offers({ verbs }: DiscoveredResource, verb: string): boolean {
  return verbs.length === 0 || verbs.includes(verb);
}

const isWatchable = (kind: DiscoveredResource): boolean =>
  offers(kind, 'list') && offers(kind, 'watch');

const unwatchableRecheckMs = 10_000;

/** No watch reports a change to such an object, so the group must run again to see one. */
function withRecheck(found: Observation): Observation {
  return {
    ...found,
    changesAt: Math.min(found.changesAt ?? Infinity, Date.now() + unwatchableRecheckMs),
  };
}

const maxConcurrentReads = 16;

/** Bounds the reads that wait for one cache, or that go to the server. */
async function forEachLimited<T>(
  items: readonly T[],
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(items.slice(0, maxConcurrentReads).map(worker));
}

interface ReadContext {
  readonly reader: Reader;
  readonly namespace: string;
  readonly options: ComputeOptions;
  confirm(this: void): Promise<DiscoveredResource | undefined>;
}

async function observeOne(
  context: ReadContext,
  kind: DiscoveredResource,
  ref: MemberRef,
): Promise<Observation> {
  const namespace = kind.scope === 'Cluster' ? '' : ref.namespace || context.namespace;
  try {
    const object = ref.name && (await read(context, kind, { namespace, name: ref.name }));
    if (!object) return notFound(ref, namespace, 'Resource not found');
    if (isGroupKind(kind)) {
      return {
        ...summarize(object, context.options),
        ref,
        namespace,
        group: object as ResourceGroup,
      };
    }
    const summary = summaryAt(summaryIn(object), Date.now());
    return {
      ref,
      namespace,
      ...summary,
      ...(mayNeverGetStatus(kind, summary) && noStatusExpected),
    };
  } catch (error) {
    return unreadable(ref, namespace, error);
  }
}

async function read(
  { reader, options, confirm }: ReadContext,
  kind: DiscoveredResource,
  key: ObjectKey,
): Promise<KubernetesObject | undefined> {
  const get = async (served: DiscoveredResource): Promise<KubernetesObject | undefined> => {
    if (isWatchable(served)) return reader.get(served, key);
    const object = await reader.live.get(served, key);
    return object && { ...object, ...keepSummary(options)(object) };
  };
  try {
    return await get(kind);
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    const served = await confirm();
    return served && get(served);
  }
}

const noStatusExpected = {
  status: 'Current',
  message: 'It shows no sign of health',
  decidedBy: 'nothing',
  changesAt: undefined,
  conditions: [],
  copied: undefined,
} as const;

/** A kind with no status subresource may never get a first status. */
function mayNeverGetStatus({ subresources }: DiscoveredResource, { conditions }: Summary): boolean {
  return conditions[0]?.reason === 'AwaitingFirstStatus' && !subresources.includes('status');
}

function notFound(ref: MemberRef, namespace: string, message: string): Observation {
  return { ref, namespace, status: 'NotFound', message, conditions: [] };
}

function unreadable(ref: MemberRef, namespace: string, error: unknown): Observation {
  const unreadable = isForbidden(error) ? 'Forbidden' : 'Unavailable';
  return {
    ref,
    namespace,
    status: 'Unknown',
    message: briefMessageOf(error),
    conditions: [],
    unreadable,
    syncingFor: error instanceof StillSyncingError ? error.elapsed : undefined,
  };
}
