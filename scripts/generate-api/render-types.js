// Turns a description into the modules of src/api: names and types, and none of Kubernetes' prose.
import { nameOf, packageOf } from './go-source.js';
import { ownJsonForms } from './read-release.js';

const scalars = {
  string: 'string',
  bytes: 'string',
  bool: 'boolean',
  int: 'number',
  float64: 'number',
};
const handWritten = ['ManagedFieldsEntry', 'ObjectMeta', 'OwnerReference'];
const objectTypes = '../../objects/types.js';

export const apiVersionOf = ({ group, version }) => (group ? `${group}/${version}` : version);
export const sorted = (names) => [...names].sort((a, b) => (a < b ? -1 : 1));
export const quoted = (value) => JSON.stringify(value);

/** A module is named by the first part of its group, as all Go packages are but one. */
export function moduleOf(id) {
  return packageOf(id).replace('apiserverinternal', 'internal').replace('.', '/');
}

/** The source of each module, by a name such as `apps/v1`. Unformatted. */
export function renderModules(api) {
  return new Map(
    sorted(new Set(api.named.map(moduleOf))).map((name) => {
      const own = api.named.filter((id) => moduleOf(id) === name);
      return [name, renderModule(name, own, api)];
    }),
  );
}

/** For each name of a field that holds quantities, the names of all the fields of the structs that have it. */
export function renderQuantityFields(api) {
  const siblings = new Map();
  for (const fields of api.named.map((id) => fieldsOf(id, api))) {
    for (const { name } of fields.filter(({ type }) => type.item === 'Quantity'))
      siblings.set(name, [...(siblings.get(name) ?? []), ...fields.map((it) => it.name)]);
  }
  const lines = sorted(siblings.keys()).map(
    (name) =>
      `${name}: ${sorted(new Set(siblings.get(name)))
        .map(quoted)
        .join(' | ')};`,
  );
  return `export interface QuantityFields {\n${lines.join('\n')}\n}\n`;
}

function renderModule(name, ids, api) {
  const scope = { ...api, name, imports: new Set(), shared: new Set() };
  const generated = ids.filter((id) => !isHandWritten(id));
  const declarations = generated.map((id) => renderDeclaration(id, scope));
  const head = [];
  if (ids.some((id) => api.kinds.has(id))) {
    head.push(`import { builtInResource } from '../../objects/resource.js';`);
  }
  if (scope.shared.size > 0) {
    head.push(`import type { ${sorted(scope.shared).join(', ')} } from '${objectTypes}';`);
  }
  for (const other of sorted(scope.imports)) {
    head.push(`import type * as ${aliasOf(other)} from '../${other}.js';`);
  }
  if (generated.length < ids.length) {
    head.push(`\nexport type { ${handWritten.join(', ')} } from '${objectTypes}';`);
  }
  return `${[head.join('\n'), ...declarations].join('\n\n')}\n`;
}

function isHandWritten(id) {
  return packageOf(id) === 'meta.v1' && handWritten.includes(nameOf(id));
}

export function aliasOf(module) {
  return module.replace('/v', 'V');
}

/** With those of inlined structs. */
export function fieldsOf(id, scope) {
  return scope.structs
    .get(id)
    .flatMap((field) => (field.name ? field : fieldsOf(field.type.item, scope)));
}

function renderDeclaration(id, scope) {
  const name = nameOf(id);
  const own = fieldsOf(id, scope).sort((a, b) => (a.name < b.name ? -1 : 1));
  if (own.length === 0) return `export type ${name} = Readonly<Record<string, unknown>>;`;
  const served = scope.kinds.get(id);
  const head = served ? renderHead(served, scope) : {};
  const fields = [
    ...Object.entries(head).map(([field, type]) => `readonly ${field}: ${type};`),
    ...own
      .filter((field) => !Object.hasOwn(head, field.name))
      .map(
        ({ name, isRequired, type }) =>
          `readonly ${quoted(name)}${isRequired ? '' : '?'}: ${renderType(type, scope)};`,
      ),
  ];
  const declaration = `export interface ${name} {\n${fields.join('\n')}\n}`;
  if (!served) return declaration;
  const { id: _id, subresources, ...names } = served;
  const args = [names, ...(subresources.length > 0 ? [subresources] : [])].map(quoted);
  return `${declaration}\n\nexport const ${name} = builtInResource<${name}>(${args.join(', ')});`;
}

function renderHead(kind, scope) {
  const metadata = kind.scope === 'Namespaced' ? 'NamespacedMeta' : 'StoredMeta';
  scope.shared.add(metadata);
  return { apiVersion: quoted(apiVersionOf(kind)), kind: quoted(kind.kind), metadata };
}

function renderType({ containers, item, values }, scope) {
  const type = values?.length
    ? values.map(quoted).join(' | ')
    : (scalars[item] ?? ownJsonForms.get(item) ?? renderReference(item, scope));
  return containers.reduceRight(
    (inner, container) =>
      container === '[]' ? `readonly (${inner})[]` : `Readonly<Record<string, ${inner}>>`,
    type,
  );
}

function renderReference(id, scope) {
  if (isHandWritten(id)) {
    scope.shared.add(nameOf(id));
    return nameOf(id);
  }
  const module = moduleOf(id);
  if (module !== scope.name) scope.imports.add(module);
  const name = module === scope.name ? nameOf(id) : `${aliasOf(module)}.${nameOf(id)}`;
  if (!scope.kinds.has(id)) return name;
  scope.shared.add('Embedded');
  return `Embedded<${name}>`;
}
