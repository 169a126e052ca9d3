import type { Fields } from '../objects/json.js';
import type { WebhookContext } from './types.js';

/** One HTTP request to a webhook. */
export interface Call {
  readonly ctx: WebhookContext;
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
