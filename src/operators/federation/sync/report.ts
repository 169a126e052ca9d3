import { defineState, type BaseContext } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import type { ObjectBuilder } from '../rules/object-builder.js';
import type { PlacementFault } from '../rules/placement.js';
import { codes, isWaiting, noCopies, rolloutCodes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { actions, type Action } from './member-object.js';
import type { MemberSyncResult } from './sync-member.js';

/** The messages of an object's failures in its last run. Its status can hold only their codes. */
const lastFailures = defineState('object', () => ({ messages: [] as (string | undefined)[] }));

type Recorder = (type: 'Normal' | 'Warning', reason: string, message: string) => void;

const pastTense: Readonly<Record<Action, string>> = {
  create: 'Created',
  update: 'Updated',
  delete: 'Deleted',
  unlabel: 'Removed the managed label from',
};

/** Status codes that are also the reason of their Event. */
const ownReasons = [
  codes.notReady,
  ...rolloutCodes,
  codes.held,
  codes.massHeld,
  codes.confirmationLeft,
  codes.unrecorded,
  codes.notFederated,
  codes.paused,
  codes.withheld,
  codes.jobRemoved,
  'CachedRetrievalFailed',
];

export function recorderOf({ federated }: FederatedType, ctx: BaseContext): Recorder {
  const component = `${federated.kind.toLowerCase()}-controller`;
  return (type, reason, message) => ctx.event({ type, reason, message, component });
}

function inClusters(outcomes: readonly Pick<MemberSyncResult, 'member'>[]): string {
  const names = outcomes.map(({ member }) => `"${member.name}"`);
  return `in cluster${names.length > 1 ? 's' : ''} ${names.join(', ')}`;
}

/**
 * Records one Event for each kind of write, however many members got it, and one for each new
 * failure.
 */
export function reportOutcomes(
  type: FederatedType,
  object: FederatedObject,
  outcomes: readonly MemberSyncResult[],
  ctx: BaseContext,
): void {
  const record = recorderOf(type, ctx);
  const subject = `${type.target.kind} ${object.metadata.name}`;
  const recordFor = (
    severity: 'Normal' | 'Warning',
    reason: string,
    verb: string,
    some: MemberSyncResult[],
  ): void => {
    if (some.length > 0) record(severity, reason, `${verb} ${subject} ${inClusters(some)}`);
  };
  for (const action of Object.keys(actions) as Action[]) {
    const written = outcomes.filter(({ done }) => done.includes(action));
    recordFor('Normal', actions[action].reason, pastTense[action], written);
  }
  const adopted = outcomes.filter(({ isAdopted }) => isAdopted);
  recordFor('Warning', 'CreateInClusterFailed', 'Adopted the existing', adopted);

  const last = ctx.state(lastFailures);
  const failures = outcomes.filter(({ code }) => code?.endsWith('Failed'));
  const newCauses = failures.filter(({ message }) => !last.messages.includes(message));
  last.messages = failures.map(({ message }) => message);
  const changed = outcomes.filter(
    (it) => it.code !== it.member.entry?.status || isChanged(object) || newCauses.includes(it),
  );
  const removing = changed.filter(({ code }) => code === codes.removing);
  recordFor('Normal', 'WaitForRemovalInCluster', 'Waiting for the removal of', removing);
  const reported = new Set<string>();
  for (const { code, message, member } of changed) {
    if (!code || !message || reported.has(message)) continue;
    reported.add(message);
    const text =
      rolloutCodes.includes(code) || message.includes(`"${member.name}"`)
        ? message
        : `Cluster "${member.name}": ${message}`;
    record(isWaiting(code) ? 'Normal' : 'Warning', eventReasonOf(code, member), text);
  }
}

/** Records a fault when it appears, and at each new generation. */
export function reportPlacement(
  type: FederatedType,
  object: FederatedObject,
  fault: PlacementFault | undefined,
  ctx: BaseContext,
): void {
  if (!fault) return;
  const { clusters = [], conditions = [] } = object.status ?? {};
  const isShown =
    fault.unknown.length === 0
      ? conditions.some(({ reason }) => reason === noCopies)
      : fault.unknown.every((name) =>
          clusters.some((it) => it.name === name && it.status === codes.notFound),
        );
  if (!isShown || isChanged(object)) recorderOf(type, ctx)('Warning', fault.reason, fault.message);
}

export function reportDropped(
  object: FederatedObject,
  { hasFinalizers }: ObjectBuilder,
  record: Recorder,
): void {
  if (hasFinalizers && isChanged(object))
    record('Warning', 'FinalizersNotSupported', "The template's finalizers are not propagated");
}

function isChanged({ metadata, status }: FederatedObject): boolean {
  return status?.observedGeneration !== metadata.generation;
}

/** KubeFed reports a fault in building or adopting as a failure of the write that it prevented. */
function eventReasonOf(code: string, { version }: MemberSyncResult['member']): string {
  if (code.endsWith('TimedOut')) return 'OperationTimeoutError';
  if (ownReasons.includes(code)) return code;
  const prevented = version === undefined ? actions.create : actions.update;
  const action = Object.values(actions).find((it) => code === `${it.code}Failed`) ?? prevented;
  return `${action.reason}Failed`;
}
