import { canonicalJson } from '../../objects/json.js';
import type { Restored } from './restore.js';
import type { Found, Snapshot } from './snapshot.js';

/**
 * Marks the restored objects that the operator had made and has not taken back: those from
 * `ctx.create`, those that it no longer applies, and those named after a UID. Nothing proves that they
 * are its own, so it is right to leave them. They may be extra, and need no owner reference.
 */
export function withLeftovers(snapshot: Snapshot, { uids, made }: Restored): Snapshot {
  const leftovers = new Set<string>();
  const objects = snapshot.objects.map((found): Found => {
    const { object } = found;
    const lost = made.get(object.metadata.uid);
    if (!lost) return found;
    const references = object.metadata.ownerReferences ?? [];
    const missing = lost.filter(({ uid }) => !references.some((it) => it.uid === uids.get(uid)));
    if (missing.length === 0 && !mentions(object, uids.keys())) return found;
    leftovers.add(object.metadata.uid);
    const metadata = { ...object.metadata, ownerReferences: [...references, ...missing] };
    return { ...found, object: { ...object, metadata } };
  });
  // What belongs to a leftover stays with it, as a Deployment's Pods do.
  for (let known = 0; known < leftovers.size;) {
    known = leftovers.size;
    for (const { object } of objects) {
      const { uid, ownerReferences, labels } = object.metadata;
      if (mentions({ ownerReferences, labels }, leftovers)) leftovers.add(uid);
    }
  }
  return {
    ...snapshot,
    objects: objects.map((it) => ({ ...it, isLeftover: leftovers.has(it.object.metadata.uid) })),
    formerUids: uids,
  };
}

function mentions(part: object, uids: Iterable<string>): boolean {
  const text = canonicalJson(part);
  return [...uids].some((uid) => text.includes(uid));
}
