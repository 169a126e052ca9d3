import type { Lease } from '../../cache/cache.js';
import { watchId } from '../../cache/feed.js';
import type { Informer, InformerSpec } from '../../cache/informer.js';
import { checkedKind } from '../../client/paths.js';
import type { Resource } from '../../objects/resource.js';
import {
  formatFields,
  formatLabels,
  impliesLabels,
  type FieldRequirement,
  type LabelRequirement,
} from '../../objects/selectors.js';
import { KubeloopError } from '../../support/errors.js';
import type { Cluster } from '../fleet/cluster.js';
import {
  coversCluster,
  coversNamespace,
  isStatic,
  namesKind,
  specOf,
  watchedNamespaces,
  type StaticUsage,
  type Usage,
} from '../usage.js';

/** A watch that serves one usage. */
export interface Source {
  readonly usage: Usage;
  readonly spec: InformerSpec;
  /** The same for sources that share a watch. */
  readonly watch: string;
  /** Different for each source of a catalog, and short, since every dependency's id has it. */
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
}

/** The kinds that a controller has declared, and the watches that it keeps open for them. */
export class Catalog {
  readonly usages: readonly Usage[];
  readonly isDynamic: boolean;
  readonly #owner: string;
  readonly #pinning: boolean;
  readonly #sources = new Map<string, Source>();
  readonly #pins = new Map<Cluster, Map<Source, Lease>>();

  /** With `pins`, a named kind's watch outlives its readers. */
  constructor(owner: string, usages: readonly Usage[], { pins }: { pins: boolean }) {
    this.usages = usages;
    this.isDynamic = !usages.every(isStatic);
    this.#owner = owner;
    this.#pinning = pins;
  }

  /** The first entry that allows the call. Throws what to change where none does. */
  resolve(cluster: Cluster, need: Need): Source {
    const { kind, namespace, selection, write } = need;
    const isHub = cluster.role !== 'member';
    const named = this.usages.filter((it) => namesKind(it, checkedKind(kind)));
    let fitting = [...named, ...this.usages.filter((it) => !isStatic(it))];
    const narrow = (fits: (usage: Usage) => boolean, problem: (first: Usage) => string): void => {
      const [first] = fitting;
      fitting = fitting.filter(fits);
      if (fitting.length === 0) throw new KubeloopError(`${this.#owner} ${problem(first!)}`);
    };
    narrow(
      () => true,
      () =>
        `${write ? 'writes' : 'reads'} ${kind.kind}, which is not in its uses; add it: uses: [${kind.kind}]`,
    );
    narrow(
      (it) => coversCluster(it, isHub),
      () =>
        `uses ${kind.kind} in ${cluster.channel.label}, where it has not declared it; add {kind: ${kind.kind}, clusters: '${isHub ? 'hub' : 'members'}'} to uses`,
    );
    narrow(
      (it) => coversNamespace(it, kind, namespace),
      ({ namespaces = [] }) =>
        `uses ${kind.kind} in ${namespace ? `namespace ${namespace}` : 'all namespaces'}, but has declared it only for ${namespaces.join(', ')}; name one of those, or change namespaces in uses`,
    );
    if (write) {
      narrow(
        (it) => !it.readOnly,
        () =>
          `writes ${kind.kind}, which it has declared as readOnly; put it in uses without readOnly or transform`,
      );
    }
    if (selection) {
      narrow(
        (it) =>
          impliesLabels(selection.labels, it.labels) && includesFields(selection.fields, it.fields),
        (it) =>
          `lists ${kind.kind}, of which it watches only "${[formatLabels(it.labels), formatFields(it.fields)].filter(Boolean).join(',')}"; include that in the list's selectors`,
      );
    }
    return this.sourceOf(fitting[0]!, kind, namespace);
  }

  sourceOf(usage: Usage, kind: Resource, namespace: string | undefined): Source {
    const scope = usage.namespaces ? namespace : '';
    const id = `${this.usages.indexOf(usage)} ${kind.apiVersion} ${kind.plural} ${kind.scope} ${scope}`;
    let source = this.#sources.get(id);
    if (!source) {
      const spec = specOf(usage, kind, namespace);
      this.#sources.set(
        id,
        (source = { usage, spec, watch: watchId(spec), id: String(this.#sources.size) }),
      );
    }
    return source;
  }

  sourcesOf(usage: StaticUsage): Source[] {
    return watchedNamespaces(usage, usage.kind).map((it) => this.sourceOf(usage, usage.kind, it));
  }

  /** A reader's own hold on the source's watch. */
  acquire(cluster: Cluster, source: Source): Lease {
    const { usage, spec, watch } = source;
    if (this.#pinning && isStatic(usage) && usage.kind.version === spec.kind.version)
      this.pin(cluster, source);
    return cluster.cache.acquire(spec, { id: watch });
  }

  /** Keeps the source's watch open until `unpin`. Unless it is `needed`, its kind may be absent until it is read. */
  pin(cluster: Cluster, source: Source, needed = true): Lease {
    const pins = this.#pins.get(cluster) ?? new Map<Source, Lease>();
    const lease =
      pins.get(source) ?? cluster.cache.acquire(source.spec, { id: source.watch, needed });
    this.#pins.set(cluster, pins.set(source, lease));
    return lease;
  }

  pinned(cluster: Cluster): Informer[] {
    return [...(this.#pins.get(cluster)?.values() ?? [])].map(({ informer }) => informer);
  }

  /** With no cluster: in all of them. */
  unpin(cluster?: Cluster): void {
    for (const pinned of cluster ? [cluster] : this.#pins.keys()) {
      for (const { release } of this.#pins.get(pinned)?.values() ?? []) release();
      this.#pins.delete(pinned);
    }
  }
}

function includesFields(
  given: readonly FieldRequirement[],
  needed: readonly FieldRequirement[],
): boolean {
  return needed.every((it) => given.some((other) => formatFields([other]) === formatFields([it])));
}
