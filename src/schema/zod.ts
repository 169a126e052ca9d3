import { jsonEqual } from '../objects/json.js';
import { listOf, needsRule, unsupported, type SchemaNode } from './node.js';

interface Definition {
  readonly type?: string;
  readonly check?: string;
  readonly checks?: readonly ZodNode[];
  readonly format?: string;
  readonly pattern?: RegExp;
  readonly hostname?: RegExp;
  readonly protocol?: RegExp;
  readonly normalize?: boolean;
  readonly coerce?: boolean;
  readonly defaultValue?: unknown;
  readonly values?: readonly unknown[];
}

interface ZodNode {
  readonly _zod: { readonly def: Definition };
}

/**
 * Options for zod's JSON Schema converter. Left alone, it drops what JSON Schema cannot say, or
 * throws with no path. With these it marks the place, and the translation reports it.
 */
export const zodOptions = {
  unrepresentable: 'any',
  override({ zodSchema, jsonSchema }: { zodSchema: ZodNode; jsonSchema: SchemaNode }): void {
    const { def } = zodSchema._zod;
    const checks = [def, ...(def.checks ?? []).map((check) => check._zod.def)];
    const problem = problemOf(def, checks);
    if (problem) jsonSchema[unsupported] = problem;
    const unseen = checks.map(unseenCheck).find(Boolean);
    if (unseen) jsonSchema[needsRule] = unseen;
    for (const check of checks) restatePattern(check, jsonSchema);
  },
};

const changesValue = (what: string): string =>
  `${what} changes the value, and the API server stores what it is given; describe the stored value, and convert it in your code or in a mutating webhook`;

const typeProblems: Readonly<Record<string, string>> = {
  pipe: changesValue('a transform, pipe, preprocess or codec'),
  transform: changesValue('a transform'),
  catch: changesValue('.catch()'),
  success: changesValue('z.success()'),
  bigint: 'a bigint is not JSON; use z.int(), or a string',
  date: 'a Date is not JSON; use z.iso.datetime()',
  map: 'a Map is not JSON; use z.record()',
  set: "a Set is not JSON; use z.array().meta({'x-kubernetes-list-type': 'set'})",
  file: 'a File is not JSON; use z.base64()',
  custom: 'z.custom() and z.instanceof() state no JSON type; use z.unknown() to accept anything',
};
const notJson = new Set(['symbol', 'undefined', 'void', 'nan', 'function', 'promise']);

function problemOf(def: Definition, checks: readonly Definition[]): string | undefined {
  const { type = '' } = def;
  if (typeProblems[type]) return typeProblems[type];
  if (notJson.has(type)) return `z.${type}() is not JSON`;
  if (def.coerce) return changesValue('z.coerce');
  if (checks.some(({ check, normalize }) => check === 'overwrite' || normalize)) {
    return changesValue('.trim(), .toLowerCase(), .normalize() or .overwrite()');
  }
  if (listOf<unknown>(def.values).some((value) => ['bigint', 'undefined'].includes(typeof value))) {
    return 'a literal bigint or undefined is not JSON';
  }
  // Each read of a computed default calls its function.
  const [first, second] = [def.defaultValue, def.defaultValue];
  if (!jsonEqual(first, second)) {
    return 'the default differs at each call, and a CRD holds one value; set it in a mutating webhook';
  }
  return undefined;
}

function unseenCheck(def: Definition): string | undefined {
  if (def.check === 'custom') return '.refine(), .superRefine() or .check()';
  if (def.check === 'property' || def.check === 'properties') return `z.${def.check}()`;
  if (def.check !== 'string_format') return undefined;
  if (def.format === 'url') {
    return def.hostname || def.protocol ? "a URL's hostname or protocol option" : undefined;
  }
  const stated = def.pattern && !unstatedFormats.has(def.format ?? '');
  return stated ? undefined : `the string format ${def.format}`;
}

// Their patterns need what RE2 lacks, or are only a part of the check.
const unstatedFormats = new Set(['emoji', 'iban']);

const time = String.raw`T(\d+H(\d+M)?(\d+([.,]\d+)?S)?|\d+M(\d+([.,]\d+)?S)?|\d+([.,]\d+)?S)`;
const date = String.raw`(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)`;

/** What the API server takes in place of a format whose pattern it cannot run, or that says too little. */
const restated: Readonly<Record<string, SchemaNode>> = {
  hostname: { format: 'hostname' },
  ipv6: { format: 'ipv6' },
  cidrv6: { format: 'cidr', pattern: ':' },
  credit_card: { format: 'creditcard' },
  // The server's `duration` is Go's, not ISO 8601's.
  duration: { pattern: String.raw`^P(\d+W|${date}(${time})?|${time})$` },
  emoji: {},
  iban: {},
};

/** JSON Schema has a pattern's source but not its flags. */
function restatePattern({ format = '', pattern }: Definition, node: SchemaNode): void {
  if (!pattern) return;
  const flags = pattern.flags.replace(/[^ims]/g, '');
  const lookaheadEmail = format === 'email' && pattern.source.includes('(?!');
  const replacement = lookaheadEmail ? { format } : restated[format];
  for (const holder of [node, ...listOf(node.allOf)]) {
    if (holder.pattern !== pattern.source) continue;
    if (replacement) {
      delete holder.pattern;
      if (node.format === format) delete node.format;
      Object.assign(holder, replacement);
    } else if (flags) holder.pattern = `(?${flags})${pattern.source}`;
  }
}
