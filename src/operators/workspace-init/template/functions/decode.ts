// What `fromJson` and `fromYaml` share.
import { KubeloopError } from '../../../../index.js';
import { parseYaml, type ScalarListener } from '../../../../yaml.js';
import { fail } from '../fault.js';
import type { Budget } from '../limits.js';
import { Skeleton } from '../skeleton.js';
import { toBytes, toText, type Bytes } from '../values/bytes.js';
import { isMarked, originOfResult, origins, unmarked } from '../values/origin.js';
import { markValue } from '../values/taint.js';
import { Dict, fromData, List, TenantFloat, type Value } from '../values/value.js';

/**
 * A text that is all the tenant's is decoded as it is, since the template asks for its structure. In
 * one that the author has put together, the tenant's parts stay within their scalars.
 */
export function decodeGuarded(text: Bytes, budget: Budget, decode: (text: Bytes) => Value): Value {
  if (!isMarked(text)) return decode(text);
  if (originOfResult(text) === origins.tenant)
    return markLists(markValue(decode(unmarked(text)), origins.tenant));
  const skeleton = new Skeleton(text);
  const data = readFirst(skeleton.text, budget, skeleton.onScalar);
  if (typeof data === 'string' && skeleton.hasHole(data) && !isQuoted(text))
    fail("the tenant's text is mixed with the template's; decode the tenant's text by itself");
  const filled = skeleton.fill(data, {
    finish: (bytes) => bytes,
    finishNumber: (number) => new TenantFloat(number),
  });
  return valueOf(filled, budget, (bytes) => bytes);
}

function markLists(value: Value): Value {
  if (value instanceof Dict) for (const [, item] of value.entries) markLists(item);
  if (value instanceof List) {
    value.isTenants = true;
    for (const item of value.items) markLists(item);
  }
  return value;
}

const isQuoted = (text: Bytes): boolean => text.startsWith('"');

export function decodeYaml(text: Bytes, budget: Budget): Value {
  return valueOf(readFirst(toText(text), budget), budget, toBytes);
}

function readFirst(text: string, budget: Budget, onScalar?: ScalarListener): unknown {
  // The parser takes far longer for a byte than the string functions do.
  budget.spend(text.length / 4);
  try {
    return parseYaml(text, 'the text', onScalar)[0];
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return fail(error.message);
  }
}

/** Aliases can make a value far larger than its text, so each string is charged for. */
function valueOf(data: unknown, budget: Budget, encode: (text: string) => Bytes): Value {
  return fromData(data, 'float', (text) => {
    budget.spend(1);
    budget.spendBytes(text.length);
    return encode(text);
  });
}
