import { fail, Fault } from '../fault.js';
import { checkSize, type Budget } from '../limits.js';
import type { Term } from '../syntax/tree.js';
import { anyType, Dict, Int, isTrue, lengthOf, List, typeOf, type Value } from '../values/value.js';
import { guardedCall } from './guard.js';
import { functionNamed } from './index.js';
import type { Parameter } from './signature.js';

interface Call {
  readonly args: readonly Term[];
  /** The result of the command before, if there is one. It is the last argument. */
  readonly piped: readonly Value[];
  readonly evaluate: (term: Term) => Value;
  readonly budget: Budget;
  /** Whether values may hold a tenant's text. */
  readonly isGuarded: boolean;
  /** Gives the output of a named template. */
  readonly include: (name: string, dot: Value) => Value;
}

/** Checks the arguments as Go does, calls the function, and charges for the data that it handled. */
export function call(
  name: string,
  { args, piped, evaluate, budget, isGuarded, include }: Call,
): Value {
  const target = functionNamed(name);
  const { parameters, rest } = target;
  const count = args.length + piped.length;
  if (rest ? count < parameters.length : count !== parameters.length) {
    const wanted = `${rest ? 'at least ' : ''}${parameters.length}`;
    fail(`${name} takes ${wanted} argument${parameters.length === 1 ? '' : 's'}, not ${count}`);
  }
  const charge = (value: Value): void => {
    if (typeof value === 'string') budget.spendBytes(value.length);
    else budget.spend((lengthOf(value) ?? 0) / 4);
  };

  const given: Value[] = [];
  for (let at = 0; at < count; at++) {
    const parameter = parameters[at] ?? rest!;
    const term = args[at];
    const value = term ? (constantAs(parameter, term) ?? evaluate(term)) : piped[0];
    // `and` and `or` evaluate no further than they must.
    if (name === 'and' ? !isTrue(value) : name === 'or' && isTrue(value)) return value;
    if (!parameter.endsWith('reference')) charge(value);
    if (convert(parameter, value) === undefined) fail(mismatch(name, at, parameter, value));
    given.push(value);
  }
  budget.checkTime();
  if (name === 'include') return include(given[0] as string, given[1]);
  const run = (values: readonly Value[]): Value => {
    const converted = values.map((value, at) => convert(parameters[at] ?? rest!, value));
    return target.run(converted.splice(0, parameters.length), converted, budget);
  };
  try {
    const result = isGuarded ? guardedCall(name, given, run, budget) : run(given);
    if (typeof result === 'string') checkSize(result.length);
    if (![...parameters, rest].some((type) => type?.endsWith('reference'))) charge(result);
    return result;
  } catch (error) {
    throw error instanceof Fault ? new Fault(`${name}: ${error.message}`) : error;
  }
}

function constantAs(parameter: Parameter, term: Term): Value {
  if (term.type !== 'number') return undefined;
  if (parameter === 'float64') return term.float;
  return parameter === 'int' && term.integer !== undefined ? new Int(term.integer) : undefined;
}

/** The argument as the function takes it, or `undefined` if it has another type. */
function convert(parameter: Parameter, value: Value): unknown {
  switch (parameter) {
    case 'any':
    case 'reference':
      return value ?? null;
    case 'int':
      return value instanceof Int && value.type === 'int' ? Number(value.value) : undefined;
    case 'list':
      return value instanceof List ? value : undefined;
    case 'map':
    case 'map reference':
      if (value === undefined) return new Dict(null);
      return value instanceof Dict && value.element === anyType ? value : undefined;
    default:
      return typeOf(value) === parameter ? value : undefined;
  }
}

function mismatch(name: string, at: number, parameter: Parameter, value: Value): string {
  const wanted = parameter.replace(' reference', '');
  const subject = `argument ${at + 1} of ${name} must be of type ${wanted}`;
  if (value === undefined || value === null) return `${subject}, but has no value`;
  const fix = { int: 'int', float64: 'float64', string: 'toString' }[wanted];
  return `${subject}, not ${typeOf(value)}${fix ? `; convert it with ${fix}` : ''}`;
}
