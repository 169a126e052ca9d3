const maxDepth = 50;

/**
 * Changes every text in a value, as a logger would reach it. Parts with no change are returned as
 * they are, and the rest are copied. `replace` may give a stand-in for a whole part.
 */
export function mapTexts<T>(
  value: T,
  change: (text: string) => string,
  replace: (part: object) => unknown,
): T {
  const results = new Map<object, unknown>();
  const visit = (part: unknown, depth: number): unknown => {
    if (typeof part === 'string') return change(part);
    if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) return part;
    if (depth > maxDepth) return '[nested too deeply]';
    if (!results.has(part)) {
      results.set(part, '[circular]');
      try {
        results.set(part, replace(part) ?? mapParts(part, (it) => visit(it, depth + 1)));
      } catch {
        results.set(part, '[not printable]');
      }
    }
    return results.get(part);
  };
  return visit(value, 0) as T;
}

function mapParts(whole: object, visit: (part: unknown) => unknown): unknown {
  if (whole instanceof Error) return mapError(whole, visit);
  const { toJSON } = whole as { toJSON?: unknown };
  const isCollection = whole instanceof Map || whole instanceof Set;
  if (isCollection || typeof toJSON === 'function') {
    const printed: unknown = isCollection ? [...whole] : (toJSON as () => unknown).call(whole);
    const changed = visit(printed);
    return changed === printed ? whole : changed;
  }
  const before = Object.entries(whole);
  const after = before.map(
    ([name, part]) => [Array.isArray(whole) ? name : visit(name), visit(part)] as const,
  );
  if (after.every((entry, at) => entry.every((it, side) => Object.is(it, before[at]![side]))))
    return whole;
  return Array.isArray(whole) ? after.map(([, part]) => part) : Object.fromEntries(after);
}

function mapError(error: Error, visit: (part: unknown) => unknown): Error {
  const copy = new Error();
  let isChanged = false;
  for (const name of new Set(['name', 'message', 'stack', ...Object.getOwnPropertyNames(error)])) {
    const before: unknown = Reflect.get(error, name);
    const value = visit(before);
    isChanged ||= !Object.is(value, before);
    const enumerable = Object.prototype.propertyIsEnumerable.call(error, name);
    Object.defineProperty(copy, name, { value, enumerable, writable: true, configurable: true });
  }
  if (!isChanged) return error;
  // The getters of a DOMException throw for any object but the original.
  if (error instanceof DOMException) return copy;
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(error) as object) as Error;
}
