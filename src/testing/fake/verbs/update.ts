import { presentOne, toStorage } from '../admission/conversion.js';
import { askValidators, mutate } from '../admission/webhooks.js';
import { equalButForTimes, trackUpdate } from '../fields/update.js';
import type { Call } from '../kinds/call.js';
import { draftOf, emptyInRequest, isStoredAlike, storedForm, type Doc } from '../model/document.js';
import { invalidValue } from '../model/field-errors.js';
import type { Kind } from '../model/kind.js';
import { conflict, invalid, notFound, StatusError, unclassified } from '../model/status.js';
import { insert } from './create.js';
import { endpointOf, type Endpoint } from './endpoint.js';
import { decodeBody, takeIdentityFromUrl } from './input.js';
import { prepareUpdate } from './prepare.js';

export interface Written {
  readonly object: Doc;
  readonly created: boolean;
}

export interface Edit {
  readonly endpoint: Endpoint;
  readonly mayCreate: boolean;
  /** The new content with its `managedFields`. It is called again if another write comes between. */
  draft(current: Doc | undefined): Promise<Doc>;
}

/** A PUT. */
export function update(call: Call, body: unknown): Promise<Written> {
  const endpoint = endpointOf(call);
  const sent = decodeBody(call, endpoint.format, body);
  takeIdentityFromUrl(call, sent);
  return write(call, {
    endpoint,
    mayCreate: call.kind.rules.createOnUpdate === true && !call.subresource,
    async draft(current) {
      const { uid } = sent.metadata;
      if (uid && uid !== current?.metadata.uid) {
        const cause = `Precondition failed: UID in precondition: ${uid}, UID in object meta: ${current?.metadata.uid ?? ''}`;
        throw conflict(call.kind, call.name, cause);
      }
      const draft = { ...structuredClone(sent), [emptyInRequest]: sent[emptyInRequest] };
      await trackUpdate(endpoint.writer, current, draft);
      return draft;
    },
  });
}

/** The common part of PUT and PATCH. */
export async function write(call: Call, edit: Edit): Promise<Written> {
  const { cluster, kind, namespace, name } = call;
  const collection = cluster.store.collection(kind.collection);
  for (;;) {
    cluster.signal.throwIfAborted();
    const stored = collection.get(namespace, name);
    if (!stored && !edit.mayCreate) throw notFound(kind, name);
    const object = await (stored ? replace(call, edit, stored) : createInstead(call, edit));
    if (object) return { object, created: !stored };
  }
}

async function createInstead(call: Call, edit: Edit): Promise<Doc | undefined> {
  const draft = await edit.draft(undefined);
  if (!call.dryRun && !call.cluster.appliesInProxy) delete draft.metadata.resourceVersion;
  try {
    return await insert(call, draft);
  } catch (error) {
    const appeared = call.cluster.store
      .collection(call.kind.collection)
      .get(call.namespace, call.name);
    if (appeared && error instanceof StatusError && error.reason === 'AlreadyExists')
      return undefined;
    throw error;
  }
}

/** Gives `undefined` if another write came between. */
async function replace(call: Call, edit: Edit, stored: Doc): Promise<Doc | undefined> {
  const { cluster, kind } = call;
  const { endpoint } = edit;
  const live = await presentOne(cluster, kind, stored);
  const old = endpoint.view(live);
  const draft = await edit.draft(old);
  const admitted = await mutate(call, endpoint.format, { operation: 'UPDATE', object: draft, old });
  const next = endpoint.toDraft(live, admitted);
  checkVersion(call, next, stored);
  // A PersistentVolumeClaim's rules need the stored fields, which a read may hide.
  const object = prepareUpdate(call, next, kind.rules.show ? stored : live);
  object.metadata.resourceVersion = stored.metadata.resourceVersion;
  if (equalButForTimes(object, live)) object.metadata.managedFields = live.metadata.managedFields;
  await askValidators(call, { operation: 'UPDATE', object: endpoint.view(object), old });
  const after = draftOf(await toStorage(cluster, kind, object));

  const collection = cluster.store.collection(kind.collection);
  if (collection.get(call.namespace, call.name) !== stored) return undefined;
  if (isReleased(kind, after)) {
    if (!call.dryRun) cluster.store.write(collection, stored, undefined);
    return endpoint.reply(draftOf(object, object[storedForm]));
  }
  if (isStoredAlike(after, stored)) return endpoint.reply(live);
  if (!call.dryRun) cluster.store.write(collection, stored, after);
  return endpoint.reply(await presentOne(cluster, kind, after));
}

function checkVersion({ kind, name }: Call, { metadata }: Doc, stored: Doc): void {
  const { resourceVersion = '0' } = metadata;
  if (!/^\d+$/.test(resourceVersion)) {
    throw unclassified(`the resourceVersion "${resourceVersion}" is not a number`);
  }
  if (Number(resourceVersion) === 0) {
    if (!kind.rules.versionRequired) return;
    const cause = invalidValue('metadata.resourceVersion', 0, 'must be specified for an update');
    throw invalid({ group: kind.group, kind: kind.plural }, name, [cause]);
  }
  if (resourceVersion === stored.metadata.resourceVersion) return;
  throw conflict(
    kind,
    name,
    'the object has been modified; please apply your changes to the latest version and try again',
  );
}

/** Whether an object's deletion has begun and nothing delays it any more. */
function isReleased({ rules }: Kind, object: Doc): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = object.metadata;
  return (
    !!deletionTimestamp &&
    !deletionGracePeriodSeconds &&
    !finalizers?.length &&
    !rules.isHeld?.(object)
  );
}
