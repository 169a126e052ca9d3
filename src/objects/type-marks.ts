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

/** In an intersection, lets `T` be inferred from an argument, and demands nothing of it. */
export type Capture<T> = [T] extends [never] ? T : unknown;

/** A merge patch `P` in which each field that `T` lacks has a type that says so. `unknown` passes. */
export type CheckedPatch<P, T> = unknown extends T | P
  ? unknown
  : P extends null | undefined
    ? P
    : P extends readonly (infer Item)[]
      ? T extends readonly (infer Expected)[]
        ? readonly CheckedPatch<Item, Expected>[]
        : T
      : P extends object
        ? T extends object
          ? { readonly [K in keyof P]: CheckedField<P[K], T, K> }
          : T
        : Scalar<T>;

/** Any string passes for an enumeration, and a number for a string, which may be a quantity. */
type Scalar<T> = T extends string
  ? string | number
  : T extends number
    ? number | bigint
    : T extends boolean
      ? boolean
      : T;

type CheckedField<Value, T, K> = K extends keyof T
  ? CheckedPatch<Value, Exclude<T[K], null | undefined>>
  : string extends K
    ? unknown
    : K extends UncheckedField
      ? unknown
      : 'this kind has no such field' | undefined;

/** Directives of a strategic merge patch, and what standard conditions add to a CRD. */
type UncheckedField = `$${string}` | number | 'conditions' | 'observedGeneration';
