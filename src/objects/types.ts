import { isRecord } from './json.js';
import type { QuantityFields } from './quantity-fields.generated.js';

export type StringMap = Readonly<Record<string, string>>;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
  readonly blockOwnerDeletion?: boolean;
}

export interface ManagedFieldsEntry {
  readonly manager?: string;
  readonly operation?: string;
  readonly apiVersion?: string;
  readonly time?: string;
  readonly subresource?: string;
  readonly fieldsType?: string;
  readonly fieldsV1?: Readonly<Record<string, unknown>>;
}

/** Metadata as it is written, or as it stands in a template. */
export interface ObjectMeta {
  readonly name?: string;
  readonly generateName?: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly deletionGracePeriodSeconds?: number;
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
  readonly ownerReferences?: readonly OwnerReference[];
  readonly finalizers?: readonly string[];
  /** Given by the client; absent from cached objects. */
  readonly managedFields?: readonly ManagedFieldsEntry[];
}

/** Metadata of an object that a server holds. */
export interface StoredMeta extends ObjectMeta {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly creationTimestamp: string;
}

export interface NamespacedMeta extends StoredMeta {
  readonly namespace: string;
}

/** What every object that was read from a server has. */
export interface KubernetesObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: StoredMeta;
}

/** An object of a kind whose fields are not known at compile time. */
export interface UnknownObject extends KubernetesObject {
  readonly [field: string]: unknown;
}

/** A type made read-only at every depth. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T;

/** A type made writable at every depth. */
export type Mutable<T> = T extends object ? { -readonly [K in keyof T]: Mutable<T[K]> } : T;

/** A type made optional at every depth. */
export type DeepPartial<T> = T extends readonly (infer Item)[]
  ? readonly DeepPartial<Item>[]
  : T extends object
    ? { readonly [K in keyof T]?: DeepPartial<T[K]> }
    : T;

/** A type in which each quantity of a built-in type may be a number too, as in `cpu: 1`. */
export type WithNumericQuantities<T> = T extends readonly (infer Item)[]
  ? readonly WithNumericQuantities<Item>[]
  : T extends object
    ? {
        readonly [K in keyof T]: IsQuantity<T, K> extends true
          ? OrNumber<T[K]>
          : WithNumericQuantities<T[K]>;
      }
    : T;

/** Quantities are typed as plain strings, and so are told by their field's name and the names beside it. */
type IsQuantity<T, K> = K extends keyof QuantityFields
  ? keyof T extends QuantityFields[K]
    ? true
    : false
  : false;

type OrNumber<T> = string extends T
  ? T | number
  : T extends StringMap
    ? { readonly [K in keyof T]: T[K] | number }
    : WithNumericQuantities<T>;

/** `DeepPartial` and `WithNumericQuantities` in one pass. */
type Drafted<T> = T extends readonly (infer Item)[]
  ? readonly Drafted<Item>[]
  : T extends object
    ? { readonly [K in keyof T]?: Drafted<IsQuantity<T, K> extends true ? OrNumber<T[K]> : T[K]> }
    : T;

/** An object to write: the server and kubeloop fill in the rest. */
export type Draft<T> = {
  readonly [K in keyof T as Exclude<K, keyof KubernetesObject>]?: Drafted<
    IsQuantity<T, K> extends true ? OrNumber<T[K]> : T[K]
  >;
} & { readonly apiVersion?: string; readonly kind?: string; readonly metadata: ObjectMeta };

/** An object as a template inside another, such as a StatefulSet's claims. */
export type Embedded<T> = Omit<T, keyof KubernetesObject> & {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: ObjectMeta;
};

export interface ObjectKey {
  readonly namespace?: string;
  readonly name: string;
}

/** Names one object: by a bare name, by a key, or by the object itself. */
export type ObjectRef = string | ObjectKey | { readonly metadata: ObjectKey };

export interface GroupKind {
  /** Empty for the core group. */
  readonly group: string;
  readonly kind: string;
}

/** One RBAC rule. */
export interface PolicyRule {
  readonly apiGroups?: readonly string[];
  readonly resources?: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly nonResourceURLs?: readonly string[];
  readonly verbs: readonly string[];
}

/**
 * A writable deep copy of a frozen object, or of a part of one.
 *
 * @example
 * ```ts
 * import { createClient, thaw } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * const settings = await client.get(ConfigMap, 'settings');
 * if (settings) {
 *   const copy = thaw(settings);
 *   copy.data = { ...copy.data, mode: 'fast' };
 *   await client.update(ConfigMap, copy);
 * }
 * ```
 */
export function thaw<T>(value: T): Mutable<T> {
  // Equal parts are often one value. `structuredClone` would keep them so, and an edit would hit all.
  if (Array.isArray(value)) return value.map(thaw) as Mutable<T>;
  if (!isRecord(value)) return value as Mutable<T>;
  const fields = Object.entries(value).map(([name, part]) => [name, thaw(part)]);
  return Object.fromEntries(fields) as Mutable<T>;
}

/** `namespace/name`, or the name alone. */
export function formatKey({ namespace, name }: ObjectKey): string {
  return namespace ? `${namespace}/${name}` : name;
}
