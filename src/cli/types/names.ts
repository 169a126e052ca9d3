import type { ServedKind } from './served-kinds.js';
import { pascalCase } from './syntax.js';

/** The types that a generated module may import from `kubeloop`. */
export const importable = ['NamespacedMeta', 'ObjectMeta', 'StoredMeta'] as const;
export type Importable = (typeof importable)[number];

// Globals that the module, or code that imports from it, would lose. Reserved words are lower-case.
const globals = `
  AbortController AbortSignal Array ArrayBuffer Awaited BigInt Blob Boolean Buffer Date Error Exclude
  Extract Function Infinity Intl Iterable Iterator JSON Map Math NaN NonNullable Number Object Omit
  Parameters Partial Pick Promise Proxy Readonly ReadonlyArray Record Reflect RegExp Required
  ReturnType Set String Symbol TypeError URL Uint8Array WeakMap WeakSet`;
const reserved: ReadonlySet<string> = new Set([...importable, ...globals.trim().split(/\s+/)]);

const longestName = 200;

/** Gives out each name of a module once. */
export class Names {
  readonly #uses = new Map([...reserved].map((name) => [name, 1]));

  claim(wanted: string): string {
    // Only a numbered name has an underscore, so none can be wanted.
    const name = wanted.replaceAll('_', '').slice(0, longestName);
    const count = (this.#uses.get(name) ?? 0) + 1;
    this.#uses.set(name, count);
    return count === 1 ? name : `${name}_${count}`;
  }
}

/** For each, its kind; then its group, where the kind is ambiguous; then a version that is not preferred. */
export function kindNames(kinds: readonly ServedKind[]): string[] {
  const groups = new Map<string, Set<string>>();
  for (const { names } of kinds) {
    const name = pascalCase(names.kind);
    groups.set(name, (groups.get(name) ?? new Set<string>()).add(names.group));
  }
  return kinds.map(({ names: { kind, group, version }, preferred }) => {
    const name = pascalCase(kind);
    const ambiguous = reserved.has(name) || groups.get(name)!.size > 1;
    return name + (ambiguous ? pascalCase(group) : '') + (preferred ? '' : pascalCase(version));
  });
}
