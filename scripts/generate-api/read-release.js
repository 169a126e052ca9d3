// Describes one release of Kubernetes: its kinds, from the discovery documents in its repository,
// and their types, from Go source. Only that tells both a field's number and its JSON form.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { goSourceIn, nameOf } from './go-source.js';

const meta = 'k8s.io/apimachinery/pkg/apis/meta/v1';

/** Types with a JSON form of their own, which the decoder knows by name, and their TypeScript. */
const anyObject = 'Readonly<Record<string, unknown>>';
export const ownJsonForms = new Map([
  ['Quantity', 'string'],
  ['IntOrString', 'number | string'],
  ['RawExtension', anyObject],
  ['Time', 'string'],
  ['MicroTime', 'string'],
  ['FieldsV1', anyObject],
  ['ExtraValue', 'readonly string[]'],
  ['JSON', 'unknown'],
  ['JSONSchemaPropsOrArray', 'JSONSchemaProps | readonly JSONSchemaProps[]'],
  ['JSONSchemaPropsOrBool', 'JSONSchemaProps | boolean'],
  ['JSONSchemaPropsOrStringArray', 'JSONSchemaProps | readonly string[]'],
]);

const scalars = new Map(
  Object.entries({
    string: 'string',
    bool: 'bool',
    int32: 'int',
    int64: 'int',
    float64: 'float64',
    '[]byte': 'bytes',
  }),
);
/** Enumerations in Go that a server's OpenAPI documents give as plain strings. */
const anyString = new Set(
  ['ScopeType', 'ReinvocationPolicyType'].map((name) => `admissionregistration.v1.${name}`),
);
const sharedTypes = ['APIResourceList', 'DeleteOptions', 'Status', 'WatchEvent'];

/**
 * Gives `kinds`, and `structs`: the fields of each struct by an id such as `core.v1.Pod`, in JSON's order. A field's
 * `type` has the `containers` (`[]` or `{}`) around its `item`, which is a scalar, one of
 * `ownJsonForms` or a struct's id, and perhaps the `values` of an enumeration. An inlined field has no
 * name, and `named` has the ids of the structs that are not only ever inlined.
 */
export function readRelease(folderOf, earlierKinds = []) {
  const go = goSourceIn(folderOf);
  const structs = new Map();

  function typeOf(text) {
    if (scalars.has(text))
      return { containers: [], item: scalars.get(text), isWide: text === 'int64' };
    const [, prefix, rest] = /^(\*|\[]|map\[.*?])(.+)$/.exec(text) ?? [];
    if (prefix === '*') return typeOf(rest);
    if (prefix) {
      const inner = typeOf(rest);
      return { ...inner, containers: [prefix === '[]' ? '[]' : '{}', ...inner.containers] };
    }
    if (ownJsonForms.has(nameOf(text))) return { containers: [], item: nameOf(text) };
    const { fields, underlying, isAlias, markers, hasOwnJson } = go.type(text);
    if (hasOwnJson) throw new Error(`${text} has a JSON form of its own; teach it to the decoder`);
    const id = shortId(text);
    if (underlying) {
      const type = typeOf(underlying);
      if (isAlias) return type;
      const isStruct = type.containers.length === 0 && structs.has(type.item);
      if (isStruct) structs.set(id, structs.get(type.item));
      const isEnum = markers.some((it) => /^enum$|\bk8s:enum$/.test(it)) && !anyString.has(id);
      return { ...type, ...(isStruct && { item: id }), ...(isEnum && { values: go.values(text) }) };
    }
    if (!structs.has(id)) {
      // Set first, as a type may hold itself.
      structs.set(id, []);
      structs.set(
        id,
        fields.map((field) => fieldOf(text, field)),
      );
    }
    return { containers: [], item: id, markers };
  }

  function fieldOf(owner, { isEmbedded, type: text, json, options, number, markers }) {
    // An object's type is not in its message: it travels in the envelope.
    const isTypeMeta = text === `${meta}.TypeMeta`;
    if (json === '-' || !(json || isEmbedded) || !(number || isTypeMeta))
      throw new Error(`${owner}: the field of type ${text} is not in both JSON and protobuf`);
    const type = typeOf(text);
    const [omitsEmpty, omitsZero] = ['omitempty', 'omitzero'].map((it) => options.includes(it));
    if (omitsZero && text !== `${meta}.Time`)
      throw new Error(`${owner}.${json}: omitzero is understood for times only`);
    const isPointer = text.startsWith('*');
    const isNullable = isPointer || type.containers.length > 0 || type.item === 'bytes';
    const isStruct = !isNullable && ![...scalars.values()].includes(type.item);
    return {
      name: json,
      number: isTypeMeta ? undefined : number,
      type,
      markers,
      isRequired: markers.includes('required') || !(omitsEmpty || markers.includes('optional')),
      // `?` is left out of JSON when zero, and `!` is null when absent.
      mark:
        omitsZero || (omitsEmpty && !isPointer && !isStruct)
          ? '?'
          : !omitsEmpty && isNullable
            ? '!'
            : '',
      isNeverOmitted: !omitsZero && (isStruct || !omitsEmpty),
    };
  }

  const { kinds, bodies } = readDiscovery(join(folderOf('k8s.io/kubernetes'), 'api/discovery'));
  // A release can still serve the kinds that it has dropped, when it emulates an earlier one.
  const dropped = earlierKinds.map(idOf).filter((id) => go.has(id));
  const roots = [...bodies, ...dropped, ...sharedTypes.map((name) => `${meta}.${name}`)];
  const named = new Set(roots.map((id) => typeOf(id).item));
  for (const { name, type } of [...structs.values()].flat())
    if (name && structs.has(type.item)) named.add(type.item);
  typeOf(`${meta}.PartialObjectMetadata`);
  return { kinds, structs, named };
}

/** The served kinds, and the ids of all that is sent to them or to their subresources. */
function readDiscovery(folder) {
  const [kinds, bodies] = [[], []];
  for (const file of readdirSync(folder).filter((it) => /__v\d\w*\.json$/.test(it))) {
    const { groupVersion, resources } = JSON.parse(readFileSync(join(folder, file), 'utf8'));
    const [version, group = ''] = groupVersion.split('/').reverse();
    for (const { name, kind, namespaced, ...other } of resources) {
      const id = idOf({ group, version, kind, ...other });
      // Such as PodExecOptions, which is a query.
      if (!kind.endsWith('Options')) bodies.push(id);
      if (name.includes('/')) continue;
      const subresources = resources
        .filter((it) => it.name.startsWith(`${name}/`))
        .map((it) => it.name.slice(name.length + 1));
      const scope = namespaced ? 'Namespaced' : 'Cluster';
      kinds.push({ id: shortId(id), group, version, kind, plural: name, scope, subresources });
    }
  }
  return { kinds, bodies };
}

const packages = {
  '': 'k8s.io/api/core',
  'apiextensions.k8s.io': 'k8s.io/apiextensions-apiserver/pkg/apis/apiextensions',
  'apiregistration.k8s.io': 'k8s.io/kube-aggregator/pkg/apis/apiregistration',
  'internal.apiserver.k8s.io': 'k8s.io/api/apiserverinternal',
};

function idOf({ group, version, kind }) {
  return `${packages[group] ?? `k8s.io/api/${group.split('.')[0]}`}/${version}.${kind}`;
}

/** It stays the same when a package moves to another module. */
function shortId(id) {
  return id.split('/').slice(-2).join('.');
}
