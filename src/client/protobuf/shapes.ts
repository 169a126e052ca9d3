import type { Fields } from '../../objects/json.js';

type Build = (values: readonly unknown[]) => Fields;

/**
 * A node of a trie whose steps are the slots that have a value. It stands for one set of fields.
 */
interface Path {
  readonly next: (Path | undefined)[];
  uses: number;
  build?: Build;
}

/** A shape that is seen this often is worth compiling. */
const hotAfter = 16;
const maxPaths = 1024;

/** The plain way: a frozen object with a field for each value that is not `undefined`. */
export function objectOf(names: readonly string[], values: readonly unknown[]): Fields {
  const object: Record<string, unknown> = {};
  for (let slot = 0; slot < names.length; slot++)
    if (values[slot] !== undefined) object[names[slot]!] = values[slot];
  return Object.freeze(object);
}

/**
 * `objectOf` for one type, by way of an object literal for each common set of fields. V8 gives a
 * literal just the room that it needs, and turns an object that grows by many fields into a hash table.
 */
export function builderOf(names: readonly string[]): Build {
  const plain: Build = (values) => objectOf(names, values);
  const root: Path = { next: [], uses: 0 };
  let paths = 0;
  return (values) => {
    let path = root;
    for (let slot = 0; slot < names.length; slot++) {
      if (values[slot] === undefined) continue;
      if (!path.next[slot] && paths++ >= maxPaths) return plain(values);
      path = path.next[slot] ??= { next: [], uses: 0 };
    }
    if (!path.build && ++path.uses >= hotAfter) path.build = compile(names, values) ?? plain;
    return (path.build ?? plain)(values);
  };
}

/** The source holds names from the tables, and nothing that a server sent. */
function compile(names: readonly string[], values: readonly unknown[]): Build | undefined {
  const fields = names.flatMap((name, slot) =>
    values[slot] === undefined ? [] : `${JSON.stringify(name)}: values[${slot}]`,
  );
  try {
    // oxlint-disable-next-line no-implied-eval
    return new Function('values', `return Object.freeze({ ${fields.join(', ')} })`) as Build;
  } catch {
    // Node was started with --disallow-code-generation-from-strings.
    return undefined;
  }
}
