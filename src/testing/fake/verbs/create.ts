import { randomInt } from 'node:crypto';
import { presentOne, toStorage } from '../admission/conversion.js';
import { admitCreation } from '../admission/lifecycle.js';
import { askValidators, mutate } from '../admission/webhooks.js';
import { trackUpdate } from '../fields/update.js';
import { contextOf, type Call } from '../kinds/call.js';
import { draftOf, type Doc } from '../model/document.js';
import { alreadyExists, unclassified } from '../model/status.js';
import { endpointOf } from './endpoint.js';
import { decodeBody, takeIdentityFromUrl } from './input.js';
import { prepareCreation, wipeSystemFields } from './prepare.js';

const suffixLetters = 'bcdfghjklmnpqrstvwxz2456789';

export async function create(call: Call, body: unknown): Promise<Doc> {
  const draft = decodeBody(call, call.kind, body);
  wipeSystemFields(draft);
  takeIdentityFromUrl(call, draft);
  await trackUpdate(endpointOf(call).writer, undefined, draft);
  return insert(call, draft);
}

/** Admits, validates and stores a new object whose `managedFields` are set. */
export async function insert(call: Call, draft: Doc): Promise<Doc> {
  const { cluster, kind, namespace } = call;
  const collection = cluster.store.collection(kind.collection);
  const checkNamespaceAndCrd = (): void =>
    admitCreation(call, draft.metadata.name ?? draft.metadata.generateName ?? '');
  checkNamespaceAndCrd();
  kind.rules.admit?.(draft, contextOf(call));
  const admitted = await mutate(call, kind, { operation: 'CREATE', object: draft, old: undefined });
  wipeSystemFields(admitted);
  const { metadata } = admitted;
  if (!metadata.name && metadata.generateName) {
    do metadata.name = generateName(metadata.generateName);
    while (collection.get(namespace, metadata.name));
  }
  const object = prepareCreation(call, admitted);
  await askValidators(call, { operation: 'CREATE', object, old: undefined });
  if (Number(metadata.resourceVersion) > 0 && !call.dryRun) {
    throw unclassified('resourceVersion should not be set on objects to be created');
  }
  const stored = draftOf(await toStorage(cluster, kind, object));

  // Webhooks take time, in which the namespace may have gone.
  checkNamespaceAndCrd();
  const existing = collection.get(namespace, metadata.name!);
  if (existing) throw alreadyExists(kind, metadata.name!, !!existing.metadata.deletionTimestamp);
  if (!call.dryRun) cluster.store.write(collection, undefined, stored);
  return presentOne(cluster, kind, stored);
}

function generateName(prefix: string): string {
  const letters = Array.from({ length: 5 }, () => suffixLetters[randomInt(suffixLetters.length)]);
  return prefix.slice(0, 58) + letters.join('');
}
