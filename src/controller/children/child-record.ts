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
import { SupersededError } from '../../definition/errors.js';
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
import { referenceTo } from './child-mark.js';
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

function addsTo(known: ReadonlyMap<string, ChildLocation>, location: ChildLocation): boolean {
  const same = known.get(locationId(location));
  const isNew = (name: 'ordered' | 'clearedFor'): boolean =>
    location[name] !== undefined && location[name] !== same![name];
  return !same || isNew('ordered') || isNew('clearedFor');
}

export class ChildRecord {
  readonly #options: ChildRecordOptions;
  readonly #locations = new Map<string, ChildLocation>();
  readonly #names = new Map<string, Set<string>>();
  /** The children that this run has named, as `referenceTo` spells them. */
  readonly #namedNow = new Set<string>();
  /** The locations that this run has saved. */
  #saved: ReadonlyMap<string, ChildLocation> = new Map();
  /** Whether the inventory or the parent may differ from what is in memory. */
  #isDirty = false;
  #needsUid = false;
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
    await this.flush();
  }

  /** Resolves when the location is stored. */
  async require(location: ChildLocation): Promise<void> {
    await this.load();
    const { parent, ownership } = this.#options;
    if (location.labelled) parent.checkWritable();
    if (!addsTo(this.#saved, location)) return;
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
    this.add(location);
    await this.#save();
  }

  /** Resolves when the parent's UID is stored on it, if it can be written. */
  async requireUid(): Promise<void> {
    const { parent } = this.#options;
    if (parent.readOnly || parentUidsOf(parent.object).includes(parent.object.metadata.uid)) return;
    await this.load();
    this.#isDirty ||= !this.#needsUid;
    this.#needsUid = true;
    await this.#save();
  }

  /** These changes are stored by the next `flush`. */
  add(location: ChildLocation): void {
    this.#isDirty ||= addsTo(this.#locations, location);
    this.#set(location);
  }

  remove(location: ChildLocation): void {
    if (this.#locations.delete(locationId(location))) this.#isDirty = true;
  }

  addName(kind: GroupKind, key: ObjectKey): void {
    const names = this.#namesFor(formatGroupKind(kind));
    this.#namedNow.add(referenceTo(kind, key));
    if (names.size >= maxNamesPerKind || names.has(formatKey(key))) return;
    names.add(formatKey(key));
    this.#isDirty = true;
  }

  /** A name that this run has added stays, since it is then in use in another cluster. */
  removeName(kind: GroupKind, key: ObjectKey): void {
    if (this.#namedNow.has(referenceTo(kind, key))) return;
    if (this.#names.get(formatGroupKind(kind))?.delete(formatKey(key))) this.#isDirty = true;
  }

  flush(): Promise<unknown> | undefined {
    return this.#isDirty ? this.#save() : undefined;
  }

  /** Asks the server for the inventory, and adds what it holds. */
  async fetchInventory(): Promise<Inventory | 'absent' | 'refused'> {
    const { parent, tracked } = this.#options;
    const inventories = await this.load();
    const inventory = await tracked.call(() => inventories.fetch(tracked.client, parent.object));
    if (typeof inventory !== 'string') this.#include(parseRecord(inventory.record ?? ''));
    return inventory;
  }

  async #read(): Promise<InventorySet> {
    const { parent } = this.#options;
    const inventories = await this.#options.inventories();
    this.#includeInventories(inventories);
    const hasInventory = this.#locations.size > 0;
    for (const { annotation, record } of this.#onParent()) {
      if (!record && !hasInventory) {
        throw new KubeloopError(
          `the annotation ${annotation} of ${parent.label} is damaged, so its children cannot be found; remove it, and delete by hand those that are not applied again`,
        );
      }
      this.#include(record);
    }
    // Either half may lack a part.
    this.#isDirty ||= this.#locations.size > 0;
    return inventories;
  }

  /** The parent's half, under each name of the controller. A damaged one has no `record`. */
  #onParent(): { annotation: string; record: ParsedRecord | undefined }[] {
    const { parent, ownership } = this.#options;
    return ownership.all.flatMap(({ children: annotation }) => {
      const text = parent.object.metadata.annotations?.[annotation];
      return text ? { annotation, record: parseRecord(text) } : [];
    });
  }

  #includeInventories(inventories: InventorySet): void {
    const { metadata } = this.#options.parent.object;
    for (const inventory of inventories.of(metadata))
      if (inventory?.parentUid === metadata.uid) this.#include(parseRecord(inventory.record ?? ''));
  }

  #include(record: ParsedRecord | undefined): void {
    for (const location of record?.locations ?? []) this.#set(location);
    for (const [kind, keys] of record?.names ?? [])
      for (const key of keys) this.#namesFor(kind).add(key);
  }

  #set(location: ChildLocation): void {
    const id = locationId(location);
    const known = this.#locations.get(id);
    const ordered = location.ordered ?? known?.ordered;
    const clearedFor = location.clearedFor ?? known?.clearedFor;
    this.#locations.set(id, { ...location, ordered, clearedFor });
  }

  #namesFor(kind: string): Set<string> {
    const names = this.#names.get(kind) ?? new Set();
    this.#names.set(kind, names);
    return names;
  }

  /** One at a time, so whatever a fan-out adds while one save is under way goes into the next. */
  #save(): Promise<unknown> {
    const save = async (): Promise<void> => {
      if (!this.#isDirty) return;
      this.#isDirty = false;
      try {
        await this.#write();
      } catch (error) {
        this.#isDirty = true;
        throw error;
      }
    };
    return this.#options.tracked.call(() => (this.#saving = this.#saving.then(save, save)));
  }

  /** Sends only what differs. A parent with the finalizer always has an inventory, so that is written first and deleted last. */
  async #write(): Promise<void> {
    const { parent, ownership, tracked } = this.#options;
    const inventories = await this.load();
    // A half that cannot be written keeps its locations in the other too, or each run would add and remove them.
    if (parent.readOnly) for (const { record } of this.#onParent()) this.#include(record);
    // During a deletion, a new inventory would hide that the last one was collected, or orphaned.
    const wasTerminating = isTerminating(parent.object);
    const store = async (text: string | undefined): Promise<boolean> =>
      !wasTerminating && inventories.write(tracked.client, parent.object, text);
    let { locations } = this;
    const isEmpty = locations.length === 0;
    const hasInventory = isEmpty
      ? !inventories.isRefusedFor(parent.object.metadata)
      : await store(formatRecord(locations, this.#names));
    if (!hasInventory) {
      this.#includeInventories(inventories);
      ({ locations } = this);
    }
    const labelled = locations.filter((it) => it.labelled);
    const wanted = {
      record: hasInventory ? formatRecord(labelled) : formatRecord(locations, this.#names),
      hasFinalizer: labelled.length > 0,
      hasUid: this.#needsUid || labelled.length > 0,
    };
    if (!parent.readOnly) {
      await parent.patch((latest) => {
        if (isTerminating(latest) && !wasTerminating)
          throw new SupersededError(`${parent.label} is being deleted`);
        return parentPatch(latest, ownership, wanted);
      });
    }
    if (isEmpty && hasInventory) {
      await store(undefined);
      if (inventories.isRefusedFor(parent.object.metadata)) return this.#write();
    }
    this.#saved = new Map(locations.map((it) => [locationId(it), it]));
  }
}
