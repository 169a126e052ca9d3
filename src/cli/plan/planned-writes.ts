/*
 * Works out what a write would make of its object, and keeps that in the `PlannedState`.
 *
 * The first write of an object is the server's own dry run. A server knows nothing of that at the next
 * write, so that one is merged into the planned object here (`local-write.ts`). The server then judges
 * the result, as a dry run that leads there from what it has stored.
 *
 * What can go wrong:
 *   - The server cannot judge the status of an object that it does not have. That is taken as written.
 *   - An object in a planned namespace is judged in `default`, whose policies may differ.
 *   - A deletion is taken to finish, unless a finalizer that is not Kubernetes' own holds it up.
 */
import { randomUUID } from 'node:crypto';
import type { ApiReply, ApiRequest, Channel } from '../../client/channel.js';
import { NotSentError } from '../../client/dry-run-gate.js';
import {
  apiErrorOf,
  describeAction,
  isAlreadyExists,
  isForbidden,
  isNotFound,
  refusal,
} from '../../client/errors.js';
import type { ResourcePath } from '../../client/paths.js';
import { trialOf } from '../../controller/children/recreate-plan.js';
import { formatTime } from '../../objects/conditions.js';
import { field, jsonEqual, toPlainJson, valueAt, type Fields } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { createMergePatch } from '../../objects/merge-patch.js';
import { apiVersionOf } from '../../objects/resource.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { DefinitionSpec } from '../../testing/fake/kinds/definitions.js';
import { withValueAt } from '../../testing/fake/model/document.js';
import type { Kind } from '../../testing/fake/model/kind.js';
import { isApply, modelOf, writeLocally } from './local-write.js';
import type { PlannedObject, PlannedState } from './planned-state.js';

export interface WriteListener {
  planned(entry: PlannedObject): void;
  /** Is told of what cannot be previewed, before that throws. */
  withheld(error: NotSentError): void;
}

/** Finalizers that the control plane removes by itself. */
const passingFinalizer = /^(orphan|foregroundDeletion|([^/]*\.)?(kubernetes|k8s)\.io(\/.*)?)$/;
const mergePatch = { 'content-type': 'application/merge-patch+json' };

export class PlannedWrites {
  readonly #server: Channel;
  readonly #state: PlannedState;
  readonly #listener: WriteListener;
  readonly #models = new Map<string, Kind>();

  constructor(server: Channel, state: PlannedState, listener: WriteListener) {
    this.#server = server;
    this.#state = state;
    this.#listener = listener;
  }

  async send(given: ApiRequest, path: ResourcePath): Promise<ApiReply> {
    const request = { ...given, method: given.method.toUpperCase() };
    const { method, body } = request;
    const { group, plural, subresource } = path;
    // Events are no part of a plan, and an unchanged object must cost no dry run.
    if (plural === 'events' && ['', 'events.k8s.io'].includes(group) && method !== 'DELETE')
      return { status: 200, body: { metadata: {}, ...(body as object) } };
    if (/^(authorization|authentication)\.k8s\.io$/.test(group)) return this.#dryRun(request);
    if (method === 'DELETE' && !path.name) return this.#deleteAll(request, path);
    const name = path.name ?? (valueAt(body, ['metadata', 'name']) as string | undefined);
    const target = { ...path, name };
    return this.#state.inTurn(target, async () => {
      if (subresource === 'eviction' || (method === 'DELETE' && !subresource))
        return this.#delete(request, target);
      if (subresource && subresource !== 'status') return this.#writePart(request, target);
      return this.#state.get(target)
        ? this.#rewrite(request, target)
        : this.#write(request, target);
    });
  }

  /** The planned object. Throws a 404 if it would be gone. */
  existing(request: ApiRequest, target: ResourcePath): KubernetesObject {
    const object = this.#state.get(target)?.planned;
    if (!object) throw this.#refusal(request, target, 404, 'NotFound', 'it would be gone by then');
    this.checkVersion(object, target);
    return object;
  }

  /** Only a server can convert an object. */
  checkVersion({ apiVersion, kind, metadata }: KubernetesObject, target: ResourcePath): void {
    if (apiVersion === apiVersionOf(target)) return;
    throw this.#withhold(
      `${kind} ${formatKey(metadata)} would be written in ${apiVersion}, and then used in ${target.version}`,
    );
  }

  /** The first write of an object. */
  async #write(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    const stored = request.method === 'POST' ? undefined : await this.#stored(request, target);
    const mayCreate = request.method === 'POST' || isApply(request);
    if (!stored && mayCreate && this.#isInPlannedNamespace(target))
      return this.#rewrite(request, target);
    const reply = await this.#dryRun(request);
    const object = reply.body as KubernetesObject;
    if (jsonEqual(object, stored) || asksForDryRun(request)) return reply;
    if (!object?.metadata?.name) throw this.#withholdUnshown(request);
    const named = { ...target, name: object.metadata.name };
    return { ...reply, body: this.#keep(request, named, stored, object) };
  }

  /** A write that depends on a planned one. */
  async #rewrite(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    const { stored, planned } = this.#state.get(target) ?? {};
    const { subresource } = target;
    const mayCreate = !subresource && (request.method === 'POST' || isApply(request));
    const current = planned || !mayCreate ? this.existing(request, target) : undefined;
    if (current && request.method === 'POST')
      throw this.#refusal(request, target, 409, 'AlreadyExists', 'it would exist already');
    const model = await this.#modelOf(current ?? (request.body as KubernetesObject), target);
    const hasStatus =
      subresource === 'status' ||
      [
        ...model.subresources.map((it) => it.name),
        ...(request.action.kind?.subresources ?? []),
      ].includes('status');
    const merged = await writeLocally(model, current, request, { subresource, hasStatus }).catch(
      (error: unknown) => {
        const isConflict = field(error, 'code') === 409;
        const [code, reason] = isConflict ? [409, 'Conflict'] : [422, 'Invalid'];
        throw this.#refusal(request, target, code, reason, messageOf(error));
      },
    );
    const { uid, resourceVersion } = merged.metadata;
    this.#checkPreconditions(request, target, field(request.body, 'metadata'), current);
    this.#checkPreconditions(request, target, { uid, resourceVersion }, current);
    const isStored = stored !== undefined && current?.metadata.uid === stored.metadata.uid;
    const judged = isStored
      ? await this.#judgeChange(request, target, stored, merged)
      : subresource
        ? merged
        : await this.#judgeCreation(request, target, stored, merged);
    const object = combined({ current, merged, judged }, subresource, hasStatus);
    if (jsonEqual(object, current)) return { status: 200, body: object };
    const named = { ...target, name: object.metadata.name };
    return { status: current ? 200 : 201, body: this.#keep(request, named, stored, object) };
  }

  async #judgeChange(
    request: ApiRequest,
    { subresource }: ResourcePath,
    stored: KubernetesObject,
    merged: KubernetesObject,
  ): Promise<KubernetesObject> {
    const patch = createMergePatch(contentOf(stored), contentOf(merged));
    const body = subresource ? { status: patch.status } : patch;
    const query = { fieldManager: request.query?.fieldManager };
    const reply = await this.#dryRun({
      ...request,
      method: 'PATCH',
      headers: mergePatch,
      query,
      body,
    });
    return reply.body as KubernetesObject;
  }

  async #judgeCreation(
    request: ApiRequest,
    target: ResourcePath,
    stored: KubernetesObject | undefined,
    merged: KubernetesObject,
  ): Promise<KubernetesObject> {
    const isMoved = this.#isInPlannedNamespace(target);
    const namespace = isMoved ? 'default' : target.namespace;
    const draft = withValueAt(contentOf(merged), ['metadata', 'namespace'], namespace);
    const { kind } = request.action;
    try {
      const reply = await this.#dryRun({
        ...request,
        method: 'POST',
        path: pathTo({ ...target, namespace, name: undefined }),
        headers: undefined,
        query: { fieldManager: request.query?.fieldManager },
        body: stored && kind ? trialOf(kind, draft as never, stored) : draft,
      });
      return withValueAt(
        reply.body as KubernetesObject,
        ['metadata', 'namespace'],
        target.namespace,
      );
    } catch (error) {
      // The server checks names last, so the object is valid.
      if (!isAlreadyExists(error)) throw error;
      const made = { uid: randomUUID(), creationTimestamp: formatTime(new Date()) };
      const generation = stored?.metadata.generation && 1;
      return { ...merged, metadata: { ...merged.metadata, ...made, generation } };
    }
  }

  /** A subresource other than `status` and `eviction`. */
  async #writePart(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    const entry = this.#state.get(target);
    const reply = await this.#dryRun(request);
    const stored = entry ? entry.stored : await this.#stored(request, target);
    const current = entry ? this.existing(request, target) : stored;
    if (current && target.subresource === 'scale') {
      const { scale } = await this.#modelOf(current, target);
      const path = (scale?.specReplicasPath ?? '.spec.replicas').split('.').slice(1);
      const replicas = valueAt(reply.body, ['spec', 'replicas']) ?? 0;
      if (valueAt(current, path) !== replicas)
        this.#keep(request, target, stored, withValueAt(current, path, replicas));
      return reply;
    }
    if (!entry && stored && field(reply.body, 'kind') === stored.kind)
      return {
        ...reply,
        body: this.#keep(request, target, stored, reply.body as KubernetesObject),
      };
    throw this.#withholdUnshown(request);
  }

  async #delete(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    const entry = this.#state.get(target);
    const stored = entry ? entry.stored : await this.#stored(request, target);
    const current = entry ? this.existing(request, target) : stored;
    if (!current) return this.#dryRun(request);
    const at = target.subresource ? ['deleteOptions', 'preconditions'] : ['preconditions'];
    if (!entry) await this.#dryRun(request);
    else {
      this.#checkPreconditions(request, target, valueAt(request.body, at), current);
      if (current.metadata.uid === stored?.metadata.uid)
        await this.#dryRun({ ...request, body: withValueAt(request.body, at, undefined) });
    }
    const left = this.#beginDeletion(request, target, stored, current);
    const details = { name: target.name, uid: current.metadata.uid };
    return { status: 200, body: left ?? { kind: 'Status', status: 'Success', details } };
  }

  async #deleteAll(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    const reply = await this.#dryRun(request);
    const kind = String(field(reply.body, 'kind')).replace(/List$/, '');
    const listed = ((field(reply.body, 'items') ?? []) as KubernetesObject[])
      .filter(({ metadata }) => !this.#state.get({ ...target, name: metadata.name }))
      .map((it) => ({ ...it, apiVersion: apiVersionOf(target), kind }));
    for (const object of [...listed, ...this.#state.select(target, request.query)])
      this.#beginDeletion(request, { ...target, name: object.metadata.name }, object, object);
    return reply;
  }

  /** Gives the object if a finalizer would keep it. */
  #beginDeletion(
    request: ApiRequest,
    target: ResourcePath,
    stored: KubernetesObject | undefined,
    current: KubernetesObject,
  ): KubernetesObject | undefined {
    const { deletionTimestamp = formatTime(new Date()) } = current.metadata;
    const terminating = { ...current, metadata: { ...current.metadata, deletionTimestamp } };
    if (isHeld(current) && isTerminating(current)) return current;
    const left = this.#keep(request, target, stored, isHeld(current) ? terminating : undefined);
    if (!asksForDryRun(request) && !orphans(request, current))
      this.#state.get(target)!.deleted ??= current;
    return left;
  }

  /** Makes the object the planned one, unless the operator itself asked for a dry run. Gives the reply. */
  #keep(
    request: ApiRequest,
    target: ResourcePath,
    stored: KubernetesObject | undefined,
    object: KubernetesObject | undefined,
  ): KubernetesObject | undefined {
    if (asksForDryRun(request)) return object;
    const isGone = object && isTerminating(object) && !object.metadata.finalizers?.length;
    const entry = this.#state.set(target, stored, isGone ? undefined : object);
    // The last finalizer of an object that someone else has deleted is removed.
    if (isGone && stored && isTerminating(stored)) entry.deleted ??= object;
    this.#listener.planned(entry);
    return entry.planned ? toPlainJson(entry.planned) : object;
  }

  #checkPreconditions(
    request: ApiRequest,
    target: ResourcePath,
    preconditions: unknown,
    current: KubernetesObject | undefined,
  ): void {
    // An apply that creates ignores a version.
    for (const name of current ? (['uid', 'resourceVersion'] as const) : (['uid'] as const)) {
      const wanted = field(preconditions, name);
      if (!wanted || wanted === current?.metadata[name] || request.method === 'POST') continue;
      throw this.#refusal(request, target, 409, 'Conflict', 'the object has been modified');
    }
  }

  #isInPlannedNamespace({ namespace: name }: ResourcePath): boolean {
    const entry = name && this.#state.get({ group: '', version: 'v1', plural: 'namespaces', name });
    return Boolean(entry && entry.planned && !entry.stored);
  }

  async #modelOf(object: KubernetesObject, { group, plural }: ResourcePath): Promise<Kind> {
    const id = `${object.apiVersion} ${plural}`;
    if (!this.#models.has(id)) {
      const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${plural}.${group}`;
      const crd = group.includes('.')
        ? await this.#server
            .send({ method: 'GET', path, action: { verb: 'get' } })
            .catch((error: unknown) => {
              if (!isNotFound(error) && !isForbidden(error)) throw error;
            })
        : undefined;
      this.#models.set(id, modelOf(object, field(crd?.body, 'spec') as DefinitionSpec | undefined));
    }
    return this.#models.get(id)!;
  }

  async #stored(
    { action, signal }: ApiRequest,
    target: ResourcePath,
  ): Promise<KubernetesObject | undefined> {
    const get = { verb: 'get', kind: action.kind, key: action.key };
    try {
      const reply = await this.#server.send({
        method: 'GET',
        path: pathTo(target),
        action: get,
        signal,
      });
      return reply.body as KubernetesObject;
    } catch (error) {
      if (apiErrorOf(error)?.code === 404) return undefined;
      throw error;
    }
  }

  #dryRun(request: ApiRequest): Promise<ApiReply> {
    return this.#server.send({ ...request, query: { ...request.query, dryRun: 'All' } });
  }

  #withholdUnshown({ action, path }: ApiRequest): Error {
    return this.#withhold(
      `it would ${describeAction(action, path)}, whose dry run does not show the result`,
    );
  }

  #withhold(message: string): Error {
    const error = new NotSentError(message);
    this.#listener.withheld(error);
    return error;
  }

  #refusal(
    { action, path }: ApiRequest,
    { name }: ResourcePath,
    code: number,
    reason: string,
    message: string,
  ): Error {
    const prefix = `cannot ${describeAction(action, path)} in ${this.#server.label}`;
    return refusal(code, { reason, message, details: { name } }, action, prefix);
  }
}

/** A server ignores the query of a deletion that has a body. */
function deleteOptionsOf({ method, body, query }: ApiRequest): unknown {
  return method === 'DELETE' ? (body ?? query) : field(body, 'deleteOptions');
}

function asksForDryRun(request: ApiRequest): boolean {
  const inQuery = request.method === 'DELETE' ? undefined : request.query?.dryRun;
  return [inQuery, field(deleteOptionsOf(request), 'dryRun')].flat().includes('All');
}

/** Whether a deletion leaves what depends on the object. */
function orphans(request: ApiRequest, { kind, metadata }: KubernetesObject): boolean {
  if (kind === 'Namespace' || kind === 'CustomResourceDefinition') return false;
  const policy = field(deleteOptionsOf(request), 'propagationPolicy');
  if (policy) return policy === 'Orphan';
  return metadata.finalizers?.includes('orphan') ?? false;
}

function isHeld({ metadata: { finalizers = [] } }: KubernetesObject): boolean {
  return finalizers.some((it) => !passingFinalizer.test(it));
}

/** The path of the object or the collection, without a subresource. */
function pathTo({ group, version, plural, namespace, name }: ResourcePath): string {
  const steps = [
    ...(group ? ['apis', group] : ['api']),
    version,
    namespace && 'namespaces',
    namespace,
    plural,
    name,
  ];
  return steps.flatMap((it) => (it ? `/${encodeURIComponent(it)}` : [])).join('');
}

/** The object without what only a server sets. */
export function contentOf(object: KubernetesObject): Fields {
  const { name, generateName, namespace, labels, annotations, finalizers, ownerReferences } =
    object.metadata;
  const metadata = {
    name,
    generateName,
    namespace,
    labels,
    annotations,
    finalizers,
    ownerReferences,
  };
  return toPlainJson({ ...object, metadata });
}

/** The server's verdict, with the parts that only the plan knows. */
function combined(
  {
    current,
    merged,
    judged,
  }: { current?: KubernetesObject; merged: KubernetesObject; judged: KubernetesObject },
  subresource: string | undefined,
  hasStatus: boolean,
): KubernetesObject {
  if (subresource) return withValueAt(merged, ['status'], field(judged, 'status'));
  const { uid, creationTimestamp, deletionTimestamp, resourceVersion } = (current ?? judged)
    .metadata;
  const metadata = {
    ...judged.metadata,
    uid,
    creationTimestamp,
    deletionTimestamp,
    resourceVersion,
    managedFields: merged.metadata.managedFields,
  };
  const status = field(current && hasStatus ? current : judged, 'status');
  return toPlainJson({ ...judged, metadata, status });
}
