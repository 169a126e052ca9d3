import type { Budget } from '../limits.js';
import type { Bytes } from '../values/bytes.js';
import type { Dict, List, Value } from '../values/value.js';

/** What a function receives for each type of parameter. */
interface Parameters {
  any: Value;
  string: Bytes;
  bool: boolean;
  int: number;
  float64: number;
  list: List;
  map: Dict;
  /** Like `any`, for a function that does not walk through its argument and so is not charged for it. */
  reference: Value;
  'map reference': Dict;
}

export type Parameter = keyof Parameters;

export interface TemplateFunction {
  readonly parameters: readonly Parameter[];
  readonly rest?: Parameter;
  run(fixed: readonly unknown[], rest: readonly unknown[], budget: Budget): Value;
}

export type Functions = Readonly<Record<string, TemplateFunction>>;

type Arguments<P extends readonly Parameter[]> = { -readonly [I in keyof P]: Parameters[P[I]] };

export function fixed<const P extends readonly Parameter[]>(
  parameters: P,
  body: (...args: [...Arguments<P>, Budget]) => Value,
): TemplateFunction {
  return { parameters, run: (args, _, budget) => body(...(args as Arguments<P>), budget) };
}

export function variadic<const P extends readonly Parameter[], Rest extends Parameter>(
  parameters: P,
  rest: Rest,
  body: (...args: [...Arguments<P>, Parameters[Rest][], Budget]) => Value,
): TemplateFunction {
  return {
    parameters,
    rest,
    run: (args, more, budget) =>
      body(...(args as Arguments<P>), more as Parameters[Rest][], budget),
  };
}

/** Adds Sprig's `must` spellings of functions that fail in the same way under both names. */
export function withMust(functions: Functions): Functions {
  const musts = Object.entries(functions).map(([name, body]) => [
    `must${name[0]!.toUpperCase()}${name.slice(1)}`,
    body,
  ]);
  return { ...functions, ...Object.fromEntries(musts) };
}
