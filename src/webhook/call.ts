import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { Review, ReviewLimits } from './body.js';
import type { WebhookContext } from './types.js';

/** The rest of a handler's error is left out of the reply. */
export const maxMessageLength = 32 * 2 ** 10;

/** One HTTP request to a webhook. */
export interface Call {
  readonly ctx: WebhookContext;
  /** Has learnt the Secrets that `ctx.live` gave. Every text of the reply must pass through it. */
  readonly redactor: SecretRedactor;
  /** Throws a `BadReview`. */
  read(limits: ReviewLimits): Promise<Review>;
  countPanic(): void;
}

/**
 * Whether the error is a bug in the handler, such as a `TypeError`, and not a deliberate denial.
 * These count as panics in the metrics.
 */
export function isProgrammingError(error: unknown): boolean {
  return [TypeError, ReferenceError, RangeError, SyntaxError].some((type) => error instanceof type);
}
