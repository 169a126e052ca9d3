import type { ServedKind } from './served-kinds.js';
import { pascalCase } from './syntax.js';

/** The types that a generated module may import from `kubeloop`. */
export const importable = ['NamespacedMeta', 'ObjectMeta', 'StoredMeta'] as const;
export type Importable = (typeof importable)[number];

// Globals that a generated type must not shadow. Reserved words are lower-case, so cannot collide.
const globals = `
  AbortController AbortSignal Array ArrayBuffer Awaited BigInt Blob Boolean Buffer Date Error Exclude
  Extract Function Infinity Intl Iterable Iterator JSON Map Math NaN NonNullable Number Object Omit
  Parameters Partial Pick Promise Proxy Readonly ReadonlyArray Record Reflect RegExp Required
  ReturnType Set String Symbol TypeError URL Uint8Array WeakMap WeakSet`;
const reserved: ReadonlySet<string> = new Set([...importable, ...globals.trim().split(/\s+/)]);

const maxNameLength = 200;

/** Gives out each name of a module once. */
export class Names {
  readonly #uses = new Map([...reserved].map((name) => [name, 1]));

  claim(wanted: string): string {
    // Underscores are removed, so that no requested name can collide with a numbered one.
    const name = wanted.replaceAll('_', '').slice(0, maxNameLength);
    const count = (this.#uses.get(name) ?? 0) + 1;
    this.#uses.set(name, count);
    return count === 1 ? name : `${name}_${count}`;
  }
}

/**
 * The type name of each kind. The group is appended where the kind's name is ambiguous, and the
 * version where it is not the preferred one.
 */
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
