import { createClient, createLogger, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { Http2Session } from '../../src/client/transport/http2-session.js';

const Route = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Route',
  plural: 'routes',
  scope: 'Namespaced',
  spec: z.object({ rules: z.array(z.object({})) }),
});

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Route], apiServerFlags: ['--goaway-chance=0.02'] });
});
afterAll(() => cluster?.stop());

function connect(options = {}) {
  const client = createClient({
    connection: cluster.connection,
    log: createLogger({ level: 'silent' }),
    ...options,
  });
  onTestFinished(() => client.close());
  return client;
}

test('a write that gets hundreds of warnings succeeds', async () => {
  const rules = Array.from({ length: 300 }, (_, unknown) => ({ unknown }));
  const stored = await connect().create(Route, { metadata: { name: 'many' }, spec: { rules } });
  expect(stored.spec.rules).toHaveLength(300);
});

test('a quiet watch outlives a GOAWAY', async () => {
  const client = connect({ timeouts: { pingInterval: 100, ping: 1000 } });
  const opened = vi.spyOn(Http2Session, 'open');
  onTestFinished(() => opened.mockRestore());
  const fields = { 'metadata.name': 'awaited' };
  await client.create(ConfigMap, { metadata: { name: 'awaited' } });
  const { resourceVersion } = (await client.get(ConfigMap, 'awaited'))!.metadata;
  const next = client
    .watch(ConfigMap, { namespace: 'default', fields, resourceVersion })
    [Symbol.asyncIterator]()
    .next();
  // The server ends this second watch after longer than a stall takes to be noticed.
  const query = { watch: 'true', timeoutSeconds: '3', fieldSelector: 'metadata.name=none' };
  const before = opened.mock.calls.length;
  for (let calls = 0; opened.mock.calls.length === before && calls < 2000; calls++)
    await client.request('/api');
  expect(opened.mock.calls.length).toBeGreaterThan(before);
  await cluster.client.request('/api/v1/configmaps', { query });
  await cluster.client.patch(ConfigMap, 'awaited', { data: { edited: 'yes' } });
  expect((await next).value).toMatchObject({ type: 'MODIFIED' });
});
