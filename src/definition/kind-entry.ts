import type { InformerSpec } from '../cache/informer.js';
import type { Indexer } from '../cache/query.js';
import type { Change } from '../cache/subscriptions.js';
import { jsonEqual } from '../objects/json.js';
import { isResource, isSecret, sameKind, type Resource } from '../objects/resource.js';
import {
  parseFields,
  parseLabels,
  type FieldRequirement,
  type LabelRequirement,
} from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';
import { randomUUID } from 'node:crypto';
import type {
  ChangeAspect,
  ClusterChoice,
  Controller,
  ForEntry,
  UseEntry,
  WakeOn,
  WatchEntry,
} from './types.js';

/** A `for`, `uses` or `watches` entry with its defaults filled in and its selectors parsed. */
export interface KindEntry {
  readonly kind: Resource | 'dynamic';
  readonly clusters: ClusterChoice;
  readonly namespaces: readonly string[] | undefined;
  readonly labels: readonly LabelRequirement[];
  readonly fields: readonly FieldRequirement[];
  readonly cache: UseEntry['cache'];
  readonly readOnly: boolean;
  readonly syncTimeout: number | undefined;
  readonly indexes: ReadonlyMap<string, Indexer>;
  readonly transform: InformerSpec['transform'];
  /** Whether a change is one that should wake. */
  counts(this: void, change: Change): boolean;
}

export interface StaticKindEntry extends KindEntry {
  readonly kind: Resource;
}

export function kindEntryOf(entry: Resource | UseEntry, clusters: ClusterChoice): KindEntry {
  const given: UseEntry = isResource(entry) ? { kind: entry } : entry;
  const { kind, namespaces, cache, wakeOn, indexes = {} } = given;
  // oxlint-disable-next-line typescript/unbound-method -- its identity tells watches apart
  const { transform } = given;
  return {
    kind,
    clusters: given.clusters ?? clusters,
    namespaces,
    labels: parseLabels(given.labels),
    fields: parseFields(given.fields),
    cache,
    readOnly: Boolean(given.readOnly || transform),
    syncTimeout: given.syncTimeout,
    indexes: new Map(Object.entries(indexes).map(([name, values]) => [name, indexerOf(values)])),
    transform,
    counts: filterOf(wakeOn),
  };
}

export function parseUses({ uses = [] }: Pick<Controller, 'uses'>): KindEntry[] {
  const entries = uses === 'dynamic' ? [{ kind: uses }] : uses;
  return entries.map((entry) => kindEntryOf(entry, 'all'));
}

export function parseForEntry(controller: Controller): StaticKindEntry {
  return kindEntryOf(forEntryOf(controller), 'hub') as StaticKindEntry;
}

export function parseWatchEntry(entry: WatchEntry, { clusters }: KindEntry): StaticKindEntry {
  return { ...kindEntryOf(entry, clusters), readOnly: true } as StaticKindEntry;
}

export function forEntryOf(controller: Controller): ForEntry<KubernetesObject> {
  return isResource(controller.for) ? { kind: controller.for } : controller.for;
}

export function isStatic(usage: KindEntry): usage is StaticKindEntry {
  return usage.kind !== 'dynamic';
}

export function namesKind(usage: KindEntry, kind: Resource): boolean {
  return isStatic(usage) && sameKind(usage.kind, kind);
}

export function coversCluster({ clusters }: Pick<KindEntry, 'clusters'>, isHub: boolean): boolean {
  return clusters === 'all' || isHub === (clusters === 'hub');
}

export function coversNamespace(
  { namespaces }: KindEntry,
  kind: Resource,
  namespace: string | undefined,
): boolean {
  if (!namespaces || kind.scope === 'Cluster') return true;
  return namespace !== undefined && namespaces.includes(namespace);
}

/** The namespace of each watch that the usage needs; `undefined` is one across all. */
export function watchedNamespaces(usage: KindEntry, kind: Resource): readonly (string | undefined)[] {
  return usage.namespaces && kind.scope === 'Namespaced'
    ? [...new Set(usage.namespaces)]
    : [undefined];
}

/** The watch that serves a read in a namespace. */
export function informerSpecOf(usage: KindEntry, kind: Resource, namespace: string | undefined): InformerSpec {
  const { labels, fields, transform, cache } = usage;
  // Both need the whole object to work on.
  const needsBodies = transform !== undefined || usage.indexes.size > 0;
  return {
    kind,
    namespace: usage.namespaces && kind.scope === 'Namespaced' ? namespace : undefined,
    labels,
    fields,
    transform,
    metadataOnly: cache ? cache === 'metadata' : isSecret(kind) && !needsBodies,
  };
}

type IndexFunction = (object: KubernetesObject) => readonly string[];

// So that a controller which is started again finds the index that its function built.
const indexers = new WeakMap<IndexFunction, Indexer>();

function indexerOf(values: IndexFunction): Indexer {
  const indexer = indexers.get(values) ?? {
    id: randomUUID(),
    values(object: KubernetesObject) {
      try {
        return [values(object)].flat().filter((value) => typeof value === 'string');
      } catch {
        // An object that lacks the indexed field has no value, and must not stop the watch.
        return [];
      }
    },
  };
  indexers.set(values, indexer);
  return indexer;
}

function filterOf(wakeOn: WakeOn<KubernetesObject> | undefined): KindEntry['counts'] {
  if (wakeOn === undefined) return () => true;
  return ({ before, after }) => {
    if (!before || !after) return true;
    if (before.metadata.deletionTimestamp !== after.metadata.deletionTimestamp) return true;
    if (typeof wakeOn !== 'function') {
      return [wakeOn].flat().some((aspect) => differs(aspect, before, after));
    }
    try {
      return wakeOn(before, after);
    } catch {
      // One run too many is harmless; one too few is not.
      return true;
    }
  };
}

function differs(aspect: ChangeAspect, before: KubernetesObject, after: KubernetesObject): boolean {
  // A kind with no generation has no other way to show a change.
  if (aspect === 'generation' && after.metadata.generation === undefined) return true;
  return !jsonEqual(before.metadata[aspect] ?? {}, after.metadata[aspect] ?? {});
}
