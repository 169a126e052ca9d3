import { fail } from '../fault.js';
import type { Budget } from '../limits.js';
import { unmarked } from '../values/origin.js';
import {
  anyType,
  deepEqual,
  Int,
  isTrue,
  List,
  typeOf,
  unwrapped,
  type Value,
} from '../values/value.js';
import { toInteger } from './numbers.js';
import { fixed, variadic, withMust, type Functions } from './signature.js';

const includes = (items: readonly Value[], wanted: Value, budget: Budget): boolean =>
  items.some((item) => deepEqual(item, wanted, budget));

function unique(items: readonly Value[], budget: Budget): Value[] {
  const texts = new Set<string>();
  const others: Value[] = [];
  return items.filter((item) => {
    if (typeof item !== 'string') return !includes(others, item, budget) && others.push(item);
    budget.spendBytes(item.length);
    return !texts.has(unmarked(item)) && texts.add(unmarked(item));
  });
}

/** From `start` up to `stop`, without it. Empty if the step goes the other way. */
function progression(start: number, stop: number, step: number, budget: Budget): number[] {
  const length = step === 0 ? 0 : Math.max(Math.ceil((stop - start) / step), 0);
  budget.spend(length);
  return Array.from({ length }, (_, at) => start + at * step);
}

const integers = (numbers: readonly number[]): List =>
  new List(
    numbers.map((number) => new Int(number)),
    'int',
  );

function sequence(args: readonly number[], budget: Budget): number[] {
  if (args.length === 0 || args.length > 3) return [];
  const [first, last] = [args.length === 1 ? 1 : args[0]!, args.at(-1)!];
  const direction = last < first ? -1 : 1;
  return progression(first, last + direction, args.length === 3 ? args[1]! : direction, budget);
}

function slice({ items, element }: List, bounds: readonly Value[]): Value {
  if (items.length === 0) return null;
  const [start = 0, end = items.length] = bounds.map((bound) =>
    Number(toInteger(typeof bound === 'string' ? unmarked(bound) : unwrapped(bound))),
  );
  if (start < 0 || start > end || end > items.length) {
    fail(`${start} to ${end} is out of range for a length of ${items.length}`);
  }
  return new List(items.slice(start, end), element);
}

function chunk(size: number, { items }: List): List {
  if (size <= 0) fail('the size must be positive');
  const length = Math.ceil(items.length / size);
  const chunks = Array.from(
    { length },
    (_, at) => new List(items.slice(at * size, (at + 1) * size)),
  );
  return new List(chunks, `[]${anyType}`);
}

const list = variadic([], 'reference', (items) => new List(items));
const append = fixed(['list', 'any'], ({ items }, item) => new List([...items, item]));

export const lists: Functions = {
  list,
  tuple: list,
  concat: variadic([], 'list', (all) => {
    const joined = all.flatMap(({ items }) => items);
    return new List(joined.length > 0 ? joined : null);
  }),
  until: fixed(['int'], (count, budget) =>
    integers(progression(0, count, Math.sign(count), budget)),
  ),
  untilStep: fixed(['int', 'int', 'int'], (...args) => integers(progression(...args))),
  seq: variadic([], 'int', (args, budget) => sequence(args, budget).join(' ')),
  ...withMust({
    first: fixed(['list'], ({ items }) => items[0] ?? null),
    last: fixed(['list'], ({ items }) => items.at(-1) ?? null),
    rest: fixed(['list'], ({ items }) => new List(items.length > 0 ? items.slice(1) : null)),
    initial: fixed(['list'], ({ items }) => new List(items.length > 0 ? items.slice(0, -1) : null)),
    append,
    push: append,
    prepend: fixed(['list', 'any'], ({ items }, item) => new List([item, ...items])),
    reverse: fixed(['list'], ({ items }) => new List(items.toReversed())),
    compact: fixed(['list'], ({ items }) => new List(items.filter(isTrue))),
    uniq: fixed(['list'], ({ items }, budget) => new List(unique(items, budget))),
    without: variadic(
      ['list'],
      'any',
      ({ items }, dropped, budget) =>
        new List(items.filter((item) => !includes(dropped, item, budget))),
    ),
    has: fixed(['any', 'any'], (wanted, among, budget) => {
      if (among instanceof List) return includes(among.items, wanted, budget);
      return among === null ? false : fail(`cannot search a ${typeOf(among)}; give a list`);
    }),
    slice: variadic(['list'], 'any', slice),
    chunk: fixed(['int', 'list'], chunk),
  }),
};
