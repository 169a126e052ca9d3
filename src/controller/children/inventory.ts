/*
 * A parent's inventory: a small object that the parent owns, with a copy of its record of children.
 *
 * It keeps two things that the parent cannot. A PUT of the parent erases its annotations, and leaves
 * this. An orphaning deletion strips this object's owner reference, which still shows it after the
 * `orphan` finalizer has gone.
 *
 * It is a PodTemplate, with the record in an annotation. No controller acts on that kind, so the right
 * to write it gives no other power, as the right to write ConfigMaps or Leases would.
 *
 * Guarantees: it only says where to look, and only to spare. Each deletion needs the child's own mark.
 * It counts only for the parent whose UID it names, so a restored one is ignored and replaced.
 * An orphaned one is deleted when the operator sees its parent go.
 *
 * What can go wrong: if the server refuses it, that is logged once and the parent's annotation holds
 * the whole record. Inventories are listed once and not watched, so one that is deleted by hand comes
 * back at the record's next change, or at the next start.
 */
import { PodTemplate } from '../../api/core/v1.js';
import { apiErrorOf, isAlreadyExists, isConflict, isNotFound } from '../../client/errors.js';
import type { Client } from '../../client/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import { shortHash } from '../../objects/names.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { referenceTo } from './child-mark.js';
import { inventoryLabel, type OwnershipKeys, type StoredNames } from './ownership.js';

export const inventoryKind: Resource = PodTemplate;
export const inventoryVerbs = ['get', 'list', 'create', 'patch', 'delete'];
/** Where the inventory of a cluster-scoped parent is, as its Events are. */
export const fallbackNamespace = 'default';

export const inventoryPrefix = 'kubeloop-inventory-';
const recordAnnotation = 'kubeloop.dev/record';
const parentUidAnnotation = 'kubeloop.dev/parent-uid';
/** After a refusal, the server is asked again only after this long. */
const refusalMs = 10 * 60_000;
const maxAttempts = 4;

/** A server requires a valid template. This one passes the restricted Pod Security level, and nothing runs it. */
const template = {
  spec: {
    containers: [
      {
        name: 'none',
        image: 'none',
        securityContext: {
          allowPrivilegeEscalation: false,
          runAsNonRoot: true,
          capabilities: { drop: ['ALL'] },
          seccompProfile: { type: 'RuntimeDefault' },
        },
      },
    ],
  },
};

export interface Inventory {
  readonly key: ObjectKey;
  readonly uid: string;
  readonly parentUid: string | undefined;
  readonly record: string | undefined;
  /** False once its reference to that parent has been stripped. */
  readonly isOwned: boolean;
}

export function isInventory({ kind, metadata }: KubernetesObject): boolean {
  return kind === inventoryKind.kind && metadata.labels?.[inventoryLabel] !== undefined;
}

function inventoryOf({ metadata }: KubernetesObject): Inventory {
  const { namespace, name, uid, annotations, ownerReferences = [] } = metadata;
  const parentUid = annotations?.[parentUidAnnotation];
  const isOwned = ownerReferences.some((it) => it.uid === parentUid);
  return {
    key: { namespace, name },
    uid,
    parentUid,
    record: annotations?.[recordAnnotation],
    isOwned,
  };
}

/** The server has answered no, and would again. */
function isRefusal(error: unknown): boolean {
  return [400, 403, 404, 405, 422].includes(apiErrorOf(error)?.code ?? 0);
}

/** One controller's inventories in one cluster, or in one namespace of it. */
export class InventorySet {
  readonly #options: InventoryOptions;
  /** By namespace and name, since a backup tool can copy an inventory to another namespace. */
  readonly #byKey = new Map<string, Inventory>();
  /** By namespace. A refused list is under `''`, and stands for all. */
  readonly #refusals = new Map<string, { readonly error: unknown; readonly at: number }>();
  readonly #finalized = new WeakSet<Inventory>();

  constructor(
    options: InventoryOptions,
    listed: readonly KubernetesObject[] | { readonly error: unknown },
  ) {
    this.#options = options;
    if ('error' in listed) this.#refusals.set('', { ...listed, at: performance.now() });
    else for (const object of listed) this.#remember(object);
  }

  /** Whether it could not be listed, and that was long enough ago to try again. */
  get isExpired(): boolean {
    return this.#refusals.has('') && !this.#refusalIn('');
  }

  /** The known inventories under the parent's name: that of the present name first, then those of former names. */
  of(parent: ObjectKey): (Inventory | undefined)[] {
    if (this.#byKey.size === 0) return [];
    return this.#options.ownership.all.map((names) =>
      this.#byKey.get(formatKey(this.#keyOf(parent, names))),
    );
  }

  /** Whether the server has lately refused inventories beside this parent's. */
  isRefusedFor({ namespace = fallbackNamespace }: ObjectKey): boolean {
    return Boolean(this.#refusalIn('') ?? this.#refusalIn(namespace));
  }

  /** Asks the server for the parent's inventory. `refused` means that it cannot be known. */
  async fetch(client: Client, parent: KubernetesObject): Promise<Inventory | 'absent' | 'refused'> {
    try {
      for (const names of this.#options.ownership.all) {
        const found = await this.#refresh(client, this.#keyOf(parent.metadata, names));
        if (found?.parentUid === parent.metadata.uid) return found;
      }
      return 'absent';
    } catch (error) {
      if (isRefusal(error)) return 'refused';
      throw error;
    }
  }

  /** Makes this the parent's only inventory, or with no record deletes it. Resolves to false if the server refuses. */
  async write(
    client: Client,
    parent: KubernetesObject,
    record: string | undefined,
  ): Promise<boolean> {
    const key = this.#keyOf(parent.metadata, this.#options.ownership);
    let refusal = this.#refusalIn('') ?? this.#refusalIn(key.namespace!);
    try {
      if (!refusal) {
        await this.#store(client, key, parent, record);
        for (const former of this.of(parent.metadata).slice(1))
          if (former) await this.delete(client, former);
        return true;
      }
    } catch (error) {
      if (!isRefusal(error)) throw error;
      // The parent is about to go, and the namespace's name may soon be used again.
      if (apiErrorOf(error)!.causes.some(({ reason }) => reason === 'NamespaceTerminating'))
        return false;
      refusal = { error, at: performance.now() };
      this.#refusals.set(key.namespace!, refusal);
    }
    if (record !== undefined) this.#options.refused(refusal.error);
    return false;
  }

  async delete(client: Client, { key, uid }: Inventory): Promise<void> {
    await client.delete(inventoryKind, key, { preconditions: { uid } });
    this.#byKey.delete(formatKey(key));
  }

  /**
   * For a key that has no object to reconcile. It deletes an orphaned inventory, which the garbage
   * collector never would. One whose parent is only unselected is remembered, for when that returns.
   * Resolves to those whose parent was deleted in any other way, with no `markFinalized`.
   */
  async release(client: Client, parent: ObjectKey): Promise<Inventory[]> {
    const unfinalized: Inventory[] = [];
    for (const known of this.of(parent).filter((it) => it !== undefined)) {
      try {
        const live = await client.get(this.#options.parentKind, parent);
        if (live?.metadata.uid === known.parentUid) continue;
        const inventory = await this.#refresh(client, known.key);
        if (inventory?.isOwned === false) await this.delete(client, inventory);
        else if (!this.#finalized.has(known)) unfinalized.push(known);
      } catch (error) {
        if (!isRefusal(error)) throw error;
      }
      this.#byKey.delete(formatKey(known.key));
    }
    return unfinalized;
  }

  /** Notes that the parent's children have been dealt with. */
  markFinalized({ metadata }: KubernetesObject): void {
    for (const inventory of this.of(metadata)) if (inventory) this.#finalized.add(inventory);
  }

  async #store(
    client: Client,
    key: ObjectKey,
    parent: KubernetesObject,
    record: string | undefined,
  ): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const known = this.#byKey.get(formatKey(key));
      try {
        if (known?.parentUid === parent.metadata.uid && record !== undefined) {
          if (known.record === record) return;
          const metadata = { annotations: { [recordAnnotation]: record } };
          return void this.#remember(await client.patch(inventoryKind, key, { metadata }));
        }
        // An earlier parent's is replaced and not patched, since the garbage collector may be about to delete it.
        if (known) await this.delete(client, known);
        if (record !== undefined)
          this.#remember(await client.create(inventoryKind, this.#draft(key, parent, record)));
        return;
      } catch (error) {
        const wasOutdated =
          isAlreadyExists(error) || isConflict(error) || (known && isNotFound(error));
        if (!wasOutdated || attempt === maxAttempts) throw error;
        await this.#refresh(client, key);
      }
    }
  }

  async #refresh(client: Client, key: ObjectKey): Promise<Inventory | undefined> {
    const object = await client.get(inventoryKind, key);
    this.#byKey.delete(formatKey(key));
    return object && this.#remember(object);
  }

  #remember(object: KubernetesObject): Inventory {
    const inventory = inventoryOf(object);
    this.#byKey.set(formatKey(inventory.key), inventory);
    return inventory;
  }

  #refusalIn(namespace: string): { readonly error: unknown; readonly at: number } | undefined {
    const refusal = this.#refusals.get(namespace);
    return refusal && performance.now() - refusal.at < refusalMs ? refusal : undefined;
  }

  #keyOf(parent: ObjectKey, { id }: StoredNames): ObjectKey {
    const name = `${inventoryPrefix}${shortHash(`${id} ${referenceTo(this.#options.parentKind, parent)}`, 20)}`;
    return { namespace: parent.namespace ?? fallbackNamespace, name };
  }

  #draft(
    key: ObjectKey,
    { apiVersion, kind, metadata: { name, uid } }: KubernetesObject,
    record: string,
  ) {
    return {
      metadata: {
        ...key,
        labels: { [inventoryLabel]: this.#options.ownership.id },
        annotations: { [recordAnnotation]: record, [parentUidAnnotation]: uid },
        // Unless it blocks, a foreground deletion can finish without collecting it.
        ownerReferences: [
          { apiVersion, kind, name, uid, blockOwnerDeletion: this.#options.mayBlock || undefined },
        ],
      },
      template,
    };
  }
}

interface InventoryOptions {
  readonly ownership: OwnershipKeys;
  readonly parentKind: Resource;
  /** Whether the operator has the right to set `blockOwnerDeletion` for a parent. */
  readonly mayBlock: boolean;
  /** Called when an inventory was needed, and could not be written. */
  refused(error: unknown): void;
}

/** The part of a controller that its inventories depend on. */
interface InventoryOwner {
  readonly ownership: OwnershipKeys;
  readonly kind: Resource;
  readonly selection: { readonly readOnly: boolean };
  readonly keepsRecords: boolean;
  readonly log: Logger;
}

/** Lists one controller's inventories when they are first needed in a cluster, and keeps the result. */
export class Inventories {
  readonly #options: InventoryOptions;
  #sets = new WeakMap<Cluster, Map<string | undefined, Promise<InventorySet>>>();
  readonly #arrived = new WeakMap<Promise<InventorySet>, InventorySet>();

  constructor({ ownership, kind, selection, keepsRecords, log }: InventoryOwner) {
    // A controller that now writes no children has no right to inventories, and lacks nothing.
    let hasWarned = !keepsRecords;
    const refused = (error: unknown): void => {
      if (hasWarned) return;
      hasWarned = true;
      log.warn(
        { error: messageOf(error) },
        `cannot keep inventories, so children may be left behind after a parent is replaced, or deleted after it is orphaned while the operator is down; grant ${inventoryVerbs.join(', ')} on ${inventoryKind.plural}, as kubeloop manifests does`,
      );
    };
    this.#options = { ownership, parentKind: kind, mayBlock: !selection.readOnly, refused };
  }

  /** With no namespace, those of the whole cluster. */
  async in(cluster: Cluster, namespace: string | undefined): Promise<InventorySet> {
    const sets = this.#sets.get(cluster) ?? new Map<string | undefined, Promise<InventorySet>>();
    const listing = sets.get(namespace) ?? this.#list(cluster, namespace);
    this.#sets.set(cluster, sets.set(namespace, listing));
    const forget = (): void => {
      if (sets.get(namespace) === listing) sets.delete(namespace);
    };
    const set = await listing.catch((error: unknown) => {
      forget();
      throw error;
    });
    this.#arrived.set(listing, set);
    if (!set.isExpired) return set;
    forget();
    return this.in(cluster, namespace);
  }

  /** Whether it is known, without waiting, that this parent has none. */
  lacks(cluster: Cluster, namespace: string | undefined, parent: ObjectKey): boolean {
    const listing = this.#sets.get(cluster)?.get(namespace);
    const set = listing && this.#arrived.get(listing);
    return set !== undefined && !set.isExpired && !set.of(parent).some(Boolean);
  }

  /** Those that have been listed already, if any. */
  async listedIn(
    cluster: Cluster,
    namespace: string | undefined,
  ): Promise<InventorySet | undefined> {
    return this.#sets
      .get(cluster)
      ?.get(namespace)
      ?.catch(() => undefined);
  }

  /** For when this replica gets keys whose inventories another one has written. */
  reset(): void {
    this.#sets = new WeakMap();
  }

  async #list({ client, signal }: Cluster, namespace: string | undefined): Promise<InventorySet> {
    const labels = `${inventoryLabel} in (${this.#options.ownership.all.map(({ id }) => id).join()})`;
    const listed = await client
      .list(inventoryKind, { namespace, labels, metadataOnly: true, signal })
      .catch((error: unknown) => {
        if (isRefusal(error)) return { error };
        throw error;
      });
    return new InventorySet(this.#options, listed);
  }
}
