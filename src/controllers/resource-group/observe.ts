import {
  isForbidden,
  isNotInstalled,
  type DiscoveredResource,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
  type Resource,
} from '../../index.js';
import type { ComputeOptions } from '../../status.js';
import { isGroupKind } from './members.js';
import type { MemberRef, ResourceGroup } from './resource.js';
import { messageOf, summarize, summaryAt, type Summary } from './summary.js';

/** A view of a cluster that holds ResourceGroups whole, and other objects as `keepSummary` leaves them. */
export interface Reader {
  kind(this: void, query: GroupKind): Promise<DiscoveredResource | undefined>;
  get(this: void, kind: Resource, key: ObjectKey): Promise<KubernetesObject | undefined>;
  /** Asks the server, where `kind` may lag. */
  readonly live: Pick<Reader, 'kind'>;
}

export interface Observation extends Summary {
  readonly ref: MemberRef;
  /** Where the object was looked for, once the kind's scope is known. */
  readonly namespace: string;
  /** Why it could not be read. */
  readonly unreadable?: 'Forbidden' | 'Unavailable';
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
    const id = JSON.stringify([group, kind]);
    if (!byKind.has(id)) byKind.set(id, []);
    byKind.get(id)!.push(at);
  }
  const observations = refs.map((ref) => notFound(ref, ref.namespace, 'Kind not installed'));

  const observeKind = async (places: readonly number[]): Promise<void> => {
    const first = refs[places[0]!]!;
    const query = { group: first.group, kind: first.kind };
    try {
      const kind = await reader.kind(query);
      if (!kind) return;
      let confirming: Promise<DiscoveredResource | undefined> | undefined;
      // A watch also loses its kind when the version that it uses is no longer served.
      const confirm = () => (confirming ??= reader.live.kind(query));
      const scene = { reader, namespace, options, confirm };
      await inTurns(places, async (at) => {
        observations[at] = await observeOne(scene, kind, refs[at]!);
      });
    } catch (error) {
      for (const at of places) observations[at] = unreadable(refs[at]!, refs[at]!.namespace, error);
    }
  };
  await Promise.all([...byKind.values()].map(observeKind));
  return observations;
}

const mostAtOnce = 16;

/** Bounds the reads that wait for one cache, or that go to the server. */
async function inTurns<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(items.slice(0, mostAtOnce).map(worker));
}

interface Scene {
  readonly reader: Reader;
  readonly namespace: string;
  readonly options: ComputeOptions;
  confirm(this: void): Promise<DiscoveredResource | undefined>;
}

async function observeOne(
  scene: Scene,
  kind: DiscoveredResource,
  ref: MemberRef,
): Promise<Observation> {
  const namespace = kind.scope === 'Cluster' ? '' : ref.namespace || scene.namespace;
  try {
    const object = ref.name && (await read(scene, kind, { namespace, name: ref.name }));
    if (!object) return notFound(ref, namespace, 'Resource not found');
    if (isGroupKind(kind)) {
      return {
        ...summarize(object, scene.options),
        ref,
        namespace,
        group: object as ResourceGroup,
      };
    }
    const summary = summaryAt((object as unknown as { summary: Summary }).summary, Date.now());
    return { ...summary, ...(waitsInVain(kind, summary) && noStatusExpected), ref, namespace };
  } catch (error) {
    return unreadable(ref, namespace, error);
  }
}

async function read(
  { reader, confirm }: Scene,
  kind: DiscoveredResource,
  key: ObjectKey,
): Promise<KubernetesObject | undefined> {
  try {
    return await reader.get(kind, key);
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    const served = await confirm();
    return served && reader.get(served, key);
  }
}

const noStatusExpected = {
  status: 'Current',
  message: 'Resource is current',
  conditions: [],
  copied: undefined,
} as const;

/** A kind with no status subresource may never get a first status. */
function waitsInVain({ subresources }: DiscoveredResource, { conditions }: Summary): boolean {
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
    message: messageOf(error),
    conditions: [],
    unreadable,
  };
}
