import { codeOf, messageOf } from './errors.js';

const maxCauses = 10;

/** An error's message, followed by those of its causes that it does not quote already. */
export function errorTextOf(error: unknown): string {
  let text = error instanceof AggregateError ? error.message || error.name : messageOf(error);
  const causes = causesOf(error);
  for (let at = 0; at < Math.min(causes.length, maxCauses); at++) {
    const said = textOf(causes[at]);
    if (said && !text.includes(said)) text += `; caused by: ${said}`;
    causes.push(...causesOf(causes[at]));
  }
  return text;
}

function causesOf(error: unknown): unknown[] {
  if (!(error instanceof Error)) return [];
  const parts: unknown[] = error instanceof AggregateError ? error.errors.slice(0, maxCauses) : [];
  return error.cause === undefined ? parts : [...parts, error.cause];
}

/** Of any other object only the message is shown: it may be a request, with its credentials. */
function textOf(cause: unknown): string | undefined {
  if (cause instanceof AggregateError) return cause.message;
  if (cause instanceof Error) return messageOf(cause);
  if (typeof cause === 'string' || typeof cause === 'number') return String(cause);
  const { message } = (cause ?? {}) as { message?: unknown };
  return typeof message === 'string' ? message : codeOf(cause);
}
