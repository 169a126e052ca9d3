import assert from 'node:assert/strict';
import { ConfigMap, Namespace, Service } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { InitTemplate, namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { startCommand } from '../lib/child.js';
import { inParallel, median, timed, until } from '../lib/measure.js';
import { countRequests } from '../lib/requests.js';

export const description = 'initializes namespaces, against creating the same objects directly';

const names = ['a', 'b', 'c', 'd', 'e'];
/** As many as the controller has. */
const workers = 16;

const template = `{{- range list ${names.map((name) => `"${name}"`).join(' ')} }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
data:
  tenant: {{ $.Namespace | quote }}
{{- end }}
`;

const awaitedService = `apiVersion: v1
kind: Service
metadata:
  name: late
  annotations: { initialization.kcp.io/wait-for-ready: Ready }
spec: { clusterIP: None }
`;

export default async function (bench) {
  const count = bench.size(1000);
  const direct = await measure(bench, count, createDirectly);
  const initialized = await measure(bench, count, startController);
  bench.report(`${count} namespaces and their objects, created directly`, direct.ms, 'ms');
  bench.report(`${count} namespaces, created and initialized`, initialized.ms, 'ms');
  bench.report('ratio', initialized.ms / direct.ms, '', { atMost: 1.5 });
  bench.report('requests for each namespace, directly', direct.requests / count);
  bench.report('requests for each namespace, with the controller', initialized.requests / count);
  bench.report("the controller's CPU for each namespace", initialized.cpuMs / count, 'ms');
  bench.report(
    "from the last object's readiness to the release, median",
    median(initialized.delays),
    'ms',
  );
  bench.report('the same, at worst', Math.max(...initialized.delays), 'ms', { under: 1000 });
  bench.note(
    `each on a server of its own, after a warm-up; ${workers} workers create namespaces and ${workers} fill them`,
  );
}

/** `prepare` gives `fill`, which makes a number of full namespaces with a prefix. */
async function measure(bench, count, prepare) {
  const cluster = await startCluster({ operator: namespaceInitOperator() });
  bench.defer(() => cluster.stop());
  const { fill, command } = await prepare(cluster, bench);
  await fill('warm', Math.ceil(count / 10));
  // The server's count includes a few requests of its own.
  const usage = async () => [await countRequests(cluster.client), (await command?.usage())?.cpuMs];
  const before = await usage();
  const ms = await timed(() => fill('tenant', count));
  const [requests, cpuMs] = (await usage()).map((after, at) => after - before[at]);
  const made = (await cluster.client.list(ConfigMap)).filter(
    ({ metadata, data }) =>
      metadata.namespace.startsWith('tenant-') && data.tenant === metadata.namespace,
  );
  assert.equal(made.length, count * names.length);
  const delays = command && (await releaseDelays(cluster.client, bench.size(20, 3)));
  await command?.stop();
  await cluster.stop();
  return { ms, requests, cpuMs, delays };
}

/** How long a namespace with two targets stays unreleased once its last object is made ready. */
async function releaseDelays(client, rounds) {
  const metadata = { name: 'late' };
  await client.create(InitTemplate, { metadata, spec: { template: awaitedService } });
  await client.create(NamespaceInitTarget, {
    metadata,
    spec: { namespaceSelector: {}, sources: [{ template: metadata }] },
  });
  const delays = [];
  for (let round = 0; round < rounds; round++) {
    const batch = `late-${round}`;
    const namespace = (await createNamespace(client, batch, 0)).metadata.name;
    const service = await until('the Service', () =>
      client.get(Service, { ...metadata, namespace }),
    );
    const ready = { type: 'Ready', status: 'True', reason: 'Ready', message: '' };
    const status = {
      conditions: [{ ...ready, lastTransitionTime: service.metadata.creationTimestamp }],
    };
    const makeReady = () => client.patch(Service, service, { status }, { subresource: 'status' });
    delays.push(await timed(() => Promise.all([released(client, batch, 1), makeReady()])));
  }
  return delays;
}

const createNamespace = (client, prefix, index) =>
  client.create(Namespace, { metadata: { name: `${prefix}-${index}`, labels: { batch: prefix } } });

/** As with the controller, some workers create the namespaces, and as many others fill them. */
function createDirectly({ client }) {
  function fill(prefix, count) {
    const announcers = [];
    const created = Array.from({ length: count }, () => new Promise((it) => announcers.push(it)));
    return Promise.all([
      inParallel(count, workers, async (index) => {
        announcers[index](await createNamespace(client, prefix, index));
      }),
      inParallel(count, workers, async (index) => {
        const namespace = (await created[index]).metadata.name;
        for (const name of names) {
          await client.create(ConfigMap, {
            metadata: { namespace, name },
            data: { tenant: namespace },
          });
        }
      }),
    ]);
  }
  return { fill };
}

async function startController({ client, kubeconfig }, bench) {
  await client.create(InitTemplate, { metadata: { name: 'five' }, spec: { template } });
  await client.create(NamespaceInitTarget, {
    metadata: { name: 'tenants' },
    spec: {
      namespaceSelector: { matchExpressions: [{ key: 'batch', operator: 'Exists' }] },
      sources: [{ template: { name: 'five' } }],
    },
  });
  const flags = ['--kubeconfig', kubeconfig, '--health-probe-bind-address=0', '--log-level=warn'];
  const command = startCommand(['run', 'namespace-init', ...flags]);
  bench.defer(() => command.stop());
  const fill = (prefix, count) =>
    Promise.all([
      released(client, prefix, count),
      inParallel(count, workers, (index) => createNamespace(client, prefix, index)),
    ]);
  return { fill, command };
}

async function released(client, prefix, count) {
  const labels = { batch: prefix, 'kubeloop.dev/initialized': 'true' };
  const signal = AbortSignal.timeout(600_000);
  const seen = new Set();
  for (;;) {
    for await (const { object } of client.watch(Namespace, {
      labels,
      metadataOnly: true,
      signal,
    })) {
      if (object && seen.add(object.metadata.name).size === count) return;
    }
  }
}
