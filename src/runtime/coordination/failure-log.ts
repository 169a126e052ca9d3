import { apiErrorOf, isAlreadyExists, isConflict } from '../../client/errors.js';
import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';

/** Logs the failures of a retried step once for each cause, with the fix. */
export class FailureLog {
  readonly #log: Logger;
  readonly #step: string;
  readonly #rights: string;
  readonly #reported = new Set<number | undefined>();
  #latest: string | undefined;

  /** `step` completes "Cannot ...", and `rights` completes "grant ...". */
  constructor(log: Logger, step: string, rights: string) {
    this.#log = log;
    this.#step = step;
    this.#rights = rights;
  }

  /** The latest failure since the last success, to append to a message. */
  get suffix(): string {
    return this.#latest === undefined ? '' : `: ${this.#latest}`;
  }

  failed(error: unknown): void {
    this.#latest = messageOf(error);
    // Losing a race is part of the protocol.
    if (isConflict(error) || isAlreadyExists(error)) return;
    const code = apiErrorOf(error)?.code;
    if (this.#reported.has(code)) return;
    this.#reported.add(code);
    this.#log.error(
      { error: this.#latest, fix: this.#fix(code) },
      `Cannot ${this.#step}; retrying`,
    );
  }

  succeeded(): void {
    if (this.#reported.size > 0) this.#log.info(`Able to ${this.#step} again`);
    this.#reported.clear();
    this.#latest = undefined;
  }

  #fix(code: number | undefined): string {
    if (code === 401) return "check the operator's credentials";
    if (code === 403) return `grant ${this.#rights}`;
    if (code === 404) return 'create the namespace, or choose another for the Lease';
    return 'check that the API server is up and can be reached';
  }
}
