import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { ResourceGroup } from 'kubeloop/resource-group';
import { startCluster } from 'kubeloop/testing';
import { startCommand } from '../lib/child.js';
import { inParallel, median, timed, until } from '../lib/measure.js';
import { countRequests } from '../lib/requests.js';

export const description = 'computes and follows the status of ResourceGroups, on a real server';

const namespace = 'default';
const Widget = defineResource({
  group: 'bench.example.com',
  version: 'v1',
  kind: 'Widget',
  plural: 'widgets',
  scope: 'Namespaced',
});

const member = ({ group, kind }, name) => ({ group, kind, namespace, name });
const maps = (from, count) =>
  Array.from({ length: count }, (_, at) => member(ConfigMap, `map-${from + at}`));

export default async function (bench) {
  const [groups, size, large] = [bench.size(100), 100, bench.size(5000)];
  const cluster = await startCluster({ crds: [ResourceGroup, Widget] });
  bench.defer(() => cluster.stop());
  const { client, kubeconfig } = cluster;
  const create = (kind, name, spec) => client.create(kind, { metadata: { namespace, name }, spec });
  const createGroup = (name, resources) => create(ResourceGroup, name, { resources });
  await inParallel(Math.max(groups * size, large), 32, (at) => create(ConfigMap, `map-${at}`));
  await inParallel(groups, 8, (at) => createGroup(`group-${at}`, maps(at * size, size)));
  await create(Widget, 'probe');

  const statuses = followStatuses(bench, client);
  const isCurrent = (name, count) =>
    statuses.get(name)?.filter((status) => status === 'Current').length === count;
  const requests = (plural, label) =>
    countRequests(
      client,
      (labels) => labels.includes(`resource="${plural}"`) && labels.includes(label),
    );
  const gets = () => requests('configmaps', 'verb="GET"');
  const writes = () => requests('resourcegroups', 'subresource="status"');
  // Otherwise a count of no GETs would prove nothing.
  assert((await requests('configmaps', 'verb="POST"')) > 0);

  const getsBefore = await gets();
  let controller;
  const first = await timed(() => {
    const ports = ['--metrics-addr=0', '--health-probe-bind-address=0', '--log-level=warn'];
    controller = startCommand(['run', 'resource-group', `--kubeconfig=${kubeconfig}`, ...ports]);
    bench.defer(() => controller.stop());
    const names = Array.from({ length: groups }, (_, at) => `group-${at}`);
    return until('the first statuses', () => names.every((name) => isCurrent(name, size)));
  });
  bench.report(`start to ${groups} groups of ${size} computed`, first, 'ms', { under: 15_000 });
  bench.report('GETs of members', (await gets()) - getsBefore, '', { atMost: 0 });
  const cpu = async () => (await controller.usage()).cpuMs;
  bench.report("the controller's CPU until then", await cpu(), 'ms');
  bench.report('status writes', await writes(), '', { atMost: groups });
  bench.report('heap', (await controller.usage({ collect: true })).heapMb, 'MB');

  let isReady = true;
  const flip = async (name, gap) => {
    await setTimeout(gap);
    isReady = !isReady;
    const status = { conditions: [{ type: 'Ready', status: isReady ? 'True' : 'False' }] };
    const shown = () => statuses.get(name)[0] === (isReady ? 'Current' : 'InProgress');
    assert(!shown());
    return timed(async () => {
      await client.patch(
        Widget,
        { namespace, name: 'probe' },
        { status },
        { subresource: 'status' },
      );
      await until('the change', shown, { interval: 1 });
    });
  };
  const latency = async (name, gap, rounds) => {
    const times = [];
    for (let round = 0; round < rounds; round++) times.push(await flip(name, gap));
    return median(times);
  };
  await createGroup('small', [member(Widget, 'probe'), ...maps(0, size - 1)]);
  await until('the small group', () => isCurrent('small', size));
  bench.report("a member's change, median", await latency('small', 250, 20), 'ms', { under: 250 });
  bench.report('the same, back to back', await latency('small', 0, 20), 'ms', { under: 250 });
  await client.delete(ResourceGroup, { namespace, name: 'small' });

  const whole = await timed(async () => {
    await createGroup('large', [member(Widget, 'probe'), ...maps(0, large - 1)]);
    await until('the large group', () => isCurrent('large', large));
  });
  bench.report(`a group of ${large} created and computed`, whole, 'ms');
  const [cpuBefore, rounds] = [await cpu(), 4];
  bench.report('a change in it, median', await latency('large', 250, rounds), 'ms');
  bench.report("the controller's CPU for each", ((await cpu()) - cpuBefore) / rounds, 'ms');

  await setTimeout(1000);
  const writesBefore = await writes();
  assert(writesBefore >= groups);
  await setTimeout(bench.size(35_000));
  bench.report('writes while idle', (await writes()) - writesBefore, '', { atMost: 0 });
}

/** The members' statuses by group, kept up to date by a watch. */
function followStatuses(bench, client) {
  const statuses = new Map();
  const stopping = new AbortController();
  const follow = async () => {
    for await (const { object } of client.watch(ResourceGroup, { signal: stopping.signal })) {
      const entries = object?.status?.resourceStatuses;
      if (entries)
        statuses.set(
          object.metadata.name,
          entries.map(({ status }) => status),
        );
    }
  };
  const following = follow().catch((error) => assert(stopping.signal.aborted, error));
  bench.defer(() => (stopping.abort(), following));
  return statuses;
}
