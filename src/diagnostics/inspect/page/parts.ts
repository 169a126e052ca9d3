import type { Health, Mention, ObjectId, RunResult } from '../reports.js';
import { el, withAttributes, type Child } from './dom.js';
import { firstOf, whole } from './more.js';

export type Tone = 'good' | 'busy' | 'bad' | 'none';

const healthTones: Readonly<Record<Health, Tone>> = {
  Current: 'good',
  InProgress: 'busy',
  Terminating: 'busy',
  Failed: 'bad',
  Unknown: 'bad',
  NotFound: 'none',
};

export function toneOf(health: Health | undefined): Tone {
  return health ? healthTones[health] : 'none';
}

/** A state is always a word too, for those who cannot tell the colours apart. */
export function badge(tone: Tone, word: Child): HTMLElement {
  return el(`span.badge.${tone}`, word);
}

export function resultBadge(result: RunResult): HTMLElement {
  if (result === 'waiting') return badge('busy', result);
  return badge(result === 'success' ? 'good' : result === 'aborted' ? 'none' : 'bad', result);
}

/** The part of the address that chooses an object. It is also the question to the server. */
export function questionFor(
  { cluster, group, kind, namespace, name }: ObjectId,
  controller?: string,
): string {
  return String(
    new URLSearchParams({
      kind: `${kind}.${group}`,
      name,
      cluster,
      ...(namespace && { namespace }),
      ...(controller && { controller }),
    }),
  );
}

/** A link to what is mentioned, where that is one object. */
export function link(
  { text, object, controller }: Mention & { readonly controller?: string },
  classes = '',
  ...children: Child[]
): HTMLElement {
  const content = children.length > 0 ? children : text;
  return withAttributes(el(`${object ? 'a' : 'span'}${classes}`, content), {
    href: object && `#${questionFor(object, controller)}`,
  });
}

export function keyText({ namespace, name }: ObjectId): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function kindText({ kind, cluster }: ObjectId): string {
  return cluster ? `${kind} in ${cluster}` : kind;
}

export function fieldsOf(id: string, fields: readonly string[] = []): Child {
  const [shown, more] = firstOf(`fields ${id}`, whole(fields), 6);
  return [shown.map((name) => [' ', el('code', name)]), more && [' ', more]];
}

export function clockTime(time: string): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString('en-GB') : date.toLocaleString('en-GB');
}

export function lengthText(ms: number): string {
  return ms < 1000 ? `${ms < 10 ? ms : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function table(
  classes: string,
  heads: readonly string[],
  rows: readonly Child[],
): HTMLElement {
  return el(
    `table${classes}`,
    el(
      'thead',
      el(
        'tr',
        heads.map((head) => el('th', head)),
      ),
    ),
    el('tbody', rows),
  );
}
