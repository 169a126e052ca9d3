// Turns a description into `kubeloop/schemas`: names, types and limits, and none of Kubernetes' prose.
import { nameOf } from './go-source.js';
import { aliasOf, fieldsOf, moduleOf, quoted, sorted } from './render-types.js';

/** The types that kinds embed. Those that they hold get schemas too. */
const embedded = Object.entries({
  'apps.v1': 'DaemonSetSpec DeploymentSpec StatefulSetSpec',
  'autoscaling.v2': 'HorizontalPodAutoscalerSpec',
  'batch.v1': 'CronJobSpec',
  'core.v1':
    'LimitRangeSpec ObjectReference PersistentVolumeClaimTemplate PodTemplateSpec ResourceQuotaSpec SecretReference ServiceSpec Taint',
  'meta.v1': 'Condition LabelSelector',
  'networking.v1': 'IngressSpec NetworkPolicySpec',
  'policy.v1': 'PodDisruptionBudgetSpec',
  'rbac.v1': 'PolicyRule RoleRef Subject',
}).flatMap(([group, names]) => names.split(' ').map((name) => `${group}.${name}`));

/** The names in src/schemas/parts.ts, by the type of a field. */
const parts = {
  string: 'text',
  bool: 'flag',
  Quantity: 'Quantity',
  IntOrString: 'IntOrString',
  Time: 'Time',
  'meta.v1.ObjectMeta': 'ObjectMeta',
};

/** The source of the module. Unformatted. */
export function renderSchemas(api, roots = embedded) {
  const ids = new Set(roots);
  for (const id of ids)
    for (const { type } of fieldsOf(id, api))
      if (api.structs.has(type.item) && !parts[type.item]) ids.add(type.item);
  const byName = new Map();
  for (const id of ids) {
    const other = byName.get(nameOf(id));
    if (other) throw new Error(`the schemas of ${id} and ${other} would have one name`);
    byName.set(nameOf(id), id);
  }
  const scope = { ...api, keys: listKeysOf(ids, api), used: new Set(['struct']) };
  const declarations = sorted(byName.keys()).map((it) => renderStruct(byName.get(it), scope));
  const modules = sorted(new Set([...ids].map(moduleOf)));
  return [
    `import { z } from 'zod';`,
    ...modules.map((it) => `import type * as ${aliasOf(it)} from '../api/${it}.js';`),
    `import type { Embedded, WithNumericQuantities as Stored } from '../objects/types.js';`,
    `import { ${sorted(scope.used).join(', ')}, type StructSchema } from './parts.js';\n`,
    ...declarations,
  ].join('\n');
}

/** `struct.field` for each field that is the key of a list. */
function listKeysOf(ids, api) {
  const fields = [...ids].flatMap((id) => fieldsOf(id, api));
  return new Set(
    fields.flatMap(({ type, markers }) =>
      valuesOf(markers, 'listMapKey').map((key) => `${type.item}.${key}`),
    ),
  );
}

/** The values of a marker, however a release spells it. */
function valuesOf(markers, name) {
  const marker = new RegExp(
    String.raw`^(?:k8s:(?:alpha|beta)\(.*?\)=\+)?(?:k8s:|kubebuilder:validation:)?${name}=(.*)$`,
    'i',
  );
  return [...new Set(markers.flatMap((it) => marker.exec(it)?.[1] ?? []))];
}

function renderStruct(id, scope) {
  const name = nameOf(id);
  const own = `${aliasOf(moduleOf(id))}.${name}`;
  const fields = fieldsOf(id, scope)
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .map((field) => `${field.name}: () => ${renderField(id, field, scope)},`);
  return [
    `export type ${name} = Stored<${scope.kinds.has(id) ? `Embedded<${own}>` : own}>;`,
    `export const ${name}: StructSchema<${name}> = struct<${name}>({\n${fields.join('\n')}\n});\n`,
  ].join('\n');
}

function renderField(owner, field, scope) {
  const { name, type, markers, isDemanded } = field;
  const use = (part) => (scope.used.add(part), part);
  const first = (marker) => valuesOf(markers, marker)[0];
  let schema = renderItem(field, use);
  const isAtomic =
    first('mapType') === 'atomic' || valuesOf(type.markers ?? [], 'structType')[0] === 'atomic';
  if (isAtomic && !type.containers.includes('{}')) schema = `${use('atomic')}(${schema})`;
  for (const container of type.containers.toReversed()) {
    const keys = valuesOf(markers, 'listMapKey').map(quoted);
    if (container === '{}') schema = `${use('mapOf')}(${schema})`;
    else if (first('listType') === 'map')
      schema = `${use('keyedList')}(${[schema, ...keys].join()})`;
    else schema = `${use(first('listType') === 'set' ? 'setOf' : 'listOf')}(${schema})`;
    if (container === '{}' && isAtomic) schema = `${use('atomic')}(${schema})`;
  }
  for (const [marker, method] of Object.entries(limitsOf(type)))
    if (first(marker)) schema += `.${method}(${Number(first(marker))})`;
  if (first('Pattern')) schema += `.regex(${new RegExp(first('Pattern').slice(1, -1))})`;
  if (isDemanded) return schema;
  if (!scope.keys.has(`${owner}.${name}`)) return `${schema}.optional()`;
  // A CRD's list keys must be required or have a default. Other defaults are left to the server
  // that gets the embedded value.
  return first('default') ? `${schema}.default(${first('default')})` : schema;
}

function limitsOf({ containers, item, values }) {
  if (containers[0] === '[]') return { maxItems: 'max' };
  if (containers.length > 0 || values) return {};
  if (item === 'string') return { minLength: 'min', maxLength: 'max' };
  return item === 'int' ? { minimum: 'min', maximum: 'max' } : {};
}

function renderItem({ type, markers, mark }, use) {
  const values = valuesOf(markers, 'Enum')[0]?.split(';') ?? type.values;
  // A server takes an empty string for a field that is left out, and charts write it so.
  const empty = mark === '?' && type.containers.length === 0 ? [''] : [];
  if (values?.length) return `z.enum(${quoted([...new Set([...values, ...empty])])})`;
  if (type.item === 'int') return use(type.isWide ? 'int64' : 'int32');
  if (parts[type.item]) return use(parts[type.item]);
  if (type.item.includes('.')) return nameOf(type.item);
  throw new Error(`there is no schema for ${type.item}; add one to src/schemas/parts.ts`);
}
