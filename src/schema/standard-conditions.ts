// What `conditions: 'standard'` adds to a kind's CRD.
import { isRecord } from '../objects/json.js';
import type { PrinterColumn, Resource, ValidationRule } from '../objects/resource.js';
import { celRules, propertiesOf, type SchemaNode } from './node.js';

const text = { type: 'string' };
const generation = { type: 'integer', format: 'int64' };
const condition = {
  type: text,
  status: text,
  reason: text,
  message: text,
  observedGeneration: generation,
  lastTransitionTime: { type: 'string', format: 'date-time' },
};

const ready = '.status.conditions[?(@.type=="Ready")]';
const columns: readonly PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: `${ready}.status` },
  { name: 'Status', type: 'string', jsonPath: `${ready}.message` },
  // kubectl shows the age by itself only for a kind that has no columns.
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
];

/** The kind as its CRD must have it. A CRD that must equal another project's is left as it is. */
export function withStandardConditions(kind: Resource): Resource {
  const { crd } = kind;
  if (!crd || crd.verbatim) return kind;
  const own = crd.printerColumns ?? [];
  const added = columns.filter(
    ({ name }) => !own.some((it) => it.name.toLowerCase() === name.toLowerCase()),
  );
  return {
    ...kind,
    crd: { ...crd, hasStandardConditions: true, printerColumns: [...own, ...added] },
  };
}

/** A status schema with the fields that the runtime writes. Those that it declares itself stay. */
export function withConditionFields(
  status: SchemaNode,
  objectRules: readonly ValidationRule[],
): SchemaNode {
  const own = propertiesOf(status);
  const list = own.conditions ?? {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
    items: { type: 'object', required: ['type', 'status'] },
  };
  const item = isRecord(list.items) ? list.items : {};
  const items = { ...item, properties: { ...condition, ...propertiesOf(item) } };
  const properties = {
    ...own,
    observedGeneration: own.observedGeneration ?? generation,
    conditions: { ...list, items },
  };
  // An object that no run has seen yet is then behind its generation, and so is never taken for ready.
  const unseen = { ...(isRecord(status.default) && status.default), observedGeneration: -1 };
  // A rule may take the presence of a status to mean that its fields are set, and cannot be evaluated here.
  const mayDefault =
    !(celRules in status) &&
    !objectRules.some(({ rule }) => rule.includes('status')) &&
    ((own.observedGeneration?.minimum as number | undefined) ?? -1) < 0;
  return { ...status, properties, ...(mayDefault && { default: unseen }) };
}
