// `${kubeloop.member.name}` and `${kubeloop.member.labels.KEY}` in the values of overriders. The
// prefix is our own, so that `${HOME}` and `{{ .Name }}` in a policy written for Karmada stay as they are.

import { KubeloopError, stringifyJson } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { Overriders } from '../api/policy.js';
import { at } from './json.js';
import type { Member } from './placement.js';

const opening = '${kubeloop.';
/** With a second `$` before it, the text is not a variable. */
const variable = /(\$?)\$\{kubeloop\.(?:member\.(?:name|labels\.([\w./-]+))(\}))?/g;

/** The values with the member's name and labels put in. What is put in is never read again. */
export function withVariables<T>(value: T, member: Member): T {
  return mapTexts(value, (text) =>
    replaceVariables(text, (label) => {
      const found = label === undefined ? member.name : at(member.labels, label);
      if (typeof found === 'string') return found;
      throw new KubeloopError(
        `member ${member.name} has no label ${label}; label its KubeFedCluster, or leave it out of targetCluster`,
      );
    }),
  ) as T;
}

/** What the variables of some overriders stand for in a member. A missing label is `null`. */
export function variablesOf(overriders: Overriders, member: Member): unknown[] {
  const found: unknown[] = [];
  mapTexts(overriders, (text) =>
    replaceVariables(text, (label) => {
      found.push(label === undefined ? member.name : (at(member.labels, label) ?? null));
      return '';
    }),
  );
  return found;
}

/** Throws if a variable is misspelled, or is anywhere but in the text of a value. */
export function checkVariables(overriders: Overriders): void {
  variablesOf(overriders, { name: '', labels: {} });
  if (stringifyJson(withoutValueTexts(overriders)).includes(opening))
    throw new KubeloopError('a variable can be in a value, but not in a path, a name or a key');
}

function withoutValueTexts(part: unknown): unknown {
  if (Array.isArray(part)) return part.map(withoutValueTexts);
  if (!isRecord(part)) return part;
  return Object.entries(part).map(([name, it]) =>
    name === 'value' ? mapTexts(it, () => '') : withoutValueTexts(it),
  );
}

function replaceVariables(text: string, valueOf: (label: string | undefined) => string): string {
  return text.replace(variable, (whole, escape: string, label?: string, closing?: string) => {
    if (escape) return whole.slice(1);
    if (closing) return valueOf(label);
    throw new KubeloopError(
      'the variables are ${kubeloop.member.name} and ${kubeloop.member.labels.KEY}; write $${kubeloop. for that text itself',
    );
  });
}

function mapTexts(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((it) => mapTexts(it, change));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, mapTexts(it, change)]));
}
