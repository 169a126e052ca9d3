// Each App's name says what its reconcile does.
import { execFileSync, spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createClient, defineController, defineOperator } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Pod, ServiceAccount } from 'kubeloop/api/core/v1';
import { App } from './apps.js';

const { SERVICE, TRACE } = process.env;
const maps = '/api/v1/namespaces/unruly/configmaps';
const leaveTrace = ['-e', `require('fs').writeFileSync(${JSON.stringify(TRACE)}, '')`];

const acts = {
  fine: (ctx) =>
    ctx.apply(ConfigMap, { metadata: { name: 'fine' }, data: { dry: `${ctx.dryRun}` } }),
  event: (ctx) => ctx.event('Normal', 'Seen', 'seen'),
  fetches: ({ signal }) =>
    fetch(SERVICE, { signal }).finally(() => writeFileSync(`${TRACE}.settled`, '')),
  async restless(ctx) {
    await ctx.status({ note: `${Math.random()}` });
    ctx.requeueAfter(10);
  },
  async catches(ctx) {
    await fetch(SERVICE).catch(() => {});
    await ctx.status({ note: 'the service is down' });
  },
  skips: (ctx) => (ctx.dryRun ? undefined : fetch(SERVICE)),
  spawns: () => void spawn(process.execPath, leaveTrace),
  'spawns-sync': () => void execFileSync(process.execPath, leaveTrace),
  hangs: () => new Promise(() => {}),
  throws: () => Promise.reject(new Error('no such luck')),
  execs: (ctx) => ctx.exec('pod', ['true']),
  evicts: (ctx) => ctx.evict('pod'),
  proxies: (ctx) => ctx.live.request('/api/v1/namespaces/unruly/pods/pod/%70roxy/reset'),
  token: (ctx) => ctx.live.subresource(ServiceAccount, 'account', 'token', { body: { spec: {} } }),
  aggregated: (ctx) =>
    ctx.live.request('/apis/far.example.com/v1/things', { method: 'POST', body: {} }),
  'raw-delete': (ctx) =>
    ctx.live.request(`${maps}/raw?gracePeriodSeconds=0`, { method: 'delete', body: {} }),
  'delete-all': (ctx) =>
    ctx.live.deleteAll(ConfigMap, { namespace: 'unruly', labels: { old: 'yes' } }),
  scales: (ctx) =>
    ctx.live.subresource(Deployment, 'web', 'scale', {
      method: 'PATCH',
      body: { spec: { replicas: 7 } },
    }),
  refused: (ctx) =>
    ctx
      .apply(ConfigMap, { metadata: { name: 'refused', labels: { hooked: 'yes' } } })
      .catch(() => {}),
  async 'own-client'() {
    const client = createClient({ kubeconfig: process.argv.at(-1) });
    await client.delete(ConfigMap, { namespace: 'unruly', name: 'own' });
    client.close();
  },
  async tenant(ctx) {
    await ctx.live.create(Namespace, { metadata: { name: 'planned' } });
    await ctx.live.create(ConfigMap, { metadata: { namespace: 'planned', name: 'first' } });
  },
};

const unruly = defineController({
  name: 'unruly',
  for: { kind: App, namespaces: ['unruly'] },
  uses: [ConfigMap, { kind: Pod, subresources: ['exec', 'eviction'] }],
  rateLimit: { qps: 0.01, burst: 1 },
  triggers: [() => writeFileSync(TRACE, '')],
  finalizer: {
    name: 'example.com/unruly',
    needed: (app) => app.metadata.name === 'leaving',
    cleanup: () => writeFileSync(TRACE, ''),
  },
  async reconcile(app, ctx) {
    await acts[app.metadata.name](ctx);
  },
});

export const names = Object.keys(acts);
export default defineOperator({ name: 'unruly', controllers: [unruly] });
