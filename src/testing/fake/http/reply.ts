import type { ServerResponse } from 'node:http';
import { stringifyJson } from '../../../objects/json.js';
import { messageOf } from '../../../support/errors.js';
import { internalError, StatusError } from '../model/status.js';

export interface Reply {
  /** Default 200. */
  readonly code?: number;
  /** Text and bytes are sent as they are, and anything else as JSON. */
  readonly body: unknown;
  readonly type?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export const pageNotFound: Reply = { code: 404, body: '404 page not found\n' };

export function asStatusError(error: unknown): StatusError {
  return error instanceof StatusError ? error : internalError(messageOf(error));
}

export function replyOfError(error: unknown): Reply {
  const { code, status, details } = asStatusError(error);
  const wait = details?.retryAfterSeconds;
  return {
    code,
    body: status,
    headers: typeof wait === 'number' ? { 'retry-after': `${wait}` } : {},
  };
}

const maxWarningBytes = 4096;

export function setWarnings(response: ServerResponse, warnings: readonly string[]): void {
  let size = 0;
  const values = [...new Set(warnings)]
    .map((text) => text.replace(/\p{Cc}/gu, ' ').replace(/["\\]/g, '\\$&'))
    .map((text) => Buffer.from(`299 - "${text}"`).toString('latin1'))
    .filter(({ length }) => (size += length) <= maxWarningBytes);
  if (values.length > 0) response.setHeader('warning', values);
}

export function send(response: ServerResponse, { code = 200, body, type, headers }: Reply): void {
  const isRaw = typeof body === 'string' || body instanceof Buffer;
  const bytes = Buffer.from(isRaw ? body : `${stringifyJson(body)}\n`);
  response.writeHead(code, {
    'content-type': type ?? (isRaw ? 'text/plain; charset=utf-8' : 'application/json'),
    'content-length': bytes.length,
    ...headers,
  });
  response.end(bytes);
}
