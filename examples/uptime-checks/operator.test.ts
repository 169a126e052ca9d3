import { findCondition } from 'kubeloop/status';
import { checkConvergence, checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { startMockService } from './mock-service.js';
import { UptimeCheck, uptimeOperator } from './operator.js';

const url = 'https://shop.example.com';
const shop = { metadata: { name: 'shop' }, spec: { url } };

async function start(account = {}) {
  const service = await startMockService();
  onTestFinished(() => service.stop());
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const operator = await startOperator(uptimeOperator({ ...service.account, ...account }), cluster);
  onTestFinished(() => operator.stop());
  return { client: cluster.client, operator, service, checks: () => [...service.checks.values()] };
}

test('makes one check, though it crashes before it has recorded the id', async () => {
  const { client, operator, checks } = await start();
  const refusal = operator.faults.fail({ subresource: 'status' }, { times: Infinity });
  await client.create(UptimeCheck, shop);
  await operator.settled({ retry: false });
  expect(checks()).toHaveLength(1);

  refusal.remove();
  await operator.restart({ crash: true });
  await operator.settled();
  const { status } = (await client.get(UptimeCheck, 'shop'))!;
  expect(checks()).toMatchObject([{ id: status?.id, url, intervalSeconds: 60 }]);
});

test('undoes what others change in the service', async () => {
  const { client, operator, service, checks } = await start();
  await client.create(UptimeCheck, shop);
  await operator.settled();
  const check = checks()[0]!;
  service.checks.set(check.id, { ...check, intervalSeconds: 5 });
  service.checks.set('twin', { ...check, id: 'twin' });
  await operator.advance(10 * 60_000);
  expect(checks()).toEqual([check]);
});

test("leaves others' checks alone, even if a search gives them", async () => {
  const { client, operator, service, checks } = await start();
  const other = { id: 'other', tag: 'other', url: 'https://example.com', intervalSeconds: 5 };
  service.checks.set(other.id, other);
  service.state.ignoresFilter = true;
  await client.create(UptimeCheck, shop);
  await operator.settled();
  await client.delete(UptimeCheck, 'shop');
  await operator.settled();
  expect(checks()).toEqual([other]);
});

test('keeps the object until its check is deleted', async () => {
  const { client, operator, service, checks } = await start();
  await client.create(UptimeCheck, shop);
  await operator.settled();
  service.state.failWith = 503;
  await client.delete(UptimeCheck, 'shop');
  await operator.settled({ retry: false });
  expect(findCondition(await client.get(UptimeCheck, 'shop'), 'Ready')).toMatchObject({
    status: 'False',
    message: expect.stringContaining('503'),
  });

  service.state.failWith = undefined;
  await operator.settled();
  expect([await client.get(UptimeCheck, 'shop'), checks()]).toEqual([undefined, []]);
});

test('waits for as long as a busy service asks', async () => {
  const { client, operator, service, checks } = await start();
  Object.assign(service.state, { failWith: 429, retryAfter: '120' });
  await client.create(UptimeCheck, shop);
  await operator.settled({ retry: false });
  service.state.failWith = undefined;
  await operator.advance(119_000);
  expect(checks()).toHaveLength(0);
  await operator.advance(1000);
  expect(checks()).toHaveLength(1);
});

test('leaves the check of a paused object as it is', async () => {
  const { client, operator, service, checks } = await start();
  const pause = (value: string | null) =>
    client.patch(UptimeCheck, 'shop', {
      metadata: { annotations: { 'kubeloop.dev/paused': value } },
    });
  await client.create(UptimeCheck, shop);
  await operator.settled();
  await pause('true');
  await operator.settled();
  service.checks.clear();
  await operator.advance(3_600_000);
  expect(checks()).toHaveLength(0);
  await pause(null);
  await operator.settled();
  expect(checks()).toHaveLength(1);
});

test('does not retry what the service calls invalid', async () => {
  const { client, operator, service } = await start();
  service.state.failWith = 422;
  await client.create(UptimeCheck, shop);
  await operator.settled();
  expect(operator.failures).toMatchObject([{ name: 'shop', terminal: true }]);
});

test('keeps a malformed token out of the status and the log', async () => {
  const { client, operator } = await start({ token: 'top\nsecret' });
  await client.create(UptimeCheck, shop);
  await operator.settled({ retry: false });
  const shown = JSON.stringify([await client.get(UptimeCheck, 'shop'), operator.logs]);
  expect(shown).toContain('cannot call the uptime service');
  expect(shown).not.toContain('secret');
});

test('leaves the service in the same state, whatever goes wrong on the way', async () => {
  const { runs } = await checkConvergence({
    faultRuns: 2,
    async outside() {
      const service = await startMockService();
      onTestFinished(() => service.stop());
      return service;
    },
    operator: ({ outside }) => uptimeOperator(outside.account),
    async scenario({ client, settled }) {
      await client.create(UptimeCheck, shop);
      await client.create(UptimeCheck, { ...shop, metadata: { name: 'old' } });
      await settled();
      await client.patch(UptimeCheck, 'shop', { spec: { intervalSeconds: 30 } });
      await client.delete(UptimeCheck, 'old');
    },
    observe: ({ outside }) =>
      [...outside.checks.values()].map((it) => [it.tag, it.intervalSeconds]),
    exempt: [{ kind: UptimeCheck, fields: ['/status/id'] }],
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
}, 180_000);

test('follows every edit, and leaves no check behind', async () => {
  const { compared } = await checkEdits({
    kind: UptimeCheck,
    sample: shop,
    async outside() {
      const service = await startMockService();
      onTestFinished(() => service.stop());
      return service;
    },
    operator: ({ outside }) => uptimeOperator(outside.account),
    observe: ({ outside }) =>
      [...outside.checks.values()].map((it) => [it.url, it.intervalSeconds]),
  });
  expect(compared).toContain('set /spec/intervalSeconds to 61');
}, 180_000);
