import type { StatusRule } from './options.js';
import { projectRules } from './project-rules.js';
import { readStatusRules } from './rule-file.js';

const compiled = new Map<string, readonly StatusRule[]>();

/** The built-in rules that may cover a group's kinds. They are compiled when first needed. */
export function builtInRulesOf(group: string): readonly StatusRule[] {
  return [group, `*${group.slice(group.indexOf('.'))}`, '*'].flatMap((key) => {
    if (!Object.hasOwn(projectRules, key)) return [];
    if (!compiled.has(key)) {
      const rules = projectRules[key]!.flatMap(({ kinds, ...rule }) =>
        kinds.map((kind) => ({ group: key, kind, ...rule })),
      );
      compiled.set(key, readStatusRules([{ rules }], 'the built-in rules'));
    }
    return compiled.get(key)!;
  });
}
