import {
  field,
  formatPointer,
  isRecord,
  jsonEqual,
  stringifyJson,
  type Fields,
} from '../../objects/json.js';

const hidden = '(hidden)';
const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

/** Lines that show each field that differs, by its JSON pointer. A Secret's values are hidden. */
export function describeChanges(before: Fields, after: Fields): string[] {
  const isSecret = after.kind === 'Secret';
  const lines: string[] = [];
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

    const pointer = formatPointer(steps);
    const isPlain = ['apiVersion', 'kind', 'metadata', 'type', 'immutable'].includes(steps[0]!);
    const shown = (value: unknown): string =>
      isSecret && (!isPlain || steps.includes(lastApplied)) ? hidden : stringifyJson(value);
    if (was !== undefined) lines.push(`- ${pointer}: ${shown(was)}`);
    if (is !== undefined) lines.push(`+ ${pointer}: ${shown(is)}`);
  };
  visit(before, after, []);
  return lines;
}
