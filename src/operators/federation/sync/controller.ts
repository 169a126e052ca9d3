// The sync controller of one federated type. A run for a federated object:
//
// 1. reads what the host knows: the members, the placement and the recorded versions (`host-state.ts`);
// 2. records the members that it is about to place the object in (`rules/records.ts`);
// 3. creates or updates the copy in each placed member, a rollout stage at a time, and removes it
//    from the other members (`propagate.ts`, `rollout.ts`, `write-copy.ts`, `unplaced.ts`);
// 4. records the copies' versions in a PropagatedVersion, and then writes the status.
//
// It guarantees:
// - A member's failure becomes that member's status code, and does not stop the others. Only a later
//   rollout stage waits for it.
// - A copy is deleted only while it has the managed label and is on record, and only when its
//   federated object is being deleted or a live read of the host confirms that the member is not
//   placed. In the second case, and for a deleted FederatedNamespace whose host Namespace stays, a
//   removal that is large or could lose data needs a confirmation.
// - A copy whose federated object is missing loses the label, and stays (`removal.ts`).
//
// A member that hangs holds the run until the request times out or the object changes again
// (`supersession.ts`). Something in a member that undoes each write is answered at a limited rate
// (`repair-pacer.ts`).

import { Namespace } from '../../../api/core/v1.js';
import { defineController, type Controller, type ObjectKey } from '../../../index.js';
import { KubeFedConfig } from '../api/core.js';
import { isNamespaceKind } from '../api/federated.js';
import { syncFinalizer } from '../api/names.js';
import { timed } from '../metrics.js';
import { clustersUse, copiesUse, limitUses } from '../reads.js';
import { isJobKind } from '../rules/jobs.js';
import { isPropagated, type Setup } from '../rules/setup.js';
import { JobEndings } from './job-runs.js';
import { propagate } from './propagate.js';
import { copiesUses, worksWatch } from './pulled-members.js';
import { deleteCopies, releaseCopies } from './removal.js';
import { recorderOf } from './report.js';
import { versionKindOf } from './version-record.js';

/**
 * A member that stops answering holds a worker for each changed object, until it is marked
 * unreachable.
 */
const minWorkers = 256;

export function syncWorkersOf({ settings }: Setup): number {
  return Math.max(settings.syncWorkers, minWorkers);
}

/** Keeps the members' copies of one type's federated objects as they should be. */
export function syncController(setup: Setup): Controller {
  const { type, namespaces, settings, revision } = setup;
  const isNamespaces = isNamespaceKind(type.target);
  const namespaceUse = isNamespaces ? { clusters: 'hub' as const } : copiesUse(setup);
  const endings = isJobKind(type.target) ? new JobEndings() : undefined;
  const keyFor = ({ namespace, name }: ObjectKey): ObjectKey => ({
    namespace: isNamespaces ? name : namespace,
    name,
  });
  return defineController({
    name: `sync-${type.name}`,
    revision,
    for: { kind: type.federated, namespaces },
    uses: [
      ...copiesUses(setup),
      { kind: versionKindOf(type), clusters: 'hub', namespaces },
      ...limitUses(setup),
      clustersUse(setup),
      { kind: KubeFedConfig, clusters: 'hub', namespaces: [setup.namespace], readOnly: true },
      ...(settings.isLimited ? [] : [{ ...namespaceUse, kind: Namespace, readOnly: true }]),
    ],
    // A run's reads already wake its object. This watch finds the copies that have no federated object.
    watches: [
      {
        ...copiesUse(setup),
        wakeOn: () => false,
        keys(copy) {
          endings?.note(copy);
          return [keyFor(copy.metadata)];
        },
      },
      ...(setup.pulls ? [worksWatch(setup, keyFor)] : []),
    ],
    concurrency: syncWorkersOf(setup),
    backoff: { first: 250, max: 60_000 },
    finalizer: {
      name: syncFinalizer,
      needed: ({ metadata }) => isPropagated(setup, metadata),
      async cleanup(object, ctx) {
        if (isPropagated(setup, object.metadata)) await deleteCopies(setup, object, ctx);
      },
    },
    async reconcile(object, ctx) {
      const { namespace, name } = object.metadata;
      if (isPropagated(setup, object.metadata)) {
        const work = (): Promise<void> => propagate(setup, object, ctx, endings);
        await timed(ctx.metrics, 'reconcile_federated_resources', work);
      } else if (name !== namespace) {
        const message = `It is ignored: a ${object.kind} must be named like its namespace, ${namespace}`;
        recorderOf(type, ctx)('Warning', 'InvalidName', message);
      }
    },
    async gone(key, ctx) {
      if (isPropagated(setup, key)) await releaseCopies(setup, key, ctx);
    },
  });
}
