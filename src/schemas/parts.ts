// What the generated schemas are made of, and the types that have a JSON form of their own.
import { z } from 'zod';
import type { ObjectMeta as WholeMeta } from '../objects/types.js';

/** The schema of a built-in type. It is a zod object, and so has `extend`, `pick`, `omit` and `partial`. */
export type StructSchema<T> = z.ZodObject<{
  -readonly [K in keyof T]-?: undefined extends T[K]
    ? z.ZodOptional<z.ZodType<Exclude<T[K], undefined>, Exclude<T[K], undefined>>>
    : z.ZodType<T[K], T[K]>;
}>;

/** An object whose fields' schemas are made when it is first used, so that an unused type costs little. */
export function struct<T>(fields: Record<keyof T, () => z.ZodType>): StructSchema<T> {
  const shape = {};
  for (const [name, make] of Object.entries<() => z.ZodType>(fields)) {
    let schema: z.ZodType | undefined;
    Object.defineProperty(shape, name, { enumerable: true, get: () => (schema ??= make()) });
  }
  return z.object(shape) as unknown as StructSchema<T>;
}

export const text = z.string();
export const flag = z.boolean();
export const int32 = z.int32();
export const int64 = z.int();

export const mapOf = (value: z.ZodType): z.ZodType => z.record(text, value);

/** Server-side apply replaces it whole. */
export const atomic = (schema: z.ZodType): z.ZodType =>
  schema.meta({ 'x-kubernetes-map-type': 'atomic' });

export const listOf = (item: z.ZodType): z.ZodArray =>
  z.array(item).meta({ 'x-kubernetes-list-type': 'atomic' });

export const setOf = (item: z.ZodType): z.ZodArray =>
  z.array(item).meta({ 'x-kubernetes-list-type': 'set' });

export const keyedList = (item: z.ZodType, ...keys: string[]): z.ZodArray =>
  z.array(item).meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys });

// An exponent has at most three digits, since reading a larger one takes a server very long.
const quantityText = /^[-+]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,3})?$/;

export type Quantity = string | number;
/** An amount such as `2`, `500m` or `1.5Gi`. A CRD cannot take the number `0.5` here; write it as a string. */
export const Quantity: z.ZodType<Quantity, Quantity> = z.union([int64, text.regex(quantityText)]);

export type IntOrString = string | number;
/** Such as a port's number or its name. */
export const IntOrString: z.ZodType<IntOrString, IntOrString> = z.union([int32, text]);

export type Time = string;
/** A time such as `2026-01-31T12:00:00Z`. */
export const Time: z.ZodType<Time, Time> = z.iso.datetime({ offset: true });

export type ObjectMeta = Pick<
  WholeMeta,
  | 'annotations'
  | 'creationTimestamp'
  | 'finalizers'
  | 'generateName'
  | 'labels'
  | 'name'
  | 'namespace'
>;
/** The metadata of a template. */
export const ObjectMeta: StructSchema<ObjectMeta> = struct<ObjectMeta>({
  annotations: () => mapOf(text).optional(),
  // kubectl prints it as null, and would refuse its own output if the field were unknown.
  creationTimestamp: () => Time.optional(),
  finalizers: () => setOf(text).optional(),
  generateName: () => text.optional(),
  labels: () => mapOf(text).optional(),
  name: () => text.optional(),
  namespace: () => text.optional(),
});
