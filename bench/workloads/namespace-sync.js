import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { Namespace } from 'kubeloop/api/core/v1';
import { NetworkPolicy } from 'kubeloop/api/networking/v1';
import { startCluster } from 'kubeloop/testing';
import { InitTemplate, namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { startCommand } from '../lib/child.js';
import { inParallel, median, timed, until } from '../lib/measure.js';
import { countRequests } from '../lib/requests.js';

export const description = 'keeps namespaces in step: a repair, an edit and a restart';

const template = (port) => `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: base }
spec:
  podSelector: {}
  ingress: [{ ports: [{ port: ${port} }] }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data:
  tenant: {{ .Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: owners }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit }
subjects: [{ kind: Group, name: {{ .Namespace }}-owners }]
`;

const metadata = { name: 'base' };
const isDryRun = (labels) => labels.includes('dry_run="All"');
const isWrite = (labels) =>
  /verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(labels) && !isDryRun(labels);
const isOfTarget = (labels) => labels.includes('resource="namespaceinittargets"');
/** Leaves out the benchmark's edit, and what the server writes for itself. */
const isOfTenants = (labels) =>
  /resource="(networkpolicies|configmaps|rolebindings|namespaces|podtemplates|events)"/.test(
    labels,
  );

export default async function (bench) {
  const count = bench.size(1000);
  const cluster = await startCluster({ operator: namespaceInitOperator() });
  bench.defer(() => cluster.stop());
  const { client, kubeconfig } = cluster;
  const flags = ['--kubeconfig', kubeconfig, '--health-probe-bind-address=0', '--log-level=warn'];
  const start = () => {
    const started = startCommand(['run', 'namespace-init', ...flags]);
    bench.defer(() => started.stop());
    return started;
  };
  const inStep = (what, isNew = () => true) =>
    until(
      what,
      async () => {
        const { status } = await client.get(NamespaceInitTarget, metadata.name);
        return (
          status?.finished === count &&
          status.pending + status.failed === 0 &&
          isNew(status) &&
          status
        );
      },
      { timeout: 900_000, interval: 100 },
    );
  /** The writes to tenants and to the target, from the start of `work` until the controller is idle. */
  async function writesOf(work) {
    const read = () =>
      Promise.all(
        [isOfTenants, isOfTarget].map((is) => countRequests(client, (it) => isWrite(it) && is(it))),
      );
    const before = await read();
    await work();
    await idle(command);
    return (await read()).map((after, at) => after - before[at]);
  }

  await client.create(InitTemplate, { metadata, spec: { template: template(80) } });
  const namespaceSelector = { matchLabels: { tenant: 'true' } };
  await client.create(NamespaceInitTarget, {
    metadata,
    spec: { namespaceSelector, sources: [{ template: metadata }], sync: true },
  });
  let command = start();
  await inParallel(count, 16, (at) =>
    client.create(Namespace, { metadata: { name: `tenant-${at}`, labels: { tenant: 'true' } } }),
  );
  const { synced } = await inStep('the namespaces');
  await idle(command);

  const repairs = await repairTimes(client, Math.min(count, 20));
  bench.report('until a deleted NetworkPolicy is back, median', median(repairs), 'ms');
  bench.report('the same, at worst', Math.max(...repairs), 'ms', { under: 1000 });
  await idle(command);

  let editMs;
  const [edited, statusWrites] = await writesOf(async () => {
    await client.patch(InitTemplate, metadata.name, { spec: { template: template(443) } });
    editMs = await timed(() => inStep('the edit', (it) => it.synced.revision !== synced.revision));
    const ports = (await client.list(NetworkPolicy)).map(
      ({ spec }) => spec.ingress[0].ports[0].port,
    );
    assert.deepEqual(ports, Array(count).fill(443));
  });
  bench.report(`an edit of one object in ${count} namespaces`, editMs, 'ms');
  bench.report('its writes for each changed object', edited / count, '', { atMost: 1 });
  bench.report("its writes of the target's status", statusWrites);

  await command.stop();
  const dryRuns = await countRequests(client, isDryRun);
  const restarted = await writesOf(async () => {
    command = start();
    // A repair shows that the new process is at work. It and its deletion are taken off the count.
    await repairTimes(client, 1);
  });
  bench.report('writes after a restart', restarted[0] + restarted[1] - 2, '', { atMost: 0 });
  bench.report('dry runs after a restart', (await countRequests(client, isDryRun)) - dryRuns);
  bench.report("the controller's RSS", (await command.usage()).rssMb, 'MB');
}

async function repairTimes(client, rounds) {
  const times = [];
  for (let at = 0; at < rounds; at++) {
    const key = { namespace: `tenant-${at}`, name: 'base' };
    await client.delete(NetworkPolicy, key);
    times.push(await timed(() => until('the NetworkPolicy', () => client.get(NetworkPolicy, key))));
  }
  return times;
}

/** Resolves when the process has used almost no processor time for three seconds. */
function idle(command) {
  return until('the controller to be idle', async () => {
    const { cpuMs } = await command.usage();
    await setTimeout(3000);
    return (await command.usage()).cpuMs - cpuMs < 30;
  });
}
