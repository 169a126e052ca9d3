import { field, isRecord } from '../objects/json.js';
import { formatPlural, hasSchema, type Resource } from '../objects/resource.js';
import { formatKey, type ObjectKey } from '../objects/types.js';
import { findCause, KubeloopError } from '../support/errors.js';

export interface StatusCause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}

/** The server answered, and refused. A webhook throws one to choose the status of its denial. */
export class ApiError extends KubeloopError {
  override name = 'ApiError';
  /** The HTTP status. */
  readonly code: number;
  /** The server's reason, such as `Conflict`; `NotInstalled` for a kind that it does not serve. */
  readonly reason: string;
  readonly causes: readonly StatusCause[];

  constructor(
    message: string,
    status: { code: number; reason: string; causes?: readonly StatusCause[] },
  ) {
    super(message);
    this.code = status.code;
    this.reason = status.reason;
    this.causes = status.causes ?? [];
  }
}

/** No answer came. A write may have happened all the same. */
export class ConnectionError extends KubeloopError {
  override name = 'ConnectionError';
  /** The cause alone, without what was being asked. */
  readonly reason: string;
  /** True if a deadline passed, as opposed to a connection that was refused or lost. */
  readonly timedOut: boolean;

  constructor(prefix: string, reason: string, { timedOut = false } = {}) {
    super(`${prefix}: ${reason}`);
    this.reason = reason;
    this.timedOut = timedOut;
  }
}

/** What a request is for, as errors name it. */
export interface Action {
  /** As RBAC has it. */
  readonly verb: string;
  readonly kind?: Resource;
  readonly key?: Partial<ObjectKey>;
  readonly subresource?: string;
}

/** Such as `get ConfigMap shop/settings`. */
export function describeAction({ verb, kind, key, subresource }: Action, path = ''): string {
  if (!kind) return `${verb} ${path}`;
  const part = subresource ? `the ${subresource} of ` : '';
  if (key?.name) return `${verb} ${part}${kind.kind} ${formatKey({ ...key, name: key.name })}`;
  return `${verb} ${formatPlural(kind)}${key?.namespace ? ` in namespace ${key.namespace}` : ''}`;
}

const reasonOfCode: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  409: 'Conflict',
  410: 'Expired',
  413: 'RequestEntityTooLarge',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

/** The error for a refusal, whose body is a Status or, from a proxy or an unknown group, any text. */
export function refusal(code: number, body: unknown, action: Action, prefix: string): ApiError {
  const text = (value: unknown): string => (typeof value === 'string' ? value : '');
  const details = field(body, 'details');
  const listed = field(details, 'causes');
  let causes: StatusCause[] = Array.isArray(listed) ? listed.filter(isRecord) : [];
  let said = text(field(body, 'message')) || text(body) || `HTTP ${code}`;
  let reason = text(field(body, 'reason')) || reasonOfCode[code] || 'Unknown';

  const namesNothing = !field(details, 'name') && !field(details, 'kind');
  if (code === 404 && action.kind && !action.subresource && namesNothing) {
    reason = 'NotInstalled';
    said = `the kind ${action.kind.kind} (${action.kind.apiVersion}) is not installed`;
  } else if (mayQuoteSecret(code, said, action)) {
    causes = causes.map((cause) =>
      /^FieldValue(Required|Forbidden|TooLong)$/.test(cause.reason ?? '') ||
      /^metadata\.(name|generateName|namespace|labels)/.test(cause.field ?? '')
        ? cause
        : { ...cause, message: 'Invalid value' },
    );
    said =
      causes.map((cause) => [cause.field, cause.message].filter(Boolean).join(': ')).join(', ') ||
      `${reason}; the server's words are withheld, as they may quote the Secret${/base64/.test(said) ? '. Its data must be base64 text' : ''}`;
  }
  const fix = fixFor(reason, said, action);
  const line = withShortValues(said, causes).trim().replace(/\s+/g, ' ').slice(0, 2000);
  return new ApiError(`${prefix}: ${line}${fix ? `; ${fix}` : ''}`, { code, reason, causes });
}

/** A cause may quote a whole Pod template, and says only after that what is wrong with it. */
function withShortValues(said: string, causes: readonly StatusCause[]): string {
  return causes.slice(0, 20).reduce((text, { message }) => {
    if (typeof message !== 'string' || message.length <= 600) return text;
    return text.replace(message, () => `${message.slice(0, 250)} ... ${message.slice(-250)}`);
  }, said);
}

function mayQuoteSecret(code: number, said: string, { kind, verb }: Action): boolean {
  if (kind?.kind !== 'Secret' || !['create', 'update', 'patch'].includes(verb)) return false;
  return [400, 422, 500].includes(code) && !/^admission webhook|failed calling webhook/.test(said);
}

const rbacDenial =
  / cannot (\w{1,30}) resource "([^"\s]{0,300})"(?: in API group "([^"\s]{0,300})")?/;

function fixFor(reason: string, said: string, { kind }: Action): string {
  if (reason === 'Unauthorized') return 'the credentials are wrong or have expired, so renew them';
  if (reason === 'NotInstalled' && kind) return howToInstall(kind);
  return reason === 'Forbidden' ? missingRight(said) : '';
}

function howToInstall(kind: Resource): string {
  const command = "kubeloop crds WHAT | kubectl apply -f - (WHAT is the operator's file or name)";
  if (kind.builtIn) return 'use a version that the server has, or turn this one on there';
  if (hasSchema(kind)) return `install its CRD: ${command}`;
  return kind.crd
    ? `install its CRD from the project that defines it; for the operator's own kind: ${command}`
    : 'install its CRD, or use a version that the server has';
}

/** From the server's words, as it may want another right than the request's: to impersonate, say. */
function missingRight(said: string): string {
  const [, verb, resource = '', group = ''] = rbacDenial.exec(said) ?? [];
  if (!verb) return '';
  const name = resource.replace(/^[^/]*/, (plural) => formatPlural({ group, plural }));
  const grant = `grant the verb "${verb}" on "${name}" with RBAC`;
  if (!resource.includes('/')) return grant;
  const rule = `{apiGroups: ['${group}'], resources: ['${resource}'], verbs: ['${verb}']}`;
  return `${grant}; for an operator, add ${rule} to its rules`;
}

// Errors are told by name, so that those of another copy of this package are recognised too.
export function apiErrorOf(error: unknown): ApiError | undefined {
  return findCause(error, ({ name }) => name === 'ApiError') as ApiError | undefined;
}

const hasReason =
  (...reasons: string[]) =>
  (error: unknown): boolean =>
    reasons.includes(apiErrorOf(error)?.reason ?? '');

/** The object, or its namespace, does not exist. */
export const isNotFound = hasReason('NotFound');
/** The server does not serve the kind. */
export const isNotInstalled = hasReason('NotInstalled');
/** A precondition failed, or another manager owns an applied field. */
export const isConflict = hasReason('Conflict');
export const isAlreadyExists = hasReason('AlreadyExists');
export const isInvalid = hasReason('Invalid');
export const isForbidden = hasReason('Forbidden');
export const isUnauthorized = hasReason('Unauthorized');
/** The server no longer has the version that a watch or a page asked for. */
export const isExpired = hasReason('Expired', 'Gone');
export const isTooManyRequests = hasReason('TooManyRequests');

/** The object is more than the server, or its etcd, will store. */
export function isTooLarge(error: unknown): boolean {
  const { code, message = '' } = apiErrorOf(error) ?? {};
  // etcd's refusals come through as internal errors.
  return code === 413 || (code === 500 && /request is too large|larger than max/.test(message));
}

/** A 403 for want of rights, as opposed to one from a quota, a policy or a terminating namespace. */
export function lacksRights(error: unknown): boolean {
  return isForbidden(error) && rbacDenial.test(apiErrorOf(error)!.message);
}

/** The server could not be reached, or did not answer in time. */
export function isUnreachable(error: unknown): boolean {
  return findCause(error, ({ name }) => name === 'ConnectionError') !== undefined;
}

/** The server did not answer before a deadline. `isUnreachable` is true of such an error too. */
export function isTimedOut(error: unknown): boolean {
  const cause = findCause(error, ({ name }) => name === 'ConnectionError');
  return (cause as ConnectionError | undefined)?.timedOut === true;
}
