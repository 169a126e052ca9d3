// What a descriptor tells the type checker beyond its objects' type. None of it exists at run time.
//
// The checks that use these marks apply only where they are certain. A plain `Resource<T>`, such as a
// parameter of generic code or the result of `ctx.kind`, has no mark and passes them all.

/**
 * The name of a descriptor's kind. It is an optional key, beside one that all share, so that two
 * descriptors whose objects have one type can still stand for each other.
 */
export type KindName<Name extends string> = { readonly '~kind'?: { [K in Name | '']?: true } };

/** All the fields that objects of the kind can have. */
export type KindFields<T> = { readonly '~fields'?: T };

/**
 * In an intersection, lets `T` be inferred from an argument, and demands nothing of it. The condition is
 * false for every `T`, which the compiler can see even of a type parameter.
 */
export type Capture<T> = [T, true] extends [unknown, false] ? T : unknown;

/**
 * A merge patch `P` in which each field that `T` lacks has a type that says so. `unknown` passes. The
 * detour through `checked` has a `P` that is a type parameter judged by its constraint.
 */
export type CheckedPatch<P, T> = unknown extends T
  ? unknown
  : | null
    | undefined
    | Scalar<T>
    | (P extends unknown ? { checked: CheckedStructure<P, T> } : never)['checked'];

type CheckedStructure<P, T> = unknown extends P
  ? unknown
  : P extends { toJSON(): unknown }
    ? P
    : P extends readonly (infer Item)[]
      ? T extends readonly (infer Expected)[]
        ? readonly CheckedPatch<Item, Expected>[]
        : T
      : P extends object
        ? [KeysOf<T>] extends [never]
          ? T
          : { readonly [K in keyof P]: CheckedField<P[K], T, K> }
        : T;

export type KeysOf<Union> = Union extends object ? keyof Union : never;
export type ValueOf<Union, K> = Union extends object
  ? K extends keyof Union
    ? Union[K]
    : never
  : never;

/** Any string passes for an enumeration, and a number for a string, which may be a quantity. */
type Scalar<T> = T extends string
  ? string | number
  : T extends number
    ? number | bigint
    : T extends boolean
      ? boolean
      : never;

/** A patch may name the fields of several members of a union, as when it changes from one to another. */
type CheckedField<Value, T, K> =
  K extends KeysOf<T>
    ? CheckedPatch<Value, ValueOf<T, K>>
    : string extends K
      ? unknown
      : K extends UncheckedField
        ? unknown
        : 'this kind has no such field' | undefined;

/** Directives of a strategic merge patch, and what standard conditions add to a CRD. */
type UncheckedField = `$${string}` | number | 'conditions' | 'observedGeneration';
