import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import {
  ClusterPropagationPolicy,
  FederatedTypeConfig,
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
  PropagationPolicy,
} from 'kubeloop/federation';
import { isConditionTrue } from 'kubeloop/status';
import { parseObjects, stringifyYaml } from 'kubeloop/yaml';
import { expect, test } from 'vitest';
import { MemberAgent } from '../../src/operators/federation/api/work.js';
import { folder, kubeloop } from '../support/command.js';
import { makeHealthy, onlyIn, policyFederation, selecting } from './policy-rig.js';
import { claim, deployment, inShop, inSync, own } from './rig.js';

const manifest = ({ apiVersion, kind }, metadata, rest = {}) => ({
  apiVersion,
  kind,
  metadata,
  ...rest,
});
const weights = (east, west) => ({
  replicaScheduling: {
    replicaSchedulingType: 'Divided',
    replicaDivisionPreference: 'Weighted',
    weightPreference: {
      staticWeightList: Object.entries({ east, west }).map(([name, weight]) => ({
        targetCluster: { clusterNames: [name] },
        weight,
      })),
    },
  },
});

function web(replicas, envFrom?) {
  const { spec } = deployment();
  Object.assign(spec.template.spec.containers[0], { envFrom });
  return manifest(Deployment, inShop('web'), { spec: { ...spec, replicas } });
}

async function fleetWithCommand(options?) {
  const fleet = await policyFederation(options);
  const fed = (...args) => kubeloop(['fed', '--kubeconfig', fleet.hub.kubeconfig, ...args]).exited;
  const diff = (...objects) => {
    const files = objects.map((it, at) => [`${at}.yaml`, stringifyYaml([it])]);
    return fed('diff', '-f', folder(Object.fromEntries(files)));
  };
  return { ...fleet, fed, diff };
}

/** Each object's actions, as `east: create, west: delete`. */
function actionsIn(output) {
  const blocks = output.split(/\n(?=\S)/).map((it) => it.trimEnd().split('\n'));
  const isAction = (line) => /^ {2}\S/.test(line);
  return Object.fromEntries(
    blocks.map(([subject, ...lines]) => [
      subject,
      lines
        .filter(isAction)
        .map((it) => it.trim())
        .join(', '),
    ]),
  );
}

test('status shows bindings beside federated objects, and is not green for what is unseen', async () => {
  const { host, east, fed, policy, create, configMap, bound, state, operator } =
    await fleetWithCommand();
  await policy('p', { placement: { ...onlyIn('east'), replicaScheduling: {} } });
  await Promise.all([create('f'), host.create(Deployment, web(3)), configMap('c')]);
  await configMap('f');
  await expect.poll(() => bound('web-deployment')).toEqual({ is: 'True', east: 'ok' });
  await makeHealthy(east);
  await expect.poll(() => state('f')).toEqual(inSync);
  await operator.settled();
  expect((await fed('status', '-n', 'shop')).stdout).toBe(
    `NAMESPACE  KIND        NAME  PROPAGATED  east     west
shop       ConfigMap   f     True        Current  Current
shop       ConfigMap   c     True        Current  -
shop       Deployment  web   True        Current  -
shop       Namespace   shop  True        Current  Current
`,
  );
  expect((await fed('status', 'deploy/web')).stdout).toContain(
    `Deployment shop/web follows PropagationPolicy p
CLUSTER  READY  HEALTH   CODE  WHY
east     3/3    Current  -     Chosen
west     -      -        -     NotInAffinity
`,
  );
  expect(await fed('status', 'deploy', 'none')).toMatchObject({ code: 1 });

  await operator.stop();
  const verdicts = async () =>
    JSON.parse((await fed('status', '-n', 'shop', '-ojson')).stdout)
      .filter((it) => it.policy)
      .map((it) => `${it.name} ${it.propagation}`);
  await host.patch(ConfigMap, inShop('c'), { data: { a: '2' } });
  await configMap('new');
  expect(await verdicts()).toEqual(['c Pending', 'new Pending', 'web True']);
  await host.patch(PropagationPolicy, inShop('p'), { spec: { placement: onlyIn('west') } });
  expect(await verdicts()).toContain('web Pending');
  expect(actionsIn((await fed('diff', 'cm', 'new')).stdout)).toEqual({
    'ConfigMap shop/new': 'east: not placed: NotInAffinity, west: create',
  });
});

test('diff foretells replicas, overrides and dependencies, and writes nothing', async () => {
  const { host, east, west, diff, policy, configMap, bound, data, operator } =
    await fleetWithCommand();
  const spec = { resourceSelectors: [selecting(Deployment)], propagateDeps: true };
  await policy('p', { ...spec, placement: weights(1, 1) });
  await Promise.all(['old', 'stored'].map((it) => configMap(it)));
  await host.create(Deployment, web(4, [{ configMapRef: { name: 'old' } }]));
  await expect.poll(() => bound('old-configmap')).toEqual(inSync);
  await Promise.all([makeHealthy(east), makeHealthy(west)]);
  await operator.settled();

  const imageOverrider = [{ component: 'Tag', operator: 'replace', value: '2' }];
  const overrideRules = [
    { targetCluster: { clusterNames: ['west'] }, overriders: { imageOverrider } },
  ];
  const edits = [
    [Secret, manifest(Secret, inShop('s'), { stringData: { password: 'hunter2' } })],
    [ConfigMap, manifest(ConfigMap, inShop('unused'))],
    [OverridePolicy, manifest(OverridePolicy, inShop('o'), { spec: { overrideRules } })],
    [
      PropagationPolicy,
      manifest(PropagationPolicy, inShop('p'), { spec: { ...spec, placement: weights(3, 1) } }),
    ],
    [Deployment, web(4, [{ configMapRef: { name: 'stored' } }, { secretRef: { name: 's' } }])],
  ];
  const versions = async () =>
    JSON.stringify(
      await Promise.all(
        [host, east, west].flatMap((client) =>
          [Deployment, ConfigMap, Secret].map((kind) => client.list(kind, { namespace: 'shop' })),
        ),
      ),
    );
  const before = await versions();
  const { stdout, stderr, code } = await diff(...edits.map(([, it]) => it));
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(actionsIn(stdout)).toEqual({
    'Deployment shop/web': expect.stringMatching(/^Moving: .*, east: update, west: update$/),
    'ConfigMap shop/old': 'east: delete, west: delete',
    'ConfigMap shop/stored': 'east: create, west: create',
    'ConfigMap shop/unused': 'is not propagated: no policy selects it, and no workload needs it',
    'Secret shop/s': 'east: create, west: create',
  });
  expect(stdout.match(/(?<=\+ \/spec\/replicas: ).*|(?<=\+ .*image: ).*/g)).toEqual([
    '3',
    '1',
    '"web:2"',
  ]);
  expect(stdout).toContain('+ /data/password: (hidden)');
  expect(stdout).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  expect(await versions()).toBe(before);
  expect(await host.list(OverridePolicy)).toEqual([]);

  for (const [kind, object] of edits) await host.apply(kind, object);
  const running = async (member) => {
    await makeHealthy(member);
    const { replicas, template } = (await member.get(Deployment, inShop('web'))).spec;
    return [
      replicas,
      template.spec.containers[0].image,
      Boolean(await member.get(Secret, inShop('s'))),
    ];
  };
  await expect
    .poll(async () => [await running(east), await running(west), await data('old')])
    .toEqual([
      [3, 'web:1', true],
      [1, 'web:2', true],
      [undefined, undefined],
    ]);
  expect(await data('stored')).toEqual([{ a: '1' }, { a: '1' }]);
  const again = actionsIn((await diff(...edits.slice(2).map(([, it]) => it))).stdout);
  expect(new Set(Object.values(again))).toEqual(new Set(['east: unchanged, west: unchanged']));
});

test('diff foretells the removals that are held, and confirm-removal lets them go', async () => {
  const { host, west, fed, diff, policy, configMap, bound, data } = await fleetWithCommand({
    maxRemovals: 1,
  });
  const policies = {
    many: { resourceSelectors: ['a', 'b'].map((it) => selecting(ConfigMap, it)) },
    data: { resourceSelectors: [selecting(PersistentVolumeClaim)] },
  };
  for (const [name, spec] of Object.entries(policies)) await policy(name, spec);
  await Promise.all(['a', 'b'].map((it) => configMap(it)));
  await host.create(PersistentVolumeClaim, { metadata: inShop('v'), ...claim });
  const names = ['a-configmap', 'b-configmap', 'v-persistentvolumeclaim'];
  const codes = () => Promise.all(names.map(async (it) => (await bound(it))?.west));
  await expect.poll(codes).toEqual(['ok', 'ok', 'ok']);

  const edits = Object.entries(policies).map(([name, spec]) =>
    manifest(PropagationPolicy, inShop(name), {
      spec: { ...spec, placement: onlyIn('east', 'wset') },
    }),
  );
  const file = folder({ 'a.yaml': stringifyYaml(edits) });
  const foretold = async (limit) =>
    (await fed('diff', '-f', file, `--max-removals=${limit}`)).stdout.match(/(?<=west: ).*/g);
  const held = 'delete, once that is confirmed';
  expect((await foretold(3)).sort()).toEqual(['delete', 'delete', held]);
  expect(await foretold(1)).toEqual([held, held, held]);
  await host.patch(PropagationPolicy, inShop('many'), { spec: edits[0].spec });
  await host.patch(PropagationPolicy, inShop('data'), { spec: edits[1].spec });
  await expect
    .poll(async () => (await codes()).slice(0, 2))
    .toEqual(['MassRemovalHeld', 'MassRemovalHeld']);
  await expect.poll(async () => (await codes())[2]).toBe('RemovalHeld');

  expect((await fed('confirm-removal', 'west', 'cm/a')).stdout).toBe(
    'removal of ConfigMap shop/a from "west" confirmed\n',
  );
  await expect.poll(() => data('a')).toEqual([{ a: '1' }, undefined]);
  expect(await west.get(ConfigMap, inShop('b'))).toBeDefined();
  await fed('confirm-removal', 'west');
  await expect.poll(() => data('b')).toEqual([{ a: '1' }, undefined]);

  expect((await fed('diff', 'cm/a')).stdout).toBe(
    'ConfigMap shop/a\n  wset: is no member, and is ignored\n  east: unchanged\n  west: not placed: NotInAffinity\n',
  );
  const refused = {
    resourceSelectors: [selecting(ConfigMap)],
    placement: {},
    activationPreference: 'Lazy',
  };
  const { code, stdout } = await diff(
    manifest(PropagationPolicy, inShop('q'), { spec: refused }),
    manifest({ apiVersion: 'v1', kind: 'Configmap' }, inShop('x')),
    manifest(ConfigMap, { namespace: 'No Name', name: 'x' }),
  );
  expect(code).toBe(1);
  expect(actionsIn(stdout)).toMatchObject({
    'PropagationPolicy shop/q': expect.stringMatching(/^error: .*activationPreference/),
    'Configmap x': 'error: the host has no kind Configmap in v1',
    'ConfigMap No Name/x': expect.stringMatching(/^error: /),
  });
});

test('diff takes a new namespace, its cluster policy, and an object that a member has', async () => {
  const { host, west, diff } = await fleetWithCommand();
  const key = { namespace: 'team', name: 'c' };
  await west.create(Namespace, { metadata: { name: 'team' } });
  await west.create(ConfigMap, { metadata: key });
  const spec = { resourceSelectors: [selecting(ConfigMap, 'c')], placement: {} };
  const objects = [
    [Namespace, manifest(Namespace, { name: 'team' })],
    [ConfigMap, manifest(ConfigMap, key)],
    [ClusterPropagationPolicy, manifest(ClusterPropagationPolicy, { name: 'p' }, { spec })],
  ];
  expect(actionsIn((await diff(...objects.map(([, it]) => it))).stdout)).toEqual({
    'ConfigMap team/c':
      'east: create, west: AlreadyExists: to take it over, set conflictResolution: Overwrite in the policy',
    'Namespace team': 'east: create, west: unchanged',
  });
  for (const [kind, object] of objects) await host.create(kind, object);
  await expect
    .poll(async () =>
      (await host.get(PolicyBinding, { ...key, name: 'c-configmap' }))?.status?.clusters?.map(
        (it) => it.status,
      ),
    )
    .toEqual([undefined, 'AlreadyExists']);
});

test.for([ConfigMap, Secret])(
  'rollout approves a stage of a $kind, and undoes nothing',
  async (kind) => {
    const { host, west, fed, policy, bound } = await fleetWithCommand();
    const stages = {
      'kubeloop.dev/rollout-stages': '[{name: canary, clusters: [east], approval: true}]',
    };
    await policy('p', { resourceSelectors: [selecting(kind)] }, stages);
    const rollout = (action) => fed('rollout', action, `${kind.plural}/c`, '-n', 'shop');
    const state = () => bound(`c-${kind.kind.toLowerCase()}`);
    for (const value of ['MQ==', 'Mg==']) {
      await host.apply(kind, manifest(kind, inShop('c'), { data: { a: value } }));
      await expect.poll(state).toMatchObject({ east: 'ok', west: 'WaitingForApproval' });
      expect((await rollout('status')).stdout).toMatch(/^WaitingForApproval: /);
      expect((await west.get(kind, inShop('c')))?.data.a).not.toBe(value);
      expect((await rollout('approve')).stdout).toBe(
        `stage canary of ${kind.kind} shop/c approved\n`,
      );
      await expect.poll(state).toEqual(inSync);
      expect((await west.get(kind, inShop('c'))).data.a).toBe(value);
    }
    expect((await rollout('status')).stdout).toMatch(/^Complete\n/);
    expect(await rollout('undo')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('apply the earlier ones'),
    });
  },
);

test('orphaning-deletion holds even if the controller never saw the annotation', async () => {
  const { host, east, fed, policy, configMap, bound, data, whileDown } = await fleetWithCommand();
  await policy('p');
  await Promise.all(['kept', 'gone'].map((it) => configMap(it)));
  for (const it of ['kept', 'gone'])
    await expect.poll(() => bound(`${it}-configmap`)).toEqual(inSync);
  const orphaning = async (action, name) =>
    (await fed('orphaning-deletion', action, 'cm', name, '-n', 'shop')).stdout;
  await orphaning('enable', 'gone');
  expect(await orphaning('status', 'gone')).toBe('Enabled\n');
  expect((await east.get(ConfigMap, inShop('gone'))).metadata.annotations).not.toHaveProperty([
    'kubefed.io/orphan',
  ]);
  await orphaning('disable', 'gone');
  expect(await orphaning('status', 'gone')).toBe('Disabled\n');
  await whileDown(async () => {
    await orphaning('enable', 'kept');
    for (const it of ['kept', 'gone']) await host.delete(ConfigMap, inShop(it));
  });
  await expect.poll(() => host.list(PolicyBinding)).toEqual([]);
  expect([await data('kept'), await data('gone')]).toEqual([
    [{ a: '1' }, { a: '1' }],
    [undefined, undefined],
  ]);
});

test('orphaning-deletion disable ends a wish that outlasted its policy', async () => {
  const { host, fed, policy, configMap, bound, data } = await fleetWithCommand();
  await policy('p', { preserveResourcesOnDeletion: true });
  await configMap('c');
  await expect.poll(() => bound('c-configmap')).toEqual(inSync);
  await host.delete(PropagationPolicy, inShop('p'));
  await expect.poll(() => bound('c-configmap')).toMatchObject({ is: 'NoPolicy' });
  await fed('orphaning-deletion', 'disable', 'cm', 'c', '-n', 'shop');
  await host.delete(ConfigMap, inShop('c'));
  await expect.poll(() => data('c')).toEqual([undefined, undefined]);
});

test('status and diff serve a pulled member, and put no question to its agent', async () => {
  const { host, west, fed, diff, policy, bound, operator } = await fleetWithCommand({
    pulled: ['west'],
  });
  const spec = { resourceSelectors: [selecting(Deployment)] };
  await expect
    .poll(async () => isConditionTrue(await host.get(KubeFedCluster, own('west')), 'Ready'))
    .toBe(true);
  await policy('p', { ...spec, placement: weights(1, 1) });
  await host.create(Deployment, web(4));
  await expect.poll(() => bound('web-deployment')).toEqual(inSync);
  await makeHealthy(west);
  await expect
    .poll(
      async () =>
        (await host.get(PolicyBinding, inShop('web-deployment'))).status.clusters[1].health,
    )
    .toBe('Current');
  await operator.stop();
  expect((await fed('status', 'deploy/web')).stdout).toMatch(/\nwest +2\/2 +Current +- +Chosen\n/);
  expect((await diff(web(8))).stdout).toMatch(/west: is pulled.*\n.*replicas: 2\n.*replicas: 4\n/);

  const weightPreference = { dynamicWeight: 'AvailableReplicas' };
  const replicaScheduling = { ...weights(1, 1).replicaScheduling, weightPreference };
  const edit = { spec: { ...spec, placement: { replicaScheduling } } };
  const { stdout } = await diff(web(8), manifest(PropagationPolicy, inShop('p'), edit));
  expect(stdout).toContain('the room of west is unknown');
  expect((await host.list(MemberAgent))[0].spec).not.toHaveProperty('roomRequest');
});

test('federate and disable leave what policies place as it is', async () => {
  const { host, fed, policy, configMap, bound } = await fleetWithCommand();
  await policy('p', { resourceSelectors: [selecting(ConfigMap, 'placed')] });
  await Promise.all(['placed', 'other'].map((it) => configMap(it)));
  await expect.poll(() => bound('placed-configmap')).toEqual(inSync);
  const { stdout, stderr } = await fed('federate', 'ns', 'shop', '-c', '-oyaml');
  expect(parseObjects(stdout).map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual([
    'FederatedNamespace shop',
    'FederatedConfigMap other',
  ]);
  expect(stderr).toBe('skipping ConfigMap shop/placed: a policy places it\n');
  expect(await fed('disable', 'namespaces')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('PropagationPolicy shop/p'),
  });
  expect((await host.get(FederatedTypeConfig, own('namespaces'))).spec.propagation).toBe('Enabled');
});
