/*
 * The gate that keeps `kubeloop plan` from writing. Every request of every `Requester` passes it.
 *
 * Guarantees, once `allowOnlyDryRuns` has been called:
 *   - A write is sent with `dryRun=All` in its query. A deletion has it in its body too, since the
 *     server then ignores the query.
 *   - What may ignore a dry run is not sent, and throws `NotSentError`: a WebSocket, a connect or proxy
 *     subresource, a write to a subresource or a path that is not known to honour one, and a write to
 *     an aggregated API.
 *
 * The switch is one for the process, unlike all other state, and cannot be turned off. That way it
 * also holds for a client that a reconcile makes for itself.
 */
import { unescape } from 'node:querystring';
import { field, isRecord, valueAt } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';
import type { ApiRequest, Channel } from './channel.js';
import { describeAction, isForbidden, isNotFound } from './errors.js';
import { parsePath, type ResourcePath } from './paths.js';

/** The request could have changed something, so it was not sent. */
export class NotSentError extends KubeloopError {
  override name = 'NotSentError';
}

export interface GateListener {
  /** Is told of a request that is not sent, before that throws. */
  withheld(error: NotSentError): void;
  /** Is told of a write that did not ask for a dry run, and is made one. */
  converted(request: ApiRequest, server: string): void;
}

const connecting = /^(exec|attach|portforward|proxy)$/;
const honouring = /^(status|scale|eviction|binding|finalize|approval|ephemeralcontainers|resize)$/;

let listener: GateListener | undefined;

/** From now on, no client of this process changes a cluster. */
export function allowOnlyDryRuns(given: GateListener): void {
  listener = given;
}

export function allowsOnlyDryRuns(): boolean {
  return listener !== undefined;
}

export function isRead({ method }: ApiRequest): boolean {
  return ['GET', 'HEAD', 'OPTIONS'].includes(method.toUpperCase());
}

/** The request with any query of its path moved to `query`. */
export function withQueryApart(request: ApiRequest): ApiRequest {
  const at = request.path.indexOf('?');
  if (at < 0) return request;
  const given = new URLSearchParams(request.path.slice(at));
  const query = Object.fromEntries(
    [...given.keys()].map((name) => {
      const values = given.getAll(name);
      return [name, values.length > 1 ? values : values[0]];
    }),
  );
  return { ...request, path: request.path.slice(0, at), query: { ...query, ...request.query } };
}

/** The gate of one server. */
export class DryRunGate {
  readonly #server: Channel;
  /** By API group and version. */
  readonly #isLocal = new Map<string, boolean>();

  constructor(server: Channel) {
    this.#server = server;
  }

  /** The request as it may be sent. */
  async pass(given: ApiRequest): Promise<ApiRequest> {
    const request = withQueryApart(given);
    const cause = await this.#objection(request);
    if (cause) {
      const error = new NotSentError(
        `it would ${describeAction(request.action, request.path)} in ${this.#server.label}, ${cause}`,
      );
      listener?.withheld(error);
      throw error;
    }
    if (isRead(request)) return given;
    if (request.query?.dryRun !== 'All') listener?.converted(request, this.#server.label);
    const query = { ...request.query, dryRun: 'All' };
    if (request.method.toUpperCase() !== 'DELETE') return { ...request, query };
    const options = request.body ?? { apiVersion: 'v1', kind: 'DeleteOptions' };
    const headers = { ...request.headers, 'content-type': 'application/json' };
    return { ...request, query, headers, body: { ...options, dryRun: ['All'] } };
  }

  async #objection(request: ApiRequest): Promise<string | undefined> {
    const steps = unescape(request.path).split('/').filter(Boolean);
    if (request.path.includes('#') || steps.includes('.') || steps.includes('..'))
      return 'and a server may read that path in another way';
    // kcp has the API below a prefix, such as /clusters/NAME.
    const root = steps.findIndex((it) => it === 'api' || it === 'apis');
    const target = parsePath(root > 0 ? steps.slice(root).join('/') : request.path);
    const subresource = target?.subresource?.split('/')[0];
    if (request.protocols || connecting.test(subresource ?? '') || target?.plural === 'proxy')
      return 'which has no dry run';
    if (isRead(request)) return undefined;
    if (!target || root > 0 || (target.subresource && !honouring.test(target.subresource)))
      return 'which may ignore a dry run';
    if (request.method.toUpperCase() === 'DELETE' && !isRecord(request.body ?? {}))
      return 'with a body that cannot ask for a dry run';
    if (await this.#servesItself(target, request)) return undefined;
    return `where ${target.group}/${target.version} may be an aggregated API, which may ignore a dry run`;
  }

  async #servesItself(target: ResourcePath, request: ApiRequest): Promise<boolean> {
    if (target.group === '') return true;
    const id = `${target.version}.${target.group}`;
    if (!this.#isLocal.has(id)) this.#isLocal.set(id, await this.#askIfLocal(target, request));
    return this.#isLocal.get(id)!;
  }

  async #askIfLocal(target: ResourcePath, { action, signal }: ApiRequest): Promise<boolean> {
    const [group, version] = [target.group, target.version].map(encodeURIComponent);
    const get = async (path: string): Promise<unknown> =>
      (await this.#server.send({ method: 'GET', path, action: { verb: 'get' }, signal })).body;
    try {
      const service = await get(`/apis/apiregistration.k8s.io/v1/apiservices/${version}.${group}`);
      return isRecord(field(service, 'spec')) && !valueAt(service, ['spec', 'service']);
    } catch (error) {
      if (isNotFound(error)) return true;
      if (!isForbidden(error)) throw error;
    }
    // Few accounts may read APIServices. All may read the schema, whose title shows a CRD's group.
    if (action.kind?.builtIn) return true;
    const schema = await get(`/openapi/v3/apis/${group}/${version}`).catch(() => undefined);
    return valueAt(schema, ['info', 'title']) === 'Kubernetes CRD Swagger';
  }
}
