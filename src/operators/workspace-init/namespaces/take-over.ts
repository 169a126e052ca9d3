/*
 * Namespaces whose label or annotations claim a record, but which have no condition to prove it: those
 * that release 0.1.0 initialized, and those from a backup.
 *
 * A claim can be believed only when a target is first seen under its present UID. The namespace gets its
 * condition then, and the target is stamped. From then on, a claim counts for nothing with that target.
 * Tenants cannot write targets, so they cannot bring that moment about.
 */
import { Namespace } from '../../../api/core/v1.js';
import { defineState, isConflict, isNotFound, type BaseContext } from '../../../index.js';
import { wasWrittenByController } from '../engine/tenant-link.js';
import { NamespaceInitTarget } from './kinds.js';
import { isDue, isNewTo } from './progress.js';
import { claimedRecordOf, entryOf, nameIn, patchFor, type InitRecord } from './record.js';

const stampAnnotation = 'kubeloop.dev/seen-as';
/** An administrator sets the annotation to this, to have restored namespaces believed. */
const afterRestore = 'restore';
const writesAtOnce = 16;

const stampOf = ({ metadata }: NamespaceInitTarget): string | undefined =>
  metadata.annotations?.[stampAnnotation];

/** The stamp is in the annotation, which a backup keeps, and in the status, which a replace keeps. */
export function isStamped(target: NamespaceInitTarget): boolean {
  const { uid } = target.metadata;
  const stamp = stampOf(target);
  return stamp === uid || (target.status?.seenAs === uid && stamp !== afterRestore);
}

/** Whether a target that is not stamped is from a backup, or from release 0.1.0. */
const hasPast = (target: NamespaceInitTarget): boolean =>
  Boolean(stampOf(target) ?? target.status?.observedGeneration);

/** Every claim is judged against all targets, so it does not matter which of them is first. */
export async function takeOverNamespaces(
  ctx: BaseContext,
  target: NamespaceInitTarget,
): Promise<void> {
  const targets = await ctx.list(NamespaceInitTarget);
  const stamped = new Set(targets.filter(isStamped).map(({ metadata }) => metadata.name));
  const takeOver = async (namespace: Namespace): Promise<void> => {
    if (!(await isBelieved(ctx, namespace, targets))) return;
    const claimed = claimedRecordOf(namespace)!;
    await writeRecord(ctx, namespace, {
      ...claimed,
      targets: claimed.targets.filter((it) => !stamped.has(nameIn(it))),
      awaited: claimed.awaited.filter((name) => !stamped.has(name)),
    });
  };
  const claiming = (await ctx.list(Namespace)).filter(
    (it) => claimedRecordOf(it) && !it.metadata.deletionTimestamp,
  );
  for (let at = 0; at < claiming.length; at += writesAtOnce)
    await Promise.all(claiming.slice(at, at + writesAtOnce).map(takeOver));
  await stamp(ctx, target);
}

async function isBelieved(
  ctx: BaseContext,
  namespace: Namespace,
  targets: readonly NamespaceInitTarget[],
): Promise<boolean> {
  if (targets.some((it) => isStamped(it) && isDue(it, namespace))) return false;
  const unseen = targets.filter((it) => !isStamped(it));
  if (unseen.some(hasPast)) return true;
  // Targets that come from Git after a restore show no past. An older namespace has none of them to skip.
  if (!targets.some((it) => isNewTo(it, namespace))) return true;
  // Release 0.1.0 may have stopped between a release and the target's first status.
  const entries = claimedRecordOf(namespace)!.targets;
  if (!unseen.some((it) => entries.includes(entryOf(it)))) return false;
  const live = await ctx.live.get(Namespace, namespace);
  return live !== undefined && wasWrittenByController(live);
}

/** A conflict must not fail the run, or a tenant could put off the stamp by editing its namespace. */
async function writeRecord(
  ctx: BaseContext,
  namespace: Namespace,
  record: InitRecord,
): Promise<void> {
  const options = { subresource: 'status' } as const;
  const patch = patchFor(namespace, { record })!;
  try {
    await ctx.patch(Namespace, namespace, patch, options);
  } catch (error) {
    if (isNotFound(error)) return;
    if (!isConflict(error)) throw error;
    const { uid } = namespace.metadata;
    const live = await ctx.live.get(Namespace, namespace);
    if (live?.metadata.uid !== uid || !claimedRecordOf(live)) return;
    await ctx.patch(Namespace, namespace, { metadata: { uid }, status: patch.status }, options);
  }
}

/** The UID that has been sent as `status.seenAs`, whether or not the server kept it. */
const sent = defineState<{ uid?: string }>('object', () => ({}));

/** Writes whichever copy of the stamp is missing: a replace drops the annotation. */
export async function renewStamp(ctx: BaseContext, target: NamespaceInitTarget): Promise<void> {
  if (isStamped(target) && stampOf(target) === undefined) await stamp(ctx, target);
  const { uid } = target.metadata;
  if (target.status?.seenAs === uid || ctx.state(sent).uid === uid) return;
  // The CRD of release 0.1.0 drops this field, and `ctx.status` would fail for that.
  const patch = { metadata: { uid }, status: { seenAs: uid } };
  await ctx.patch(NamespaceInitTarget, target, patch, { subresource: 'status' });
  ctx.state(sent).uid = uid;
}

async function stamp(ctx: BaseContext, target: NamespaceInitTarget): Promise<void> {
  const { uid } = target.metadata;
  const metadata = { uid, annotations: { [stampAnnotation]: uid } };
  await ctx.patch(NamespaceInitTarget, target, { metadata });
}
