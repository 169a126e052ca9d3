import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { expect, test } from 'vitest';
import { world } from './world.js';

const rule = (resource: string) => ({ apiGroups: [''], resources: [resource], verbs: ['get'] });

export function aggregation() {
  test.each([[[]], [null], [[rule('nodes')]]])(
    'an aggregated ClusterRole with the rules %j is not fought over',
    async (rules) => {
      const { applier, client, namespace: name } = await world();
      const labels = { 'example.com/aggregate': name };
      const aggregationRule = { clusterRoleSelectors: [{ matchLabels: labels }] };
      const operator = await applier(ClusterRole, { metadata: { name }, aggregationRule, rules });
      const rulesNow = async () => (await client.get(ClusterRole, name))!.rules;
      await client.create(ClusterRole, {
        metadata: { name: `${name}-part`, labels },
        rules: [rule('pods')],
      });
      await expect.poll(rulesNow).toEqual([rule('pods')]);
      await operator.settled();
      await operator.restart();
      expect(operator.sent()).toEqual([`apply ClusterRole ${name}`]);
      expect(await rulesNow()).toEqual([rule('pods')]);
    },
  );
}
