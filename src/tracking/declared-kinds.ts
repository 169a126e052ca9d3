import type { InformerHandle } from '../cache/cache.js';
import { watchId } from '../cache/feed.js';
import type { Informer, InformerSpec } from '../cache/informer.js';
import { checkedKind } from '../client/paths.js';
import type { Cluster } from '../cluster/cluster.js';
import {
  coversCluster,
  coversNamespace,
  informerSpecOf,
  isStatic,
  namesKind,
  watchedNamespaces,
  type KindEntry,
  type StaticKindEntry,
} from '../definition/kind-entry.js';
import { formatFields, type FieldRequirement } from '../objects/field-selectors.js';
import type { Resource } from '../objects/resource.js';
import { formatLabels, impliesLabels, type LabelRequirement } from '../objects/selectors.js';
import { KubeloopError } from '../support/errors.js';

/** One watch that an entry needs. An entry with several namespaces has one for each. */
export interface WatchSource {
  readonly entry: KindEntry;
  readonly spec: InformerSpec;
  /** The same for sources that share a watch. */
  readonly watch: string;
  /**
   * Unique within one `DeclaredKinds`. That of a named kind is short, since the id of every
   * subscription includes it.
   */
  readonly id: string;
}

export interface Need {
  readonly kind: Resource;
  readonly namespace: string | undefined;
  /** For a list: its selectors. */
  readonly selection?: {
    readonly labels: readonly LabelRequirement[];
    readonly fields: readonly FieldRequirement[];
  };
  readonly write?: boolean;
  /** An entry that lists it may write to it, even if it is `readOnly`. */
  readonly subresource?: string;
  readonly mustBeListed?: boolean;
}

/** One thing that an entry for the kind must allow. */
interface Rule {
  fits(entry: KindEntry, need: Need, cluster: Cluster): boolean;
  problem(entry: KindEntry, need: Need, cluster: Cluster): string;
}

const rules: readonly Rule[] = [
  {
    fits: (entry, _need, { role }) => coversCluster(entry, role !== 'member'),
    problem: (_usage, { kind }, { channel, role }) =>
      `uses ${kind.kind} in ${channel.label}, where it has not declared it; add {kind: ${kind.kind}, clusters: '${role === 'member' ? 'members' : 'hub'}'} to uses`,
  },
  {
    fits: (entry, { kind, namespace }) => coversNamespace(entry, kind, namespace),
    problem: ({ namespaces = [], isNarrowed }, { kind, namespace }) =>
      `uses ${kind.kind} in ${namespace ? `namespace ${namespace}` : 'all namespaces'}, but ${isNarrowed ? 'watches' : 'has declared it'} only ${isNarrowed ? 'in' : 'for'} ${namespaces.join(', ')}; name one of those, or change ${isNarrowed ? '--watch-namespace' : 'namespaces in uses'}`,
  },
  {
    fits: (entry, { subresource, mustBeListed }) =>
      !mustBeListed || !isStatic(entry) || entry.subresources.includes(subresource!),
    problem: (_entry, need) => lackingSubresource(need),
  },
  {
    fits: ({ readOnly, subresources }, { write, subresource = '' }) =>
      !(write && readOnly) || subresources.includes(subresource),
    problem: (_usage, { kind }) =>
      `writes ${kind.kind}, which it has declared as readOnly; put it in uses without readOnly or transform`,
  },
  {
    fits: ({ labels, fields }, { selection }) =>
      !selection ||
      (impliesLabels(selection.labels, labels) && includesFields(selection.fields, fields)),
    problem: ({ labels, fields }, { kind }) =>
      `lists ${kind.kind}, of which it watches only "${[formatLabels(labels), formatFields(fields)].filter(Boolean).join(',')}"; include that in the list's selectors`,
  },
];

/** The kinds that a controller has declared, and the watches that it keeps open for them. */
export class DeclaredKinds {
  readonly entries: readonly KindEntry[];
  readonly isDynamic: boolean;
  readonly #owner: string;
  readonly #pinning: boolean;
  readonly #sources = new Map<string, WatchSource>();
  /** By descriptor, so that nothing is kept for a dynamic kind that is no longer read. */
  readonly #dynamicSources = new WeakMap<Resource, Map<string, WatchSource>>();
  /** Spares most calls the making of an id. */
  readonly #lastUsed = new Map<
    KindEntry,
    { kind: Resource; scope?: string; source: WatchSource }
  >();
  readonly #pins = new Map<Cluster, Map<WatchSource, InformerHandle>>();

  /**
   * With `pins`, the watch of a named kind stays open after its last reader. That of a dynamic kind
   * never does.
   */
  constructor(owner: string, entries: readonly KindEntry[], { pins }: { pins: boolean }) {
    this.entries = entries;
    this.isDynamic = !entries.every(isStatic);
    this.#owner = owner;
    this.#pinning = pins;
  }

  /** The first entry that allows the call. Throws what to change where none does. */
  resolve(cluster: Cluster, need: Need): WatchSource {
    const kind = checkedKind(need.kind);
    const fits = (entry: KindEntry): boolean => rules.every((it) => it.fits(entry, need, cluster));
    const entry =
      this.entries.find((it) => namesKind(it, kind) && fits(it)) ??
      this.entries.find((it) => !isStatic(it) && fits(it));
    if (entry) return this.sourceOf(entry, kind, need.namespace);
    throw new KubeloopError(`${this.#owner} ${problemOf(this.entries, need, cluster)}`);
  }

  sourceOf(entry: KindEntry, kind: Resource, namespace: string | undefined): WatchSource {
    const scope = entry.namespaces ? namespace : '';
    const last = this.#lastUsed.get(entry);
    if (last?.kind === kind && last.scope === scope) return last.source;
    const id = `${this.entries.indexOf(entry)} ${kind.apiVersion} ${kind.plural} ${kind.scope} ${scope}`;
    const sources = isStatic(entry) ? this.#sources : this.#dynamicSourcesOf(kind);
    let source = sources.get(id);
    if (!source) {
      const spec = informerSpecOf(entry, kind, namespace);
      source = { entry, spec, watch: watchId(spec), id: isStatic(entry) ? `${sources.size}` : id };
      sources.set(id, source);
    }
    this.#lastUsed.set(entry, { kind, scope, source });
    return source;
  }

  sourcesOf(entry: StaticKindEntry): WatchSource[] {
    return watchedNamespaces(entry, entry.kind).map((it) => this.sourceOf(entry, entry.kind, it));
  }

  /** Opens or shares the source's watch for one reader, until the handle is released. */
  acquire(cluster: Cluster, source: WatchSource): InformerHandle {
    const { entry, spec, watch } = source;
    if (this.#pinning && isStatic(entry) && entry.kind.version === spec.kind.version)
      this.pin(cluster, source);
    return cluster.cache.acquire(spec, { id: watch });
  }

  /**
   * Keeps the source's watch open until `unpin`. If it is not `needed`, a missing CRD is no error
   * until the kind is read.
   */
  pin(cluster: Cluster, source: WatchSource, needed = true): InformerHandle {
    const pins = this.#pins.get(cluster) ?? new Map<WatchSource, InformerHandle>();
    const handle =
      pins.get(source) ?? cluster.cache.acquire(source.spec, { id: source.watch, needed });
    this.#pins.set(cluster, pins.set(source, handle));
    return handle;
  }

  pinned(cluster: Cluster): Informer[] {
    return [...(this.#pins.get(cluster)?.values() ?? [])].map(({ informer }) => informer);
  }

  /** Releases the pinned watches of one cluster, or of all. */
  unpin(cluster?: Cluster): void {
    for (const pinned of cluster ? [cluster] : this.#pins.keys()) {
      for (const handle of this.#pins.get(pinned)?.values() ?? []) handle.release();
      this.#pins.delete(pinned);
    }
  }

  #dynamicSourcesOf(kind: Resource): Map<string, WatchSource> {
    if (!this.#dynamicSources.has(kind)) this.#dynamicSources.set(kind, new Map());
    return this.#dynamicSources.get(kind)!;
  }
}

/** Why no entry allows the call: the first rule that leaves none. */
function problemOf(entries: readonly KindEntry[], need: Need, cluster: Cluster): string {
  const { kind, write } = need;
  let left = [
    ...entries.filter((it) => namesKind(it, kind)),
    ...entries.filter((it) => !isStatic(it)),
  ];
  for (const rule of rules) {
    const [first] = left;
    left = left.filter((it) => rule.fits(it, need, cluster));
    if (first && left.length === 0) return rule.problem(first, need, cluster);
  }
  if (need.mustBeListed) return lackingSubresource(need);
  return `${write ? 'writes' : 'reads'} ${kind.kind}, which is not in its uses; add it: uses: [${kind.kind}]`;
}

function lackingSubresource({ kind, subresource }: Need): string {
  return `calls ${kind.plural}/${subresource}, which is not in its uses; add it: {kind: ${kind.kind}, subresources: ['${subresource}']}`;
}

function includesFields(
  given: readonly FieldRequirement[],
  needed: readonly FieldRequirement[],
): boolean {
  return needed.every((it) => given.some((other) => formatFields([other]) === formatFields([it])));
}
