import assert from 'node:assert/strict';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import {
  ClusterPropagationPolicy,
  defaultTypeConfigs,
  federationOperator,
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
  PolicyBinding,
} from 'kubeloop/federation';
import { installCrds, startCluster } from 'kubeloop/testing';
import { imageNodeOf } from '../lib/image-node.js';
import { inParallel, timed } from '../lib/measure.js';
import { countRequests } from '../lib/requests.js';
import { runFederation } from './federation/operator.js';

export const description = 'propagates plain objects by a policy, against writing them directly';

const system = 'kube-federation-system';
const namespace = 'shop';
const workers = 16;
const clusterRules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];

export default async function (bench) {
  const count = bench.size(5000, 5);
  const start = async () => {
    const cluster = await startCluster();
    bench.defer(() => cluster.stop());
    await cluster.client.create(Namespace, { metadata: { name: namespace } });
    return cluster;
  };
  const startTwo = () => Promise.all([start(), start()]);

  const plain = await startTwo();
  const direct = await timed(() => Promise.all(plain.map(({ client }) => write(client, count))));
  await Promise.all(plain.map((it) => it.stop()));

  const [hub, members] = await Promise.all([start(), startTwo()]);
  await install(hub.client, members);
  await write(hub.client, count);
  const options = { controllers: 'policy-(?:deployments|configmaps)', count: 2 * count };
  const node = imageNodeOf(bench);
  const run = () => runFederation(bench, hub, { ...options, node, flags: ['--policies'] });

  const first = await run();
  const propagation = await first.idle();
  const { cpuMs, peakRssMb } = await first.usage();
  await first.stop();
  await check(hub.client, members, count);
  const subject = `${count} Deployments and their ConfigMaps`;
  bench.report(`${subject}, written to two members`, direct / 1000, 's');
  bench.report('the same by a policy, until every binding says so', propagation.ms / 1000, 's');
  bench.report('ratio', propagation.ms / direct, '', { atMost: 2 });
  bench.report("the operator's CPU for that", cpuMs / 1000, 's');
  bench.report('runs for each object', propagation.runs / options.count);
  bench.report('peak memory', peakRssMb, 'MB', { under: 500 });

  const before = await countWrites([hub, ...members]);
  const second = await run();
  const restart = await second.idle();
  const usage = await second.usage();
  bench.report('idle after a restart', restart.ms / 1000, 's', { under: 15 });
  bench.report('CPU of the restart', usage.cpuMs / 1000, 's');
  bench.report('peak memory of the restart', usage.peakRssMb, 'MB', { under: 500 });
  const writes = (await countWrites([hub, ...members])) - before;
  bench.report('writes of templates, bindings and copies in it', writes, '', { atMost: 0 });
  bench.note(
    `each on real servers of its own; ${workers} workers apply to each member directly, and the policy's time includes the operator's start`,
  );
}

function write(client, count) {
  const options = { fieldManager: 'bench' };
  return inParallel(count, workers, async (index) => {
    const name = `app-${index}`;
    const labels = { app: name };
    const metadata = { namespace, name, labels };
    const container = { name: 'app', image: 'app:1', envFrom: [{ configMapRef: { name } }] };
    const template = { metadata: { labels }, spec: { containers: [container] } };
    const spec = { replicas: 2, selector: { matchLabels: labels }, template };
    await client.apply(ConfigMap, { metadata, data: { index: String(index) } }, options);
    await client.apply(Deployment, { metadata, spec }, options);
  });
}

async function install(host, members) {
  const { resources } = federationOperator({ policies: true });
  await installCrds(host, [KubeFedConfig, KubeFedCluster, FederatedTypeConfig, ...resources]);
  await host.create(Namespace, { metadata: { name: system } });
  for (const type of defaultTypeConfigs()) await host.create(FederatedTypeConfig, type);
  for (const [index, member] of members.entries()) {
    const { connection } = await member.addServiceAccount({ name: 'hub', clusterRules });
    const metadata = { namespace: system, name: `member-${index}` };
    await host.create(Secret, { metadata, stringData: { token: connection.credentials.token } });
    const caBundle = btoa(connection.tls.ca);
    const spec = { apiEndpoint: connection.server, secretRef: { name: metadata.name }, caBundle };
    await host.create(KubeFedCluster, { metadata, spec });
  }
  const resourceSelectors = [Deployment, ConfigMap].map(({ apiVersion, kind }) => ({
    apiVersion,
    kind,
    namespace,
  }));
  await host.create(ClusterPropagationPolicy, {
    metadata: { name: namespace },
    spec: { resourceSelectors, placement: {} },
  });
}

async function check(host, members, count) {
  const bindings = await host.list(PolicyBinding, { namespace });
  const isPropagated = ({ status }) =>
    status?.clusters?.length === 2 && status.clusters.every((it) => !it.status);
  assert.equal(bindings.find((it) => !isPropagated(it))?.status, undefined);
  assert.equal(bindings.filter(isPropagated).length, 2 * count);
  const isOurs = ({ metadata }) => metadata.name.startsWith('app-');
  for (const { client } of members) {
    for (const kind of [Deployment, ConfigMap]) {
      const copies = await client.list(kind, { namespace, metadataOnly: true });
      assert.equal(copies.filter(isOurs).length, count);
    }
  }
}

/** Dry runs count too. The leader's lock is a ConfigMap in the hub, so the hub's are left out. */
async function countWrites(clusters) {
  const counts = clusters.map(({ client }, index) => {
    const kinds =
      index === 0
        ? /resource="(deployments|policybindings)"/
        : /resource="(deployments|configmaps)"/;
    return countRequests(
      client,
      (labels) => kinds.test(labels) && !/verb="(GET|LIST|WATCH)"/.test(labels),
    );
  });
  return (await Promise.all(counts)).reduce((sum, it) => sum + it);
}
