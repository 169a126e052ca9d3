import type { Fields } from '../objects/json.js';
import type { WebhookContext } from './types.js';

/** One HTTP request to a webhook. */
export interface Call {
  readonly ctx: WebhookContext;
  /** The review, if it is smaller than `limit` bytes. Throws a `BadReview`. */
  read(limit: number): Promise<Fields>;
  countDefect(): void;
}

/** Whether the language threw this, not the handler's author: what Go calls a panic. */
export function isDefect(error: unknown): boolean {
  return [TypeError, ReferenceError, RangeError, SyntaxError].some((type) => error instanceof type);
}
