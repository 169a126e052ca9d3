import type { Condition } from '../../status.js';

/** In bytes. One wordy member must not make a group's status too large for the server. */
const maxTextBytes = 4096;
const maxConditions = 16;
const ellipsis = '...';

export function excerpt(text: string, bytes = maxTextBytes): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  // A copy, as a slice would keep the whole text alive. It ends on a whole character.
  const kept = Buffer.alloc(bytes - ellipsis.length);
  const { written } = new TextEncoder().encodeInto(text, kept);
  return kept.toString('utf8', 0, written) + ellipsis;
}

export function excerptConditions(conditions: readonly Condition[]): Condition[] {
  return conditions.slice(0, maxConditions).map((it) => ({
    ...it,
    type: excerpt(it.type),
    status: excerpt(it.status),
    reason: it.reason && excerpt(it.reason),
    message: it.message && excerpt(it.message),
  }));
}
