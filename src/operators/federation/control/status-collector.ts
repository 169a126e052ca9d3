import { defineController, type Controller } from '../../../index.js';
import { fanOut } from '../../../providers/index.js';
import { isRecord } from '../../shared.js';
import { copiesUse, readCopy } from '../reads.js';
import { at } from '../rules/json.js';
import type { Setup } from '../rules/setup.js';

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
      { ...copiesUse(setup), readOnly: true },
      { kind, clusters: 'hub', namespaces },
    ],
    concurrency: Math.max(settings.statusWorkers, 16),
    backoff: { first: 250, max: 60_000 },
    async reconcile({ metadata }, ctx) {
      const { name } = metadata;
      const results = await fanOut(ctx, (member) => readCopy(member, type.target, metadata), {
        where: ({ state }) => state !== 'disabled',
      });
      const before = (await ctx.get(kind, name))?.clusterStatus ?? [];
      const clusterStatus = results.flatMap((result) => {
        const clusterName = result.cluster.name;
        if (!result.ok) return before.filter((it) => it.clusterName === clusterName);
        const status = at(result.value, 'status');
        return [{ clusterName, status: isRecord(status) ? status : {} }];
      });
      await ctx.apply(kind, { metadata: { name }, clusterStatus }, { adopt: true });
    },
  });
}
