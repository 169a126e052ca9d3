import { field, jsonEqual } from '../../../objects/json.js';
import { formatGroupKind, formatPlural, parseApiVersion } from '../../../objects/resource.js';
import { emptyInRequest, type Doc } from '../model/document.js';
import type { DecodeOptions, Format, Kind, Subresource } from '../model/kind.js';
import { builtInShape } from '../schema/built-in.js';
import { decodeValue } from '../schema/decode.js';
import { resourceTable } from '../schema/tables.generated.js';
import { builtInRules } from './rules.js';

const allVerbs = [
  'create',
  'delete',
  'deletecollection',
  'get',
  'list',
  'patch',
  'update',
  'watch',
];
const replicas = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };

export function builtInFormat(apiVersion: string, kind: string, type: string): Format {
  return {
    apiVersion,
    kind,
    get shape() {
      return builtInShape(type);
    },
    decode(value: Record<string, unknown>, { unknown }: DecodeOptions = {}) {
      const decoded = decodeValue(builtInShape(type), value, '', {
        unknown,
        defaults: true,
      }) as Doc;
      // An empty list is how a client clears the entries.
      const entries = field(value.metadata, 'managedFields');
      if (Array.isArray(entries)) decoded.metadata.managedFields ??= [];
      const empty = Object.keys(value).filter(
        (name) => builtInShape(type).fields?.has(name) && jsonEqual(value[name], {}),
      );
      if (empty.length > 0) decoded[emptyInRequest] = empty;
      return Object.assign({ kind, apiVersion }, decoded, { kind, apiVersion });
    },
  };
}

const split = (text = ''): string[] => (text ? text.split(',') : []);

function parseSubresource(text: string): Subresource {
  const [name = '', group, version, kind = '', verbs] = text.split(':');
  return {
    name,
    group: group || undefined,
    version: version || undefined,
    kind,
    verbs: split(verbs),
  };
}

function parseKind(row: string): Kind {
  const [apiVersion = '', kind = '', plural = '', singular = '', scope, type = '', ...rest] =
    row.split('|');
  const [verbs, shortNames, categories, ...subresources] = rest;
  const { group, version } = parseApiVersion(apiVersion);
  const isEvent = kind === 'Event';
  return Object.assign(builtInFormat(apiVersion, kind, type), {
    group,
    version,
    plural,
    singular,
    listKind: `${kind}List`,
    namespaced: scope === 'Namespaced',
    verbs: verbs === '*' ? allVerbs : split(verbs),
    shortNames: split(shortNames),
    categories: split(categories),
    subresources: subresources.map(parseSubresource),
    collection: isEvent ? plural : formatPlural({ group, plural }),
    storageVersion: isEvent ? 'v1' : group === 'autoscaling' ? 'autoscaling/v2' : apiVersion,
    rules: builtInRules[formatGroupKind({ group, kind })] ?? {},
    scale: subresources.some((text) => text.startsWith('scale:')) ? replicas : undefined,
  });
}

/** In the order of discovery. All clusters share them. */
export const builtInKinds: readonly Kind[] = resourceTable.map(parseKind);
