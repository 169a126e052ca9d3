/** A failure that kubeloop can explain. Its message is all that a user needs; no stack is shown. */
export class KubeloopError extends Error {
  override name = 'KubeloopError';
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
