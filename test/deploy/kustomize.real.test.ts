import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineOperator, run } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { stringifyYaml } from 'kubeloop/yaml';
import { expect, onTestFinished, test } from 'vitest';
import { manifestsOf } from '../../src/deploy/manifests.js';
import { freePort } from '../../src/testing/ports.js';
import { recordingLog } from '../runtime-services/helpers.js';
import { folder, root } from '../support/command.js';
import { volumes } from '../webhook/fixtures.js';
import { exec, image, readiness, succeeding } from './helm.js';

test("self-issued certificates follow kustomize's namePrefix", { timeout: 180_000 }, async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const admin = cluster.client;
  const { V1, V2, conversion } = volumes('renamed.example.com');
  const refusing = defineValidatingWebhook({
    for: ConfigMap,
    namespaces: ['default'],
    validate: () => Promise.reject(new Error('no ConfigMaps')),
  });
  const operator = defineOperator({
    name: 'vol',
    controllers: [],
    webhooks: [conversion, refusing],
  });
  const [namespace, port, probes] = ['renamed', await freePort(), `127.0.0.1:${await freePort()}`];
  // No Pod network exists here, so the Service is made a name for this machine.
  const manifests = manifestsOf(operator, { image, namespace }).map((object) =>
    object.metadata.name === 'vol-webhook'
      ? { ...object, spec: { type: 'ExternalName', externalName: 'localhost' } }
      : object,
  );
  const guide = readFileSync(join(root, 'docs/guides/deploying.md'), 'utf8');
  const base = folder({
    'operator.yaml': stringifyYaml(manifests).replaceAll('port: 443', `port: ${port}`),
    'references.yaml': /```yaml\n(nameReference:.*?)```/s.exec(guide)![1],
  });
  const apply = async (more = '') => {
    const text = `namePrefix: prod-\nresources: [operator.yaml]\n${more}`;
    writeFileSync(join(base, 'kustomization.yaml'), text);
    const access = ['--kubeconfig', cluster.kubeconfig, '--cache-dir', folder()];
    await succeeding(exec(cluster.kubectl, [...access, 'apply', '--server-side', '-k', base]));
  };
  await apply();
  const { kubeconfig } = await cluster.addServiceAccount({ namespace, name: 'prod-vol' });
  const stopping = new AbortController();
  const running = run(operator, {
    kubeconfig,
    log: recordingLog().log,
    signal: stopping.signal,
    probes: { address: probes },
    webhooks: { address: `127.0.0.1:${port}` },
  });
  onTestFinished(() => (stopping.abort(), running));
  await expect
    .poll(() => admin.create(ConfigMap, { metadata: { generateName: 'a' } }).catch(String))
    .toContain('no ConfigMaps');
  await expect.poll(() => readiness(probes)).toContain('it should call prod-vol-webhook');

  await apply('configurations: [references.yaml]');
  await expect.poll(() => readiness(probes)).toBe('ok');
  await admin.create(V1, { metadata: { name: 'a' }, spec: { size: '2G' } });
  await expect.poll(() => admin.get(V2, 'a')).toMatchObject({ spec: { gigabytes: 2 } });
});
