/*
 * A restore from backup, played within the run's own clusters.
 *
 * While the operator and the stand-ins are down, the objects are deleted with no clean-up, and created
 * again in a seeded order. As with a backup tool, they get new UIDs and generations, and keep their
 * labels, annotations, finalizers and `managedFields`. An object that exists by its turn is left alone.
 *
 * What only the operator could put back is lost: the owner references of what it made, and, if the
 * plan says so, the statuses that it wrote and the `managedFields` of what it made. What others wrote is the operator's input, so it is kept,
 * with its references pointed at the new UIDs. For the same reason the operator starts only when all
 * input is back. Its own objects that are later in the order arrive while it runs.
 *
 * Namespaces and CRDs stay, since deleting them would take objects of other kinds along. So do
 * objects that are being deleted, the server's own, and those in `kube-*` namespaces.
 */
import { isAlreadyExists, isNotFound } from '../../client/errors.js';
import type { Client } from '../../client/types.js';
import { HUB } from '../../definition/entries.js';
import { field, isRecord, jsonEqual, valueAt, type Fields } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatGroupKind, type Resource } from '../../objects/resource.js';
import type { GroupKind, KubernetesObject, OwnerReference } from '../../objects/types.js';
import { configurationKinds } from '../../webhook/configuration.js';
import { webhookNames } from '../../webhook/names.js';
import type { ClusterAccess } from '../cluster.js';
import type { Authorship } from './authorship.js';
import type { RestorePlan } from './plans.js';
import { isServers, listObjects, nameOf, type Found } from './snapshot.js';

export interface RestoreOptions {
  readonly plan: RestorePlan;
  readonly operator: string;
  readonly clusters: ReadonlyMap<string, ClusterAccess>;
  readonly kinds: readonly GroupKind[];
  readonly authorship: Authorship;
  readonly signal: AbortSignal;
}

/** What a restore changed, for the comparison. */
export interface Restored {
  /** The new UID for each old one. */
  readonly uids: ReadonlyMap<string, string>;
  /** The objects that the operator had made, by their new UIDs, with the owner references that they lost. */
  readonly made: ReadonlyMap<string, readonly OwnerReference[]>;
}

const containerKinds = ['Namespace', 'CustomResourceDefinition.apiextensions.k8s.io'];
const fieldManager = 'kubeloop-restore';

export class Restore implements Restored {
  readonly uids = new Map<string, string>();
  readonly made = new Map<string, readonly OwnerReference[]>();
  readonly #options: RestoreOptions;
  readonly #call: { readonly signal: AbortSignal; readonly fieldManager: string };
  /** The UIDs of all that is in the backup. */
  #backedUp = new Set<string>();
  #late: readonly Found[] = [];

  constructor(options: RestoreOptions) {
    this.#options = options;
    this.#call = { signal: options.signal, fieldManager };
  }

  /** The part while the operator is down. Resolves to the names of the objects, in their order. */
  async begin(): Promise<{ early: string[]; late: string[] }> {
    const { clusters, kinds, plan, authorship, signal } = this.#options;
    const listed = await listObjects(clusters, kinds, signal);
    // One server can go by two names.
    const backup = [...new Map(listed.map((it) => [it.object.metadata.uid, it])).values()]
      .filter(isBackedUp)
      .map((found) => ({ found, rank: plan.rank(nameOf(found)) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ found }) => found);
    this.#backedUp = new Set(backup.map(({ object }) => object.metadata.uid));
    const owners = new Set(
      backup.flatMap(({ object }) => object.metadata.ownerReferences ?? []).map(({ uid }) => uid),
    );
    const isInput = (it: Found): boolean =>
      !authorship.hasMade(it) ||
      !authorship.isOnlyWriter(it.object) ||
      owners.has(it.object.metadata.uid);
    const early = backup.slice(0, backup.findLastIndex(isInput) + 1);
    this.#late = backup.slice(early.length);
    await this.#withoutWebhooks(async () => {
      // First of all, so that the garbage collector finds nothing to do.
      for (const found of backup) await this.#unlink(found);
      for (const found of backup) await this.#delete(found);
      await this.#createAll(early);
    });
    return { early: early.map(nameOf), late: this.#late.map(nameOf) };
  }

  /** The part after the operator has started. */
  async finish(): Promise<void> {
    await this.#createAll(this.#late);
  }

  /** The operator's admission webhooks judge users' requests, and could refuse a deletion or an order. */
  async #withoutWebhooks(work: () => Promise<void>): Promise<void> {
    const { client } = this.#options.clusters.get(HUB)!;
    const name = webhookNames(this.#options.operator).configuration;
    const removed: [Resource, KubernetesObject][] = [];
    for (const kind of Object.values<Resource>(configurationKinds)) {
      const found =
        (await client.kind(kind, this.#call)) && (await client.get(kind, name, this.#call));
      if (found && (await client.delete(kind, found, this.#call))) removed.push([kind, found]);
    }
    await work();
    for (const [kind, found] of removed) await client.create(kind, draftOf(found), this.#call);
  }

  async #unlink(found: Found): Promise<void> {
    const { ownerReferences, finalizers } = found.object.metadata;
    if (!ownerReferences && !finalizers) return;
    const metadata = { ownerReferences: null, finalizers: null };
    await this.#clientOf(found)
      .patch(found.resource, found.object, { metadata }, this.#call)
      .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));
  }

  async #delete(found: Found): Promise<void> {
    const client = this.#clientOf(found);
    await client.delete(found.resource, found.object, { ...this.#call, gracePeriodSeconds: 0 });
    // A server's own controller may have put its finalizer back.
    const object = await client.get(found.resource, found.object, this.#call);
    if (object?.metadata.uid === found.object.metadata.uid)
      await this.#unlink({ ...found, object });
  }

  async #createAll(backup: readonly Found[]): Promise<void> {
    const created: [Found, KubernetesObject][] = [];
    for (const found of backup) {
      const object = await this.#create(found);
      if (object) created.push([found, object]);
    }
    // Only now are the new UIDs known that references need.
    for (const [found, object] of created) await this.#complete(found, object);
  }

  async #create(found: Found): Promise<KubernetesObject | undefined> {
    const client = this.#clientOf(found);
    const { resource, object } = found;
    let created: KubernetesObject | undefined;
    try {
      created = await client.create(resource, draftOf(object), this.#call);
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    const present = created ?? (await client.get(resource, object, this.#call));
    if (present) this.uids.set(object.metadata.uid, present.metadata.uid);
    return created;
  }

  /** Writes what a creation cannot: the status, the references and `managedFields`. */
  async #complete(found: Found, created: KubernetesObject): Promise<void> {
    const { plan, authorship } = this.#options;
    const { resource, object } = found;
    const patch = (body: Fields, subresource?: 'status'): Promise<unknown> =>
      this.#clientOf(found)
        .patch(resource, created, body, { ...this.#call, subresource })
        .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));

    const isOperators = authorship.isOnlyWriter(object, 'status');
    const losesStatus = isOperators && !plan.keepsStatus;
    const status = field(object, 'status');
    if (status && !losesStatus && !jsonEqual(status, field(created, 'status')))
      await patch({ status: isOperators ? status : observing(status, object, created) }, 'status');

    const { ownerReferences = [], managedFields } = object.metadata;
    const isMade = authorship.hasMade(found);
    const lost = ownerReferences.filter(({ uid }) => isMade && this.#backedUp.has(uid));
    if (isMade) this.made.set(created.metadata.uid, lost);
    const references = ownerReferences
      .filter((it) => !lost.includes(it))
      .map((it) => ({ ...it, uid: this.uids.get(it.uid) ?? it.uid }));
    if (references.length > 0) await patch({ metadata: { ownerReferences: references } });
    // A PersistentVolume names its claim by UID.
    const claim = this.uids.get(valueAt(object, ['spec', 'claimRef', 'uid']) as string);
    if (claim) await patch({ spec: { claimRef: { uid: claim } } });
    if (isMade && !plan.keepsStatus) return;
    const entries = managedFields?.filter((it) => !losesStatus || it.subresource !== 'status');
    if (entries?.length) await patch({ metadata: { managedFields: entries } });
  }

  #clientOf({ cluster }: Found): Client {
    return this.#options.clusters.get(cluster)!.client;
  }
}

function isBackedUp({ resource, object }: Found): boolean {
  const isSystems = object.metadata.namespace?.startsWith('kube-') || isServers(object);
  return (
    !isSystems && !isTerminating(object) && !containerKinds.includes(formatGroupKind(resource))
  );
}

function draftOf(object: KubernetesObject): KubernetesObject {
  const { name, generateName, namespace, labels, annotations, finalizers } = object.metadata;
  const metadata = { name, generateName, namespace, labels, annotations, finalizers };
  return { ...object, metadata } as KubernetesObject;
}

/** The status as its writer would soon make it: what had observed the old generation observes the new one. */
function observing(status: unknown, old: KubernetesObject, created: KubernetesObject): unknown {
  if (Array.isArray(status)) return status.map((it) => observing(it, old, created));
  if (!isRecord(status)) return status;
  const entries = Object.entries(status).map(([name, value]) => {
    if (name !== 'observedGeneration') return [name, observing(value, old, created)];
    return [name, value === old.metadata.generation ? created.metadata.generation : 0];
  });
  return Object.fromEntries(entries);
}
