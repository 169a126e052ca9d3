import type { Fields } from '../../../objects/json.js';
import { shortHash } from '../../../objects/names.js';
import { apiVersionOf } from '../../../objects/resource.js';
import type { Catalog } from '../kinds/catalog.js';
import { compareText } from '../model/document.js';
import type { Kind } from '../model/kind.js';
import { kubernetesVersion } from '../schema/tables.generated.js';
import type { Reply } from './reply.js';
import { acceptedJson } from './representation.js';
import type { Request } from './request.js';

type Versions = Map<string, Kind[]>;

export function versionInfo(): Fields {
  const [major, minor] = kubernetesVersion.slice(1).split('.');
  return { major, minor, gitVersion: kubernetesVersion, platform: 'kubeloop/in-memory' };
}

function groupsOf(kinds: readonly Kind[]): Map<string, Versions> {
  const groups = new Map<string, Versions>();
  for (const kind of kinds) {
    const versions = groups.get(kind.group) ?? new Map<string, Kind[]>();
    groups.set(
      kind.group,
      versions.set(kind.version, [...(versions.get(kind.version) ?? []), kind]),
    );
  }
  return groups;
}

/** `/api` or `/apis`, aggregated if the request asks for that. */
export function discoverRoot(catalog: Catalog, request: Request): Reply {
  const isCore = request.path[0] === 'api';
  const groups = [...groupsOf(catalog.all())].filter(([group]) => (group === '') === isCore);
  const choice = acceptedJson(request).find(
    ({ as, v }) => !as || (as === 'APIGroupDiscoveryList' && v === 'v2'),
  );
  if (choice?.as) return aggregated(groups, request);
  if (!isCore) return discoverGroups(catalog.all());
  const addresses = [{ clientCIDR: '0.0.0.0/0', serverAddress: request.headers.host }];
  return { body: { kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: addresses } };
}

/** `/apis` in its legacy form. */
export function discoverGroups(kinds: readonly Kind[]): Reply {
  const named = [...groupsOf(kinds)].filter(([name]) => name !== '');
  const groups = named.map(([name, versions]) => describeGroup(name, versions));
  return { body: { kind: 'APIGroupList', apiVersion: 'v1', groups } };
}

export function discoverGroup(catalog: Catalog, group: string): Reply | undefined {
  const versions = groupsOf(catalog.all()).get(group);
  return (
    versions && { body: { kind: 'APIGroup', apiVersion: 'v1', ...describeGroup(group, versions) } }
  );
}

export function discoverVersion(catalog: Catalog, groupVersion: string): Reply | undefined {
  const kinds = catalog.all().filter(({ apiVersion }) => apiVersion === groupVersion);
  if (kinds.length === 0) return undefined;
  const resources = kinds.flatMap((kind) => {
    const { plural, singular, namespaced, verbs } = kind;
    const parts = kind.subresources.map((part) => ({
      ...part,
      name: `${plural}/${part.name}`,
      singularName: '',
      namespaced,
    }));
    return [
      {
        name: plural,
        singularName: singular,
        namespaced,
        kind: kind.kind,
        verbs,
        ...aliasesOf(kind),
      },
      ...parts,
    ];
  });
  const apiVersion = groupVersion === 'v1' ? undefined : 'v1';
  return { body: { kind: 'APIResourceList', apiVersion, groupVersion, resources } };
}

function describeGroup(name: string, versions: Versions): Fields {
  const entries = [...versions.keys()].map((version) => ({
    groupVersion: apiVersionOf({ group: name, version }),
    version,
  }));
  return { name, versions: entries, preferredVersion: entries[0] };
}

function aliasesOf({ shortNames, categories }: Kind): Fields {
  return {
    ...(shortNames.length > 0 && { shortNames }),
    ...(categories.length > 0 && { categories }),
  };
}

function aggregated(groups: [string, Versions][], { headers }: Request): Reply {
  const items = groups.map(([name, versions]) => ({
    metadata: { name: name || undefined },
    versions: [...versions].map(([version, kinds]) => ({
      version,
      resources: kinds.sort((a, b) => compareText(a.plural, b.plural)).map(describeResource),
      freshness: 'Current',
    })),
  }));
  const body = JSON.stringify({
    kind: 'APIGroupDiscoveryList',
    apiVersion: 'apidiscovery.k8s.io/v2',
    metadata: {},
    items,
  });
  const etag = `"${shortHash(body, 32)}"`;
  const type = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
  const unchanged = headers['if-none-match'] === etag;
  return { code: unchanged ? 304 : 200, body: unchanged ? '' : body, type, headers: { etag } };
}

function describeResource(kind: Kind): Fields {
  // The real server names the group and version of custom kinds only.
  const home = kind.custom ? kind : { group: '', version: '' };
  const subresources = kind.subresources.map(
    ({ name, group = home.group, version = home.version, kind, verbs }) => ({
      subresource: name,
      responseKind: { group, version, kind },
      verbs,
    }),
  );
  return {
    resource: kind.plural,
    responseKind: { group: home.group, version: home.version, kind: kind.kind },
    scope: kind.namespaced ? 'Namespaced' : 'Cluster',
    singularResource: kind.singular,
    verbs: kind.verbs,
    ...aliasesOf(kind),
    ...(subresources.length > 0 && { subresources }),
  };
}
