// Long lists show their start. This remembers which of them the reader has opened, and how far.
import type { Some } from '../reports.js';
import { el, withAttributes, type Child } from './dom.js';

const step = 200;
const lengths = new Map<string, number>();

/** How many items of the list the reader has asked for, or 0. */
export function lengthOf(list: string): number {
  return lengths.get(list) ?? 0;
}

/** The most that the reader has asked for of any list whose name begins so. */
export function longestOf(prefix: string): number {
  return Math.max(
    0,
    ...[...lengths].flatMap(([it, length]) => (it.startsWith(prefix) ? length : [])),
  );
}

export function setLength(list: string, length: number): void {
  if (length > 0) lengths.set(list, length);
  else lengths.delete(list);
}

export function closeAll(prefix: string): void {
  for (const list of lengths.keys()) if (list.startsWith(prefix)) lengths.delete(list);
}

export function whole<T>(items: readonly T[]): Some<T> {
  return { items, total: items.length };
}

/** The items to show of a list, and the button that opens or closes the rest. */
export function firstOf<T>(list: string, { items, total }: Some<T>, max: number): [T[], Child] {
  const asked = lengthOf(list);
  const shown = items.slice(0, Math.max(max, asked));
  const left = total - shown.length;
  const button = (length: number, ...text: Child[]): HTMLElement =>
    withAttributes(el('button.more', text), { 'data-list': list, 'data-length': length });
  if (left > 0 && shown.length >= asked)
    return [shown, button(shown.length + step, 'and ', left, ' more')];
  const unkept = left > 0 && el('span.faint', 'and ', left, ' more, which were not kept ');
  return [shown, asked > 0 && [unkept, button(0, 'show fewer')]];
}
