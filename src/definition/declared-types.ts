// What the type checker learns from `for`, `uses` and `watches`. Whatever it cannot tell is allowed, and
// left to the check at run time in `tracking/declared-kinds.ts`.
import type { Capture, KeysOf, ValueOf } from '../objects/type-marks.js';

/** The kinds that a `ctx` takes. This is also the type for any kinds, which functions outside a controller get. */
export interface Declared {
  readonly names: string;
  /** `{name, kept}` for each kind that is read through a `transform`. */
  readonly transforms: unknown;
}

/** From the union of a controller's entries. */
export interface DeclaredBy<Entry> {
  readonly names: NameOf<Entry>;
  readonly transforms: TransformOf<
    Entry,
    NameOf<Exclude<Entry, Transforming | { readonly kind: 'dynamic' }>>
  >;
}

type Transforming<Kept = unknown> = { transform(object: never): Kept };

type NameOf<Entry> = Entry extends { readonly kind: infer Kind extends object }
  ? NameOf<Kind>
  : '~kind' extends keyof Entry
    ? NameIn<Entry['~kind']>
    : string;

/** The name in a descriptor's `KindName`. */
type NameIn<Mark> = Exclude<KeysOf<Mark>, ''> & string;

/** Lets a descriptor's `Mark` be inferred, and refuses one whose kind is not declared. */
export type Listed<Mark, D extends Declared> = { readonly '~kind'?: Capture<Mark> } & NoInfer<
  // With `D` on the left of `extends`, a `ctx` stays assignable to one with any other kinds.
  ((name: D['names']) => void) extends (name: NameIn<Mark>) => void
    ? unknown
    : { readonly 'add this kind to uses': NameIn<Mark> }
>;

/** `Whole` names the kinds that some entry caches whole, as a call may take that entry. */
type TransformOf<Entry, Whole> =
  Entry extends Transforming<infer Kept>
    ? string extends NameOf<Entry>
      ? never
      : { readonly name: Exclude<NameOf<Entry>, Whole>; readonly kept: Kept }
    : never;

type KeptOf<Transform, Name> = Transform extends { name: infer Own; kept: infer Kept }
  ? [Name] extends [Own]
    ? Kept
    : never
  : never;

/** An object as the cache has it. */
export type Cached<T, Mark, D extends Declared> = unknown extends Mark
  ? T
  : [KeptOf<D['transforms'], NameIn<Mark>>] extends [never]
    ? T
    : Transformed<T, KeptOf<D['transforms'], NameIn<Mark>>>;

/** While a kind in `uses` is a type parameter, `Kept` is undecided. `infer` then gives `unknown`, which keeps all of `T`. */
type Transformed<T, Kept> = [Kept] extends [infer Decided]
  ? Narrowed<T, Decided | Identity>
  : never;

type Identity = Record<'apiVersion' | 'kind', unknown> & {
  metadata: Record<
    'name' | 'namespace' | 'uid' | 'resourceVersion' | 'creationTimestamp' | 'labels',
    unknown
  >;
};

/**
 * The fields of `T` that `Kept` has, and those that `Kept` adds. A required field that was dropped is
 * `never` rather than absent, so that the object can still be passed to a function that takes a `T`.
 */
type Narrowed<T, Kept> = unknown extends Kept
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Narrowed<Item, ValueOf<Kept, number>>[]
    : string extends keyof T | KeysOf<Kept>
      ? T
      : T extends object
        ? {
            [
              K in keyof T as K extends KeysOf<Kept> ? K : undefined extends T[K] ? never : K
            ]: K extends KeysOf<Kept> ? Narrowed<T[K], ValueOf<Kept, K>> : never;
          } & { readonly [K in Exclude<KeysOf<Kept>, keyof T>]: ValueOf<Kept, K> }
        : T;
