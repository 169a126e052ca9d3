import { formatTime } from '../../../objects/conditions.js';
import { isRecord, jsonEqual, setField } from '../../../objects/json.js';
import type { ObjectMeta } from '../../../objects/types.js';

export type Metadata = { -readonly [K in keyof ObjectMeta]: ObjectMeta[K] } & { selfLink?: string };

/**
 * Marks an object that a real server would store in another form than it reads back. The next write
 * then gives it a new version, even if nothing that a client can see has changed.
 */
export const storedForm = Symbol('stored form');

/**
 * Lists the top-level fields that a request gave as `{}`. Decoding drops them, as storage does, but a
 * real server validates first, when Go still tells an empty map from a missing one.
 */
export const emptyInRequest = Symbol('empty in the request');

/** An API object. Stored ones are never changed in place, so their parts can be shared. */
export interface Doc {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  /** The empty metadata fields that a read would drop. */
  [storedForm]?: Metadata;
  [emptyInRequest]?: readonly string[];
  [field: string]: unknown;
}

/** A copy whose top level and metadata may be changed. */
export function draftOf(object: Doc, metadata?: Metadata): Doc {
  return { ...object, metadata: { ...object.metadata, ...metadata } };
}

/** Changes a draft. */
export function addFinalizer({ metadata }: Doc, finalizer: string): void {
  metadata.finalizers = [...new Set([...(metadata.finalizers ?? []), finalizer])];
}

export function isStoredAlike(a: Doc, b: Doc): boolean {
  return jsonEqual(a[storedForm], b[storedForm]) && jsonEqual(a, b);
}

/** A copy with another value at a path of field names. */
export function withValueAt<T>(target: T, [name, ...rest]: readonly string[], value: unknown): T {
  if (name === undefined) return value as T;
  const copy: Record<string, unknown> = isRecord(target) ? { ...target } : {};
  setField(copy, name, withValueAt(copy[name], rest, value));
  return copy as T;
}

export function recordOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {};
}

export function listOf<T = Record<string, unknown>>(value: unknown): T[] {
  return Array.isArray(value) ? (value as T[]) : [];
}

export function nonEmpty<T>(items: readonly T[] | undefined): readonly T[] | undefined {
  return items?.length ? items : undefined;
}

/** A time as metadata has it: UTC, in whole seconds. */
export function timestamp(ms = Date.now()): string {
  return formatTime(new Date(ms));
}

export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
