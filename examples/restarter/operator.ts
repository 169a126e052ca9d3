import { createHash } from 'node:crypto';
import { defineController, defineOperator } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret, type PodSpec } from 'kubeloop/api/core/v1';

export const optIn = { 'example.com/restart-on-change': 'true' };
export const restartedFor = 'example.com/restarted-for';

/** The names of the ConfigMaps and Secrets that a Pod mounts or takes variables from. */
function configurationOf({ containers, initContainers = [], volumes = [] }: PodSpec) {
  const all = [...initContainers, ...containers];
  const variables = all.flatMap(({ env = [] }) => env.map(({ valueFrom }) => valueFrom));
  const imports = all.flatMap(({ envFrom = [] }) => envFrom);
  const projected = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  const names = (list: (string | undefined)[]) => new Set(list.flatMap((name) => name || []));
  return {
    ConfigMap: names([
      ...variables.map((it) => it?.configMapKeyRef?.name),
      ...imports.map((it) => it.configMapRef?.name),
      ...[...volumes, ...projected].map((it) => it.configMap?.name),
    ]),
    Secret: names([
      ...variables.map((it) => it?.secretKeyRef?.name),
      ...imports.map((it) => it.secretRef?.name),
      ...volumes.map((it) => it.secret?.secretName),
      ...projected.map((it) => it.secret?.name),
    ]),
  };
}

/** By `Kind/name`. They are stored as one value, since not every name fits in a Secret's key. */
type Digests = Record<string, string>;

function digestOf({ data, binaryData }: Pick<ConfigMap, 'data' | 'binaryData'>): string {
  const contents = [data, binaryData].map((map = {}) =>
    Object.keys(map)
      .sort()
      .map((key) => [key, map[key]]),
  );
  return createHash('sha256').update(JSON.stringify(contents)).digest('base64');
}

const restarts = defineController({
  name: 'restarts',
  for: { kind: Deployment, labels: optIn, wakeOn: ['generation', 'labels'] },
  uses: [{ kind: ConfigMap, readOnly: true, cache: 'metadata' }, Secret],
  async reconcile(deployment, ctx) {
    // The digest of a weak password can be cracked, so the digests are kept in a Secret.
    const record = `restarter-${deployment.metadata.uid}`;
    const saved = (await ctx.get(Secret, record))?.data?.digests;
    const before: Digests = saved ? JSON.parse(Buffer.from(saved, 'base64').toString()) : {};
    const digests: Digests = {};
    const changes: string[] = [];

    for (const [kind, names] of Object.entries(configurationOf(deployment.spec!.template.spec!))) {
      for (const name of names) {
        const object = await (kind === 'Secret' ? ctx.get(Secret, name) : ctx.get(ConfigMap, name));
        const key = `${kind}/${name}`;
        // New Pods might not start without it, so a deletion is no change.
        digests[key] = object ? digestOf(object) : (before[key] ?? digestOf({}));
        // Nor is a first sight: the operator is new, or the Deployment is rolling out anyway.
        if (object && before[key] && before[key] !== digests[key]) {
          changes.push(`${key}@${object.metadata.resourceVersion}`);
        }
      }
    }

    // Restart first, then record. After a crash in between, the same patch changes nothing.
    if (changes.length > 0) {
      const annotations = { [restartedFor]: changes.join(', ') };
      await ctx.patch(Deployment, deployment, {
        spec: { template: { metadata: { annotations } } },
      });
      ctx.event('Normal', 'Restarted', `for a change in ${changes.join(', ')}`);
    }
    await ctx.apply(Secret, {
      metadata: { name: record },
      stringData: { digests: JSON.stringify(digests) },
    });
  },
});

export default defineOperator({ name: 'restarter', controllers: [restarts] });
