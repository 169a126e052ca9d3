import { isConflict, KubeloopError, stringifyJson, type ObjectKey } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { readRevisions } from '../reads.js';
import {
  atRevision,
  contentOfRevision,
  lastGood,
  revisionIdOf,
  type History,
} from '../rules/revisions.js';
import { approvalOf, approvalsIn, stagesOf } from '../rules/stages.js';
import { codes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { subjectOf, type Host } from './host.js';
import { readObject } from './orphaning.js';

const maxAttempts = 5;

export interface RolloutReport {
  /** `Complete`, `Pending` while the controller has not seen the last change, or a status code. */
  readonly state: string;
  readonly stage?: string;
  readonly message?: string;
  /** The newest first. */
  readonly revisions: readonly {
    readonly number: number;
    readonly id: string;
    readonly good: boolean;
    readonly clusters: readonly string[];
  }[];
}

interface StoredRollout {
  readonly object: FederatedObject;
  readonly subject: string;
  readonly history: History;
  /** The object's revision, which the history may not have yet. */
  readonly id: string;
}

async function read(host: Host, type: FederatedType, key: ObjectKey): Promise<StoredRollout> {
  const object = await readObject(host, type, key);
  const subject = subjectOf(type.federated, object.metadata);
  if (stagesOf(object.metadata, []).length === 1)
    throw new KubeloopError(
      `${subject} has no stages; list them in the annotation ${kubeloopAnnotations.stages}`,
    );
  const history = await readRevisions(host.client, host.namespace, object);
  return { object, subject, history, id: revisionIdOf(contentOfRevision(object)) };
}

export async function readRollout(
  host: Host,
  type: FederatedType,
  key: ObjectKey,
): Promise<RolloutReport> {
  const { object, history, id } = await read(host, type, key);
  const revisions = history.toReversed().map(({ number, id, good = false, clusters }) => ({
    number,
    id,
    good,
    clusters: clusters.map(({ name }) => name),
  }));
  const present = history.at(-1);
  const { status, metadata } = object;
  if (present?.id !== id || status?.observedGeneration !== metadata.generation)
    return { state: 'Pending', revisions };
  if (present.hold) {
    const { code, stage, message } = present.hold;
    return { state: code, stage, message, revisions };
  }
  // A revision can pass every stage while a member of the last is away.
  const behind = status?.clusters?.find((it) => it.status);
  if (behind)
    return { state: behind.status!, message: `Cluster "${behind.name}" is not in sync`, revisions };
  const propagation = status?.conditions?.find(({ type }) => type === 'Propagation');
  return { state: propagation?.reason || 'Complete', revisions };
}

/** Lets the object's revision pass a stage: by default, the one that waits for that. */
export async function approveStage(
  host: Host,
  type: FederatedType,
  key: ObjectKey,
  named: string | undefined,
): Promise<void> {
  const { object, subject, history, id } = await read(host, type, key);
  const hold = history.at(-1)?.id === id ? history.at(-1)?.hold : undefined;
  const stage = named ?? (hold?.code === codes.approval ? hold.stage : undefined);
  if (stage === undefined)
    throw new KubeloopError(
      `no stage of ${subject} waits for approval; to approve one ahead, name it with --stage`,
    );
  if (!stagesOf(object.metadata, []).some((it) => it.name === stage && it.needsApproval))
    throw new KubeloopError(`${subject} has no stage "${stage}" with approval: true`);
  const earlier = approvalsIn(object.metadata).filter((it) => it.startsWith(approvalOf(id, '')));
  const approvals = [...new Set([...earlier, approvalOf(id, stage)])];
  const annotations = { [kubeloopAnnotations.approvals]: stringifyJson(approvals) };
  await host.change({ subject: `stage ${stage} of ${subject}`, verb: 'approved' }, () =>
    host.client.patch(type.federated, object, { metadata: { annotations } }),
  );
}

/** Puts an earlier revision back into the object: by default, the last good one. */
export async function undoRollout(
  host: Host,
  type: FederatedType,
  key: ObjectKey,
  number: number | undefined,
): Promise<void> {
  const { object, subject, history, id } = await read(host, type, key);
  const target =
    number === undefined
      ? lastGood(history.filter((it) => it.id !== id))
      : history.find((it) => it.number === number);
  if (!target) {
    const wanted = number === undefined ? 'earlier good revision' : `revision ${number}`;
    throw new KubeloopError(
      `${subject} has no ${wanted}; kubeloop fed rollout status lists those for --to-revision`,
    );
  }
  const write = async (): Promise<void> => {
    for (let latest = object, attempt = 1; ; attempt++) {
      try {
        await host.client.update(type.federated, atRevision(latest, target.content));
        return;
      } catch (error) {
        if (!isConflict(error) || attempt === maxAttempts) throw error;
        // The controller's status writes and the scheduler's are no reason to fail. A new edit is.
        latest = await readObject(host, type, key);
        if (revisionIdOf(contentOfRevision(latest)) !== id) throw error;
      }
    }
  };
  await host.change({ subject, verb: `set back to revision ${target.number}` }, write);
}
