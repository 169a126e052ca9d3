import assert from 'node:assert/strict';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { InitTemplate, namespaceInit, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { startCommand } from '../lib/child.js';
import { inParallel, timed } from '../lib/measure.js';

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

export default async function (bench) {
  const count = bench.size(1000);
  const direct = await measure(bench, count, createDirectly);
  const initialized = await measure(bench, count, startController);
  bench.report(`${count} namespaces and their objects, created directly`, direct, 'ms');
  bench.report(`${count} namespaces, created and initialized`, initialized, 'ms');
  bench.report('ratio', initialized / direct, '', { atMost: 1.5 });
  bench.note(`each on a server of its own, with ${workers} requests at a time, after a warm-up`);
}

/** `prepare` gives a function that makes a number of full namespaces with a prefix. */
async function measure(bench, count, prepare) {
  const cluster = await startCluster({ operator: namespaceInit() });
  bench.defer(() => cluster.stop());
  const { fill, stop } = await prepare(cluster, bench);
  await fill('warm', Math.ceil(count / 10));
  const ms = await timed(() => fill('tenant', count));
  const made = (await cluster.client.list(ConfigMap)).filter(
    ({ metadata, data }) =>
      metadata.namespace.startsWith('tenant-') && data.tenant === metadata.namespace,
  );
  assert.equal(made.length, count * names.length);
  await stop?.();
  await cluster.stop();
  return ms;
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
  return { fill, stop: () => command.stop() };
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
