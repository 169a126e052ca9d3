/*
 * The fast path of `ctx.apply`, for a child whose status changes while its parent asks for the same.
 *
 * It repeats a verdict, and never makes one. Once the steps of `apply.ts` have found that an apply would
 * change nothing, the same call finds the same for as long as the child differs only in what those steps
 * do not read: its `resourceVersion`, and a status that only the subresource can write. Until then the
 * object is not copied, sorted or compared with its `managedFields` again.
 */
import { appliedFields } from '../../cache/trim.js';
import { jsonEqual, type Fields } from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { ApplyCall } from './apply-call.js';
import { markOf } from './child-mark.js';

/** Stands for all that a call's intent is made from. `text` is the user's object as JSON. */
export function digestOf(call: Omit<ApplyCall, 'digest' | 'intent'>, text: string): string {
  const { source, link, manager, target, childSet, options } = call;
  const circumstances = JSON.stringify([
    source.id,
    link,
    manager,
    target.kind.builtIn,
    hasStatusSubresource(call),
    target.cluster.serverId,
    childSet?.identity.cluster.serverId,
    options.initial && [...options.initial],
    options.takeOver,
  ]);
  return shortHash(circumstances + text, 32);
}

/** Whether the last apply of this object was the same call, and changed nothing. */
export function isRepeated({ context, id, digest }: ApplyCall): boolean {
  return context.memory.unchanged?.get(id)?.digest === digest;
}

/** Whether that verdict holds for this version of the object too. If not, it is forgotten. */
export function isStillUnchanged(call: ApplyCall, live: KubernetesObject | undefined): boolean {
  const { context, id, digest, manager } = call;
  const last = context.memory.unchanged?.get(id);
  if (!last) return false;
  const holds =
    last.digest === digest &&
    live !== undefined &&
    (live === last.live ||
      (isEqualExcept(live.metadata, last.live.metadata, 'resourceVersion') &&
        isEqualExcept(
          live,
          last.live,
          'metadata',
          hasStatusSubresource(call) ? 'status' : undefined,
        ) &&
        jsonEqual(appliedFields(live, manager), appliedFields(last.live, manager))));
  if (holds) last.live = live;
  else context.memory.unchanged!.delete(id);
  return holds;
}

/** Keeps the verdict that the call changes nothing in this object. */
export function rememberUnchanged(call: ApplyCall, live: KubernetesObject): void {
  const { context, id, digest, childSet, target, options } = call;
  // An object that was read live would stay in memory, beside the cache.
  if (!childSet || (options.over && options.over !== live)) return;
  // What the mark of another parent or another cluster means depends on the parent and on the fleet.
  const mark = markOf(live.metadata, childSet.ownership);
  const { name } = target.cluster;
  if (mark && (mark.uid !== childSet.identity.uid || (mark.cluster ?? name) !== name)) return;
  (context.memory.unchanged ??= new Map()).set(id, { digest, live });
}

function hasStatusSubresource({ target }: Pick<ApplyCall, 'target'>): boolean {
  return target.kind.subresources?.includes('status') ?? false;
}

/** Quick, since a cached object shares its unchanged parts with its last version. */
function isEqualExcept(a: object, b: object, skipped: string, alsoSkipped?: string): boolean {
  const differs = (name: string): boolean =>
    name !== skipped &&
    name !== alsoSkipped &&
    !jsonEqual((a as Fields)[name], (b as Fields)[name]);
  for (const name in a) if (differs(name)) return false;
  for (const name in b) if (!Object.hasOwn(a, name) && differs(name)) return false;
  return true;
}
