import {
  fieldIn,
  isLeaf,
  itemParts,
  livePosition,
  type FieldSet,
} from '../../objects/field-set.js';
import { field, parsePointer, setField, valueAt, type Fields } from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import { isSecret, type Resource } from '../../objects/resource.js';
import { formatKey, type ObjectMeta } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';

/** A field that `ctx.apply` sets once, and then leaves to others. */
export interface InitialField {
  /** Its list positions are those of the stated object. */
  readonly path: readonly string[];
  /** A short hash of the path. It has a list item's name for its position, which a release may change. */
  readonly digest: string;
}

export function initialField(
  kind: Resource,
  whole: { readonly metadata: ObjectMeta },
  pointer: string,
): InitialField {
  const stated = isSecret(kind) ? pointer.replace(/^\/stringData(?=\/|$)/, '/data') : pointer;
  if (!stated.startsWith('/'))
    throw new KubeloopError(`initial: "${pointer}" is not a JSON pointer such as /spec/replicas`);
  const path = parsePointer(stated);
  const subject = `${kind.kind} ${formatKey({ name: '', ...whole.metadata })}`;
  const isPosition = (at: number): boolean => Array.isArray(valueAt(whole, path.slice(0, at)));
  if (valueAt(whole, path) === undefined)
    throw new KubeloopError(
      `initial: "${pointer}" matches nothing in ${subject}; correct the pointer, or state the field`,
    );
  if (isPosition(path.length - 1))
    throw new KubeloopError(
      `initial: "${pointer}" is a list item of ${subject}; point to the whole list, or to a field of the item`,
    );
  const steps = stated
    .split('/')
    .slice(1)
    .map((step, at) => {
      const name = isPosition(at) && field(valueAt(whole, path.slice(0, at + 1)), 'name');
      return typeof name === 'string' && !(at === path.length - 2 && path.at(-1) === 'name')
        ? name
        : step;
    });
  return { path, digest: shortHash(`/${steps.join('/')}`, 8) };
}

export interface LiveValue {
  /** Its list positions are those of the live object, where others may have added items. */
  readonly path: readonly string[];
  readonly value: unknown;
  /** The list item that holds the field is gone, so that the apply creates it anew. */
  readonly isItemMissing: boolean;
  /** An apply that left the field out would, or might, remove it. */
  readonly mustResend: boolean;
}

/** Finds an `initial` field in the live object. `owned` is our manager's set. */
export function liveValueOf(
  { path }: InitialField,
  stated: unknown,
  live: unknown,
  owned: FieldSet | undefined,
): LiveValue {
  const livePath: string[] = [];
  let parentSet = owned;
  for (const [at, step] of path.entries()) {
    parentSet = owned;
    const next = valueAt(stated, [step]);
    if (Array.isArray(stated)) {
      const items: unknown[] = Array.isArray(live) ? live : [];
      // An item's name does not identify it if the name is what others may change.
      const isByName = !(at === path.length - 2 && path.at(-1) === 'name');
      const position = (isByName ? livePosition(owned, next, items) : undefined) ?? Number(step);
      if (items[position] === undefined)
        return { path, value: undefined, isItemMissing: true, mustResend: false };
      livePath.push(String(position));
      owned = itemParts(owned, items)[position];
    } else {
      livePath.push(step);
      owned = fieldIn(owned, step);
    }
    stated = next;
    live = valueAt(live, livePath.slice(-1));
  }
  // An atomic map or list is replaced whole, whoever owns it. Metadata and top-level maps are not atomic.
  const mayBeInAtomic = path.length > 2 && path[0] !== 'metadata' && isLeaf(parentSet ?? {});
  const isOwnedWhole = parentSet !== undefined && isLeaf(parentSet);
  const mustResend = owned !== undefined || isOwnedWhole || mayBeInAtomic;
  return { path: livePath, value: live, isItemMissing: false, mustResend };
}

/** A copy with the value at a path set, or removed if it is `undefined`. */
export function withValue<T>(node: T, [step, ...rest]: readonly string[], value: unknown): T {
  if (step === undefined) return value as T;
  if (Array.isArray(node)) {
    const change = (item: unknown, at: number): unknown =>
      String(at) === step && rest.length > 0 ? withValue(item, rest, value) : item;
    return node.map(change) as T;
  }
  if (value === undefined && field(node, step) === undefined) return node;
  const copy: Record<string, unknown> = { ...(node as Fields) };
  const part = withValue(field(node, step), rest, value);
  if (part === undefined) delete copy[step];
  else setField(copy, step, part);
  return copy as T;
}
