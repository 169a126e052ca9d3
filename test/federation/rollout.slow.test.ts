import { join as joinPath } from 'node:path';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { federatedKind, KubeFedCluster, ReplicaSchedulingPreference } from 'kubeloop/federation';
import { installCrds } from 'kubeloop/testing';
import { expect, test } from 'vitest';
import { folder, kubeloop } from '../support/command.js';
import {
  deployment,
  eventsOf,
  everywhere,
  fakeFederation,
  FederatedConfigMap,
  FederatedNamespace,
  federateType,
  Gadget,
  inShop,
  inSync,
  only,
  own,
} from './rig.js';

const poll = expect.poll;
const FederatedDeployment = federatedKind(Deployment);
const web = inShop('web');
const staged = (stages) => ({ 'kubeloop.dev/rollout-stages': stages });
const waiting = { is: 'RolloutInProgress', east: 'ok', west: 'WaitingForStage' };
const halted = { is: 'RolloutHalted', east: 'ok', west: 'RolloutHalted' };

/** Plays the Deployment controller. The image `bad` never gets ready. */
async function settle(member) {
  const { metadata, spec } = await member.get(Deployment, web);
  const { replicas } = spec;
  const isBad = replicas > 0 && spec.template.spec.containers[0].image === 'bad';
  const reason = isBad ? 'ProgressDeadlineExceeded' : 'NewReplicaSetAvailable';
  const status = {
    observedGeneration: metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
    conditions: [
      { type: 'Available', status: 'True' },
      { type: 'Progressing', status: isBad ? 'False' : 'True', reason },
    ],
  };
  await member.patch(Deployment, web, { status }, { subresource: 'status' });
}

/** `web:1` has passed every stage, with `east` as the canary. */
async function released(stages, options = {}) {
  const rig = await fakeFederation({ types: ['deployments.apps'], ...options });
  const { hub, host, east, west, operator } = rig;
  const runs = () =>
    Promise.all(
      [east, west].map(async (member) => {
        const { spec } = (await member.get(Deployment, web)) ?? {};
        return spec && `${spec.template.spec.containers[0].image} x${spec.replicas}`;
      }),
    );
  await host.create(FederatedDeployment, {
    metadata: { ...web, annotations: stages && staged(stages) },
    spec: { placement: everywhere, template: deployment() },
  });
  for (const member of [east, west]) {
    await poll(() => member.get(Deployment, web)).toBeDefined();
    await settle(member);
  }
  await operator.settled();
  const edit = (change) => host.patch(FederatedDeployment, web, change);
  return {
    ...rig,
    runs,
    edit,
    state: () => rig.state('web', FederatedDeployment),
    health: async () => {
      const { status } = await host.get(FederatedDeployment, web);
      const healthy = status.conditions.find(({ type }) => type === 'Healthy');
      return healthy.reason ?? healthy.status;
    },
    async release(image, metadata = {}) {
      await edit({ metadata, spec: { template: deployment(image) } });
      await poll(async () => (await runs())[0]).toContain(image);
    },
    rollout: (action, ...args) =>
      kubeloop([
        'fed',
        'rollout',
        action,
        'deploy',
        'web',
        '-n',
        'shop',
        '--kubeconfig',
        hub.kubeconfig,
        ...args,
      ]).exited,
  };
}

test('a member that waits is repaired and scaled on its own revision, also after a restart', async () => {
  const rig = await released('[{name: canary, clusters: [east]}]');
  const { east, west, operator, runs, state, health, memberWrites } = rig;
  expect(await health()).toBe('True');
  memberWrites();
  await rig.release('bad');
  await poll(state).toEqual(waiting);
  expect(await health()).toBe('InProgress');
  await settle(east);
  await poll(state).toEqual(halted);
  expect(await health()).toBe('Failed');
  await operator.settled();
  expect(memberWrites().map(({ cluster }) => cluster)).toEqual(['east']);
  await operator.restart();
  await operator.settled();
  expect(operator.takeWrites().filter(({ kind }) => kind !== 'KubeFedCluster')).toEqual([]);

  await west.patch(Deployment, web, deployment('edited'));
  await poll(runs).toEqual(['bad x1', 'web:1 x1']);
  await west.delete(Deployment, web);
  await poll(runs).toEqual(['bad x1', 'web:1 x1']);

  // With no replica, the bad revision is Current in the canary.
  const clusterOverrides = [{ path: '/spec/replicas', value: 0 }];
  const overrides = [{ clusterName: 'east', clusterOverrides }];
  await rig.edit({ spec: { template: { spec: { replicas: 4 } }, overrides } });
  await poll(runs).toEqual(['bad x0', 'web:1 x4']);
  await settle(east);
  await operator.settled();
  expect([await state(), await runs()]).toEqual([waiting, ['bad x0', 'web:1 x4']]);
  expect((await rig.rollout('status')).stdout).toMatch(
    /^WaitingForStage: .*no replica.*\n\nREVISION.*\n2 +\w+ +no +east\n1 +\w+ +yes +west\n$/,
  );

  expect((await rig.rollout('undo')).stdout).toContain('set back to revision 1');
  await poll(runs).toEqual(['web:1 x0', 'web:1 x4']);
  await poll(state).toEqual(inSync);
});

test('a halted rollout stays so when its canary is lost, and the replicas fail over', async () => {
  const config = {
    clusterHealthCheck: { period: '200ms', timeout: '10s', failureThreshold: 1 },
    controllerDuration: { unavailableDelay: '1ms' },
  };
  const rig = await released('[{clusterSelector: region=us}]', { config });
  const { host, east, runs, state } = rig;
  const spec = { targetKind: 'FederatedDeployment', totalReplicas: 6 };
  await host.create(ReplicaSchedulingPreference, { metadata: web, spec });
  await poll(runs).toEqual(['web:1 x3', 'web:1 x3']);
  await rig.release('bad');
  await settle(east);
  await poll(state).toEqual(halted);
  await host.patch(KubeFedCluster, own('east'), { spec: { secretRef: { name: 'lost' } } });
  await poll(runs).toEqual(['bad x3', 'web:1 x6']);
  await poll(state).toMatchObject({ is: 'RolloutHalted', west: 'RolloutHalted' });
});

test('a failure rolls back, until the object gets another revision', async () => {
  const rig = await released('[{clusters: [east], onFailure: rollback}]');
  const { host, east, west, operator, runs, state } = rig;
  const rolledBack = { is: 'RolledBack', east: 'RolledBack', west: 'RolledBack' };
  await rig.release('bad');
  await settle(east);
  await poll(state).toEqual(rolledBack);
  await settle(east);
  await operator.settled();
  await operator.restart();
  await operator.settled();
  expect([await state(), await runs()]).toEqual([rolledBack, ['web:1 x1', 'web:1 x1']]);
  expect(await eventsOf(host, 'web')).toMatch(
    /RolledBack: .*revision 1.*"east": Progress deadline/,
  );

  const shown = await kubeloop(['fed', 'status', '--kubeconfig', rig.hub.kubeconfig]).exited;
  expect(shown.stdout).toContain('shop/web in west: The rollout has gone back to revision 1');

  await rig.release('web:2');
  await settle(east);
  await poll(runs).toEqual(['web:2 x1', 'web:2 x1']);
  await settle(west);
  await poll(state).toEqual(inSync);
});

test('a copy that is older than the history is scaled, and not otherwise changed', async () => {
  const rig = await released(undefined, {
    before: ({ host }) => host.delete(CustomResourceDefinition, 'rolloutrevisions.kubeloop.dev'),
  });
  await rig.release('web:2', { annotations: staged('[{clusters: [east]}]') });
  await rig.edit({ spec: { template: { spec: { replicas: 2 } } } });
  await poll(rig.runs).toEqual(['web:2 x2', 'web:1 x2']);
  await poll(rig.state).toEqual(waiting);
  await poll(() => eventsOf(rig.host, 'web')).toContain('HistoryNotStored');
  await settle(rig.east);
  await poll(rig.runs).toEqual(['web:2 x2', 'web:2 x2']);
});

test('a stage soaks, and then needs an approval for each revision', async () => {
  const { hub, host, create, edit, state, data, operator } = await fakeFederation();
  const rollout = (action, ...args) =>
    kubeloop([
      'fed',
      'rollout',
      action,
      'cm',
      'a',
      '-n',
      'shop',
      '--kubeconfig',
      hub.kubeconfig,
      ...args,
    ]).exited;
  const stages = (soak) =>
    staged(`[{name: canary, clusters: [east], soak: ${soak}, approval: true}]`);
  const unapproved = { ...waiting, west: 'WaitingForApproval' };
  await create('a', {}, stages('1h'));
  await poll(() => state('a')).toEqual(waiting);
  expect((await rollout('approve')).stderr).toContain(
    'no stage of FederatedConfigMap shop/a waits',
  );
  await host.patch(FederatedConfigMap, inShop('a'), { metadata: { annotations: stages('1s') } });
  await poll(() => state('a')).toEqual(unapproved);
  await operator.settled();
  operator.takeWrites();
  await operator.restart();
  await operator.settled();
  expect(operator.takeWrites().filter(({ kind }) => kind !== 'KubeFedCluster')).toEqual([]);
  expect((await rollout('approve')).stdout).toContain('stage canary of');
  await poll(() => state('a')).toEqual(inSync);

  const start = Date.now();
  await edit('a', { template: { data: { a: '2' } } });
  await poll(() => state('a')).toEqual(unapproved);
  expect(Date.now() - start).toBeGreaterThanOrEqual(1000);
  expect(await data('a')).toEqual([{ a: '2' }, { a: '1' }]);
});

test('a mistake in a stage or a placement holds, and is reported', async () => {
  const { host, create, state, data } = await fakeFederation();
  const cases = [
    ['typo', '[{clusters: [east, eats]}]', everywhere, 'names "eats", which is no member'],
    ['empty', '[{clusterSelector: region=mars}]', everywhere, 'has no member'],
    ['unplaced', '[{clusterSelector: region=us}]', only('west'), 'has no member'],
  ];
  for (const [name, stages, placement, message] of cases) {
    await create(name, { placement }, staged(stages));
    await poll(() => state(name)).toMatchObject({ is: 'RolloutHalted', west: 'RolloutHalted' });
    await poll(() => eventsOf(host, name)).toContain(message);
    expect((await data(name))[1]).toBeUndefined();
  }
  await create('named', { placement: only('east', 'wets') });
  await poll(() => state('named')).toEqual({
    is: 'CheckClusters',
    east: 'ok',
    wets: 'ClusterNotFound',
  });
  await poll(() => eventsOf(host, 'named')).toContain(
    'ClusterNotFound: The placement names "wets"',
  );
  await create('selected', { placement: { clusterSelector: { matchLabels: { region: 'mars' } } } });
  await poll(() => eventsOf(host, 'selected')).toContain('NoClustersSelected');
  await create('bare', { placement: {} });
  for (const name of ['selected', 'bare'])
    await poll(() => state(name)).toEqual({ is: 'NoClustersSelected' });
});

test('a Job passes a stage when it is complete, and a kind with a rule when that says so', async () => {
  const compute = ({ data }) => ({ status: data.a === 'ok' ? 'Current' : 'Failed' });
  const rig = await fakeFederation({
    types: ['configmaps', 'jobs.batch'],
    rules: [{ group: '', kind: 'ConfigMap', compute }],
  });
  const { hub, host, east, west, operator, state } = rig;
  const [FederatedJob, annotations] = [federatedKind(Job), staged('[{clusters: [east]}]')];
  const pod = { spec: { restartPolicy: 'Never', containers: [{ name: 'c', image: 'c' }] } };
  await host.create(FederatedJob, {
    metadata: { ...web, annotations },
    spec: { placement: everywhere, template: { spec: { template: pod } } },
  });
  await poll(() => state('web', FederatedJob)).toEqual(waiting);
  const report = (status) => east.patch(Job, web, { status }, { subresource: 'status' });
  await report({ active: 1, startTime: '2026-01-01T00:00:00Z' });
  await operator.settled();
  expect(await west.get(Job, web)).toBeUndefined();
  await report({ active: 0, succeeded: 1, conditions: [{ type: 'Complete', status: 'True' }] });
  await poll(() => west.get(Job, web)).toBeDefined();

  await rig.create('a', {}, annotations);
  await poll(() => state('a')).toEqual(halted);
  await rig.edit('a', { template: { data: { a: 'ok' } } });
  await poll(() => state('a')).toEqual(inSync);

  const file = joinPath(folder({ 'r.yaml': 'rules: 3' }), 'r.yaml');
  const args = ['run', 'federation', '--status-rules', file, '--kubeconfig', hub.kubeconfig];
  expect(await kubeloop(args).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('r.yaml'),
  });
});

test('a status that names no generation counts once its verdict has changed, or with a soak', async () => {
  const { host, east, west, state, operator } = await fakeFederation();
  for (const member of [east, west]) await installCrds(member, [Gadget]);
  const kind = await federateType(host, Gadget);
  const runs = () =>
    Promise.all([east, west].map(async (it) => (await it.get(Gadget, web))?.spec.image));
  const report = async (type, message) => {
    const status = { conditions: [{ type, status: 'True', message }] };
    await east.patch(Gadget, web, { status }, { subresource: 'status' });
    await operator.settled();
  };
  const release = async (image, metadata = {}) => {
    await host.patch(kind, web, { metadata, spec: { template: { spec: { image } } } });
    await operator.settled();
  };
  await host.create(kind, {
    metadata: { ...web, annotations: staged('[{clusters: [east]}]') },
    spec: { placement: everywhere, template: { spec: { image: '1' } } },
  });
  await poll(runs).toEqual(['1', undefined]);
  await report('Ready', '1');
  await release('bad');
  // A revision that changes only another member's copy does not renew the status.
  const overrides = '[{clusterSelector: region=eu, clusterOverrides: [{path: /spec/a, value: 1}]}]';
  await release('bad', { annotations: { 'kubeloop.dev/overrides': overrides } });
  await operator.restart();
  await report('Ready', 'a heartbeat');
  expect([await state('web', kind), await runs()]).toEqual([waiting, ['bad', '1']]);
  expect(await eventsOf(host, 'web')).toContain('its status names no generation');
  await report('Stalled', 'bad');
  expect(await state('web', kind)).toEqual(halted);

  // The failure of the earlier revision is not this one's.
  await release('2');
  expect(await state('web', kind)).toEqual(waiting);
  await report('Ready', '2');
  expect(await runs()).toEqual(['2', '2']);
  await release('3', { annotations: staged('[{clusters: [east], soak: 100ms}]') });
  await poll(runs).toEqual(['3', '3']);
});

test('a rollout whose placement cannot be computed is not Complete', async () => {
  const { edit, rollout, state } = await released('[{clusters: [east]}]');
  const matchExpressions = [{ key: 'region', operator: 'Near' }];
  await edit({ spec: { placement: { clusterSelector: { matchExpressions } } } });
  await poll(state).toEqual({ is: 'ComputePlacementFailed' });
  expect((await rollout('status')).stdout).toMatch(/^ComputePlacementFailed/);
});

test('replicas go only to members that the object can reach', async () => {
  const { host, west, runs } = await released(undefined);
  const spec = { targetKind: 'FederatedDeployment', totalReplicas: 8, rebalance: true };
  await host.create(ReplicaSchedulingPreference, { metadata: web, spec });
  await poll(runs).toEqual(['web:1 x4', 'web:1 x4']);
  const label = (value) =>
    west.patch(Deployment, web, { metadata: { labels: { 'kubefed.io/managed': value } } });
  await label('false');
  await poll(runs).toEqual(['web:1 x8', 'web:1 x4']);
  await label('true');
  await poll(runs).toEqual(['web:1 x4', 'web:1 x4']);
  await host.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only('east') } });
  await poll(async () => (await runs())[0]).toBe('web:1 x8');
});

test('the history is bounded, and is dropped with the stages', async () => {
  const { host, create, edit, data, operator } = await fakeFederation();
  const kind = await host.kind({ group: 'kubeloop.dev', kind: 'RolloutRevision' });
  const numbers = async () =>
    (await host.list(kind)).map(({ progress }) => progress.number).sort((a, b) => a - b);
  await create('a', {}, staged('[{clusters: [east]}]'));
  await operator.settled();
  const annotate = (annotations) =>
    host.patch(FederatedConfigMap, inShop('a'), { metadata: { annotations } });
  await annotate(staged('[{clusters: [east], approval: true}]'));
  for (let round = 2; round <= 13; round++) {
    await edit('a', { template: { data: { a: String(round) } } });
    await operator.settled();
  }
  expect(await numbers()).toEqual([1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]);
  expect(await data('a')).toEqual([{ a: '13' }, { a: '1' }]);
  await annotate(null);
  await poll(numbers).toEqual([]);
});
