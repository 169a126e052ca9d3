/** A failure that kubeloop can explain. Its message is all that a user needs; no stack is shown. */
export class KubeloopError extends Error {
  override name = 'KubeloopError';

  constructor(message?: string, options?: ErrorOptions) {
    super(typeof message === 'string' ? bounded(message) : message, options);
  }
}

const maxMessageLength = 64 * 2 ** 10;
const maxLineLength = 4 * 2 ** 10;

/** A message may quote input of any size. Its start names the object, and its end the cause. */
export function bounded(message: string): string {
  if (message.length <= maxLineLength) return message;
  const lines = shorten(message, maxMessageLength).split('\n');
  return lines.map((line) => shorten(line, maxLineLength)).join('\n');
}

/** The text, or its start and its end. */
export function shorten(text: string, maxLength = 200): string {
  if (text.length <= maxLength) return text;
  const half = Math.floor((maxLength - 1) / 2);
  // `join` copies, where a slice would keep the whole text in memory.
  return [text.slice(0, half), text.slice(-half)].join('…').replace(/\p{Cs}/gu, '');
}

/** Input as a message shows it: in quotes, and short. */
export function quote(input: unknown): string {
  if (typeof input === 'string') return JSON.stringify(shorten(input));
  return shorten(messageOf(input));
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) {
    return error.errors.map(messageOf).join('; ');
  }
  if (error instanceof Error) return error.message || error.name;
  try {
    return typeof error === 'object' ? JSON.stringify(error) : String(error as string);
  } catch {
    return 'a value that cannot be printed';
  }
}

/** The `code` of a Node.js system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

/** The first of an error and its causes that passes the test. */
export function findCause(error: unknown, test: (error: Error) => boolean): Error | undefined {
  for (let depth = 0; error instanceof Error && depth < 20; depth++, error = error.cause) {
    if (test(error)) return error;
  }
  return undefined;
}
