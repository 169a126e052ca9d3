import type { Fields } from '../objects/json.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { WebhookContext } from './types.js';

/** One HTTP request to a webhook. */
export interface Call {
  readonly ctx: WebhookContext;
  /** Has learnt the Secrets that `ctx.live` gave. Every text of the reply must pass through it. */
  readonly redactor: SecretRedactor;
  /** The review, if it is smaller than `limit` bytes. Throws a `BadReview`. */
  read(limit: number): Promise<Fields>;
  countPanic(): void;
}

/**
 * Whether the error is a bug in the handler, such as a `TypeError`, and not a deliberate denial.
 * These count as panics in the metrics.
 */
export function isProgrammingError(error: unknown): boolean {
  return [TypeError, ReferenceError, RangeError, SyntaxError].some((type) => error instanceof type);
}
