// Which edits of a sample are tried, and in what order. No I/O.
import {
  field,
  formatPointer,
  isRecord,
  jsonEqual,
  parsePointer,
  valueAt,
  type Fields,
} from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import { celRules, listOf } from '../../schema/node.js';
import { schemaOfField, type JsonSchema } from '../fake/schema/structural.js';
import { describeEdit, isWithin, type Edit } from './edit.js';
import type { EditsOptions } from './types.js';
import { otherValues } from './values.js';

const editsInSequence = 3;
/** A nested field that the sample lacks waits for this many values of the others, as a template has hundreds. */
const absentFieldDelay = 3;

/** One field, with the values to try for it. */
interface Choice {
  readonly path: readonly string[];
  readonly values: readonly unknown[];
  readonly delay: number;
}

export interface EditPlan {
  /** No edit of a sequence touches the field of another, so any part of one can be played alone. */
  readonly sequences: readonly (readonly Edit[])[];
  readonly untried: number;
  readonly unedited: readonly string[];
}

export function planEdits(
  schema: JsonSchema | undefined,
  sample: Fields,
  { values, seed, maxEdits }: Required<Pick<EditsOptions, 'values' | 'seed' | 'maxEdits'>>,
): EditPlan {
  const given = Object.entries(values).map(([pointer, list]): Choice => {
    const path = parsePointer(pointer);
    return {
      path,
      values: list.filter((it) => !jsonEqual(it, valueAt(sample, path))),
      delay: -Infinity,
    };
  });
  const generated = choicesIn(schema ?? {}, sample, []).filter(
    ({ path }) => path[0] === 'spec' && !given.some((it) => isWithin(path, it.path)),
  );
  // Each field gets its first value before any gets its second.
  const ranked = [...given, ...generated]
    .flatMap(({ path, values, delay }) =>
      values.map((value, at) => {
        const order = shortHash(`${seed} ${describeEdit({ path, value })}`, 12);
        return { path, value, rank: Math.max(at + delay, -1), order };
      }),
    )
    .sort((a, b) => a.rank - b.rank || a.order.localeCompare(b.order, 'en'));
  return {
    sequences: grouped(ranked.slice(0, maxEdits)),
    untried: Math.max(ranked.length - maxEdits, 0),
    unedited: generated
      .filter(
        ({ path, values }) =>
          values.length === 0 &&
          !generated.some((it) => it.path.length > path.length && isWithin(it.path, path)),
      )
      .map(({ path }) => formatPointer(path)),
  };
}

/** Whether a server would store the field. It drops others in silence, and an edit of one would test nothing. */
export function hasField(schema: JsonSchema, [step, ...rest]: readonly string[]): boolean {
  if (step === undefined) return true;
  const own = schema.items ?? schemaOfField(schema, step);
  if (!own) return Boolean(schema['x-kubernetes-preserve-unknown-fields']);
  return (step === 'metadata' && !own.properties) || hasField(own, rest);
}

/** The fields within a value that the sample has. */
function choicesIn(schema: JsonSchema, value: unknown, path: readonly string[]): Choice[] {
  if (Array.isArray(value))
    return value.flatMap((item, at) =>
      choicesAt(schema.items ?? {}, item, [...path, `${at}`], true),
    );
  if (!isRecord(value)) return [];
  const names = new Set([...Object.keys(schema.properties ?? {}), ...Object.keys(value)]);
  return [...names].flatMap((name) => {
    const own = schemaOfField(schema, name);
    if (!own || transitionRulesOf(schema).some((rule) => rule.includes(`oldSelf.${name}`)))
      return [];
    const isRequired =
      schema.required?.includes(name) ||
      (!schema.properties && names.size <= (schema.minProperties ?? 0));
    const present = path.length === 0 ? (field(value, name) ?? {}) : field(value, name);
    return choicesAt(own, present, [...path, name], isRequired || path.length === 0);
  });
}

function choicesAt(
  schema: JsonSchema,
  value: unknown,
  path: readonly string[],
  isRequired: boolean,
): Choice[] {
  // The in-memory server evaluates no CEL, and so would let an immutable field change.
  if (transitionRulesOf(schema).some((rule) => /\boldSelf\b(?!\.)/.test(rule))) return [];
  const [first, ...rest] = otherValues(schema, value);
  const removal = isRequired || value === undefined ? [] : [undefined];
  const values = first === undefined ? removal : [first, ...removal, ...rest];
  const delay = value === undefined && path.length > 2 ? absentFieldDelay : 0;
  return [{ path, values, delay }, ...choicesIn(schema, value, path)];
}

function transitionRulesOf(schema: JsonSchema): string[] {
  return listOf<{ rule: string }>(field(schema, celRules)).map(({ rule }) => rule);
}

function grouped(edits: readonly Edit[]): Edit[][] {
  const sequences: Edit[][] = [];
  for (const edit of edits) {
    const overlaps = ({ path }: Edit): boolean =>
      isWithin(path, edit.path) || isWithin(edit.path, path);
    const open = sequences.find((it) => it.length < editsInSequence && !it.some(overlaps));
    if (open) open.push(edit);
    else sequences.push([edit]);
  }
  return sequences;
}

/** The shorter sequences that are made of these edits, shortest first. */
export function partsOf(edits: readonly Edit[]): Edit[][] {
  return edits
    .reduce<Edit[][]>((parts, edit) => parts.flatMap((it) => [it, [...it, edit]]), [[]])
    .filter(({ length }) => length > 0 && length < edits.length)
    .sort((a, b) => a.length - b.length);
}
