import { field, isRecord } from '../objects/json.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

const maxDepth = 1000;

/** The limit in bytes for one reply or event, which must be parsed before a guard can count it. */
export function maxMessageBytes(sizeLimit: number | undefined): number | undefined {
  return sizeLimit ? Math.ceil(sizeLimit / 4) : undefined;
}

/** Checks the objects of one watch of a member, which is not trusted, and counts their size. */
export class SizeGuard {
  readonly #prefix: string;
  readonly #limit: number;
  #size = 0;

  constructor(kind: Resource, server: string, limit: number) {
    this.#prefix = `cannot cache ${formatPlural(kind)} of ${server}`;
    this.#limit = limit;
  }

  /** Whether more than the limit has come since `restart`. */
  get isFull(): boolean {
    return this.#size > this.#limit;
  }

  restart(): void {
    this.#size = 0;
  }

  /** Returns a function that resets the count to what it is now, for a list that is abandoned. */
  readonly checkpoint = (): (() => void) => {
    const size = this.#size;
    return () => void (this.#size = size);
  };

  take(object: KubernetesObject): void {
    if (!isWellFormed(object.metadata))
      throw new KubeloopError(`${this.#prefix}: the server sent an object with malformed metadata`);
    const size = sizeOf(object, 0);
    if (size === Infinity)
      throw new KubeloopError(`${this.#prefix}: an object is nested more than ${maxDepth} deep`);
    this.#size += size;
  }

  checkRoom(): void {
    if (!this.isFull) return;
    throw new KubeloopError(
      `${this.#prefix}: they take more than ${this.#limit} bytes; select fewer in uses, or raise the member's sizeLimit`,
    );
  }
}

/** Roughly the bytes that a JSON value takes in memory; infinite if it nests too deeply. */
function sizeOf(value: unknown, depth: number): number {
  if (typeof value === 'string') return 16 + value.length;
  if (typeof value !== 'object' || value === null) return 8;
  if (depth > maxDepth) return Infinity;
  let size = 32;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item, depth + 1);
  else
    for (const name in value) size += name.length + sizeOf(value[name as keyof object], depth + 1);
  return size;
}

const isText = (value: unknown): boolean => typeof value === 'string';

/** Whether the fields that the runtime relies on have their types. */
function isWellFormed(metadata: unknown): boolean {
  const optional = (name: string, test: (value: unknown) => boolean): boolean =>
    field(metadata, name) === undefined || test(field(metadata, name));
  const isTextMap = (map: unknown): boolean => isRecord(map) && Object.values(map).every(isText);
  return (
    isText(field(metadata, 'name')) &&
    ['namespace', 'uid', 'resourceVersion'].every((name) => optional(name, isText)) &&
    optional('labels', isTextMap) &&
    optional('annotations', isTextMap) &&
    optional('finalizers', (it) => Array.isArray(it) && it.every(isText)) &&
    optional('ownerReferences', (it) => Array.isArray(it) && it.every(isRecord))
  );
}
