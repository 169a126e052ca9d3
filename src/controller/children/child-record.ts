import { referenceTo } from './child-mark.js';
/*
 * The record of where a parent has children. Pruning and deletion look there.
 *
 * It is stored twice. The inventory (`inventory.ts`) has all of it. The parent's annotation has the
 * locations of children without owner references, beside the finalizer that they need, or all of it
 * where the inventory is refused. A run starts from the union of the two, and mends whichever lacks a part.
 *
 * Guarantee: a location that nothing else would lead to is stored before its first child is written.
 * A controller that does not prune, and whose children all have owner references, stores nothing.
 */
import { isTerminating } from '../../objects/lifecycle.js';
import { formatGroupKind } from '../../objects/resource.js';
import { formatKey, type GroupKind, type ObjectKey } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import {
  formatRecord,
  locationId,
  parentPatch,
  parentUidsOf,
  parseRecord,
  type ChildLocation,
  type ParsedRecord,
} from './child-location.js';
import type { Inventory, InventorySet } from './inventory.js';
import type { OwnershipKeys } from './ownership.js';
import type { Parent } from './parent.js';

export interface ChildRecordOptions {
  readonly parent: Parent;
  readonly ownership: OwnershipKeys;
  /** Of the parent's cluster. */
  readonly tracked: TrackedClient;
  inventories(): Promise<InventorySet>;
}

/** More would make each change of a large set of children a write. */
export const maxNamesPerKind = 20;

export class ChildRecord {
  readonly #options: ChildRecordOptions;
  readonly #locations = new Map<string, ChildLocation>();
  readonly #names = new Map<string, Set<string>>();
  readonly #namedNow = new Set<string>();
  /** The locations that are known to be stored. */
  #stored = new Set<string>();
  #needsUid = false;
  #isChanged = false;
  #loading: Promise<InventorySet> | undefined;
  #saving: Promise<unknown> = Promise.resolve();

  constructor(options: ChildRecordOptions) {
    this.#options = options;
  }

  get locations(): ChildLocation[] {
    return [...this.#locations.values()];
  }

  namesOf(kind: GroupKind): string[] {
    return [...(this.#names.get(formatGroupKind(kind)) ?? [])].sort();
  }

  /** Reads the record. Until then it is empty. */
  load(): Promise<InventorySet> {
    return (this.#loading ??= this.#options.tracked.call(() => this.#read()));
  }

  /** Reads the record, and puts back whatever a PUT, a restore, a rename or a hand edit has taken from it. */
  async repair(): Promise<void> {
    const { parent, tracked } = this.#options;
    const inventories = await this.load();
    if (this.#locations.size === 0) return;
    const [own] = inventories.of(parent.object.metadata);
    if (own?.parentUid === parent.object.metadata.uid && !own.isOwned) {
      // The same would be seen of an orphaning deletion that the cache does not show yet.
      await parent.confirm();
      await tracked.call(() => inventories.delete(tracked.client, own));
    }
    await this.#save();
  }

  /** Resolves when the location is stored. */
  async require(location: ChildLocation): Promise<void> {
    await this.load();
    if (this.#stored.has(locationId(location))) return;
    const { parent, ownership } = this.#options;
    const { finalizers = [] } = parent.object.metadata;
    if (
      location.labelled &&
      isTerminating(parent.object) &&
      !ownership.all.some((it) => finalizers.includes(it.children))
    ) {
      throw new KubeloopError(
        `${parent.label} is being deleted, so it cannot take on a ${location.kind} in another namespace or cluster; pass {owner: false}, and delete it yourself`,
      );
    }
    const wasKnown = this.#locations.has(locationId(location));
    this.add(location);
    await this.#save().catch((error: unknown) => {
      // No child is written, so a later save need not repeat what failed.
      if (!wasKnown) this.remove(location);
      throw error;
    });
  }

  /** Resolves when the parent's UID is stored on it, if it can be written. */
  async requireUid(): Promise<void> {
    const { parent } = this.#options;
    if (parent.readOnly || parentUidsOf(parent.object).includes(parent.object.metadata.uid)) return;
    await this.load();
    this.#needsUid = true;
    await this.#save();
  }

  /** These changes are stored by the next `flush`. */
  add(location: ChildLocation): void {
    this.#isChanged ||= !this.#locations.has(locationId(location));
    this.#locations.set(locationId(location), location);
  }

  remove(location: ChildLocation): void {
    if (this.#locations.delete(locationId(location))) this.#isChanged = true;
  }

  addName(kind: GroupKind, key: ObjectKey): void {
    const names = this.#namesFor(formatGroupKind(kind));
    this.#namedNow.add(referenceTo(kind, key));
    if (names.size >= maxNamesPerKind || names.has(formatKey(key))) return;
    names.add(formatKey(key));
    this.#isChanged = true;
  }

  /** A name that this run has added stays, since it is then in use in another cluster. */
  removeName(kind: GroupKind, key: ObjectKey): void {
    if (this.#namedNow.has(referenceTo(kind, key))) return;
    if (this.#names.get(formatGroupKind(kind))?.delete(formatKey(key))) this.#isChanged = true;
  }

  flush(): Promise<unknown> | undefined {
    return this.#isChanged ? this.#save() : undefined;
  }

  /** Asks the server for the inventory, and adds what it holds. */
  async fetchInventory(): Promise<Inventory | 'absent' | 'refused'> {
    const { parent, tracked } = this.#options;
    const inventories = await this.load();
    const inventory = await tracked.call(() => inventories.fetch(tracked.client, parent.object));
    if (typeof inventory !== 'string') this.#include(parseRecord(inventory.record ?? ''));
    return inventory;
  }

  async deleteInventory(inventory: Inventory): Promise<void> {
    const { tracked } = this.#options;
    const inventories = await this.load();
    await tracked.call(() => inventories.delete(tracked.client, inventory));
  }

  async #read(): Promise<InventorySet> {
    const { parent, ownership } = this.#options;
    const inventories = await this.#options.inventories();
    const { annotations, uid } = parent.object.metadata;
    for (const inventory of inventories.of(parent.object.metadata))
      if (inventory?.parentUid === uid) this.#include(parseRecord(inventory.record ?? ''));
    const hasInventory = this.#locations.size > 0;
    for (const { children } of ownership.all) {
      const text = annotations?.[children];
      const record = text ? parseRecord(text) : undefined;
      if (text && !record && !hasInventory) {
        throw new KubeloopError(
          `the annotation ${children} of ${parent.label} is damaged, so its children cannot be found; remove it, and delete by hand those that are not applied again`,
        );
      }
      this.#include(record);
    }
    return inventories;
  }

  #include(record: ParsedRecord | undefined): void {
    for (const location of record?.locations ?? [])
      this.#locations.set(locationId(location), location);
    for (const [kind, keys] of record?.names ?? [])
      for (const key of keys) this.#namesFor(kind).add(key);
  }

  #namesFor(kind: string): Set<string> {
    const names = this.#names.get(kind) ?? new Set();
    this.#names.set(kind, names);
    return names;
  }

  /** One at a time, so whatever a fan-out adds while one save is under way goes into the next. */
  #save(): Promise<unknown> {
    const { tracked } = this.#options;
    const save = (): Promise<void> => this.#write();
    return tracked.call(() => (this.#saving = this.#saving.then(save, save)));
  }

  async #write(): Promise<void> {
    const { parent, ownership, tracked } = this.#options;
    const inventories = await this.load();
    if (this.#isSaved()) return;
    const { locations } = this;
    const whole = formatRecord(locations, this.#names);
    const labelled = locations.filter((it) => it.labelled);
    const hasUid = this.#needsUid || labelled.length > 0;
    this.#isChanged = false;
    this.#stored.clear();
    const isDeleted = isTerminating(parent.object);
    if (labelled.length > 0) parent.checkWritable();
    // A new inventory would hide that the last one was collected, or orphaned.
    const hasInventory =
      !isDeleted && (await inventories.write(tracked.client, parent.object, whole));
    if (!parent.readOnly) {
      const record = hasInventory ? formatRecord(labelled) : whole;
      await parent.patch((latest) => {
        const patch = parentPatch(latest, ownership, {
          record,
          hasFinalizer: labelled.length > 0,
          hasUid,
        });
        // No finalizer can be added during a deletion, and `finalizers.ts` removes those that are there.
        return isDeleted && patch
          ? { metadata: { annotations: { [ownership.children]: record ?? null } } }
          : patch;
      });
    }
    this.#stored = new Set(locations.map(locationId));
    if (hasUid) this.#needsUid = false;
  }

  #isSaved(): boolean {
    return (
      !this.#isChanged &&
      !this.#needsUid &&
      this.#stored.size > 0 &&
      this.#stored.size === this.#locations.size
    );
  }
}
