import type { Fields } from '../../../objects/json.js';
import { formatPlural } from '../../../objects/resource.js';
import type { FieldError } from './field-errors.js';

interface Names {
  readonly group: string;
  readonly plural: string;
}

/** A refusal, sent as a `Status`. Clients match on the messages, so they follow the real ones. */
export class StatusError extends Error {
  override name = 'StatusError';
  readonly code: number;
  readonly reason: string | undefined;
  readonly details: Fields | undefined;

  constructor(code: number, reason: string | undefined, message: string, details?: Fields) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.details = details;
  }

  get status(): Fields {
    const { message, reason, details, code } = this;
    const head = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure' };
    return { ...head, message, reason, details, code };
  }
}

export function detailsOf({ group, plural }: Names, name: string): Fields {
  return { name: name || undefined, group: group || undefined, kind: plural || undefined };
}

export function notFound(names: Names, name: string): StatusError {
  const message = `${formatPlural(names)} "${name}" not found`;
  return new StatusError(404, 'NotFound', message, detailsOf(names, name));
}

export function noSuchResource(): StatusError {
  return new StatusError(404, 'NotFound', 'the server could not find the requested resource', {});
}

export function methodNotAllowed(): StatusError {
  const message = 'the server does not allow this method on the requested resource';
  return new StatusError(405, 'MethodNotAllowed', message, {});
}

export function alreadyExists(names: Names, name: string, terminating: boolean): StatusError {
  const message = `${terminating ? 'object is being deleted: ' : ''}${formatPlural(names)} "${name}" already exists`;
  return new StatusError(409, 'AlreadyExists', message, detailsOf(names, name));
}

export function conflict(names: Names, name: string, cause: string): StatusError {
  const message = `Operation cannot be fulfilled on ${formatPlural(names)} "${name}": ${cause}`;
  return new StatusError(409, 'Conflict', message, detailsOf(names, name));
}

export function forbidden(
  names: Names,
  name: string,
  why: string,
  causes?: FieldError[],
): StatusError {
  const message = `${formatPlural(names)}${name && ` "${name}"`} is forbidden: ${why}`;
  return new StatusError(403, 'Forbidden', message, { ...detailsOf(names, name), causes });
}

export function invalid(
  { group, kind }: { readonly group: string; readonly kind: string },
  name: string,
  causes: readonly FieldError[],
): StatusError {
  const names = { group, plural: kind };
  const lines = [...new Set(causes.map(({ field, message }) => `${field}: ${message}`))];
  const summary = lines.length > 1 ? `[${lines.join(', ')}]` : lines.join();
  const message = `${formatPlural(names)} "${name}" is invalid: ${summary}`;
  return new StatusError(422, 'Invalid', message, { ...detailsOf(names, name), causes });
}

export function badRequest(message: string): StatusError {
  return new StatusError(400, 'BadRequest', message);
}

export function internalError(message: string): StatusError {
  const details = { causes: [{ message }] };
  return new StatusError(500, 'InternalError', `Internal error occurred: ${message}`, details);
}

/** An error that the real server passes on with no reason. */
export function unclassified(message: string): StatusError {
  return new StatusError(500, undefined, message);
}

export function tooLarge(message: string): StatusError {
  return new StatusError(413, 'RequestEntityTooLarge', `Request entity too large: ${message}`);
}

/** Something that only a real server can answer. */
export function unsupported(what: string): StatusError {
  const message = `the in-memory cluster does not support ${what}; use startCluster() for this test`;
  return new StatusError(501, 'NotImplemented', message);
}
