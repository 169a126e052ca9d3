// Turns a server's discovery and OpenAPI documents into the tables of the in-memory server.
// The notation is read by src/testing/fake/schema/built-in.ts.
import { observeEncoding } from './encoding.js';

const aggregated = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const allVerbs = 'create,delete,deletecollection,get,list,patch,update,watch';
const leaves = {
  'api.resource.Quantity': 'quantity',
  'util.intstr.IntOrString': 'int-or-string',
  'meta.v1.Time': 'time',
  'meta.v1.MicroTime': 'micro-time',
  'meta.v1.FieldsV1': 'any',
  'pkg.runtime.RawExtension': 'any',
  'apiextensions.v1.JSONSchemaProps': 'any',
};

const shortName = (name) => name.split('.').slice(-3).join('.').replace(/^.*\//, '');

export async function readTables(client) {
  const version = await client.request('/version');
  const schemas = {};
  const resources = [];
  for (const root of ['/api', '/apis']) {
    const { items } = await client.request(root, { headers: { accept: aggregated } });
    for (const { metadata, versions } of items) {
      for (const { version, resources: served } of versions) {
        const group = metadata.name ?? '';
        const path = group ? `/apis/${group}/${version}` : `/api/${version}`;
        const { components } = await client.request(`/openapi/v3${path}`);
        for (const [name, schema] of Object.entries(components.schemas)) {
          schemas[shortName(name)] = schema;
        }
        resources.push(...served.map((entry) => describe(entry, group, version, path, schemas)));
      }
    }
  }
  const types = {};
  for (const { type } of resources) collect(type, schemas, types);
  const stored = resources.filter(({ verbs }) => verbs.includes('watch'));
  await observeEncoding(client, stored, types);
  // A Scale is never created, so its encoding cannot be observed.
  collect('autoscaling.v1.Scale', schemas, types);
  types['autoscaling.v1.ScaleSpec'].fields.replicas.marks.add('omit');
  return {
    version: version.gitVersion,
    resources: resources.map(formatResource),
    types: Object.fromEntries(
      Object.keys(types)
        .sort()
        .map((name) => [name, formatType(types[name])]),
    ),
  };
}

function describe(entry, group, version, path, schemas) {
  const { kind } = entry.responseKind;
  const type = Object.keys(schemas).find((name) =>
    schemas[name]['x-kubernetes-group-version-kind']?.some(
      (names) => names.group === group && names.version === version && names.kind === kind,
    ),
  );
  return { ...entry, apiVersion: group ? `${group}/${version}` : version, kind, path, type };
}

function formatResource(entry) {
  const verbs = entry.verbs.join();
  const subresources = (entry.subresources ?? []).map(({ subresource, responseKind, verbs }) => {
    const { group, version, kind } = responseKind;
    return [subresource, group, version, kind, verbs.join()].join(':');
  });
  return [
    entry.apiVersion,
    entry.kind,
    entry.resource,
    entry.singularResource,
    entry.scope,
    entry.type,
    verbs === allVerbs ? '*' : verbs,
    entry.shortNames?.join() ?? '',
    entry.categories?.join() ?? '',
    ...subresources,
  ].join('|');
}

function collect(name, schemas, types) {
  if (types[name] || !schemas[name]) return;
  const schema = schemas[name];
  types[name] = { atomic: schema['x-kubernetes-map-type'] === 'atomic', fields: {} };
  for (const [fieldName, property] of Object.entries(schema.properties ?? {})) {
    const type = typeOf(property);
    types[name].fields[fieldName] = { type, marks: marksOf(property), default: property.default };
    collect(type.replace(/^(\[]|\{})+/, ''), schemas, types);
  }
}

function typeOf(schema) {
  const reference = (schema.allOf?.[0] ?? schema).$ref;
  if (reference) return leaves[shortName(reference)] ?? shortName(reference);
  if (schema.type === 'array') return `[]${typeOf(schema.items)}`;
  if (schema.type === 'object') return `{}${typeOf(schema.additionalProperties)}`;
  return ['byte', 'int32', 'int64'].includes(schema.format) ? schema.format : schema.type;
}

function marksOf(schema) {
  const extension = (name) => schema[`x-kubernetes-${name}`];
  const strategy = extension('patch-strategy') ?? '';
  const mergeKey = extension('patch-merge-key');
  const keys = extension('list-map-keys')?.join();
  const unmarked = !extension('list-type') && strategy.includes('merge');
  return new Set(
    [
      (extension('list-type') === 'set' || (unmarked && !mergeKey)) && 'set',
      (keys || (unmarked && mergeKey)) && `keys=${keys ?? mergeKey}`,
      extension('map-type'),
      strategy.includes('merge') && `merge=${mergeKey ?? ''}`,
      strategy.includes('retainKeys') && 'retain',
      strategy.includes('replace') && 'replace',
      schema.default && typeof schema.default === 'string' && `default=${schema.default}`,
    ].filter(Boolean),
  );
}

function formatType({ atomic, fields }) {
  const parts = Object.entries(fields).map(([name, field]) => {
    const zero = ['""', '0', 'false', '{}'].includes(JSON.stringify(field.default));
    const always = zero && !field.marks.has('omit');
    return [name, field.type, ...field.marks, ...(always ? ['always'] : [])].join(' ');
  });
  return (atomic ? '!' : '') + parts.join(';');
}
