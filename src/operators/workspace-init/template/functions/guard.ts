/*
 * How a call keeps a tenant's text marked.
 *
 * By default a function gets its arguments without origins, and all of its result is the tenant's if
 * any argument was. So a function that is not named here cannot turn a tenant's text into YAML. The
 * lists below are the exceptions, which let the author's own text beside a tenant's stay YAML.
 */
import type { Budget } from '../limits.js';
import {
  emptyText,
  isMarked,
  marked,
  originOfResult,
  origins,
  runsOf,
  unmarked,
} from '../values/origin.js';
import { isTenantNumber, markValue, opaquely, Unmarking } from '../values/taint.js';
import { Dict, isNothing, type Value } from '../values/value.js';

type Run = (args: readonly Value[]) => Value;

const names = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

/** These only choose among values, move them, or give a boolean or a type. */
const moving = names(`
  and or not default empty coalesce all any ternary required kindOf kindIs typeOf
  dict get set unset hasKey keys values pick omit pluck dig merge mergeOverwrite deepCopy index len
  list tuple concat first last rest initial append push prepend reverse compact uniq without has
  slice chunk sortAlpha toString toStrings cat print println join squote`);

/** These handle origins themselves. */
const aware = names('quote toJson toRawJson toPrettyJson toYaml fromJson fromYaml fromYamlArray');

/** These do too, in their last argument. A tenant that gave the first could reshape the author's text. */
const steered = names('indent nindent replace trimAll trimall trimPrefix trimSuffix');

/** These change each stretch of their last argument by itself, where that gives the same result. */
const piecewise = names('upper lower title untitle nospace trunc');

/** These give parts of their second argument, and nothing of their first. */
const cutting = names('split splitList regexFind regexFindAll regexSplit');

const isTenants = (value: Value): boolean =>
  typeof value === 'string' ? isMarked(value) : isTenantNumber(value);

export function guardedCall(spelling: string, args: Value[], run: Run, budget: Budget): Value {
  const name = spelling.replace(/^must(.)/, (_, first: string) => first.toLowerCase());
  if (moving.has(name) || aware.has(name) || name === 'trim') {
    const result = run(args);
    return result === '' && isTenantsOmission(name, args, budget) ? emptyText : result;
  }
  if (steered.has(name) && !isTenants(args[0])) return run(args);
  if (name === 'printf' && keepsLayout(args, budget)) return run(args);
  const whole = opaquely(args, budget, run);
  const last = args.at(-1);
  if (piecewise.has(name) && isTenants(last) && !args.slice(0, -1).some(isTenants)) {
    let joined = '';
    for (const { origin, bytes } of runsOf(last as string)) {
      budget.spend(1);
      const piece = marked(run([...args.slice(0, -1), bytes]) as string, origin);
      joined += piece || (origin === origins.author ? '' : emptyText);
    }
    if (unmarked(joined) === unmarked(whole as string)) return joined;
  }
  if (
    cutting.has(name) &&
    isTenants(args[1]) &&
    originOfResult(args[1] as string) === origins.tenant
  )
    return markValue(whole, origins.tenant);
  return whole;
}

/** Whether an empty result stands for a text that the tenant left out, such as a label. */
function isTenantsOmission(name: string, args: readonly Value[], budget: Budget): boolean {
  const mayBeTenants = (map: Value): boolean => {
    if (!(map instanceof Dict)) return isNothing(map);
    budget.spend(map.entries.size / 32);
    for (const [key] of map.entries) if (isMarked(key)) return true;
    return map.entries.size === 0;
  };
  if (name === 'get' || name === 'index') return mayBeTenants(args[0]);
  if (name === 'dig') return mayBeTenants(args.at(-1));
  return name !== 'ternary' && args.some((it) => isNothing(it) || isTenants(it));
}

/** Whether the author alone decides what `printf` puts between its arguments. */
function keepsLayout([pattern, ...args]: Value[], budget: Budget): boolean {
  if (isTenants(pattern)) return false;
  if (!/%[^a-zA-Z%]*\*|%[-+# ]*[1-9]/.test(pattern as string)) return true;
  const unmarking = new Unmarking(budget);
  for (const arg of args) unmarking.of(arg);
  return !unmarking.hasTenantNumber;
}
