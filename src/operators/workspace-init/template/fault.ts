/** A mistake in a template. Whoever knows the line adds it; the message quotes no value, which may be secret. */
export class Fault extends Error {
  line: number | undefined;

  constructor(cause: string, line?: number) {
    super(cause);
    this.line = line;
  }
}

export function fail(cause: string, line?: number): never {
  throw new Fault(cause, line);
}
