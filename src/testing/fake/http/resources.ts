import type { ServerResponse } from 'node:http';
import { administrator } from '../admission/webhooks.js';
import type { Call } from '../kinds/call.js';
import type { Doc } from '../model/document.js';
import { methodNotAllowed, StatusError, unsupported } from '../model/status.js';
import { create } from '../verbs/create.js';
import { deleteObject, type Deletion } from '../verbs/delete.js';
import { decodeBody } from '../verbs/input.js';
import { apply, patch, type PatchType } from '../verbs/patch.js';
import { get, list, type ListQuery } from '../verbs/read.js';
import { parseSelection } from '../verbs/selection.js';
import { update, type Written } from '../verbs/update.js';
import {
  checkListOptions,
  deleteOptions,
  flag,
  integer,
  writeOptions,
  type WriteOptions,
} from './options.js';
import type { Reply } from './reply.js';
import { Representation } from './representation.js';
import {
  mediaTypeOf,
  readObject,
  readValue,
  unsupportedMediaType,
  type Request,
} from './request.js';
import { serveWatch } from './watch.js';

const servedSubresources = ['', 'status', 'scale', 'finalize'];

/** The answers of the reviews that can be given for a user who may do everything. */
const reviews = new Map<string, object>([
  ['SelfSubjectAccessReview', { allowed: true }],
  ['SelfSubjectReview', { userInfo: administrator }],
]);

export function patchTypesOf(isCustom: boolean): Map<string, PatchType | 'apply'> {
  const types = new Map<string, PatchType | 'apply'>([
    ['application/json-patch+json', 'json'],
    ['application/merge-patch+json', 'merge'],
    ['application/apply-patch+yaml', 'apply'],
  ]);
  return isCustom ? types : types.set('application/strategic-merge-patch+json', 'strategic');
}

/** Answers a request on a resource. Gives `undefined` for a watch, which writes for itself. */
export async function serveResource(
  call: Call,
  request: Request,
  response: ServerResponse,
): Promise<Reply | undefined> {
  const { kind } = call;
  const { query } = request;
  const verb = verbOf(call, request);
  const representation = new Representation(request, kind);
  const written = ({ object, created }: Written): Reply => ({
    code: created ? 201 : 200,
    body: representation.one(object),
  });
  switch (verb) {
    case 'get':
      return { body: representation.one(await get(call, query.get('resourceVersion') ?? '')) };
    case 'list':
      return { body: representation.many(await list(call, listQuery(call, query, false))) };
    case 'watch':
      serveWatch(call, query, listQuery(call, query, true).selection, representation, response);
      return undefined;
    case 'create': {
      const writing = withOptions(call, writeOptions(query, 'CreateOptions'));
      const body = await readObject(request);
      const status = kind.custom ? undefined : reviews.get(kind.kind);
      const object = status
        ? { ...decodeBody(writing, kind, body), status }
        : await create(writing, body);
      return written({ object, created: true });
    }
    case 'update':
      return written(
        await update(
          withOptions(call, writeOptions(query, 'UpdateOptions')),
          await readObject(request),
        ),
      );
    case 'patch':
      return written(await servePatch(call, request));
    case 'delete': {
      const options = await deleteOptions(request);
      const { reply, gone } = await deleteObject(withOptions(call, options), options);
      return {
        code: !gone && options.orphanDependents === false ? 202 : 200,
        body: representation.one(reply as Doc),
      };
    }
    default: {
      const options = await deleteOptions(request);
      const listing = await list(call, listQuery(call, query, false));
      await deleteEach(withOptions(call, options), listing.items, options);
      return { body: representation.many(listing) };
    }
  }
}

function verbOf({ kind, namespace, name, subresource }: Call, { method, query }: Request): string {
  if (!servedSubresources.includes(subresource)) throw unsupported(`${kind.plural}/${subresource}`);
  const isStored = kind.verbs.includes('watch') && kind.apiVersion !== 'autoscaling/v1';
  if (!isStored && !reviews.has(kind.kind))
    throw unsupported(`${kind.plural} in ${kind.apiVersion}`);
  const read = flag(query, 'watch') ? 'watch' : 'list';
  const verbs: Record<string, string> = name
    ? { GET: 'get', PUT: 'update', PATCH: 'patch', DELETE: 'delete' }
    : kind.namespaced && !namespace
      ? { GET: read }
      : { GET: read, POST: 'create', DELETE: 'deletecollection' };
  const allowed = (kind.subresources.find((part) => part.name === subresource) ?? kind).verbs;
  if (!allowed.includes(verbs[method] ?? '')) throw methodNotAllowed();
  return verbs[method]!;
}

function withOptions(call: Call, options: WriteOptions): Call {
  const { dryRun, fieldManager = call.manager, fieldValidation } = options;
  return { ...call, dryRun: !!dryRun?.length, manager: fieldManager, fieldValidation, options };
}

function listQuery(call: Call, query: URLSearchParams, isWatch: boolean): ListQuery {
  const text = (name: string): string | undefined => query.get(name) || undefined;
  const selection = parseSelection(call, text('labelSelector'), text('fieldSelector'));
  checkListOptions(query, isWatch, call.cluster.gates);
  const [match, limit] = [text('resourceVersionMatch'), integer(query, 'limit')];
  const exact = match ? match === 'Exact' : !!limit;
  return {
    selection,
    resourceVersion: text('resourceVersion'),
    exact,
    limit,
    continue: text('continue'),
  };
}

async function servePatch(call: Call, request: Request): Promise<Written> {
  const types = patchTypesOf(!!call.kind.custom);
  const type = types.get(mediaTypeOf(request));
  if (!type) throw unsupportedMediaType([...types.keys()]);
  const writing = withOptions(call, writeOptions(request.query, 'PatchOptions', type === 'apply'));
  const body = await readValue(request);
  return type === 'apply'
    ? apply(writing, body, flag(request.query, 'force') ?? false)
    : patch(writing, type, body);
}

async function deleteEach(call: Call, objects: readonly Doc[], options: Deletion): Promise<void> {
  for (const { metadata } of objects) {
    try {
      await deleteObject({ ...call, name: metadata.name! }, options);
    } catch (error) {
      if (!(error instanceof StatusError && error.code === 404)) throw error;
    }
  }
}
