import { isDeepStrictEqual } from 'node:util';
import { Namespace } from '../../../api/core/v1.js';
import {
  HUB,
  isConflict,
  isNotFound,
  isTimedOut,
  type BaseContext,
  type ClusterContext,
  type ObjectKey,
  type Patch,
  type Resource,
  type StoredMeta,
  type UnknownObject,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isNamespaceKind } from '../api/federated.js';
import { managedLabel } from '../api/names.js';
import { timed } from '../metrics.js';
import { noneIfNotInstalled, readCopy, readOverwritten, readStated } from '../reads.js';
import { isManaged, isPulledCopy } from '../rules/adoption.js';
import type { DeleteOptions } from '../rules/deletion.js';
import { PropagationError } from '../rules/errors.js';
import {
  earlierWritersOf,
  handedOver,
  isFederationWrite,
  isOwnUpdate,
  patchManager,
} from '../rules/earlier-writers.js';
import { contentOf, versionFor, type BuiltCopy } from '../rules/object-builder.js';
import type { Content, Kept } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import { whyContentsKeep } from './owned-data.js';

/** The writes to a member: the stem of each one's status codes, and the reason of its Events. */
export const actions = {
  create: { code: 'Creation', reason: 'CreateInCluster' },
  update: { code: 'Update', reason: 'UpdateInCluster' },
  delete: { code: 'Deletion', reason: 'DeleteInCluster' },
  unlabel: { code: 'LabelRemoval', reason: 'RemoveManagedLabelFromInCluster' },
} as const;

export type Action = keyof typeof actions;

export const maxAttempts = 3;

interface CopySetup {
  readonly type: Pick<Setup['type'], 'target'>;
  readonly settings: Pick<Setup['settings'], 'isLimited'>;
  /** An agent's member is the cluster that it runs in. */
  readonly isAgent?: boolean;
}

/**
 * Reads and writes the copy of one federated object in one member. Its errors are
 * PropagationErrors.
 */
export class MemberObject {
  /** The writes that succeeded. */
  readonly done: Action[] = [];
  readonly #setup: CopySetup;
  readonly #kind: Resource<UnknownObject>;
  readonly #key: ObjectKey;
  readonly #ctx: BaseContext;
  readonly #name: string;
  readonly #member: ClusterContext;
  readonly #signal: AbortSignal | undefined;

  constructor(
    setup: CopySetup,
    key: ObjectKey,
    ctx: BaseContext,
    cluster: string,
    signal?: AbortSignal,
  ) {
    this.#setup = setup;
    this.#kind = setup.type.target;
    this.#key = { namespace: key.namespace, name: key.name };
    this.#ctx = ctx;
    this.#name = cluster;
    this.#member = ctx.cluster(setup.isAgent ? HUB : cluster, { signal });
    this.#signal = signal;
  }

  /** The managed object, from the cache. A change to it wakes the key. */
  cached(): Promise<UnknownObject | undefined> {
    return withCode('CachedRetrievalFailed', readCopy(this.#member, this.#kind, this.#key));
  }

  /** Whatever has the name now, managed or not. */
  live(): Promise<UnknownObject | undefined> {
    const reading = this.#member.get(this.#kind, this.#key).then(async (cached) =>
      // The read above asks the server only when the cache has no managed object, so a hit may be
      // stale.
      cached && isManaged(cached) ? this.#member.live.get(this.#kind, this.#key) : cached,
    );
    return withCode('RetrievalFailed', reading.catch(noneIfNotInstalled));
  }

  /** The copy that is to leave. Where one may exist, only the member itself can tell that it is gone. */
  async find(mayExist: boolean): Promise<UnknownObject | undefined> {
    return (await this.cached().catch(noneIfNotInstalled)) ?? (mayExist ? this.live() : undefined);
  }

  /** Why the copy must stay for what it holds or owns, if it must. */
  whyContentsKeep(seen: UnknownObject): Promise<Kept | undefined> {
    return whyContentsKeep(this.#member.live, seen, this.#name);
  }

  /** For a Namespace: the objects of these kinds in it. */
  async contentsOf(kinds: readonly Resource[]): Promise<Content[]> {
    const options = { namespace: this.#key.name, metadataOnly: true };
    const lists = kinds.map(async (kind) => {
      const objects = await this.#member.live.list(kind, options).catch(noneIfNotInstalled);
      return (objects ?? []).map(({ metadata }) => ({ kind, metadata }));
    });
    return (await Promise.all(lists)).flat();
  }

  /** The object with its `managedFields`. */
  fetch(): Promise<UnknownObject | undefined> {
    return withCode('RetrievalFailed', this.#member.live.get(this.#kind, this.#key));
  }

  /**
   * Applies the copy over the object that was read, or creates it. Throws a conflict if the member
   * has something else by now. Nothing is sent if nothing would change.
   */
  async apply(
    { object, retained }: BuiltCopy,
    live: UnknownObject | undefined,
    isInherited: boolean,
  ): Promise<UnknownObject> {
    const kind = await this.#kindFor(object);
    const changesHands = live && isPulledCopy(live) !== isPulledCopy(object);
    const options = {
      owner: false,
      exclusive: true,
      over: live ?? null,
      initial: retained,
      takeOver: changesHands ? isFederationWrite : isInherited ? isOwnUpdate : undefined,
    };
    try {
      return await this.#write(
        live ? 'update' : 'create',
        () => this.#member.apply(kind, object, options),
        (stored) => stored.metadata.resourceVersion !== live?.metadata.resourceVersion,
      );
    } catch (error) {
      const { namespace: name } = this.#key;
      // This read subscribes to the missing Namespace, so that its creation wakes the key.
      if (isNotFound(error) && name && !this.#setup.settings.isLimited)
        await readCopy(this.#member, Namespace, { name }).catch(() => {});
      throw error;
    }
  }

  /** Whether a dry run shows that a copy of an earlier controller's has all that is stated. */
  async isStillInSync({ object }: BuiltCopy, live: UnknownObject): Promise<boolean> {
    const kind = versionFor(this.#kind, object);
    const applying = this.#member.live.apply(kind, object, { dryRun: true });
    const after = await withCode('UpdateFailed', applying);
    // A copy that someone else made anew is applied, so that its fields become ours.
    if (earlierWritersOf(after).length === 0) return false;
    const before =
      kind === this.#kind
        ? live
        : await withCode('RetrievalFailed', this.#member.live.get(kind, this.#key));
    return before !== undefined && isDeepStrictEqual(contentOf(before), contentOf(after));
  }

  /** Prepares the first apply of an inherited copy, and returns the copy to apply over. */
  async handOver(live: UnknownObject, earlier: Manifest | undefined): Promise<UnknownObject> {
    const stored = await this.fetch();
    const { resourceVersion } = live.metadata;
    // The apply notices that the copy has changed.
    if (stored?.metadata.resourceVersion !== resourceVersion) return live;
    const reading =
      earlier && readStated(this.#member.live, versionFor(this.#kind, earlier), earlier);
    const stated = reading && (await withCode('UpdateFailed', reading));
    const managedFields = handedOver(stored, stated);
    if (isDeepStrictEqual(managedFields, stored.metadata.managedFields ?? [])) return live;
    const patch = { metadata: { resourceVersion, managedFields } };
    return withCode('UpdateFailed', this.#patch(patch));
  }

  /** The fields of an unmanaged object that adopting it would overwrite. */
  overwrittenBy({ object }: BuiltCopy, live: UnknownObject): Promise<string[]> {
    const kind = versionFor(this.#kind, object);
    return withCode('CreationFailed', readOverwritten(this.#member.live, kind, object, live));
  }

  scale(
    { metadata: { resourceVersion } }: UnknownObject,
    replicas: unknown,
  ): Promise<UnknownObject> {
    const patch = { metadata: { resourceVersion }, spec: { replicas } };
    return this.#write('update', () => this.#patch(patch));
  }

  /** Deletes the object if it is still managed. The host's own Namespace only loses the label. */
  async remove(seen: UnknownObject, options: DeleteOptions = {}): Promise<void> {
    if (await this.#isHostNamespace(seen)) return this.release(seen);
    await this.#whileManaged(seen, async ({ uid, resourceVersion, deletionTimestamp }) => {
      if (deletionTimestamp) return;
      const preconditions = { uid, resourceVersion, ...options.preconditions };
      await this.#write('delete', () =>
        this.#member.delete(this.#kind, this.#key, { ...options, preconditions }),
      );
    });
  }

  /** Removes the managed label. An object that is gone needs nothing more. */
  async release(seen: UnknownObject, annotations?: Record<string, string>): Promise<void> {
    await this.#whileManaged(seen, async ({ resourceVersion }) => {
      const patch = {
        metadata: { resourceVersion, labels: { [managedLabel]: null }, annotations },
      };
      await this.#write('unlabel', () => this.#patch(patch));
    }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
  }

  /**
   * Writes if the object is managed, and retries a conflict. `write` must send the resourceVersion,
   * which proves that the label is still there.
   */
  async #whileManaged(
    seen: UnknownObject,
    write: (metadata: StoredMeta) => Promise<void>,
  ): Promise<void> {
    let object: UnknownObject | undefined = seen;
    for (let attempt = 1; object && isManaged(object); attempt++) {
      try {
        return await write(object.metadata);
      } catch (error) {
        if (!isConflict(error) || attempt === maxAttempts) throw error;
        object = await this.live();
      }
    }
  }

  async #isHostNamespace({ metadata }: UnknownObject): Promise<boolean> {
    if (!isNamespaceKind(this.#kind) || this.#setup.isAgent) return false;
    const own = await withCode('RetrievalFailed', this.#ctx.live.get(Namespace, metadata.name));
    return own?.metadata.uid === metadata.uid;
  }

  #patch(patch: Patch): Promise<UnknownObject> {
    return this.#member.patch(this.#kind, this.#key, patch, { fieldManager: patchManager });
  }

  /** A template's status is left out where the member keeps that apart, which only it can tell. */
  async #kindFor(object: Manifest): Promise<Resource<UnknownObject>> {
    const kind = versionFor(this.#kind, object);
    if (!('status' in object)) return kind;
    const { group, version } = kind;
    const asking = this.#member.live.kind({ group, version, kind: kind.kind });
    return { ...kind, subresources: (await withCode('RetrievalFailed', asking))?.subresources };
  }

  async #write<T>(
    action: Action,
    send: () => Promise<T>,
    wasWritten: (reply: T) => boolean = () => true,
  ): Promise<T> {
    try {
      const reply = await timed(
        this.#ctx.metrics,
        'dispatch_operation',
        send,
        { action },
        wasWritten,
      );
      if (wasWritten(reply)) this.done.push(action);
      return reply;
    } catch (error) {
      const isLate = this.#signal?.aborted || isTimedOut(error);
      throw new PropagationError(actions[action].code + (isLate ? 'TimedOut' : 'Failed'), error);
    }
  }
}

function withCode<T>(code: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw new PropagationError(code, error);
  });
}
