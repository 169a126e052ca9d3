import { field, isRecord, jsonEqual, merged, setField, type Fields } from './json.js';

/** The value as a merge patch stores it. Unlike RFC 7386, servers drop null fields inside lists too. */
export function withoutNullFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNullFields);
  return isRecord(value) ? applyMergePatch({}, value) : value;
}

/** Applies a JSON merge patch as an API server does, and leaves both arguments as they are. */
export function applyMergePatch(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return withoutNullFields(patch);
  const result = isRecord(target) ? { ...target } : {};
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete result[name];
    else if (value !== undefined)
      setField(result, name, applyMergePatch(field(result, name), value));
  }
  return result;
}

/** The JSON merge patch that turns `from` into `to`. */
export function createMergePatch(from: Fields, to: Fields): Record<string, unknown> {
  const patch: Record<string, unknown> = {};
  for (const name of Object.keys(merged(from, to))) {
    const [before, after] = [field(from, name), field(to, name)];
    if (jsonEqual(before, after)) continue;
    const nested = isRecord(before) && isRecord(after);
    setField(patch, name, nested ? createMergePatch(before, after) : (after ?? null));
  }
  return patch;
}
