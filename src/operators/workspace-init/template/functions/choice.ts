import { fail } from '../fault.js';
import { toText, type Bytes } from '../values/bytes.js';
import { unmarked } from '../values/origin.js';
import { deepEqual, isTrue, kindOf, typeOf } from '../values/value.js';
import { fixed, variadic, type Functions } from './signature.js';

const maxMessageLength = 500;

/** Fails with the template's own message. */
export const refuse = (why: Bytes): never =>
  fail(toText(unmarked(why.slice(0, maxMessageLength))).replace(/\s+/g, ' '));

export const choice: Functions = {
  default: variadic(['reference'], 'reference', (other, [given]) =>
    isTrue(given) ? given : other,
  ),
  empty: fixed(['reference'], (value) => !isTrue(value)),
  coalesce: variadic([], 'reference', (values) => values.find(isTrue)),
  all: variadic([], 'reference', (values) => values.every(isTrue)),
  any: variadic([], 'reference', (values) => values.some(isTrue)),
  ternary: fixed(['reference', 'reference', 'bool'], (yes, no, test) => (test ? yes : no)),
  fail: fixed(['string'], refuse),
  kindOf: fixed(['reference'], kindOf),
  kindIs: fixed(['string', 'reference'], (kind, value) => kindOf(value) === kind),
  typeOf: fixed(['reference'], typeOf),
  typeIs: fixed(['string', 'reference'], (type, value) => typeOf(value) === type),
  typeIsLike: fixed(['string', 'reference'], (type, of) => [type, `*${type}`].includes(typeOf(of))),
  deepEqual: fixed(['any', 'any'], (a, b, budget) => deepEqual(a, b, budget)),
};
