import { Namespace } from '../../../api/core/v1.js';
import { defineController, type Controller } from '../../../index.js';
import { isNamespaceKind } from '../api/federated.js';
import { syncFinalizer } from '../api/names.js';
import { timed } from '../control/metrics.js';
import { copiesUse, limitUses } from '../control/reads.js';
import { isPropagated, type Setup } from '../rules/setup.js';
import { Lanes } from './lanes.js';
import { propagate } from './propagate.js';
import { deleteCopies, releaseCopies } from './removal.js';
import { RepairPacer } from './repair-pacer.js';
import { recorderOf } from './report.js';
import { keyOf, type Sync } from './sync.js';
import { versionKindOf } from './version-record.js';

/** A member that stops answering holds a worker for each changed object, until it is found out. */
const leastWorkers = 256;

/** Keeps the members' copies of one type's federated objects as they should be. */
export function syncController(setup: Setup): Controller {
  const { type, namespaces, settings, revision } = setup;
  const isNamespaces = isNamespaceKind(type.target);
  const sync: Sync = { ...setup, pacer: new RepairPacer(), lanes: new Lanes(), causes: new Map() };
  const namespaceUse = isNamespaces ? { clusters: 'hub' as const } : copiesUse(setup);
  return defineController({
    name: `sync-${type.name}`,
    revision,
    for: { kind: type.federated, namespaces },
    uses: [
      copiesUse(setup),
      { kind: versionKindOf(type), clusters: 'hub', namespaces },
      ...limitUses(setup),
      ...(settings.isLimited ? [] : [{ ...namespaceUse, kind: Namespace, readOnly: true }]),
    ],
    // Reads wake the objects that exist. This finds the copies whose object does not.
    watches: [
      {
        ...copiesUse(setup),
        wakeOn: () => false,
        keys: ({ metadata: { namespace, name } }) => [
          { namespace: isNamespaces ? name : namespace, name },
        ],
      },
    ],
    concurrency: Math.max(settings.syncWorkers, leastWorkers),
    backoff: { first: 250, max: 60_000 },
    finalizer: {
      name: syncFinalizer,
      needed: ({ metadata }) => isPropagated(setup, metadata),
      async cleanup(object, ctx) {
        if (isPropagated(setup, object.metadata)) await deleteCopies(sync, object, ctx);
      },
    },
    async reconcile(object, ctx) {
      const { namespace, name } = object.metadata;
      if (isPropagated(setup, object.metadata)) {
        const work = (): Promise<void> => propagate(sync, object, ctx);
        await timed(ctx.metrics, 'reconcile_federated_resources', work);
      } else if (name !== namespace) {
        const message = `It is ignored: a ${object.kind} must be named like its namespace, ${namespace}`;
        recorderOf(type, ctx)('Warning', 'InvalidName', message);
      }
    },
    async gone(key, ctx) {
      sync.causes.delete(keyOf(key));
      if (isPropagated(setup, key)) await releaseCopies(sync, key, ctx);
    },
  });
}
