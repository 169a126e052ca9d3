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

const podActions = new Map<string | undefined, string>([
  ['exec', 'run a command in'],
  ['portforward', 'forward a port of'],
  ['eviction', 'evict'],
]);

/** Such as `get ConfigMap shop/settings`. */
export function describeAction({ verb, kind, key, subresource }: Action, path = ''): string {
  if (!kind) return `${verb} ${path}`;
  const part = subresource ? ` the ${subresource} of` : '';
  const doing = podActions.get(subresource) ?? verb + part;
  if (key?.name) return `${doing} ${kind.kind} ${formatKey({ ...key, name: key.name })}`;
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

  const unknown = code === 500 ? unknownFieldsIn(said) : [];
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
  // A server that cannot reach the node quotes the URL, whose command may hold a password.
  if (action.subresource === 'exec') said = said.replace(/\?\S*command=[^\s"]*/g, '');
  causes.push(...unknown.map((path) => ({ reason: 'UnknownField', field: path })));
  const fix =
    unknown.length > 0
      ? `correct or remove ${unknown.map((path) => `unknown field "${path}"`).join(', ')}`
      : fixFor(reason, said, action);
  const line = withShortValues(said, causes).trim().replace(/\s+/g, ' ').slice(0, 2000);
  return new ApiError(`${prefix}: ${line}${fix ? `; ${fix}` : ''}`, { code, reason, causes });
}

/** A server refuses the apply of an unknown field with a 500, and names it in the text alone. */
function unknownFieldsIn(said: string): string[] {
  const found = said
    .slice(0, 5000)
    .matchAll(/\s\.(\S[^\n]{0,300}?): field not declared in schema/g);
  return [...found].map(([, path = '']) => path);
}

/**
 * Cuts the middle out of long causes. One may quote a whole Pod template, and say what is wrong
 * only at the end.
 */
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

/**
 * The RBAC fix, read from the server's message, since the missing right may not be the request's
 * own verb: it may be `impersonate`, for example.
 */
function missingRight(said: string): string {
  const [, verb, resource = '', group = ''] = rbacDenial.exec(said) ?? [];
  if (!verb) return '';
  const name = resource.replace(/^[^/]*/, (plural) => formatPlural({ group, plural }));
  const grant = `grant the verb "${verb}" on "${name}" with RBAC`;
  if (!resource.includes('/')) return grant;
  const rule = `{apiGroups: ['${group}'], resources: ['${resource}'], verbs: ['${verb}']}`;
  return `${grant}; for an operator, add '${resource.split('/')[1]}' to the subresources of the kind's entry in uses, or add ${rule} to its rules`;
}

// Errors are matched by name and not by class, so that those from another copy of this package are
// recognised too.
export function apiErrorOf(error: unknown): ApiError | undefined {
  return findCause(error, ({ name }) => name === 'ApiError') as ApiError | undefined;
}

const hasReason =
  (...reasons: string[]) =>
  (error: unknown): boolean =>
    reasons.includes(apiErrorOf(error)?.reason ?? '');

/**
 * Whether the object, or its namespace, does not exist. `get` and `delete` do not throw for that.
 *
 * @example
 * ```ts
 * import { createClient, isNotFound } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.patch(ConfigMap, 'settings', { data: { mode: 'fast' } });
 * } catch (error) {
 *   if (!isNotFound(error)) throw error;
 *   console.log('there is nothing to patch');
 * }
 * ```
 */
export const isNotFound = hasReason('NotFound');
/**
 * Whether the server does not serve the kind.
 *
 * @example
 * ```ts
 * import { createClient, isNotInstalled } from 'kubeloop';
 * import { ResourceClaim } from 'kubeloop/api/resource.k8s.io/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ResourceClaim);
 * } catch (error) {
 *   if (!isNotInstalled(error)) throw error;
 *   console.log('this cluster has no dynamic resource allocation');
 * }
 * ```
 */
export const isNotInstalled = hasReason('NotInstalled');
/**
 * Whether a precondition failed, or another manager owns an applied field.
 *
 * @example
 * ```ts
 * import { createClient, isConflict } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * const settings = { metadata: { name: 'settings' }, data: { mode: 'fast' } };
 * try {
 *   await client.apply(ConfigMap, settings, { force: false });
 * } catch (error) {
 *   if (!isConflict(error)) throw error;
 *   console.log('another manager has set the mode');
 * }
 * ```
 */
export const isConflict = hasReason('Conflict');
/**
 * Whether a create failed because the name is taken.
 *
 * @example
 * ```ts
 * import { createClient, isAlreadyExists } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.create(ConfigMap, { metadata: { name: 'settings' } });
 * } catch (error) {
 *   if (!isAlreadyExists(error)) throw error;
 *   console.log('it was created earlier');
 * }
 * ```
 */
export const isAlreadyExists = hasReason('AlreadyExists');
/**
 * Whether the object failed the server's validation.
 *
 * @example
 * ```ts
 * import { createClient, isInvalid } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.create(ConfigMap, { metadata: { name: 'Not_A_Name' } });
 * } catch (error) {
 *   if (!isInvalid(error)) throw error;
 *   console.log('choose another name');
 * }
 * ```
 */
export const isInvalid = hasReason('Invalid');
/**
 * Whether the server refused with a 403: RBAC, a quota or an admission policy.
 *
 * @example
 * ```ts
 * import { createClient, isForbidden } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ConfigMap);
 * } catch (error) {
 *   if (!isForbidden(error)) throw error;
 *   console.log('this account may not list in all namespaces');
 * }
 * ```
 */
export const isForbidden = hasReason('Forbidden');
/**
 * Whether the credentials were rejected, or could not be obtained.
 *
 * @example
 * ```ts
 * import { createClient, isUnauthorized } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ConfigMap);
 * } catch (error) {
 *   if (!isUnauthorized(error)) throw error;
 *   console.log('log in again');
 * }
 * ```
 */
export const isUnauthorized = hasReason('Unauthorized');
/**
 * Whether the server no longer has the version that a watch or a page asked for.
 *
 * @example
 * ```ts
 * import { createClient, isExpired } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   for await (const page of client.pages(ConfigMap)) console.log(page.items.length);
 * } catch (error) {
 *   if (!isExpired(error)) throw error;
 *   console.log('the pages were read too slowly; start again');
 * }
 * ```
 */
export const isExpired = hasReason('Expired', 'Gone');
/**
 * Whether the server answered 429. The client has by then retried as `Retry-After` asked.
 *
 * @example
 * ```ts
 * import { createClient, isTooManyRequests } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ConfigMap);
 * } catch (error) {
 *   if (!isTooManyRequests(error)) throw error;
 *   console.log('the server is overloaded');
 * }
 * ```
 */
export const isTooManyRequests = hasReason('TooManyRequests');

/**
 * Whether the object is more than the server, or its etcd, will store.
 *
 * @example
 * ```ts
 * import { createClient, isTooLarge } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * const data = { report: 'x'.repeat(4_000_000) };
 * try {
 *   await client.create(ConfigMap, { metadata: { name: 'report' }, data });
 * } catch (error) {
 *   if (!isTooLarge(error)) throw error;
 *   console.log('split the report');
 * }
 * ```
 */
export function isTooLarge(error: unknown): boolean {
  const { code, message = '' } = apiErrorOf(error) ?? {};
  // etcd's refusals come through as internal errors.
  return code === 413 || (code === 500 && /request is too large|larger than max/.test(message));
}

/** A 403 for want of rights, as opposed to one from a quota, a policy or a terminating namespace. */
export function lacksRights(error: unknown): boolean {
  return isForbidden(error) && rbacDenial.test(apiErrorOf(error)!.message);
}

/**
 * Whether the server could not be reached, or did not answer in time. A write may have been stored
 * all the same.
 *
 * @example
 * ```ts
 * import { createClient, isUnreachable } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ConfigMap);
 * } catch (error) {
 *   if (!isUnreachable(error)) throw error;
 *   console.log('the cluster is down');
 * }
 * ```
 */
export function isUnreachable(error: unknown): boolean {
  return findCause(error, ({ name }) => name === 'ConnectionError') !== undefined;
}

/**
 * Whether the server did not answer before a deadline. `isUnreachable` is true of such an error
 * too.
 *
 * @example
 * ```ts
 * import { createClient, isTimedOut } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const client = createClient();
 * try {
 *   await client.list(ConfigMap);
 * } catch (error) {
 *   if (!isTimedOut(error)) throw error;
 *   console.log('the cluster is slow');
 * }
 * ```
 */
export function isTimedOut(error: unknown): boolean {
  const cause = findCause(error, ({ name }) => name === 'ConnectionError');
  return (cause as ConnectionError | undefined)?.timedOut === true;
}
