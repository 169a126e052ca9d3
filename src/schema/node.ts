import { isRecord } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';

/** One level of a JSON Schema, or of the structural schema of a CRD. */
export type SchemaNode = Record<string, unknown>;

export const preserveUnknown = 'x-kubernetes-preserve-unknown-fields';
export const intOrString = 'x-kubernetes-int-or-string';
export const celRules = 'x-kubernetes-validations';

/** Set by a schema's reader, to the reason why this node cannot be expressed. */
export const unsupported = 'x-kubeloop-unsupported';
/** The same, for a check that is acceptable once CEL rules stand beside it. */
export const needsRule = 'x-kubeloop-needs-rule';

/** Keywords that only judge a value. A CRD allows no others under `anyOf`, `oneOf`, `allOf` and `not`. */
export const valueKeywords: ReadonlySet<string> = new Set([
  'enum',
  'format',
  'pattern',
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'minProperties',
  'maxProperties',
  'required',
  'anyOf',
  'oneOf',
  'allOf',
  'not',
]);

/** Keywords that only document a field. */
export const noteKeywords: ReadonlySet<string> = new Set([
  'description',
  'title',
  'example',
  'externalDocs',
]);

export function refuse(path: string, cause: string): never {
  throw new KubeloopError(`${path}: ${cause}`);
}

export function listOf<T = SchemaNode>(value: unknown): T[] {
  return Array.isArray(value) ? (value as T[]) : [];
}

export function propertiesOf({ properties }: SchemaNode): Record<string, SchemaNode> {
  return isRecord(properties) ? (properties as Record<string, SchemaNode>) : {};
}

export function mapValues<A, B>(
  record: Readonly<Record<string, A>>,
  change: (value: A, name: string) => B,
): Record<string, B> {
  return Object.fromEntries(
    Object.entries(record).map(([name, value]) => [name, change(value, name)]),
  );
}

export function pick(node: SchemaNode, wanted: (keyword: string) => boolean): SchemaNode {
  return Object.fromEntries(Object.entries(node).filter(([keyword]) => wanted(keyword)));
}

export function without(node: SchemaNode, ...keywords: readonly string[]): SchemaNode {
  return pick(node, (keyword) => !keywords.includes(keyword));
}

/**
 * Makes a nullable `enum` accept `null`. The API server never matches `null` against an `enum`, but
 * skips `allOf` for it, so the `enum` moves there.
 */
export function passingNull(node: SchemaNode): SchemaNode {
  if (!node.enum) return node;
  const values = listOf<unknown>(node.enum).filter((value) => value !== null);
  return { ...without(node, 'enum'), allOf: [...listOf(node.allOf), { enum: values }] };
}
