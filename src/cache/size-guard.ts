import { field, isRecord } from '../objects/json.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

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
    this.#size += sizeOf(object);
  }

  checkRoom(): void {
    if (!this.isFull) return;
    throw new KubeloopError(
      `${this.#prefix}: they take more than ${this.#limit} bytes; select fewer in uses, or raise the member's sizeLimit`,
    );
  }
}

/** Roughly the bytes that an object takes in memory. It does not recurse, since any depth may come. */
function sizeOf(object: object): number {
  let size = 0;
  for (const parts: unknown[] = [object]; parts.length > 0;) {
    const part = parts.pop();
    if (typeof part === 'string') size += 16 + part.length;
    else if (typeof part !== 'object' || part === null) size += 8;
    else {
      size += 32;
      if (Array.isArray(part)) for (const item of part) parts.push(item);
      else {
        for (const name in part) {
          size += name.length;
          parts.push(part[name as keyof object]);
        }
      }
    }
  }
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
