import { appliedFields, trim } from '../../cache/trim.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ApplyOptions } from '../../definition/cluster-context.js';
import { SupersededError } from '../../definition/errors.js';
import { isStatic, type KindEntry } from '../../definition/kind-entry.js';
import { ownsPath } from '../../objects/field-set.js';
import { isMarkedKeep, keepAnnotation } from '../../objects/lifecycle.js';
import { formatGroupKind, sameKind, type Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { locationId, locationOf, parentUidsOf, type ChildLocation } from './child-location.js';
import {
  markOf,
  referenceTo,
  relationOf,
  type ChildAddress,
  type ParentIdentity,
  type Relation,
} from './child-mark.js';
import type { ChildRecord } from './child-record.js';
import { canRefer, linkOf, type OwnerLink, type OwnershipKeys } from './ownership.js';
import type { Parent } from './parent.js';

/** An object to write. It has no name yet if the server is to generate one. */
export interface ChildTarget extends ChildAddress {
  readonly kind: Resource;
}

export interface ChildSetOptions {
  readonly parent: Parent;
  readonly record: ChildRecord;
  readonly ownership: OwnershipKeys;
  /** The parent's cluster. */
  readonly home: Cluster;
  readonly prunes: boolean;
  /** Part of `ChildMemory`. */
  readonly memory: { isOrphaning?: boolean };
  /** Whether it is certain that no member has this name. */
  hasLeft(this: void, cluster: string): boolean;
}

/** Some children: one, or those of a kind, or those in a cluster, or all. */
class ChildSelection {
  readonly #levels = new Set<string>();

  get isEmpty(): boolean {
    return this.#levels.size === 0;
  }

  add(cluster?: string, kind?: Resource, key?: ObjectKey): void {
    this.#levels.add(
      JSON.stringify([cluster, kind && formatGroupKind(kind), key && formatKey(key)]),
    );
  }

  /** With no key, whether it has every child of the kind. With no kind, every child in the cluster. */
  has(cluster: string, kind?: Resource, key?: ObjectKey): boolean {
    if (this.isEmpty) return false;
    const name = kind && formatGroupKind(kind);
    const levels = [
      [],
      [undefined, name],
      [cluster],
      [cluster, name],
      [cluster, name, key && formatKey(key)],
    ];
    return levels.some(([a, b, c]) => this.#levels.has(JSON.stringify([a, b, c])));
  }
}

/** The children of the reconciled object, as one run knows them: which it has written or spared, and where they are. */
export class ChildSet {
  readonly parent: Parent;
  readonly record: ChildRecord;
  readonly ownership: OwnershipKeys;
  /** The name of the parent's cluster. */
  readonly home: string;
  readonly prunes: boolean;
  /** What `ctx.keep` has named. It is neither pruned, nor deleted after this run's `cleanup`. */
  readonly kept = new ChildSelection();
  readonly keptKinds: Resource[] = [];
  /** The UIDs of what this run has applied. These are spared in every cluster, since two members may be one server. */
  readonly appliedUids = new Set<string>();
  readonly identity: ParentIdentity;
  readonly hasLeft: ChildSetOptions['hasLeft'];
  readonly #memory: ChildSetOptions['memory'];
  readonly #spared = new ChildSelection();
  readonly #sparing: { cluster: string; test(child: KubernetesObject): boolean }[] = [];
  readonly #used = new Set<string>();

  constructor({ parent, record, ownership, home, prunes, memory, hasLeft }: ChildSetOptions) {
    const { metadata } = parent.object;
    this.parent = parent;
    this.record = record;
    this.ownership = ownership;
    this.home = home.name;
    this.prunes = prunes;
    this.hasLeft = hasLeft;
    this.#memory = memory;
    this.identity = {
      reference: referenceTo(parent.kind, metadata),
      uid: metadata.uid,
      cluster: home,
    };
  }

  canRefer({ cluster, kind, key }: ChildTarget): boolean {
    return canRefer(this.parent.object, kind, key.namespace, cluster.name === this.home);
  }

  /**
   * Whether the parent may have what an earlier parent of its name, with this UID, left there. Outside
   * its namespace it must have had that UID, since a namespace's name can pass to another tenant.
   */
  succeeds(uid: string, target: ChildTarget): boolean {
    return this.canRefer(target) || parentUidsOf(this.parent.object).includes(uid);
  }

  linkFor(target: ChildTarget, { onDelete, isOrdered }: ApplyOptions = {}): OwnerLink {
    if (onDelete === 'keep') return 'none';
    if (isOrdered || !this.canRefer(target)) return 'labels';
    // A new owner reference would have an orphan deleted after all.
    return this.#memory.isOrphaning ? 'none' : 'reference';
  }

  /**
   * For a child whose owner reference was stripped during the parent's deletion, which shows an
   * orphaning that this process did not see begin. The next run sets no references.
   */
  startOverAsOrphaning(): never {
    this.#memory.isOrphaning = true;
    throw new SupersededError(`${this.parent.label} is orphaning its children`);
  }

  /** The link by which the parent may delete an object. A kept child has none, whatever labels another writer holds on it. */
  linkOf(object: KubernetesObject): OwnerLink {
    const link = linkOf(object, this.parent.object, this.ownership);
    if (link === 'labels' && this.isKeptByHand(object)) return 'none';
    return link !== 'none' && markOf(object.metadata, this.ownership)?.onDelete ? 'none' : link;
  }

  /** Whether someone else has put Helm's mark on a child of a parent that uses `ctx.applyAll`. */
  isKeptByHand(object: KubernetesObject): boolean {
    if (!isMarkedKeep(object.metadata) || !this.record.locations.some((it) => it.ordered))
      return false;
    const path = ['metadata', 'annotations', keepAnnotation];
    return !this.ownership.all.some(({ fieldManager }) =>
      ownsPath(appliedFields(trim(object), fieldManager), object, path),
    );
  }

  relationOf({ metadata }: KubernetesObject, cluster: Cluster, kind: Resource): Relation {
    return relationOf(
      markOf(metadata, this.ownership),
      { cluster, kind, key: metadata },
      this.identity,
    );
  }

  /**
   * Records what the parent must know of a child. It must be awaited before the child is written, so
   * that a crash cannot leave a child that nothing leads to.
   */
  async prepare(
    target: ChildTarget,
    entry: KindEntry,
    link: OwnerLink,
    verb: 'apply' | 'applyAll' | 'create',
  ): Promise<void> {
    const { cluster, kind, key } = target;
    if (link === 'none') return this.canRefer(target) ? undefined : this.record.requireUid();
    if (link === 'reference' && !(this.prunes && verb === 'apply')) return;
    const location = locationOf(kind, {
      cluster: cluster.name === this.home ? undefined : cluster.name,
      namespace: entry.namespaces && key.namespace,
      labelled: link === 'labels' || undefined,
      ordered: verb === 'applyAll' || undefined,
    });
    this.#used.add(locationId(location));
    await this.record.load();
    if (verb !== 'create') this.record.addName(kind, key as ObjectKey);
    // `uses` leads to such a child. Its location is for a later release that drops the kind, and can wait for the end of the run.
    if (link === 'reference' && isStatic(entry)) this.record.add(location);
    else await this.record.require(location);
  }

  /** Whether this run has written, or tried to write, a child there. */
  hasUsed(location: ChildLocation): boolean {
    return this.#used.has(locationId(location));
  }

  /** Whether the target is the parent itself. */
  isParent({ cluster, kind, key }: ChildTarget): boolean {
    const { namespace, name } = this.parent.object.metadata;
    return (
      cluster.name === this.home &&
      sameKind(kind, this.parent.kind) &&
      key.namespace === namespace &&
      key.name === name
    );
  }

  /** For `ctx.keep`. */
  keep(cluster?: string, kind?: Resource, key?: ObjectKey): void {
    this.kept.add(cluster, kind, key);
    if (kind) this.keptKinds.push(kind);
    this.spare(cluster, kind, key);
  }

  /** Spares children from this run's pruning only. */
  spare(cluster?: string, kind?: Resource, key?: ObjectKey): void {
    if (this.prunes) this.#spared.add(cluster, kind, key);
  }

  spareWhere(cluster: string, test: (child: KubernetesObject) => boolean): void {
    this.#sparing.push({ cluster, test });
  }

  isSpared(cluster: string, kind: Resource, child?: KubernetesObject): boolean {
    return (
      (child !== undefined && this.appliedUids.has(child.metadata.uid)) ||
      (child !== undefined &&
        this.#sparing.some((it) => it.cluster === cluster && it.test(child))) ||
      this.#spared.has(cluster, kind, child?.metadata)
    );
  }
}
