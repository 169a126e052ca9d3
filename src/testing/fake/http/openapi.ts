import { stringifyJson, type Fields } from '../../../objects/json.js';
import { shortHash } from '../../../objects/names.js';
import type { Catalog } from '../kinds/catalog.js';
import type { Kind } from '../model/kind.js';
import { builtInShape } from '../schema/built-in.js';
import type { Shape } from '../model/shape.js';
import { objectMeta, type JsonSchema } from '../schema/structural.js';
import { kubernetesVersion } from '../schema/tables.generated.js';
import type { Reply } from './reply.js';
import type { Request } from './request.js';
import { patchTypesOf } from './resources.js';

type Schemas = Record<string, Fields>;

const pathOf = ({ group, apiVersion }: Kind): string => `${group ? 'apis' : 'api'}/${apiVersion}`;

/** The part of OpenAPI that kubectl reads: schemas, and what each kind's PATCH accepts. */
export function serveOpenApi(catalog: Catalog, { path, headers }: Request): Reply | undefined {
  const [, version, ...rest] = path;
  if (version === 'v2') return headers.accept?.includes('protobuf') ? emptyVersion2 : undefined;
  if (version !== 'v3') return undefined;
  if (rest.length === 0) {
    const all = catalog.all();
    const entries = [...new Set(all.map(pathOf))].map((it) => {
      const schemas = all.filter((kind) => pathOf(kind) === it).map(({ custom }) => custom?.schema);
      const hash = shortHash(stringifyJson(schemas), 16);
      return [it, { serverRelativeURL: `/openapi/v3/${it}?hash=${hash}` }];
    });
    const index = stringifyJson({ paths: Object.fromEntries(entries) as Fields });
    return { body: Buffer.from(index), type: 'text/plain; charset=utf-8' };
  }
  const kinds = catalog.all().filter((kind) => pathOf(kind) === rest.join('/'));
  return kinds.length > 0 ? { body: documentOf(kinds) } : undefined;
}

// kubectl checks a `List` against this. With no schemas in it, it leaves the checking to the server.
const emptyVersion2: Reply = {
  body: Buffer.from('\n\x032.0'),
  type: 'application/com.github.proto-openapi.spec.v2.v1.0+protobuf',
};

function documentOf(kinds: readonly Kind[]): Fields {
  const schemas: Schemas = {};
  const paths: Record<string, Fields> = {};
  for (const kind of kinds) {
    const names = { group: kind.group, version: kind.version, kind: kind.kind };
    const name =
      kind.shape.name ?? [...kind.group.split('.').reverse(), kind.version, kind.kind].join('.');
    const schema = kind.custom
      ? customSchema(kind.custom.schema, schemas)
      : structSchema(kind.shape, schemas);
    schemas[name] = { ...schema, 'x-kubernetes-group-version-kind': [names] };
    const content = [...patchTypesOf(!!kind.custom).keys()].map((type) => [type, {}]);
    const home = kind.namespaced ? '/namespaces/{namespace}' : '';
    paths[`/${pathOf(kind)}${home}/${kind.plural}/{name}`] = {
      patch: {
        parameters: ['dryRun', 'fieldManager', 'fieldValidation', 'force'].map((name) => ({
          name,
          in: 'query',
        })),
        requestBody: { content: Object.fromEntries(content) as Fields },
        responses: { 200: { description: 'OK' } },
        'x-kubernetes-action': 'patch',
        'x-kubernetes-group-version-kind': names,
      },
    };
  }
  const info = { title: 'Kubernetes', version: kubernetesVersion };
  return { openapi: '3.0.0', info, paths, components: { schemas } };
}

function customSchema(schema: JsonSchema, schemas: Schemas): Fields {
  const common = {
    apiVersion: { type: 'string' },
    kind: { type: 'string' },
    metadata: schemaOf(objectMeta(), schemas),
  };
  return { ...schema, properties: { ...schema.properties, ...common } };
}

function structSchema({ fields }: Shape, schemas: Schemas): Fields {
  const properties = [...fields!].map(([name, part]) => {
    const strategies = [part.mergeKey !== undefined && 'merge', part.patchStrategy].filter(Boolean);
    const schema = {
      ...schemaOf(part, schemas),
      'x-kubernetes-patch-strategy': strategies.join() || undefined,
      'x-kubernetes-patch-merge-key': part.mergeKey || undefined,
    };
    return [name, schema];
  });
  return { type: 'object', properties: Object.fromEntries(properties) as Fields };
}

function schemaOf(shape: Shape, schemas: Schemas): Fields {
  const { type, name } = shape;
  if (name) {
    schemas[name] ??= structSchema(builtInShape(name), schemas);
    return { allOf: [{ $ref: `#/components/schemas/${name}` }] };
  }
  switch (type) {
    case 'array':
      return { type, items: schemaOf(shape.items!, schemas) };
    case 'object':
      return { type, additionalProperties: schemaOf(shape.values!, schemas) };
    case 'any':
      return { type: 'object' };
    case 'int32':
    case 'int64':
      return { type: 'integer', format: type };
    case 'string':
    case 'boolean':
    case 'number':
      return { type };
    default:
      return { type: 'string', format: type.endsWith('time') ? 'date-time' : type };
  }
}
