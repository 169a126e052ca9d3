import type { ReportFailure } from '../cache/callback-log.js';
import type { InformerSpec } from '../cache/informer.js';
import { userIndexer, type Indexer } from '../cache/query.js';
import type { Change } from '../cache/subscriptions.js';
import { parseFields, type FieldRequirement } from '../objects/field-selectors.js';
import { jsonEqual } from '../objects/json.js';
import { isDnsLabel } from '../objects/names.js';
import { isResource, isSecret, sameKind, type Resource } from '../objects/resource.js';
import { parseLabels, type LabelRequirement } from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import type {
  ChangeAspect,
  ClusterChoice,
  ForEntry,
  UseEntry,
  WakeOn,
  WatchEntry,
} from './entries.js';
import type { Controller } from './types.js';

/** A `for`, `uses` or `watches` entry with its defaults filled in and its selectors parsed. */
export interface KindEntry {
  readonly kind: Resource | 'dynamic';
  readonly clusters: ClusterChoice;
  readonly namespaces: readonly string[] | undefined;
  /** `namespaces` comes from `--watch-namespace`, and not from the code. */
  readonly isNarrowed?: boolean;
  readonly labels: readonly LabelRequirement[];
  readonly fields: readonly FieldRequirement[];
  readonly cache: UseEntry['cache'];
  readonly hasWakeFunction: boolean;
  readonly readOnly: boolean;
  readonly subresources: readonly string[];
  readonly syncTimeout: number | undefined;
  readonly indexes: ReadonlyMap<string, Indexer>;
  readonly transform: InformerSpec['transform'];
  /** Whether a change passes `wakeOn`. `report` is told if that throws. */
  shouldWake(this: void, change: Change, report: ReportFailure): boolean;
}

export interface StaticKindEntry extends KindEntry {
  readonly kind: Resource;
}

export function kindEntryOf(given: Resource | UseEntry, clusters: ClusterChoice): KindEntry {
  const options: UseEntry = isResource(given) ? { kind: given } : given;
  const { kind, namespaces, cache, wakeOn, indexes = {} } = options;
  // oxlint-disable-next-line typescript/unbound-method -- its identity tells watches apart
  const { transform } = options;
  return {
    kind,
    clusters: options.clusters ?? clusters,
    namespaces,
    labels: parseLabels(options.labels),
    fields: parseFields(options.fields),
    cache,
    hasWakeFunction: typeof wakeOn === 'function',
    readOnly: Boolean(options.readOnly || transform),
    subresources: options.subresources ?? [],
    syncTimeout: options.syncTimeout,
    indexes: new Map(
      Object.entries(indexes).map(([name, index]) => [name, userIndexer(name, index)]),
    ),
    transform,
    shouldWake: filterOf(wakeOn),
  };
}

export function parseUses({ uses = [] }: Pick<Controller, 'uses'>): KindEntry[] {
  const entries = uses === 'dynamic' ? [{ kind: uses }] : uses;
  return entries.map((given) => kindEntryOf(given, 'all'));
}

export function parseForEntry(controller: Controller): StaticKindEntry {
  return kindEntryOf(forEntryOf(controller), 'hub') as StaticKindEntry;
}

export function parseWatchEntry(given: WatchEntry, { clusters }: KindEntry): StaticKindEntry {
  return { ...kindEntryOf(given, clusters), readOnly: true } as StaticKindEntry;
}

/** Keeps an entry to the namespaces chosen at deployment. One that names its own keeps those. */
export function narrowed<Entry extends KindEntry>(
  entry: Entry,
  namespaces: readonly string[] | undefined,
): Entry {
  if (!namespaces || entry.namespaces) return entry;
  if (entry.kind !== 'dynamic' && entry.kind.scope === 'Cluster') return entry;
  return { ...entry, namespaces, isNarrowed: true };
}

/** The namespaces chosen at deployment, each once. */
export function checkedNamespaces(names: readonly string[] | undefined): string[] | undefined {
  if (names === undefined) return undefined;
  if (!Array.isArray(names) || names.length === 0)
    throw new KubeloopError(
      'watchNamespaces must list at least one namespace; leave it out for all',
    );
  for (const name of names) {
    if (typeof name !== 'string' || !isDnsLabel(name))
      throw new KubeloopError(`${JSON.stringify(name)} is not the name of a namespace to watch`);
  }
  return [...new Set<string>(names)];
}

export function forEntryOf(controller: Controller): ForEntry<KubernetesObject> {
  return isResource(controller.for) ? { kind: controller.for } : controller.for;
}

/** Whether the controller can have children that need a record: any that it prunes, or any without an owner reference. */
export function keepsRecords(controller: Controller): boolean {
  const writes = parseUses(controller).some(({ readOnly }) => !readOnly);
  return Boolean(controller.prune) || (writes && !parseForEntry(controller).readOnly);
}

export function isStatic(entry: KindEntry): entry is StaticKindEntry {
  return entry.kind !== 'dynamic';
}

export function namesKind(entry: KindEntry, kind: Resource): boolean {
  return isStatic(entry) && sameKind(entry.kind, kind);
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

/** The namespace of each watch that the entry needs. `undefined` is a watch across all. */
export function watchedNamespaces(
  entry: KindEntry,
  kind: Resource,
): readonly (string | undefined)[] {
  return entry.namespaces && kind.scope === 'Namespaced'
    ? [...new Set(entry.namespaces)]
    : [undefined];
}

/** The watch that serves a read in a namespace. */
export function informerSpecOf(
  entry: KindEntry,
  kind: Resource,
  namespace: string | undefined,
): InformerSpec {
  const { labels, fields, transform, cache } = entry;
  // The user's functions may look at any field, so a Secret's metadata is not enough for them.
  const needsBodies = transform !== undefined || entry.indexes.size > 0 || entry.hasWakeFunction;
  return {
    kind,
    namespace: entry.namespaces && kind.scope === 'Namespaced' ? namespace : undefined,
    labels,
    fields,
    transform,
    metadataOnly: cache ? cache === 'metadata' : isSecret(kind) && !needsBodies,
  };
}

function filterOf(wakeOn: WakeOn<KubernetesObject> | undefined): KindEntry['shouldWake'] {
  if (wakeOn === undefined) return () => true;
  return ({ before, after }, report) => {
    if (!before || !after) return true;
    if (before.metadata.deletionTimestamp !== after.metadata.deletionTimestamp) return true;
    if (typeof wakeOn !== 'function') {
      return [wakeOn].flat().some((aspect) => differs(aspect, before, after));
    }
    try {
      return wakeOn(before, after);
    } catch (cause) {
      report({ name: 'wakeOn', callback: wakeOn, objects: [before, after], cause });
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
