import {
  isConflict,
  KubeloopError,
  stringifyJson,
  type ObjectKey,
  type ObjectMeta,
  type Resource,
} from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { typeNameOf, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { revisionLabel, RolloutRevision, type Hold } from '../api/revision.js';
import { revisionAliasOf, rolloutAnnotationsOf, storesHistory } from '../binding/bound-object.js';
import { readRevisions } from '../reads.js';
import {
  atRevision,
  contentOfRevision,
  lastGood,
  revisionIdOf,
  type History,
} from '../rules/revisions.js';
import { approvalOf, approvalsIn, stagesOf } from '../rules/stages.js';
import { codes, rolloutCodes } from '../rules/status.js';
import { annotate, readNamed, type BoundTemplate, type Named, type Types } from './bound.js';
import type { Host } from './host.js';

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
  readonly subject: string;
  /** The federated object or the binding. It has the status and the approvals. */
  readonly holder: Omit<FederatedObject, 'spec'>;
  readonly holderKind: Resource;
  /** Absent if they are set by a policy that the user may not read. */
  readonly stages:
    readonly { readonly name: string; readonly needsApproval?: boolean }[] | undefined;
  readonly history: History;
  /** The object's revision. For a template, it is known only once the controller has seen that. */
  readonly id: string | undefined;
  /** Whether the controller has not seen the last change. */
  readonly isPending: boolean;
  readonly hold: Hold | undefined;
}

function stagesIn(metadata: ObjectMeta, subject: string, where = '') {
  const stages = stagesOf(metadata, []);
  if (stages.length > 1) return stages;
  throw new KubeloopError(
    `${subject} has no stages; list them in the annotation ${kubeloopAnnotations.stages}${where}`,
  );
}

async function read(host: Host, named: Named): Promise<StoredRollout> {
  if (named.bound) return readForPolicy(host, named.bound, named.subject);
  const { type, object: holder, subject } = named;
  const stages = stagesIn(holder.metadata, subject);
  const history = await readRevisions(host.client, host.namespace, holder);
  const id = revisionIdOf(contentOfRevision(holder));
  const present = history.at(-1)?.id === id ? history.at(-1) : undefined;
  const isPending = !present || holder.status?.observedGeneration !== holder.metadata.generation;
  const holderKind = type.federated;
  return { subject, holder, holderKind, stages, history, id, isPending, hold: present?.hold };
}

async function readForPolicy(
  host: Host,
  bound: BoundTemplate,
  subject: string,
): Promise<StoredRollout> {
  const { kind, template, policy, binding, propagation } = bound;
  if (!binding)
    throw new KubeloopError(
      `${subject} has no PolicyBinding yet; check that the operator runs with --policies`,
    );
  const stages =
    template && (policy || !binding.spec.policy)
      ? stagesIn({ annotations: rolloutAnnotationsOf(bound) }, subject, ' of its policy')
      : undefined;
  const history = await readRevisions(host.client, host.namespace, binding);
  const { templateVersion = '', overridesVersion = '', clusters = [] } = binding.status ?? {};
  const common = { subject, holder: binding, holderKind: PolicyBinding, stages, history };
  if (propagation === 'Pending')
    return { ...common, id: undefined, isPending: true, hold: undefined };
  if (storesHistory(kind))
    return { ...common, id: history.at(-1)?.id, isPending: false, hold: history.at(-1)?.hold };
  // Without a history, only the members' messages tell what holds the rollout.
  const { status: code, message = '' } =
    clusters.find((it) => rolloutCodes.includes(it.status!)) ?? {};
  const stage = stages?.find(({ name }) => message.includes(`stage ${name};`))?.name ?? '';
  const hold = code === undefined ? undefined : { code, stage, message };
  return {
    ...common,
    id: revisionAliasOf(templateVersion, overridesVersion),
    isPending: false,
    hold,
  };
}

export async function readRollout(
  host: Host,
  types: Types,
  key: ObjectKey,
): Promise<RolloutReport> {
  const named = await readNamed(host, types, key);
  const { holder, history, isPending, hold } = await read(host, named);
  const revisions = history.toReversed().map(({ number, id, good = false, clusters }) => ({
    number,
    id,
    good,
    clusters: clusters.map(({ name }) => name),
  }));
  if (isPending) return { state: 'Pending', revisions };
  if (hold)
    return { state: hold.code, stage: hold.stage || undefined, message: hold.message, revisions };
  // A revision can pass every stage while a member of the last is away.
  const behind = holder.status?.clusters?.find((it) => it.status);
  if (behind)
    return { state: behind.status!, message: `Cluster "${behind.name}" is not in sync`, revisions };
  const state =
    named.bound?.propagation ??
    holder.status?.conditions?.find(({ type }) => type === 'Propagation')?.reason;
  return { state: !state || state === 'True' ? 'Complete' : state, revisions };
}

/** Lets the object's revision pass a stage: by default, the one that waits for that. */
export async function approveStage(
  host: Host,
  types: Types,
  key: ObjectKey,
  named: string | undefined,
): Promise<void> {
  const { holder, holderKind, subject, stages, id, hold } = await read(
    host,
    await readNamed(host, types, key),
  );
  if (id === undefined)
    throw new KubeloopError(
      `the controller has not seen the last change of ${subject}; try again once kubeloop fed rollout status is past Pending`,
    );
  const stage = named ?? (hold?.code === codes.approval ? hold.stage : undefined);
  if (stage === undefined)
    throw new KubeloopError(
      `no stage of ${subject} waits for approval; to approve one ahead, name it with --stage`,
    );
  if (stages && !stages.some((it) => it.name === stage && it.needsApproval))
    throw new KubeloopError(`${subject} has no stage "${stage}" with approval: true`);
  const earlier = approvalsIn(holder.metadata).filter((it) => it.startsWith(approvalOf(id, '')));
  const approvals = [...new Set([...earlier, approvalOf(id, stage)])];
  const annotations = { [kubeloopAnnotations.approvals]: stringifyJson(approvals) };
  await host.change({ subject: `stage ${stage} of ${subject}`, verb: 'approved' }, () =>
    annotate(host, holderKind, holder, annotations),
  );
}

/** Puts an earlier revision back into the object: by default, the last good one. */
export async function undoRollout(
  host: Host,
  types: Types,
  key: ObjectKey,
  number: number | undefined,
): Promise<void> {
  const named = await readNamed(host, types, key);
  if (named.bound) throw new KubeloopError(whyNoUndo(named.bound, named.subject));
  const { type, object, subject } = named;
  const { history, id } = await read(host, named);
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
        latest = await host.require(type.federated, object.metadata);
        if (revisionIdOf(contentOfRevision(latest)) !== id) throw error;
      }
    }
  };
  await host.change({ subject, verb: `set back to revision ${target.number}` }, write);
}

/** A revision is made of a template and of override policies that other objects share. */
function whyNoUndo({ kind, binding }: BoundTemplate, subject: string): string {
  const refusal = `${subject} is placed by a policy, and its manifests are yours to change; apply the earlier ones, with their override policies`;
  if (!binding || !storesHistory(kind)) return refusal;
  const { namespace, uid } = binding.metadata;
  return `${refusal}. This shows what they held: kubectl -n ${namespace} get ${typeNameOf(RolloutRevision)} -l ${revisionLabel}=${uid} -o yaml`;
}
