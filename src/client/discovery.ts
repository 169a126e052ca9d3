import { deepFreeze } from '../objects/json.js';
import { apiVersionOf, formatGroupKind } from '../objects/resource.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { Channel } from './channel.js';
import { ApiError, isNotFound } from './errors.js';
import type { DiscoveredResource, KindQuery } from './types.js';

const aggregated =
  'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json';

interface GroupVersion {
  readonly group: string;
  readonly version: string;
  /** Absent where the server lists them in a request of their own. */
  readonly resources?: readonly DiscoveredResource[];
  /** Why `resources` may be incomplete. */
  readonly failure?: string;
}

interface Index {
  readonly etag: string | undefined;
  /** A group's preferred version comes first. */
  readonly versions: readonly GroupVersion[];
}

/** What a server serves. Each question asks it again, which an unchanged ETag makes cheap. */
export class Discovery {
  readonly #indexes = new Map<string, Index>();

  kind(
    channel: Channel,
    query: KindQuery,
    signal?: AbortSignal,
  ): Promise<DiscoveredResource | undefined> {
    return this.lookups(channel, signal)(query);
  }

  /** A function that answers several queries from one discovery request. */
  lookups(
    channel: Channel,
    signal?: AbortSignal,
  ): (query: KindQuery) => Promise<DiscoveredResource | undefined> {
    const roots: Record<string, Promise<readonly GroupVersion[]>> = {};
    return async (query) => {
      const root = query.group ? '/apis' : '/api';
      const listed = await (roots[root] ??= this.#versions(channel, root, signal));
      return this.#find(channel, listed, query, signal);
    };
  }

  async #find(
    channel: Channel,
    listed: readonly GroupVersion[],
    query: KindQuery,
    signal: AbortSignal | undefined,
  ): Promise<DiscoveredResource | undefined> {
    let failure: string | undefined;
    for (const candidate of listed) {
      if (candidate.group !== (query.group ?? '')) continue;
      if (query.version && candidate.version !== query.version) continue;
      const version = await withResources(channel, candidate, signal);
      const found = storedFirst(version.resources ?? []).find(({ kind }) => kind === query.kind);
      if (found) return found;
      failure ??= version.failure;
    }
    if (failure === undefined) return undefined;
    throw new ApiError(
      `cannot tell whether ${formatGroupKind(query)} is installed in ${channel.label}: ${failure}`,
      { code: 503, reason: 'ServiceUnavailable' },
    );
  }

  async kinds(channel: Channel, signal?: AbortSignal): Promise<DiscoveredResource[]> {
    const roots = ['/api', '/apis'].map((root) => this.#versions(channel, root, signal));
    const listed = (await Promise.all(roots)).flat();
    const versions = await Promise.all(listed.map((it) => withResources(channel, it, signal)));
    const preferred = new Map<string, DiscoveredResource>();
    for (const resource of versions.flatMap(({ resources = [] }) => storedFirst(resources))) {
      const name = formatGroupKind(resource);
      if (!preferred.has(name)) preferred.set(name, resource);
    }
    return [...preferred.values()];
  }

  async #versions(
    channel: Channel,
    path: string,
    signal: AbortSignal | undefined,
  ): Promise<readonly GroupVersion[]> {
    const known = this.#indexes.get(path);
    const headers = { accept: aggregated, ...(known?.etag ? { 'if-none-match': known.etag } : {}) };
    const reply = await channel.send({ method: 'GET', path, headers, action: get, signal });
    if (reply.status === 304 && known) return known.versions;
    const versions = versionsIn(reply.body as IndexDocument);
    if (!versions) {
      throw new KubeloopError(
        `${channel.label} does not answer ${path} as a Kubernetes API server does; check the address`,
      );
    }
    this.#indexes.set(path, { etag: reply.etag, versions });
    return versions;
  }
}

/** Two resources can have one kind, as OpenShift's `templates` and its create-only `processedtemplates` do. */
function storedFirst(resources: readonly DiscoveredResource[]): DiscoveredResource[] {
  const isStored = ({ verbs }: DiscoveredResource): boolean => verbs.includes('list');
  return resources.toSorted((a, b) => Number(isStored(b)) - Number(isStored(a)));
}

const get = { verb: 'get' };

interface IndexDocument {
  readonly kind?: string;
  readonly items?: readonly AggregatedGroup[];
  readonly versions?: readonly string[];
  readonly groups?: readonly {
    name: string;
    versions: readonly { version: string }[];
    preferredVersion?: { version: string };
  }[];
}

interface AggregatedGroup {
  readonly metadata?: { name?: string };
  readonly versions?: readonly {
    version: string;
    freshness?: string;
    resources?: readonly {
      resource: string;
      responseKind?: { kind: string } | null;
      scope: string;
      singularResource?: string;
      shortNames?: string[];
      verbs?: string[];
      subresources?: readonly { subresource: string }[];
    }[];
  }[];
}

interface ResourceList {
  readonly resources?: readonly {
    name: string;
    kind: string;
    namespaced: boolean;
    singularName?: string;
    shortNames?: string[];
    verbs?: string[];
  }[];
}

function versionsIn(document: IndexDocument): GroupVersion[] | undefined {
  if (document.kind === 'APIGroupDiscoveryList') {
    return (document.items ?? []).flatMap(aggregatedVersions);
  }
  if (document.kind === 'APIVersions') {
    return (document.versions ?? []).map((version) => ({ group: '', version }));
  }
  if (document.kind !== 'APIGroupList') return undefined;
  return (document.groups ?? []).flatMap(({ name, versions, preferredVersion }) => {
    const ordered = [...(preferredVersion ? [preferredVersion] : []), ...versions];
    const names = new Set(ordered.map(({ version }) => version));
    return [...names].map((version) => ({ group: name, version }));
  });
}

function aggregatedVersions({ metadata, versions = [] }: AggregatedGroup): GroupVersion[] {
  const group = metadata?.name ?? '';
  return versions.map(({ version, freshness, resources }) => ({
    group,
    version,
    failure:
      freshness === 'Stale'
        ? `the API ${apiVersionOf({ group, version })} is down; check its APIService`
        : undefined,
    resources: (resources ?? []).flatMap((it) =>
      it.responseKind?.kind
        ? describe(
            { group, version, kind: it.responseKind.kind, plural: it.resource },
            { ...it, namespaced: it.scope === 'Namespaced', singular: it.singularResource },
            (it.subresources ?? []).map(({ subresource }) => subresource),
          )
        : [],
    ),
  }));
}

async function withResources(
  channel: Channel,
  listed: GroupVersion,
  signal: AbortSignal | undefined,
): Promise<GroupVersion> {
  if (listed.resources) return listed;
  const { group, version } = listed;
  const path = `${group ? '/apis' : '/api'}/${apiVersionOf(listed)}`;
  try {
    const { body } = await channel.send({ method: 'GET', path, action: get, signal });
    const all = (body as ResourceList).resources ?? [];
    const resources = all
      .filter(({ name }) => !name.includes('/'))
      .map((it) =>
        describe(
          { group, version, kind: it.kind, plural: it.name },
          { ...it, singular: it.singularName },
          all.flatMap(({ name }) => (name.startsWith(`${it.name}/`) ? name.split('/')[1]! : [])),
        ),
      );
    return { ...listed, resources };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { ...listed, resources: [], failure: isNotFound(error) ? undefined : messageOf(error) };
  }
}

function describe(
  names: Pick<DiscoveredResource, 'group' | 'version' | 'kind' | 'plural'>,
  facts: { namespaced: boolean; singular?: string; shortNames?: string[]; verbs?: string[] },
  subresources: string[],
): DiscoveredResource {
  return deepFreeze({
    ...names,
    apiVersion: apiVersionOf(names),
    scope: facts.namespaced ? 'Namespaced' : 'Cluster',
    singular: facts.singular || names.kind.toLowerCase(),
    shortNames: facts.shortNames ?? [],
    verbs: facts.verbs ?? [],
    subresources,
  });
}
