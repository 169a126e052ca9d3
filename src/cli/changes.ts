import {
  field,
  formatPointer,
  isRecord,
  jsonEqual,
  stringifyJson,
  type Fields,
} from '../objects/json.js';

/** One field that differs. A side on which it is absent is left out. */
export interface FieldChange {
  /** A JSON pointer. */
  readonly path: string;
  readonly before?: unknown;
  readonly after?: unknown;
}

const hidden = '(hidden)';
const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';
/** A FederatedSecret holds a Secret's values too, and so may the RolloutRevision of one. */
const secretKinds = /Secret$|^RolloutRevision$/;
const plainInSecrets = ['apiVersion', 'kind', 'metadata', 'type', 'immutable'];

/** The fields that differ. Secrets' values are hidden. */
export function changesBetween(before: Fields, after: Fields): FieldChange[] {
  const isSecret = secretKinds.test(String(after.kind));
  const isPlain = (steps: readonly string[]): boolean =>
    (plainInSecrets.includes(steps[0]!) || steps[0] === 'status') && !steps.includes(lastApplied);
  const changes: FieldChange[] = [];
  const visit = (was: unknown, is: unknown, steps: readonly string[]): void => {
    if (jsonEqual(was, is)) return;
    const sides = [was, is].filter((it) => it !== undefined);
    const isList = sides.every(Array.isArray);
    const names = new Set(
      isList || sides.every(isRecord) ? sides.flatMap((it) => Object.keys(it as object)) : [],
    );
    const part = (of: unknown, name: string): unknown =>
      Array.isArray(of) ? of[Number(name)] : field(of, name);
    for (const name of names) visit(part(was, name), part(is, name), [...steps, name]);
    if (names.size > 0) return;

    const shown = (value: unknown): unknown =>
      value !== undefined && isSecret && !isPlain(steps) ? hidden : value;
    changes.push({ path: formatPointer(steps), before: shown(was), after: shown(is) });
  };
  visit(before, after, []);
  return changes;
}

/** A line for each old value and each new one. */
export function describeChanges(changes: readonly FieldChange[]): string[] {
  const line = (sign: string, path: string, value: unknown): string[] =>
    value === undefined
      ? []
      : [`${sign} ${path}: ${value === hidden ? hidden : stringifyJson(value)}`];
  return changes.flatMap(({ path, before, after }) => [
    ...line('-', path, before),
    ...line('+', path, after),
  ]);
}
