import { defineController, defineOperator, defineResource } from 'kubeloop';
import { z } from 'zod';
import { uptimeService, type Account } from './service.js';

export const UptimeCheck = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'UptimeCheck',
  plural: 'uptimechecks',
  scope: 'Namespaced',
  spec: z.object({
    url: z.string().regex(/^https?:\/\//),
    intervalSeconds: z.int32().min(10).default(60),
  }),
  status: z.object({ id: z.string() }),
  printerColumns: [{ name: 'URL', type: 'string', jsonPath: '.spec.url' }],
});

export function uptimeOperator(account: Account) {
  const checks = defineController({
    name: 'checks',
    for: { kind: UptimeCheck, wakeOn: 'generation' },
    // The service cannot be watched, so look now and then for what others changed there.
    resync: 10 * 60_000,
    timeout: 30_000,
    concurrency: 4,
    rateLimit: { qps: 5, burst: 10 },
    pausable: true,
    conditions: 'standard',

    async reconcile({ metadata, spec }, ctx) {
      const service = uptimeService(account, ctx.signal);
      const settings = { url: spec.url, intervalSeconds: spec.intervalSeconds, tag: metadata.uid };
      // Found by its tag, not by `status.id`: a crash may come before that is written.
      const [found, ...twins] = await service.find(settings.tag);
      const check = found ?? (await service.create(settings));
      if (check.url !== spec.url || check.intervalSeconds !== spec.intervalSeconds) {
        await service.update(check, settings);
      }
      // A request that timed out may still have made one.
      for (const twin of twins) await service.delete(twin);
      await ctx.status({ id: check.id });
    },

    finalizer: {
      name: 'example.com/uptime-check',
      async cleanup({ metadata }, ctx) {
        const service = uptimeService(account, ctx.signal);
        for (const check of await service.find(metadata.uid)) await service.delete(check);
      },
    },
  });
  return defineOperator({ name: 'uptime-checks', controllers: [checks] });
}

export default uptimeOperator({
  address: process.env.UPTIME_ADDRESS,
  token: process.env.UPTIME_TOKEN,
});
