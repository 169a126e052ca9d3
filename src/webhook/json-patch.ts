import type { JsonPatchOperation } from '../client/types.js';
import { formatPointer, isRecord } from '../objects/json.js';

/**
 * The JSON patch from one JSON value to another. It names only what differs. The usual libraries
 * cannot be used, as they throw on a `bigint`.
 */
export function createJsonPatch(from: unknown, to: unknown): JsonPatchOperation[] {
  const patch: JsonPatchOperation[] = [];
  const compare = (before: unknown, after: unknown, path: string): void => {
    if (Array.isArray(before) && Array.isArray(after)) {
      for (let at = before.length - 1; at >= after.length; at--) {
        patch.push({ op: 'remove', path: `${path}/${at}` });
      }
      after.forEach((value: unknown, at) => {
        if (at < before.length) compare(before[at], value, `${path}/${at}`);
        else patch.push({ op: 'add', path: `${path}/${at}`, value });
      });
    } else if (isRecord(before) && isRecord(after)) {
      for (const name of Object.keys({ ...before, ...after })) {
        const inner = path + formatPointer([name]);
        if (!Object.hasOwn(after, name)) patch.push({ op: 'remove', path: inner });
        else if (Object.hasOwn(before, name)) compare(before[name], after[name], inner);
        else patch.push({ op: 'add', path: inner, value: after[name] });
      }
    } else if (before !== after) patch.push({ op: 'replace', path, value: after });
  };
  compare(from, to, '');
  return patch;
}
