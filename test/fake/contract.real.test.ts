import { randomUUID } from 'node:crypto';
import { startCluster, startFakeCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, beforeEach, describe } from 'vitest';
import { customKinds } from './contract/custom-kinds.js';
import { deletion } from './contract/deletion.js';
import { immutableFields } from './contract/immutable.js';
import { kubectl } from './contract/kubectl.js';
import { reading } from './contract/reading.js';
import { webhooks } from './contract/webhooks.js';
import { writing } from './contract/writing.js';
import { connect } from './support/http.js';
import { widgetCrd } from './support/widget.js';

const options = {
  crds: [widgetCrd],
  controllers: [
    'garbage-collector-controller',
    'namespace-controller',
    'persistentvolumeclaim-protection-controller',
  ],
};
const clusters = {};

beforeAll(async () => {
  clusters.real = await startCluster(options);
  clusters.fake = await startFakeCluster(options);
});
afterAll(() => Promise.all(Object.values(clusters).map((cluster) => cluster.stop())));

describe.each(['real', 'fake'])('the %s server', (name) => {
  // Each test has a namespace of its own.
  const site = {};
  beforeEach(async () => {
    const api = connect(clusters[name].connection);
    const namespace = `test-${randomUUID().slice(0, 8)}`;
    await api.post('/api/v1/namespaces', { metadata: { name: namespace } });
    Object.assign(site, {
      api,
      namespace,
      cluster: clusters[name],
      kubectl: clusters.real.kubectl,
      at: (plural, root = '/api/v1') => `${root}/namespaces/${namespace}/${plural}`,
    });
    return () => api.close();
  });

  for (const suite of [reading, writing, deletion, customKinds, webhooks, kubectl]) {
    describe(`${suite.name}`, () => suite(site));
  }
});

describe('immutable fields', () => immutableFields(clusters));
