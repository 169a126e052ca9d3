// A module's `flags` on the command line: the key `maxKeys` is `--max-keys`.
import { flagSchemasOf, flagsReaderOf, FlagValueError } from '../definition/flags.js';
import { field, type Fields } from '../objects/json.js';
import type { Operator } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import { UsageError } from './errors.js';
import { readFlag } from './flag-value.js';
import { readValue, type Flag, type Flags } from './go-flags.js';
import { runFlags } from './run-flags.js';

/** `run`, `plan` and `dev` read an operator's flags among their own. */
const reserved = new Set([
  ...Object.keys(runFlags),
  ...'help h n namespace f filename o output all exit-code allow-outside timeout'.split(' '),
]);

function nameOf(key: string): string {
  return key.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|_/g, '-').toLowerCase();
}

/** The flags that an operator declares. */
export function declaredFlags(operator: Operator): Flags {
  const { properties, required } = flagSchemasOf(operator);
  const flags: Record<string, Flag> = {};
  for (const [key, schema] of Object.entries(properties)) {
    const name = nameOf(key);
    const refuse = (cause: string): never => {
      throw new KubeloopError(`operator ${operator.name}: its flag ${key} ${cause}`);
    };
    if (!/^[a-z][a-z\d-]*$/.test(name)) refuse('must be named with letters and digits');
    if (reserved.has(name) || Object.hasOwn(flags, name))
      refuse(`would be --${name}, which is taken; rename it`);
    const isList = schema.type === 'array';
    const item =
      scalarOf(isList ? schema.items : schema) ??
      refuse('must be a string, a number, a boolean, an enum or an array of one of those');
    const shown = shownDefault(schema);
    const help = [
      schema.description,
      isList && `(${item.choices?.join('|') ?? item.type}s, with commas or repeated)`,
      required.includes(key) ? '(required)' : shown && `(default ${shown})`,
    ]
      .filter(Boolean)
      .join(' ');
    flags[name] = {
      ...(isList ? { type: 'string', isList } : item),
      help,
      schema,
      isRequired: required.includes(key),
    };
  }
  return flags;
}

/** A default is only shown here, and the schema applies it. The help reaches logs and charts, so it shows none that may be a secret. */
function shownDefault({ default: value, writeOnly, enum: choices }: Fields): string {
  if (writeOnly || value === false) return '';
  const text = [value ?? []].flat().map(String).join(',');
  // A shorter value, such as 1 or true, would match by chance.
  const holds = (variable = ''): boolean => variable.length >= 8 && text.includes(variable);
  return !choices && Object.values(process.env).some(holds) ? '' : text;
}

/** The `flags` option of a run, from the parsed command line. What the schema refuses is wrong usage. */
export function declaredValues(operator: Operator, values: Fields): Fields {
  const entries = Object.entries(flagSchemasOf(operator).properties).flatMap(([key, schema]) => {
    const value = values[nameOf(key)];
    return value === undefined ? [] : [[key, declaredValue(nameOf(key), schema, value)]];
  });
  const given = Object.fromEntries(entries) as Fields;
  try {
    flagsReaderOf(operator, given, (key) => `--${nameOf(key)}`);
  } catch (error) {
    throw error instanceof FlagValueError ? new UsageError(error.message) : error;
  }
  return given;
}

/** A parsed flag's value as its schema takes it. Only a list differs. */
export function declaredValue(name: string, schema: Fields, value: unknown): unknown {
  if (schema.type !== 'array') return value;
  const texts = value === '' ? [] : (value as string).split(',');
  return readFlag(`--${name}`, () => texts.map((text) => readValue(scalarOf(schema.items)!, text)));
}

function scalarOf(schema: unknown): Flag | undefined {
  const type = field(schema, 'type');
  if (type === 'boolean') return { type, help: '' };
  if (type === 'number' || type === 'integer') return { type: 'number', help: '' };
  if (type !== 'string') return undefined;
  return { type, help: '', choices: field(schema, 'enum') as string[] | undefined };
}
