import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration.k8s.io/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isOnThisMachine } from '../../src/cli/dev/is-on-this-machine.js';
import { folder, kubeloop, project } from '../support/command.js';
import { dev, Note, operator } from './rig.js';

vi.setConfig({ testTimeout: 120_000 });

async function startCluster() {
  const cluster = await startFakeCluster();
  onTestFinished(cluster.stop);
  return cluster;
}

/** An operator that also writes through a client which is given no kubeconfig. */
const careless = operator({
  top: `import { createClient } from 'kubeloop';`,
  more: `rules: await createClient().apply(ConfigMap, { metadata: { name: 'stray' } }).then(() => [])`,
});

test.each([
  ['', 2, /found none of src\/operator.ts.*kubeloop new/],
  ['missing.ts', 1, /missing.ts is not there/],
  ['a.js --context prod', 2, /--context needs --kubeconfig/],
  ['a.js --kubeconfig=', 2, /--kubeconfig is empty/],
])('dev %s is refused', async (args, code, message) => {
  const cwd = folder({ 'a.js': '' });
  const result = await kubeloop(['dev', ...args.split(' ').filter(Boolean)], { cwd }).exited;
  expect(result).toMatchObject({ code, stderr: expect.stringMatching(message) });
});

test('the cluster of KUBECONFIG is not touched, even by the code of the user', async () => {
  const other = await startCluster();
  const cwd = project({ 'operator.js': careless });
  const session = dev(cwd, ['--in-memory'], { KUBECONFIG: other.kubeconfig });
  await session.says(/notes is running/);
  expect(await (await session.connect()).client.get(ConfigMap, 'stray')).toBeDefined();
  expect(await other.client.get(ConfigMap, 'stray')).toBeUndefined();
  expect(await other.client.list(CustomResourceDefinition)).toEqual([]);
});

test('--context holds for the code of the user too', async () => {
  const [current, chosen] = [await startCluster(), await startCluster()];
  const config = JSON.parse(readFileSync(current.kubeconfig, 'utf8'));
  config.clusters.push({ name: 'chosen', cluster: { server: chosen.connection.server } });
  config.contexts.push({ name: 'chosen', context: { cluster: 'chosen' } });
  const cwd = project({ 'operator.js': careless });
  writeFileSync(join(cwd, 'config'), JSON.stringify(config));
  await dev(cwd, ['--kubeconfig=config', '--context=chosen']).says(/notes is running/);
  expect(await chosen.client.get(ConfigMap, 'stray')).toBeDefined();
  expect(await current.client.get(ConfigMap, 'stray')).toBeUndefined();
  expect(await current.client.list(CustomResourceDefinition)).toEqual([]);
});

test.each(['SIGTERM', 'SIGKILL'] as const)('%s leaves no dead webhook behind', async (signal) => {
  const { client, kubeconfig } = await startCluster();
  const deployed = { metadata: { name: 'notes' }, webhooks: [] };
  await client.create(ValidatingWebhookConfiguration, deployed);
  const spoke = `{ kind: defineResource({ ...shape, version: 'v2' }), toHub: () => ({}), fromHub: () => ({}) }`;
  const more = `webhooks: [refusal, defineConversionWebhook({ hub: Note, spokes: [${spoke}] })]`;
  const cwd = project({ 'operator.js': operator({ resource: 'storage: true', more }) });
  const session = dev(cwd, ['--kubeconfig', kubeconfig]);
  const wiring = async () => [
    (await client.get(CustomResourceDefinition, 'notes.example.com'))?.spec.conversion?.strategy,
    ...(await client.list(ValidatingWebhookConfiguration)).map(({ metadata }) => metadata.name),
  ];
  await session.says(/notes is running/);
  expect(await wiring()).toEqual(['Webhook', 'notes', 'notes.kubeloop-dev']);
  await expect(client.create(Note, { metadata: { name: 'a' }, spec: {} })).rejects.toThrow(
    'no more notes',
  );

  session.child.kill(signal);
  await expect.poll(session.leftovers).toEqual([]);
  expect(await wiring()).toEqual(['None', 'notes']);
});

test.each([
  ['a test cluster', 'https://127.0.0.1:4000', '127.0.0.1:4000', true],
  ['a server on the host', 'https://localhost:6443', '192.0.2.5:6443', true],
  ['one in a container', 'https://127.0.0.1:6443', '198.51.100.2:6443', false],
  ['one behind a tunnel', 'https://127.0.0.1:7000', '127.0.0.1:6443', false],
  ['one elsewhere', 'https://example.com:6443', '127.0.0.1:6443', false],
  ['one that does not say', 'https://127.0.0.1:6443', undefined, false],
])('whether %s can call loopback', (_name, server, serverAddress, expected) => {
  const versions = { serverAddressByClientCIDRs: [{ serverAddress }] };
  expect(isOnThisMachine({ server }, versions, ['127.0.0.1', '192.0.2.5'])).toBe(expected);
});
