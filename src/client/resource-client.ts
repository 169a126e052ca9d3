import { deepFreeze, field, merged } from '../objects/json.js';
import { checkType, type Resource } from '../objects/resource.js';
import type { Draft, KubernetesObject, ObjectKey, ObjectRef } from '../objects/types.js';
import type { Signal } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import type { Logger } from '../support/log.js';
import type { ApiReply, ApiRequest, Channel } from './channel.js';
import type { Discovery } from './discovery.js';
import { isNotFound } from './errors.js';
import { checkedKind, keyOf, namespaceFor, partsOf, pathOf } from './paths.js';
import { createPodCalls, podKind } from './pod-calls.js';
import type { PodCalls } from './pod-types.js';
import { getObject, listAll, listPages, objectIn, selectorQuery, typed } from './reads.js';
import type * as types from './types.js';
import { openWatch } from './watches.js';

/** A write that is about to be sent. */
export interface Write {
  readonly kind: Resource;
  /** It has no name for `generateName`, and for the deletion of a collection. */
  readonly key: Partial<ObjectKey>;
  readonly verb: 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';
  readonly patchType?: NonNullable<types.PatchOptions['type']>;
  readonly subresource?: string;
  readonly fieldManager?: string;
  readonly body: unknown;
}

export interface ClientParts {
  readonly channel: Channel;
  readonly discovery: Discovery;
  /** The namespace of a bare name. */
  namespace(): Promise<string | undefined> | string | undefined;
  readonly fieldManager: string;
  /** Is told why a forwarded connection failed. */
  readonly log?: Logger;
  /** Aborts when the commands, followed logs and forwarded ports that are still open must end. */
  lifetime?(this: void): Signal;
  /** Wraps each write that is not a dry run, so that a cache can learn of it. */
  observe?(
    this: void,
    write: Write,
    send: () => Promise<ApiReply>,
    signal?: AbortSignal,
  ): Promise<ApiReply>;
}

const patchTypes = {
  json: 'application/json-patch+json',
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
};
const methods = {
  create: 'POST',
  update: 'PUT',
  patch: 'PATCH',
  delete: 'DELETE',
  deletecollection: 'DELETE',
};

/** The `Client` methods, on top of any channel. */
export class ResourceClient implements types.Client {
  readonly #parts: ClientParts;
  #podCalls: PodCalls | undefined;

  constructor(parts: ClientParts) {
    this.#parts = parts;
  }

  async get<T extends KubernetesObject>(
    kind: Resource<T>,
    ref: ObjectRef,
    options: types.CallOptions = {},
  ): Promise<T | undefined> {
    return getObject(this.#parts.channel, kind, await this.#key(kind, ref), options.signal);
  }

  async list<T extends KubernetesObject>(
    kind: Resource<T>,
    options: types.ListOptions = {},
  ): Promise<T[]> {
    return (await listAll(this.#parts.channel, kind, options)).items;
  }

  pages<T extends KubernetesObject>(
    kind: Resource<T>,
    options: types.ListOptions = {},
  ): AsyncIterable<types.Page<T>> {
    return listPages(this.#parts.channel, kind, options);
  }

  async *watch<T extends KubernetesObject>(
    kind: Resource<T>,
    options: types.WatchOptions = {},
  ): AsyncIterable<types.WatchEvent<T>> {
    let { resourceVersion } = options;
    if (!resourceVersion) {
      // Listing first works on every server; some refuse a watch that has no version.
      const listed = await listAll(this.#parts.channel, kind, options);
      for (const object of listed.items) yield { type: 'ADDED', object };
      resourceVersion = listed.resourceVersion;
    }
    yield* await openWatch(this.#parts.channel, kind, { ...options, resourceVersion });
  }

  async create<T extends KubernetesObject>(
    kind: Resource<T>,
    object: Draft<T>,
    options: types.WriteOptions = {},
  ): Promise<T> {
    const { name, namespace: given } = partsOf(object);
    const namespace = namespaceFor(kind, given || (await this.#parts.namespace()), name);
    const key = { namespace, name };
    return this.#store(
      kind,
      { kind, key, verb: 'create', body: whole(kind, object, key) },
      options,
    );
  }

  async update<T extends KubernetesObject>(
    kind: Resource<T>,
    object: Draft<T>,
    options: types.UpdateOptions = {},
  ): Promise<T> {
    const key = await this.#key(kind, object as ObjectRef);
    return this.#store(
      kind,
      { kind, key, verb: 'update', body: whole(kind, object, key) },
      options,
    );
  }

  async patch<T extends KubernetesObject>(
    kind: Resource<T>,
    ref: ObjectRef,
    patch: types.Patch,
    options: types.PatchOptions = {},
  ): Promise<T> {
    const key = await this.#key(kind, ref);
    const patchType = options.type ?? (Array.isArray(patch) ? 'json' : 'merge');
    if (!Object.hasOwn(patchTypes, patchType)) {
      throw new KubeloopError(
        `the patch type "${patchType}" is not json, merge, strategic or apply`,
      );
    }
    const body = patchType === 'apply' ? whole(kind, patch as Draft<T>, key) : patch;
    return this.#store(kind, { kind, key, verb: 'patch', patchType, body }, options);
  }

  apply<T extends KubernetesObject>(
    kind: Resource<T>,
    object: Draft<T>,
    options: types.PatchOptions = {},
  ): Promise<T> {
    return this.patch(
      kind,
      object as ObjectRef,
      object,
      merged(options, { type: 'apply' } as const),
    );
  }

  async delete(
    kind: Resource,
    ref: ObjectRef,
    options: types.DeleteOptions = {},
  ): Promise<boolean> {
    const key = await this.#key(kind, ref);
    const uid = field(field(ref, 'metadata'), 'uid') as string | undefined;
    const { preconditions = uid ? { uid } : undefined } = options;
    const body = deleteOptions({ ...options, preconditions });
    try {
      await this.#write({ kind, key, verb: 'delete', body }, options);
      return true;
    } catch (error) {
      if (isNotFound(error)) return false;
      throw error;
    }
  }

  async deleteAll(kind: Resource, options: types.Selection & types.DeleteOptions): Promise<void> {
    const key = { namespace: namespaceFor(kind, options.namespace) };
    const write = { kind, key, verb: 'deletecollection', body: deleteOptions(options) } as const;
    await this.#write(write, options, selectorQuery(options));
  }

  async subresource<T>(
    kind: Resource,
    ref: ObjectRef,
    subresource: string,
    options: types.SubresourceOptions = {},
  ): Promise<T> {
    const key = await this.#key(kind, ref);
    const { body, query, signal, method = body === undefined ? 'GET' : 'POST' } = options;
    if (method === 'GET') {
      const path = pathOf(kind, key, subresource);
      const action = { verb: 'get', kind, key, subresource };
      const reply = await this.#parts.channel.send({ method, path, query, action, signal });
      return deepFreeze(reply.body) as T;
    }
    const verb = ({ POST: 'create', PUT: 'update', PATCH: 'patch' } as const)[method];
    const patchType = method !== 'PATCH' ? undefined : Array.isArray(body) ? 'json' : 'merge';
    const reply = await this.#write(
      { kind, key, verb, patchType, subresource, body },
      options,
      query,
    );
    return deepFreeze(reply.body) as T;
  }

  async request<T>(path: string, options: types.RequestOptions = {}): Promise<T> {
    if (!/^\/[!-~]*$/.test(path)) {
      throw new KubeloopError(
        `the path ${JSON.stringify(path)} must start with "/" and be escaped`,
      );
    }
    const { method = 'GET', query, body, signal } = options;
    const headers = Object.fromEntries(
      Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
    );
    const action = { verb: method.toLowerCase() };
    const reply = await this.#parts.channel.send({
      method,
      path,
      query,
      headers,
      body,
      action,
      signal,
    });
    return deepFreeze(reply.body) as T;
  }

  kind(
    query: types.KindQuery,
    options: types.CallOptions = {},
  ): Promise<types.DiscoveredResource | undefined> {
    return this.#parts.discovery.kind(this.#parts.channel, query, options.signal);
  }

  kinds(options: types.CallOptions = {}): Promise<types.DiscoveredResource[]> {
    return this.#parts.discovery.kinds(this.#parts.channel, options.signal);
  }

  get exec(): PodCalls['exec'] {
    return this.#pods.exec;
  }

  get logs(): PodCalls['logs'] {
    return this.#pods.logs;
  }

  get portForward(): PodCalls['portForward'] {
    return this.#pods.portForward;
  }

  get evict(): PodCalls['evict'] {
    return this.#pods.evict;
  }

  get #pods(): PodCalls {
    return (this.#podCalls ??= createPodCalls({
      ...this.#parts,
      keyOf: (pod) => this.#key(podKind, pod),
      subresource: (...args) => this.subresource(...args),
    }));
  }

  async #key(kind: Resource, ref: ObjectRef): Promise<ObjectKey> {
    const bare = checkedKind(kind).scope === 'Namespaced' && !partsOf(ref).namespace;
    return keyOf(kind, ref, bare ? await this.#parts.namespace() : undefined);
  }

  async #store<T extends KubernetesObject>(
    kind: Resource<T>,
    write: Write,
    options: types.PatchOptions,
  ): Promise<T> {
    const force = write.patchType === 'apply' ? String(options.force ?? true) : undefined;
    const { subresource } = options;
    const { body } = await this.#write(merged(write, { subresource }), options, { force });
    return deepFreeze(typed(kind, objectIn(body, write, this.#parts.channel)));
  }

  #write(
    write: Write,
    options: types.WriteOptions,
    query: ApiRequest['query'] = {},
  ): Promise<ApiReply> {
    const { channel, observe } = this.#parts;
    const { kind, key, verb, subresource, patchType, body } = write;
    const { dryRun, signal, fieldValidation, fieldManager = this.#parts.fieldManager } = options;
    const method = methods[verb];
    const inCollection = verb === 'create' && !subresource;
    const request: ApiRequest = {
      method,
      path: pathOf(kind, inCollection ? { namespace: key.namespace } : key, subresource),
      query: merged(query, {
        fieldManager: method === 'DELETE' ? undefined : fieldManager,
        fieldValidation: method === 'DELETE' ? undefined : fieldValidation,
        dryRun: dryRun ? 'All' : undefined,
      }),
      headers: patchType && { 'content-type': patchTypes[patchType] },
      body,
      action: write,
      signal,
    };
    const send = (): Promise<ApiReply> => channel.send(request);
    return observe && !dryRun ? observe(merged(write, { fieldManager }), send, signal) : send();
  }
}

/** The object with its type and its key filled in. */
function whole<T extends KubernetesObject>(
  kind: Resource<T>,
  object: Draft<T>,
  key: Partial<ObjectKey>,
): object {
  checkType(kind, object);
  const metadata = merged(object.metadata, { name: key.name, namespace: key.namespace });
  return merged(object, { apiVersion: kind.apiVersion, kind: kind.kind, metadata });
}

function deleteOptions(options: types.DeleteOptions): object {
  const { propagationPolicy = 'Background', gracePeriodSeconds, preconditions } = options;
  // With a body, the server ignores the query's options.
  const dryRun = options.dryRun ? ['All'] : undefined;
  // Kubernetes 1.25 cannot read the options of a deletecollection without their type.
  return {
    apiVersion: 'v1',
    kind: 'DeleteOptions',
    propagationPolicy,
    gracePeriodSeconds,
    preconditions,
    dryRun,
  };
}
