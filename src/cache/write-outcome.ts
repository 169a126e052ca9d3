import type { ApiReply } from '../client/channel.js';
import { apiErrorOf } from '../client/errors.js';
import { typed } from '../client/reads.js';
import type { Write } from '../client/resource-client.js';
import { field, isRecord } from '../objects/json.js';
import { isReleased, isTerminating } from '../objects/lifecycle.js';
import type { KubernetesObject } from '../objects/types.js';
import { messageOf } from '../support/errors.js';
import type { ObjectEvent } from './feed.js';
import { trimReply } from './trim.js';
import { isUnavailable } from './unavailable.js';

/** What a write tells of its object. */
export type WriteOutcome =
  | { readonly type: 'stored'; readonly object: KubernetesObject; readonly created: boolean }
  | { readonly type: 'gone'; readonly uid: string | undefined }
  /** There was no such object. */
  | { readonly type: 'absent' }
  /** The object may or may not have changed, or a conflict has shown that the cache is behind. */
  | { readonly type: 'unknown' }
  | { readonly type: 'refused' };

export function outcomeOfReply(
  write: Write,
  { status, body }: ApiReply,
  share?: <T>(fresh: T) => T,
): WriteOutcome {
  const { kind, verb, subresource } = write;
  if (verb === 'deletecollection' || (subresource && subresource !== 'status')) {
    return { type: 'unknown' };
  }
  if (field(body, 'kind') === 'Status' && verb === 'delete') {
    return { type: 'gone', uid: field(field(body, 'details'), 'uid') as string | undefined };
  }
  if (!isRecord(field(body, 'metadata'))) return { type: 'unknown' };
  const object = trimReply(typed(kind, body), share);
  if (isReleased(object) || (verb === 'delete' && !isTerminating(object))) {
    return { type: 'gone', uid: object.metadata.uid };
  }
  return { type: 'stored', object, created: status === 201 };
}

export function outcomeOfError({ key, verb }: Write, error: unknown): WriteOutcome {
  if (isUnavailable(error) || messageOf(error).includes('failed calling webhook'))
    return { type: 'refused' };
  const code = apiErrorOf(error)?.code;
  if (code === undefined || code >= 500 || (code === 409 && key.name)) return { type: 'unknown' };
  return { type: code === 404 && verb !== 'create' ? 'absent' : 'refused' };
}

export function isEventOf(outcome: WriteOutcome, { type, object }: ObjectEvent): boolean {
  const { uid, resourceVersion } = object.metadata;
  if (outcome.type === 'gone') return type === 'DELETED' && uid === outcome.uid;
  return outcome.type === 'stored' && resourceVersion === outcome.object.metadata.resourceVersion;
}
