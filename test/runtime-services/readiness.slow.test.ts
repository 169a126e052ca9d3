import { defineController } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { kubeconfigSecrets } from 'kubeloop/clusters';
import { expect, test } from 'vitest';
import { fake, frontOf, operate } from '../clusters/rig.js';

const forbidden = (plural) => (request, response) =>
  request.url.includes(`/${plural}?`) &&
  response
    .writeHead(403, { 'content-type': 'application/json' })
    .end(JSON.stringify({ message: `no ${plural} for you` }));

async function probed(parts, meddle?) {
  const cluster = await fake();
  await cluster.client.create(ConfigMap, { metadata: { name: 'a' } });
  const front = await frontOf(cluster, meddle);
  const { logs } = operate(front, parts, { probes: { address: '127.0.0.1:0' } });
  const address = () => logs.find(({ addr }) => addr)?.addr;
  await expect.poll(address).toBeDefined();
  const caches = async () => (await fetch(`http://${address()}/readyz/caches`)).text();
  return { front, caches, logs };
}

const idle = { name: 'idle', for: { kind: ConfigMap, readOnly: true }, reconcile() {} };

test('a cache that had synced fails /readyz while it cannot fill again', async () => {
  const { front, caches } = await probed({
    controllers: [defineController({ ...idle, uses: [Secret] })],
  });
  await expect.poll(caches).toBe('ok');
  front.meddle = forbidden('secrets');
  front.hangUp();
  await expect.poll(caches).toMatch(/cannot list secrets .*no secrets for you/);
  front.meddle = () => false;
  await expect.poll(caches).toBe('ok');
});

test("so does a provider's cache", async () => {
  const parts = {
    controllers: [defineController(idle)],
    clusters: kubeconfigSecrets({ namespace: 'default' }),
  };
  const { caches } = await probed(parts, forbidden('secrets'));
  await expect.poll(caches).toMatch(/no secrets for you/);
});

test('a kind that is read dynamically does not', async () => {
  let refusal;
  const reconcile = (_it, ctx) => ctx.list(Secret).catch((error) => (refusal = error.message));
  const controller = defineController({ ...idle, uses: 'dynamic', reconcile });
  const { caches } = await probed({ controllers: [controller] }, forbidden('secrets'));
  await expect.poll(() => refusal).toMatch(/no secrets for you/);
  expect(await caches()).toBe('ok');
});
