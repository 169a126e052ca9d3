// Reads the tables. A message is its fields in JSON's order, each as `number name type`.
// `name?` is left out when zero, `name!` is null when absent, and the fields of `...` are inlined.
import { customJsonForms } from './custom-json-forms.js';
import { builderOf } from './shapes.js';
import { kinds, messages } from './tables.generated.js';
import { wireTypes } from './wire.js';

export type Scalar = 'string' | 'bytes' | 'bool' | 'int' | 'float64';

export interface Field {
  /** For the memo. A list or a map also has the next number, for its values. */
  readonly id: number;
  readonly tag: number;
  /** Where its value goes. An inlined message fills the slots from here on. */
  readonly slot: number;
  readonly form: 'one' | 'list' | 'map' | 'inline';
  readonly type: Scalar | Layout;
  readonly omitsZero: boolean;
}

/** How a message's fields fill slots, and how the slots become a JSON value. */
export interface Layout {
  readonly id: number;
  readonly name: string;
  readonly fields: Field[];
  /** Each slot's name. */
  readonly names: string[];
  /** Each slot's value until a field fills it. */
  readonly blanks: unknown[];
  toJson(this: void, values: readonly unknown[]): unknown;
}

const scalarWires: Readonly<Record<Scalar, number>> = {
  string: wireTypes.delimited,
  bytes: wireTypes.delimited,
  bool: wireTypes.varint,
  int: wireTypes.varint,
  float64: wireTypes.fixed64,
};
const forms = { '[]': 'list', '{}': 'map', '': 'one' } as const;
const typeOfMessage = new Map(
  Object.entries(kinds).map(([type, name]) => [name, type.split(' ').reverse()]),
);
const layouts = new Map<string, Layout>();
let ids = 0;

/** The layout of a kind's objects, if the tables have it. */
export function layoutOfKind(apiVersion: string, kind: string): Layout | undefined {
  const name = kinds[`${apiVersion} ${kind}`];
  return name === undefined ? undefined : layoutOf(name);
}

export function layoutOf(name: string): Layout {
  const known = layouts.get(name);
  if (known) return known;
  // No message holds its own type, which JSON shows even for a StatefulSet's claim templates.
  const blanks: unknown[] = [...(typeOfMessage.get(name) ?? [])];
  const names = blanks.length > 0 ? ['kind', 'apiVersion'] : [];
  const toJson = customJsonForms[name]?.toJson ?? builderOf(names);
  const layout: Layout = { id: ++ids, name, fields: [], names, blanks, toJson };
  layouts.set(name, layout);
  const entries = customJsonForms[name]?.fields ?? messages[name]!;
  for (const entry of entries === '' ? [] : entries.split(', ')) addField(layout, entry);
  return layout;
}

function addField({ fields, names, blanks }: Layout, entry: string): void {
  const [, number, name, mark, prefix = '', typeName] = /^(\d+) (.+?)([?!])? (\[]|\{})?(.+)$/.exec(
    entry,
  ) as unknown as [string, string, string, string | undefined, '[]' | '{}' | undefined, string];
  const type = typeName in scalarWires ? (typeName as Scalar) : layoutOf(typeName);
  const form = name === '...' ? 'inline' : forms[prefix];
  const wire = typeof type === 'string' && form !== 'map' ? scalarWires[type] : wireTypes.delimited;
  const tag = (Number(number) << 3) | wire;
  fields[tag >> 3] = { id: ++ids, tag, slot: names.length, form, type, omitsZero: mark === '?' };
  if (prefix) ids++;
  if (form === 'inline') {
    names.push(...(type as Layout).names);
    blanks.push(...(type as Layout).blanks);
  } else {
    names.push(name);
    blanks.push(mark === '!' ? null : undefined);
  }
}
