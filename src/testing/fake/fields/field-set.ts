import { canonicalJson, isRecord, parseJson } from '../../../objects/json.js';

/**
 * A set of paths in the wire form of `fieldsV1`. A step is `f:name`, `k:{keys}` or `v:value`. A
 * node is in the set if it has no children, or has the child `.`. The empty set is `undefined`.
 */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

export const leaf: FieldSet = Object.freeze({});

export function isMember(set: FieldSet | undefined): boolean {
  if (!set) return false;
  for (const _ in set) return '.' in set;
  return true;
}

export function stepsOf(set: FieldSet | undefined): string[] {
  return set ? Object.keys(set).filter((step) => step !== '.') : [];
}

/** The set with these children. With `member`, the node itself is in the set too. */
export function nodeOf(
  member: boolean,
  steps: Iterable<string>,
  child: (step: string) => FieldSet | undefined,
): FieldSet | undefined {
  let node: Record<string, FieldSet> | undefined;
  for (const step of [...steps].sort()) {
    const set = child(step);
    if (set) (node ??= member ? { '.': leaf } : {})[step] = set;
  }
  return node ?? (member ? leaf : undefined);
}

export function setOfPath(path: readonly string[]): FieldSet {
  return path.reduceRight<FieldSet>((set, name) => ({ [`f:${name}`]: set }), leaf);
}

type Maybe = FieldSet | undefined;

export function union(a: Maybe, b: Maybe): Maybe {
  if (!a || !b) return a ?? b;
  const steps = new Set([...stepsOf(a), ...stepsOf(b)]);
  return nodeOf(isMember(a) || isMember(b), steps, (step) => union(a[step], b[step]));
}

export function intersection(a: Maybe, b: Maybe): Maybe {
  if (!a || !b) return undefined;
  return nodeOf(isMember(a) && isMember(b), stepsOf(a), (step) => intersection(a[step], b[step]));
}

export function difference(a: Maybe, b: Maybe): Maybe {
  if (!a || !b) return a;
  return nodeOf(isMember(a) && !isMember(b), stepsOf(a), (step) => difference(a[step], b[step]));
}

/** `a` without the members of `b` and everything below them. */
export function withoutTrees(a: Maybe, b: Maybe): Maybe {
  if (!a || !b) return a;
  if (isMember(b)) return undefined;
  return nodeOf(isMember(a), stepsOf(a), (step) => withoutTrees(a[step], b[step]));
}

/** The members as conflicts name them, such as `.spec.ports[port=80].name`. */
export function pathsOf(set: Maybe, prefix = ''): string[] {
  const steps = stepsOf(set);
  return [
    ...steps.filter((step) => isMember(set![step])).map((step) => prefix + formatStep(step)),
    ...steps.flatMap((step) => pathsOf(set![step], prefix + formatStep(step))),
  ];
}

export function formatStep(step: string): string {
  const text = step.slice(2);
  if (step.startsWith('f:')) return `.${text}`;
  if (!step.startsWith('k:')) return `[${step.startsWith('v:') ? '=' : ''}${text}]`;
  const keys = Object.entries(parseJson(text) as object);
  return `[${keys.map(([name, value]) => `${name}=${canonicalJson(value)}`).join()}]`;
}

/** A client's `fieldsV1` in canonical form. Throws if it is malformed. */
export function parseFieldSet(value: unknown, isRoot = true): Maybe {
  if (!isRecord(value)) throw new TypeError('a set of fields must be an object');
  const children = new Map<string, unknown>();
  for (const step of stepsOf(value as FieldSet)) {
    if (step[1] !== ':') throw new TypeError(`"${step}" is not a step of a path`);
    if (step[0] === 'f' || step[0] === 'i') children.set(step, value[step]);
    if (step[0] !== 'k' && step[0] !== 'v') continue;
    children.set(step.slice(0, 2) + canonicalJson(parseJson(step.slice(2))), value[step]);
  }
  const member = !isRoot && isMember(value as FieldSet);
  return nodeOf(member, children.keys(), (step) => parseFieldSet(children.get(step), false));
}
