/** What merging and decoding need to know about a value. */
export interface Shape {
  /** `any` is judged by the value: its objects merge by field and its arrays are atomic. */
  readonly type: ScalarType | 'object' | 'array' | 'any';
  /** The name of a built-in type. */
  readonly name?: string;
  readonly fields?: ReadonlyMap<string, Shape>;
  /** The shape of an object's undeclared fields, if it may have some. */
  readonly values?: Shape;
  readonly items?: Shape;
  /** An object that has one owner and is replaced whole. */
  readonly atomic?: boolean;
  /** The fields that identify an item; none for a set. An array without this is atomic. */
  readonly keys?: readonly string[];
  /** Stands in for a key field that an item leaves out. */
  readonly default?: unknown;
  /** For strategic merge patches: the field that identifies an item, or `''` for scalars. */
  readonly mergeKey?: string;
  readonly patchStrategy?: 'retainKeys' | 'replace';
  /** How a built-in field is written when it has no value: not at all, as zero, or as null. */
  readonly zero?: 'omit' | 'always' | 'null';
}

export type ScalarType =
  | 'string'
  | 'boolean'
  | 'number'
  | 'int32'
  | 'int64'
  | 'byte'
  | 'time'
  | 'micro-time'
  | 'quantity'
  | 'int-or-string';

export const anyShape: Shape = { type: 'any' };

export function shapeOfField(shape: Shape, name: string): Shape {
  return shape.fields?.get(name) ?? shape.values ?? anyShape;
}

/** Whether an object of this shape is owned and merged field by field. */
export function isGranular(shape: Shape): boolean {
  return (shape.type === 'any' || shape.type === 'object') && !shape.atomic;
}
