// An operator whose "code" is data, so that a test can change it.
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, PersistentVolumeClaim, Secret, Service } from 'kubeloop/api/core/v1';
import { z } from 'zod';

export const App = defineResource({
  group: 'plan.example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  scope: 'Namespaced',
  spec: z.object({ size: z.number().int(), colour: z.string().optional() }),
  status: z.object({ note: z.string().optional(), child: z.string().optional() }),
});

export function appsOperator(code) {
  const { namespace, image = 'web:1', tier = 'a', data = {}, maps = [] } = code;
  const apps = defineController({
    name: 'apps',
    for: { kind: App, namespaces: [namespace] },
    uses: [Deployment, ConfigMap, Secret, Service, PersistentVolumeClaim],
    prune: true,
    conditions: code.isStandard ? 'standard' : undefined,
    finalizer: code.hasFinalizer ? { name: 'example.com/app', cleanup() {} } : undefined,
    async reconcile({ metadata: { name }, spec }, ctx) {
      const labels = { app: name, tier };
      const env = code.password && [{ name: 'PASSWORD', value: code.password }];
      if (code.password)
        await ctx.apply(Secret, { metadata: { name }, stringData: { password: code.password } });
      const template = {
        metadata: { labels },
        spec: { containers: [{ name: 'web', image, env }] },
      };
      const deployment = await ctx.apply(
        Deployment,
        {
          metadata: { name },
          spec: { replicas: spec.size, selector: { matchLabels: labels }, template },
        },
        { recreate: true },
      );
      if (code.waits) await ctx.ready(deployment);
      for (const map of maps) {
        const metadata = { name: `${name}-${map}` };
        await ctx.apply(ConfigMap, { metadata, data: { ...data, colour: spec.colour ?? 'none' } });
        for (const mark of code.marks ?? [])
          await ctx.live.patch(ConfigMap, metadata.name, { metadata: { labels: mark } });
      }
      if (code.port) {
        const ports = [{ port: code.port }];
        await ctx.apply(Service, { metadata: { name }, spec: { clusterIP: 'None', ports } });
      }
      if (code.hasClaim) {
        const resources = { requests: { storage: '1Gi' } };
        const claim = { metadata: { name }, spec: { accessModes: ['ReadWriteOnce'], resources } };
        await ctx.apply(PersistentVolumeClaim, claim, { onDelete: 'delete' });
      }
      // What a run reads back, from the cache and from the server, goes into the status.
      const cached = await ctx.get(Deployment, name);
      const live = await ctx.live.list(ConfigMap, { namespace, labels: { seen: 'yes' } });
      const count = live.filter((it) => it.metadata.name.startsWith(`${name}-`)).length;
      await ctx.status({
        note: code.note,
        child: `${cached.spec.template.spec.containers[0].image} ${count}`,
      });
    },
  });
  return defineOperator({ name: 'apps', controllers: [apps] });
}

export default appsOperator(JSON.parse(process.env.CODE ?? '{"namespace": "default"}'));
