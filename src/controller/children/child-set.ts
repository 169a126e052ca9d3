import { isStatic, type KindEntry } from '../../definition/kind-entry.js';
import { formatGroupKind, sameKind, type Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { DesiredObject } from './apply-plan.js';
import {
  locationId,
  locationOf,
  locationsOf,
  patchForLocations,
  type ChildLocation,
} from './child-location.js';
import { asChild, canRefer, type OwnershipKeys } from './ownership.js';
import type { Parent } from './parent.js';

/** Names one child. It has no name yet if the server is to generate one. */
export interface ChildAddress {
  readonly cluster: string;
  readonly kind: Resource;
  readonly key: Partial<ObjectKey>;
}

/**
 * The children of the reconciled object: which ones this run has written or spared, and where they
 * are.
 */
export class ChildSet {
  readonly parent: Parent;
  readonly ownership: OwnershipKeys;
  /** The parent's cluster. */
  readonly home: string;
  readonly #prunes: boolean;
  readonly #spared = new Set<string>();
  readonly #appliedUids = new Set<string>();
  readonly #used = new Set<string>();
  readonly #unrecorded: ChildLocation[] = [];
  #recorded: { text: string | undefined; ids: Set<string> } | undefined;

  constructor(parent: Parent, ownership: OwnershipKeys, home: string, prunes: boolean) {
    this.parent = parent;
    this.ownership = ownership;
    this.home = home;
    this.#prunes = prunes;
  }

  /**
   * The desired object with this parent as its owner, by a reference where possible and else by
   * labels.
   */
  own(desired: DesiredObject, address: ChildAddress): DesiredObject {
    const { object, readOnly } = this.parent;
    const reference = readOnly ? 'reference' : 'blocking reference';
    const metadata = asChild(
      desired.metadata,
      object,
      this.ownership,
      this.#canRefer(address) ? reference : 'labels',
    );
    return { ...desired, metadata };
  }

  /**
   * Records the child's location on the parent, and adds the runtime's finalizer if the child will
   * have no owner reference. It must be awaited before the child is written, so that a crash cannot
   * leave a child that nothing leads to. It writes nothing where `uses` and an owner reference
   * suffice.
   */
  async record(address: ChildAddress, entry: KindEntry): Promise<void> {
    const byReference = this.#canRefer(address);
    if (byReference && (isStatic(entry) || !this.#prunes)) return;
    const { cluster, kind, key } = address;
    const location = locationOf(kind, {
      cluster: cluster === this.home ? undefined : cluster,
      namespace: entry.namespaces && key.namespace,
      labelled: byReference ? undefined : true,
    });
    this.#used.add(locationId(location));
    if (this.#isRecorded(location)) return;
    const { deletionTimestamp, finalizers } = this.parent.object.metadata;
    if (deletionTimestamp && !byReference && !finalizers?.includes(this.ownership.children)) {
      throw new KubeloopError(
        `${this.parent.label} is being deleted, so it cannot take on a ${kind.kind} in another namespace or cluster; pass {owner: false}, and delete it yourself`,
      );
    }
    // Locations that are added while one patch is under way all go into the next patch.
    this.#unrecorded.push(location);
    await this.parent.patch((latest) =>
      patchForLocations(latest, this.ownership, [
        ...locationsOf(latest, this.ownership),
        ...this.#unrecorded,
      ]),
    );
  }

  /** Whether this run has written, or tried to write, a child there. */
  hasUsed(location: ChildLocation): boolean {
    return this.#used.has(locationId(location));
  }

  /** Whether the address is the parent's own. */
  isParent({ cluster, kind, key }: ChildAddress): boolean {
    const { namespace, name } = this.parent.object.metadata;
    return (
      cluster === this.home &&
      sameKind(kind, this.parent.kind) &&
      key.namespace === namespace &&
      key.name === name
    );
  }

  /**
   * Spares children from this run's pruning: one, or those of a kind, or those in a cluster, or
   * all.
   */
  spare(cluster?: string, kind?: Resource, key?: ObjectKey): void {
    if (!this.#prunes) return;
    this.#spared.add(
      JSON.stringify([cluster, kind && formatGroupKind(kind), key && formatKey(key)]),
    );
  }

  /** Spares the object in every cluster, since two members may be one server. */
  applied({ metadata }: KubernetesObject): void {
    this.#appliedUids.add(metadata.uid);
  }

  isSpared(cluster: string, kind: Resource, child?: KubernetesObject): boolean {
    if (child && this.#appliedUids.has(child.metadata.uid)) return true;
    const name = formatGroupKind(kind);
    const key = child && formatKey(child.metadata);
    const levels = [[], [undefined, name], [cluster], [cluster, name], [cluster, name, key]];
    return levels.some(([a, b, c]) => this.#spared.has(JSON.stringify([a, b, c])));
  }

  #canRefer({ cluster, kind, key }: ChildAddress): boolean {
    return canRefer(this.parent.object, kind, key.namespace, cluster === this.home);
  }

  #isRecorded(location: ChildLocation): boolean {
    const { object } = this.parent;
    const text = object.metadata.annotations?.[this.ownership.children];
    if (!this.#recorded || this.#recorded.text !== text) {
      this.#recorded = { text, ids: new Set(locationsOf(object, this.ownership).map(locationId)) };
    }
    const guarded =
      !location.labelled || object.metadata.finalizers?.includes(this.ownership.children);
    return Boolean(guarded) && this.#recorded.ids.has(locationId(location));
  }
}
