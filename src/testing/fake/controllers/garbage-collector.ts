import { jsonEqual } from '../../../objects/json.js';
import type { OwnerReference } from '../../../objects/types.js';
import { definitions } from '../kinds/definitions.js';
import type { Doc } from '../model/document.js';
import type { Change } from '../model/store.js';
import { objectAt, refOf, type ObjectRef, type Worker } from './worker.js';

function isFinalizing(object: Doc | undefined, finalizer: string): boolean {
  return !!object?.metadata.deletionTimestamp && !!object.metadata.finalizers?.includes(finalizer);
}

const awaitsDependents = (object: Doc | undefined): boolean =>
  isFinalizing(object, 'foregroundDeletion');
const referencesOf = (object: Doc | undefined): readonly OwnerReference[] =>
  object?.metadata.ownerReferences ?? [];

/** Deletes objects whose owners are gone, and carries out foreground and orphaning deletions. */
export class GarbageCollector {
  readonly #worker: Worker;
  /** By the UID of the owner, then of the dependent. */
  readonly #dependents = new Map<string, Map<string, ObjectRef>>();
  /** Deleted owners that still have dependents. Their kind may be gone too. */
  readonly #deleted = new Set<string>();
  /** Dependents whose owner is of a kind that is not served yet. */
  readonly #unresolved = new Map<string, ObjectRef>();

  constructor(worker: Worker) {
    this.#worker = worker;
  }

  observe({ collection, before, after }: Change): void {
    if (collection.name === 'events') return;
    const ref = refOf(collection, (after ?? before)!);
    if (!after) this.#unresolved.delete(ref.uid);
    if (collection.name === definitions)
      for (const waiting of this.#unresolved.values()) this.#examine(waiting);
    if (!jsonEqual(referencesOf(before), referencesOf(after))) {
      this.#index(ref, referencesOf(before), referencesOf(after));
      for (const reference of referencesOf(before)) this.#recheckOwner(ref, reference);
      if (after) this.#examine(ref);
    }
    const startsWaiting = awaitsDependents(after) && !awaitsDependents(before);
    if (!after && this.#dependents.has(ref.uid)) this.#deleted.add(ref.uid);
    if (!after || startsWaiting)
      for (const dependent of this.#dependentsOf(ref)) this.#examine(dependent);
    if (startsWaiting) this.#release(ref);
    if (isFinalizing(after, 'orphan')) this.#orphan(ref);
  }

  #index(
    ref: ObjectRef,
    before: readonly OwnerReference[],
    after: readonly OwnerReference[],
  ): void {
    for (const { uid } of after) {
      this.#dependents.set(
        uid,
        (this.#dependents.get(uid) ?? new Map<string, ObjectRef>()).set(ref.uid, ref),
      );
    }
    for (const { uid } of before.filter((old) => !after.some((kept) => kept.uid === old.uid))) {
      const siblings = this.#dependents.get(uid);
      if (!siblings?.delete(ref.uid) || siblings.size > 0) continue;
      this.#dependents.delete(uid);
      this.#deleted.delete(uid);
    }
  }

  #dependentsOf({ uid }: ObjectRef): Iterable<ObjectRef> {
    return this.#dependents.get(uid)?.values() ?? [];
  }

  /**
   * The object that an owner reference names. `undefined` if its kind is not served, or is
   * namespaced while the dependent is not.
   */
  #locate(
    { namespace }: ObjectRef,
    { apiVersion, kind, name, uid }: OwnerReference,
  ): ObjectRef | undefined {
    const { catalog, store } = this.#worker.cluster;
    const found = catalog.byKind(apiVersion, kind);
    if (!found || (found.namespaced && !namespace)) return undefined;
    return {
      collection: store.collection(found.collection),
      namespace: found.namespaced ? namespace : '',
      name,
      uid,
    };
  }

  #recheckOwner(dependent: ObjectRef, reference: OwnerReference): void {
    const owner = this.#locate(dependent, reference);
    if (owner && awaitsDependents(objectAt(owner))) this.#release(owner);
  }

  #stateOf(
    dependent: ObjectRef,
    reference: OwnerReference,
  ): 'present' | 'waiting' | 'gone' | 'unknown' {
    const ref = this.#locate(dependent, reference);
    if (!ref) {
      const isKnown = this.#worker.cluster.catalog.byKind(reference.apiVersion, reference.kind);
      return !isKnown && this.#deleted.has(reference.uid) ? 'gone' : 'unknown';
    }
    const owner = objectAt(ref);
    return !owner ? 'gone' : awaitsDependents(owner) ? 'waiting' : 'present';
  }

  #examine(ref: ObjectRef): void {
    this.#worker.add('collect', ref, async (object) => {
      const references = referencesOf(object);
      const states = references.map((reference) => this.#stateOf(ref, reference));
      if (states.includes('unknown')) return void this.#unresolved.set(ref.uid, ref);
      this.#unresolved.delete(ref.uid);
      if (object.metadata.deletionTimestamp) return;
      const living = references.filter((_, i) => states[i] === 'present');
      if (living.length === references.length) return;
      if (living.length > 0) return this.#worker.setList(ref, object, 'ownerReferences', living);
      const dependents = [...this.#dependentsOf(ref)];
      if (!states.includes('waiting') || dependents.length === 0) {
        const chosen = object.metadata.finalizers?.some(
          (name) => name === 'orphan' || name === 'foregroundDeletion',
        );
        return this.#worker.delete(ref, chosen ? undefined : 'Background');
      }
      // Owners that form a cycle would block each other for ever, so the references are unblocked.
      if (dependents.some((dependent) => awaitsDependents(objectAt(dependent)))) {
        const unblocked = references.map((old) =>
          old.blockOwnerDeletion ? { ...old, blockOwnerDeletion: false } : old,
        );
        await this.#worker.setList(ref, object, 'ownerReferences', unblocked);
      }
      await this.#worker.delete(ref, 'Foreground');
    });
  }

  #release(owner: ObjectRef): void {
    this.#worker.add('release', owner, async () => {
      for (const dependent of this.#dependentsOf(owner)) {
        const references = referencesOf(objectAt(dependent));
        if (
          references.some(({ uid, blockOwnerDeletion }) => blockOwnerDeletion && uid === owner.uid)
        )
          return;
      }
      await this.#worker.removeFinalizer(owner, 'foregroundDeletion');
    });
  }

  #orphan(owner: ObjectRef): void {
    this.#worker.add('orphan', owner, async () => {
      for (const dependent of this.#dependentsOf(owner)) {
        const object = objectAt(dependent)!;
        const others = referencesOf(object).filter(({ uid }) => uid !== owner.uid);
        await this.#worker.setList(dependent, object, 'ownerReferences', others);
      }
      await this.#worker.removeFinalizer(owner, 'orphan');
    });
  }
}
