import { defineController, type Controller } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { clustersUse } from '../reads.js';
import { at } from '../rules/json.js';
import type { Setup } from '../rules/setup.js';
import { readMembers } from '../sync/host-state.js';
import { copiesUses, readCopyIn } from '../sync/pulled-members.js';

/**
 * Collects the status of each ready member's copy in a status object, such as a
 * FederatedServiceStatus.
 */
export function statusCollector(setup: Setup): Controller {
  const { type, namespaces, settings, revision } = setup;
  const kind = type.statusKind!;
  return defineController({
    name: `status-${type.name}`,
    revision,
    for: { kind: type.federated, namespaces, readOnly: true, wakeOn: 'generation' },
    uses: [
      ...copiesUses(setup).map((it) => ({ ...it, readOnly: true })),
      clustersUse(setup),
      { kind, clusters: 'hub', namespaces },
    ],
    concurrency: Math.max(settings.statusWorkers, 16),
    backoff: { first: 250, max: 60_000 },
    async reconcile({ metadata }, ctx) {
      const { name } = metadata;
      const members = (await readMembers(setup, ctx)).filter(({ state }) => state !== 'disabled');
      const reads = members.map((member) => readCopyIn(ctx, setup, member, metadata));
      const results = await Promise.allSettled(reads);
      const before = (await ctx.get(kind, name))?.clusterStatus ?? [];
      const clusterStatus = results.flatMap((result, index) => {
        const clusterName = members[index]!.name;
        if (result.status === 'rejected')
          return before.filter((it) => it.clusterName === clusterName);
        const status = at(result.value, 'status');
        return [{ clusterName, status: isRecord(status) ? status : {} }];
      });
      await ctx.apply(kind, { metadata: { name }, clusterStatus }, { adopt: true });
    },
  });
}
