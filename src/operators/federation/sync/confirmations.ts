// What makes a confirmed removal count once.
import { KubeloopError } from '../../../index.js';
import { tolerateConflict } from '../../shared.js';
import { kubeloopAnnotations } from '../api/names.js';
import { confirmedMembers } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import type { MemberState } from './host-state.js';
import type { MemberCopy } from './member-copy.js';
import type { MemberResult, MemberSyncResult, SyncRun } from './sync-member.js';

const conflictDelayMs = 100;

/** A confirmation is for one removal, so it is taken off once its member has none that waits. */
export async function dropSpentConfirmations(
  { setup, source: { holder: object }, ctx }: Pick<SyncRun, 'setup' | 'source' | 'ctx'>,
  outcomes: readonly MemberSyncResult[],
): Promise<void> {
  const confirmed = confirmedMembers(object.metadata);
  const waiting = confirmed.filter((name) =>
    outcomes.some(
      (it) => it.member.name === name && !it.member.isPlaced && it.version !== undefined,
    ),
  );
  if (waiting.length === confirmed.length) return;
  const annotations = { [kubeloopAnnotations.confirmRemoval]: waiting.join(',') || null };
  const metadata = { resourceVersion: object.metadata.resourceVersion, annotations };
  let patched;
  try {
    patched = await ctx.patch(setup.type.federated, object, { metadata });
  } catch (error) {
    return tolerateConflict(ctx, error, object, conflictDelayMs);
  }
  if (confirmedMembers(patched.metadata).length > waiting.length)
    throw new KubeloopError(
      `the host put ${kubeloopAnnotations.confirmRemoval} back on ${setup.type.federated.kind} ${object.metadata.name}; exempt it from the admission webhook or policy that does so`,
    );
  if (outcomes.some(({ code }) => code === codes.confirmationLeft)) ctx.requeueAfter(0);
}

/** A placed member gets no new copy while a confirmation names it, which would cover that copy's removal too. */
export async function whyNoNewCopy(
  { source }: Pick<SyncRun, 'source'>,
  { name, version }: MemberState,
  copy: MemberCopy,
): Promise<MemberResult | undefined> {
  if (!confirmedMembers(source.holder.metadata).includes(name)) return undefined;
  const seen = await copy.cached();
  if (seen && !seen.metadata.deletionTimestamp) return undefined;
  const message = `Cluster "${name}" gets its copy once it is taken off ${kubeloopAnnotations.confirmRemoval}`;
  return { code: codes.confirmationLeft, message, version };
}
