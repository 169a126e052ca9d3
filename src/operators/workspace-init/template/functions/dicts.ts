import { fail } from '../fault.js';
import { deeper, type Budget } from '../limits.js';
import { show } from '../values/format.js';
import { unmarked } from '../values/origin.js';
import { anyType, Dict, isTrue, List, typeOf, type Value } from '../values/value.js';
import { fixed, variadic, withMust, type Functions } from './signature.js';

function merge(into: Dict, from: Dict, overwrite: boolean, budget: Budget, depth = 0): void {
  budget.spend(from.entries.size);
  for (const [key, value] of from.sorted()) {
    const current = into.entries.get(key);
    if (current instanceof Dict && value instanceof Dict && !current.isNil) {
      merge(current, value, overwrite, budget, deeper(depth));
      if (!isTrue(current)) into.entries.set(key, value);
    } else if (overwrite || (value !== null && !isTrue(current))) into.entries.set(key, value);
  }
}

const merger = (overwrite: boolean) =>
  variadic(['map reference'], 'map reference', (given, sources, budget) => {
    const into = given.isNil && sources.some(({ isNil }) => !isNil) ? new Dict() : given;
    for (const source of sources) merge(into, source, overwrite, budget);
    return into;
  });

function copy(value: Value, budget: Budget, depth = 0): Value {
  budget.spend(1);
  const inner = (item: Value) => copy(item, budget, deeper(depth));
  if (value instanceof List && !value.isNil) {
    const list = new List(value.items.map(inner), value.element);
    list.isTenants = value.isTenants;
    return list;
  }
  if (!(value instanceof Dict)) return value;
  const entries = Array.from(value.entries, ([key, item]) => [key, inner(item)] as const);
  return new Dict(entries, value.element);
}

function dig(args: readonly Value[]): Value {
  if (args.length < 3) fail('give at least one key, a default and a map');
  const keys = args.slice(0, -2);
  if (!keys.every((key) => typeof key === 'string')) return fail('each key must be a string');
  let value = args.at(-1);
  for (const key of keys) {
    if (!(value instanceof Dict) || value.element !== anyType) {
      return fail(`cannot look into ${typeOf(value)}`);
    }
    if (!value.entries.has(key)) return args.at(-2);
    value = value.entries.get(key);
  }
  return value;
}

function select({ entries }: Dict, keys: readonly string[], listed: boolean): Dict {
  const named = new Set(keys.map(unmarked));
  return new Dict([...entries].filter(([key]) => named.has(unmarked(key)) === listed));
}

export const dicts: Functions = {
  dict: variadic([], 'reference', (args, budget) => {
    const dict = new Dict();
    for (let at = 0; at < args.length; at += 2) {
      const key = show(args[at]);
      budget.spendBytes(key.length);
      dict.entries.set(key, at + 1 < args.length ? args[at + 1] : '');
    }
    return dict;
  }),
  get: fixed(['map reference', 'string'], ({ entries }, key) =>
    entries.has(key) ? entries.get(key) : '',
  ),
  set: fixed(['map reference', 'string', 'reference'], (dict, key, value) => {
    if (dict.isNil) fail('the map has no value; start one with dict');
    dict.entries.set(key, value);
    return dict;
  }),
  unset: fixed(['map reference', 'string'], (dict, key) => {
    dict.entries.delete(key);
    return dict;
  }),
  hasKey: fixed(['map reference', 'string'], ({ entries }, key) => entries.has(key)),
  // Go gives these two in a random order; a retry must see the same one.
  keys: variadic([], 'map', (all) => {
    const keys = all.flatMap((dict) => dict.sorted().map(([key]) => key));
    return new List(keys, 'string');
  }),
  values: fixed(['map'], (dict) => new List(dict.sorted().map(([, value]) => value))),
  pick: variadic(['map'], 'string', (dict, keys) => select(dict, keys, true)),
  omit: variadic(['map'], 'string', (dict, keys) => select(dict, keys, false)),
  pluck: variadic(['string'], 'map reference', (key, all) => {
    const holders = all.filter(({ entries }) => entries.has(key));
    return new List(holders.map(({ entries }) => entries.get(key)));
  }),
  dig: variadic([], 'reference', dig),
  ...withMust({
    merge: merger(false),
    mergeOverwrite: merger(true),
    deepCopy: fixed(['any'], (value, budget) => copy(value ?? fail('there is no value'), budget)),
  }),
};
