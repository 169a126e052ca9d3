// From the pages of the bundled controllers.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineOperator, type Client, type GroupKind } from 'kubeloop';
import {
  ConfigMap,
  Event,
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Secret,
} from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { LogicalCluster, WorkspaceType } from 'kubeloop/clusters';
import federation, {
  ClusterPropagatedVersion,
  defaultTypeConfigs,
  federatedKind,
  FederatedServiceStatus,
  FederatedTypeConfig,
  federationOperator,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import {
  dataSourceValidatorOperator,
  definePopulator,
  definePopulatorRegistration,
  HttpSource,
  PodSource,
  populatorOperator,
  S3Source,
  VolumePopulator,
} from 'kubeloop/populator';
import resourceGroups, { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import {
  installCrds,
  startFakeKcp,
  storageStandIns,
  type StandInContainer,
} from 'kubeloop/testing';
import workspaceInit, {
  InitTarget,
  InitTemplate,
  NamespaceInitTarget,
  namespaceInitOperator,
  workspaceInitOperator,
} from 'kubeloop/workspace-init';
import { expect, onTestFinished, test } from 'vitest';
import { ada, Greeting } from './greeter.js';
import { fakeCluster, folder, freePort, namesOf, runInBackground, start } from './support.js';

const reasonsIn = async (client: Client) => (await client.list(Event)).map(({ reason }) => reason);

test('the kinds and the operators keep their names', () => {
  const kinds = [
    KubeFedCluster,
    KubeFedConfig,
    FederatedTypeConfig,
    PropagatedVersion,
    ClusterPropagatedVersion,
    FederatedServiceStatus,
    ReplicaSchedulingPreference,
    federatedKind(ConfigMap),
    federatedKind(Greeting, {
      group: 'fed.example',
      version: 'v2',
      shortNames: ['fg'],
      hasReplicas: true,
    }),
    HttpSource,
    S3Source,
    PodSource,
    VolumePopulator,
    ResourceGroup,
    InitTemplate,
    InitTarget,
    NamespaceInitTarget,
  ];
  expect(kinds.map((it) => `${it.apiVersion} ${it.kind} ${it.plural} ${it.scope}`)).toEqual([
    'core.kubefed.io/v1beta1 KubeFedCluster kubefedclusters Namespaced',
    'core.kubefed.io/v1beta1 KubeFedConfig kubefedconfigs Namespaced',
    'core.kubefed.io/v1beta1 FederatedTypeConfig federatedtypeconfigs Namespaced',
    'core.kubefed.io/v1alpha1 PropagatedVersion propagatedversions Namespaced',
    'core.kubefed.io/v1alpha1 ClusterPropagatedVersion clusterpropagatedversions Cluster',
    'core.kubefed.io/v1alpha1 FederatedServiceStatus federatedservicestatuses Namespaced',
    'scheduling.kubefed.io/v1alpha1 ReplicaSchedulingPreference replicaschedulingpreferences Namespaced',
    'types.kubefed.io/v1beta1 FederatedConfigMap federatedconfigmaps Namespaced',
    'fed.example/v2 FederatedGreeting federatedgreetings Namespaced',
    'kubeloop.dev/v1alpha1 HttpSource httpsources Namespaced',
    'kubeloop.dev/v1alpha1 S3Source s3sources Namespaced',
    'kubeloop.dev/v1alpha1 PodSource podsources Namespaced',
    'populator.storage.k8s.io/v1beta1 VolumePopulator volumepopulators Cluster',
    'kpt.dev/v1alpha1 ResourceGroup resourcegroups Namespaced',
    'initialization.kcp.io/v1alpha1 InitTemplate inittemplates Cluster',
    'initialization.kcp.io/v1alpha1 InitTarget inittargets Cluster',
    'kubeloop.dev/v1alpha1 NamespaceInitTarget namespaceinittargets Cluster',
  ]);
  expect([federation.name, resourceGroups.name, workspaceInit.name]).toEqual([
    'federation',
    'resource-group',
    'workspace-init',
  ]);
});

test('federation places, overrides, retains and orphans', async () => {
  const namespace = 'fleet';
  const [hub, east, west] = await Promise.all([fakeCluster(), fakeCluster(), fakeCluster()]);
  const { client } = hub;
  for (const name of [namespace, 'shop']) await client.create(Namespace, { metadata: { name } });
  const config = { scope: 'Cluster', syncController: { adoptResources: 'Enabled' } };
  const { operator } = await start(
    federationOperator({ namespace, config, defaultScope: 'Cluster' }),
    { on: hub, clock: 'real' },
  );
  for (const type of defaultTypeConfigs(namespace)) {
    if (!['namespaces', 'configmaps'].includes(type.metadata.name!)) continue;
    const annotations = { 'kubeloop.dev/retain-fields': '/data/local' };
    await client.create(FederatedTypeConfig, {
      metadata: { ...type.metadata, annotations },
      spec: type.spec,
    });
  }
  for (const [name, { connection }] of Object.entries({ east, west })) {
    await client.create(Secret, { metadata: { namespace, name }, stringData: { token: 'unused' } });
    await client.create(KubeFedCluster, {
      metadata: { namespace, name, labels: { side: name } },
      spec: { apiEndpoint: connection.server, secretRef: { name } },
    });
  }
  await client.patch(Namespace, 'shop', { metadata: { labels: { team: 'web' } } });
  await client.create(federatedKind(Namespace), {
    metadata: {
      namespace: 'shop',
      name: 'shop',
      annotations: { 'kubeloop.dev/follow-host-namespace': 'true' },
    },
    spec: { placement: { clusterSelector: {} } },
  });
  const Federated = federatedKind(ConfigMap);
  const key = { namespace: 'shop', name: 'settings' };
  await client.create(Federated, {
    metadata: { ...key, annotations: { 'kubefed.io/orphan': 'true' } },
    spec: {
      template: { data: { currency: 'USD' } },
      placement: { clusters: [{ name: 'east' }, { name: 'west' }] },
      overrides: [
        { clusterName: 'west', clusterOverrides: [{ path: '/data/currency', value: 'EUR' }] },
      ],
    },
  });
  const data = () =>
    Promise.all([east, west].map(async (it) => (await it.client.get(ConfigMap, key))?.data));
  await expect.poll(data).toEqual([{ currency: 'USD' }, { currency: 'EUR' }]);
  await expect
    .poll(async () => (await client.get(Federated, key))?.status)
    .toMatchObject({
      conditions: expect.arrayContaining([
        expect.objectContaining({ type: 'Propagation', status: 'True' }),
      ]),
      clusters: [{ name: 'east' }, { name: 'west' }],
    });
  expect((await east.client.get(Namespace, 'shop'))?.metadata.labels).toMatchObject({
    team: 'web',
    'kubefed.io/managed': 'true',
  });

  await east.client.patch(ConfigMap, key, { data: { currency: 'drift', local: 'mine' } });
  const placement = { clusters: null, clusterSelector: { matchLabels: { side: 'east' } } };
  await client.patch(Federated, key, { spec: { placement } });
  const kept = [{ currency: 'USD', local: 'mine' }, undefined];
  await expect.poll(data).toEqual(kept);
  await client.delete(Federated, key);
  await operator.settled();
  expect([await client.get(Federated, key), await data()]).toEqual([undefined, kept]);
});

const settings = (data: string, more = '') => ({
  metadata: { name: 'settings' },
  spec: {
    template: `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings${more}}, data: ${data} }`,
  },
});
const sources = [{ template: { name: 'settings' } }];

test('namespace-init fills a new namespace, and labels it', async () => {
  const { client, operator } = await start(namespaceInitOperator());
  await client.create(
    InitTemplate,
    settings(
      '{name: {{ .Namespace }}, tier: {{ .Labels.tier }}, owner: {{ .Annotations.owner }} }',
    ),
  );
  const namespaceSelector = { matchLabels: { tier: 'free' } };
  await client.create(NamespaceInitTarget, {
    metadata: { name: 'platform' },
    spec: { namespaceSelector, sources, backfill: false },
  });
  await client.create(Namespace, {
    metadata: { name: 'acme', labels: { tier: 'free' }, annotations: { owner: 'ada' } },
  });
  await operator.settled();
  expect(await client.list(ConfigMap, { namespace: 'acme' })).toMatchObject([
    { data: { name: 'acme', tier: 'free', owner: 'ada' } },
  ]);
  expect(
    namesOf(await client.list(Namespace, { labels: 'kubeloop.dev/initialized=true' })),
  ).toEqual(['acme']);
  expect((await client.get(NamespaceInitTarget, 'platform'))?.status).toMatchObject({
    pending: 0,
    failed: 0,
    finished: 1,
    conditions: expect.arrayContaining([
      expect.objectContaining({ type: 'Ready', status: 'True' }),
    ]),
  });
  expect(await reasonsIn(client)).toContain('Initialized');
});

test('workspace-init serves the targets that it selects', async () => {
  const kcp = await startFakeKcp({ crds: [InitTarget, InitTemplate] });
  onTestFinished(() => kcp.stop());
  const { client } = kcp;
  await client.create(WorkspaceType, { metadata: { name: 'tenant' }, spec: { initializer: true } });
  await client.create(
    InitTemplate,
    settings('{name: "{{ .ClusterName }}", path: "{{ .ClusterPath }}"}', ', namespace: default'),
  );
  const workspaceTypeRef = { path: 'root', name: 'tenant' };
  await client.create(InitTarget, {
    metadata: { name: 'ours', labels: { ours: '' } },
    spec: { workspaceTypeRef, sources },
  });
  await client.create(InitTarget, {
    metadata: { name: 'theirs' },
    spec: { workspaceTypeRef, sources: [{ template: { name: 'missing' } }] },
  });
  await start(workspaceInitOperator({ targetSelector: 'ours' }), { on: kcp, clock: 'real' });
  const acme = await kcp.createWorkspace('root:acme', { type: workspaceTypeRef });
  await expect
    .poll(async () => (await acme.client.get(LogicalCluster, 'cluster'))?.status?.phase)
    .toBe('Ready');
  expect(await acme.client.list(ConfigMap)).toMatchObject([
    { data: { name: acme.name, path: 'root:acme' } },
  ]);
});

test('a ResourceGroup has the status of its members', async () => {
  const { client, operator } = await start(
    resourceGroupOperator({
      readyCondition: true,
      waitForJobs: true,
      rules: [{ group: '', kind: 'Secret', compute: () => ({ status: 'Failed' }) }],
    }),
  );
  await client.create(ConfigMap, { metadata: { name: 'a' } });
  await client.create(Secret, { metadata: { name: 'b' } });
  const member = (kind: string, name: string) => ({ group: '', kind, namespace: 'default', name });
  const resources = [member('ConfigMap', 'a'), member('Secret', 'b'), member('ConfigMap', 'c')];
  await client.create(ResourceGroup, {
    metadata: { name: 'shop' },
    spec: { resources, subgroups: [{ namespace: 'default', name: 'data' }] },
  });
  await operator.settled();
  expect((await client.get(ResourceGroup, 'shop'))?.status).toMatchObject({
    observedGeneration: 1,
    resourceStatuses: [
      { name: 'a', status: 'Current' },
      { name: 'b', status: 'Failed' },
      { name: 'c', status: 'NotFound' },
    ],
    subgroupStatuses: [{ name: 'data', status: 'NotFound' }],
    conditions: [
      { type: 'Reconciling', status: 'False', reason: 'FinishReconciling' },
      { type: 'Stalled', status: 'True', reason: 'ComponentFailed' },
      { type: 'Ready', status: 'False', reason: 'MembersFailed' },
    ],
  });
});

function claimFrom(client: Client, { group, kind }: GroupKind, name: string) {
  return client.create(PersistentVolumeClaim, {
    metadata: { name: kind.toLowerCase() },
    spec: {
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Mi' } },
      storageClassName: 'test',
      dataSourceRef: { apiGroup: group, kind, name },
    },
  });
}

async function startStorage(image: (container: StandInContainer) => unknown) {
  const cluster = await fakeCluster({ operator: dataSourceValidatorOperator() });
  const { client } = cluster;
  const storage = storageStandIns({ folder: folder(), images: { filler: image }, binder: true });
  await client.create(StorageClass, {
    metadata: { name: 'test' },
    provisioner: storage.provisioner,
  });
  async function bound(claim: PersistentVolumeClaim) {
    const read = () => client.get(PersistentVolumeClaim, claim);
    await expect.poll(read).toMatchObject({
      metadata: { finalizers: ['kubernetes.io/pvc-protection'] },
      status: { phase: 'Bound' },
    });
    return (await read())!;
  }
  const options = { on: cluster, standIns: [storage.operator], clock: 'real' } as const;
  return { client, storage, bound, options };
}

test("a user's populator fills a volume with a Pod, and is registered with the validator", async () => {
  const { client, storage, bound, options } = await startStorage(({ args, mounts }) =>
    writeFileSync(join(mounts.get('/data')!, 'hello.txt'), args.at(-1)!),
  );
  const cleaned = new Set<string>();
  const hello = definePopulator({
    source: Greeting,
    name: 'hello',
    prefix: 'hello.example',
    mountPath: '/data',
    devicePath: '/dev/data',
    uses: [ConfigMap],
    crossNamespace: false,
    retry: { first: 10, max: 100 },
    keepFailedPods: false,
    prime: (draft) => ({ ...draft, metadata: { ...draft.metadata, labels: { by: 'prime' } } }),
    pod: ({ source, claim, prime, storageClass, block, path }) => ({
      image: 'filler',
      args: [
        [
          source.spec.name,
          claim.metadata.name,
          prime.metadata.labels?.by,
          storageClass?.metadata.name,
          block,
          path.length,
        ].join(),
      ],
      pod: { spec: { tolerations: [{ operator: 'Exists' }] } },
    }),
    cleanup: ({ claim }) => cleaned.add(claim.metadata.name),
  });
  const controllers = [hello, definePopulatorRegistration(Greeting)];
  const populator = await start(
    defineOperator({ name: 'hello', controllers, resources: [Greeting] }),
    options,
  );
  await client.create(Greeting, ada);
  const claim = await bound(await claimFrom(client, Greeting, 'ada'));
  expect(readFileSync(join(storage.pathOf(claim), 'hello.txt'), 'utf8')).toBe(
    'Ada,greeting,prime,test,false,5',
  );
  const volume = await client.get(PersistentVolume, claim.spec!.volumeName!);
  expect(volume?.metadata.annotations).toHaveProperty(['hello.example/populated-from']);
  const sent = JSON.stringify(populator.operator.writes);
  for (const name of [
    `prime-${claim.metadata.uid}`,
    `populate-${claim.metadata.uid}`,
    'hello.example/populate-target-protection',
    'hello.example/source-revision',
    'hello.example/prime-uid',
    'kubeloop.dev/populator-pod',
    'kubeloop.dev/populated-at',
  ]) {
    expect(sent).toContain(`"${name}"`);
  }
  expect([...cleaned]).toEqual(['greeting']);
  await expect
    .poll(() => reasonsIn(client))
    .toEqual(expect.arrayContaining(['PopulatorCreated', 'PopulatorFinished']));
  expect(await client.list(VolumePopulator)).toMatchObject([
    { sourceKind: { group: 'example.com', kind: 'Greeting' } },
  ]);

  await claimFrom(client, { group: 'example.com', kind: 'Unheard' }, 'a');
  const { operator } = await start(dataSourceValidatorOperator({ concurrency: 2 }), {
    on: options.on,
  });
  await operator.settled();
  const warnings = await client.list(Event, { fields: { reason: 'UnrecognizedDataSourceKind' } });
  expect(warnings.map(({ involvedObject }) => involvedObject.name)).toEqual(['unheard']);
});

test("a user's populator fills a volume through a provider", async () => {
  const { client, bound, options } = await startStorage(() => {});
  const volumes: string[] = [];
  const copier = definePopulator({
    source: Greeting,
    namespace: 'kube-public',
    provider: {
      populate: ({ volume, prime }) =>
        volumes.push(`${prime.metadata.namespace} ${volume.metadata.name}`),
      isComplete: () => volumes.length > 2,
      pollInterval: 10,
    },
  });
  await start(
    defineOperator({ name: 'copier', controllers: [copier], resources: [Greeting] }),
    options,
  );
  await client.create(Greeting, ada);
  const { spec } = await bound(await claimFrom(client, Greeting, 'ada'));
  expect(volumes.slice(0, 3)).toEqual(Array(3).fill(`kube-public ${spec?.volumeName}`));
});

test('the bundled populator runs a Pod for each of its sources', async () => {
  const runs: string[] = [];
  const { client, bound, options } = await startStorage((it) =>
    runs.push(JSON.stringify([it.command, it.args, it.env])),
  );
  await start(
    populatorOperator({
      image: 'filler',
      keepFailedPods: true,
      retry: { first: 10, max: 100 },
      proxySecret: undefined,
    }),
    options,
  );
  const metadata = { name: 'a' };
  const download = {
    sha256: 'ab'.repeat(32),
    format: 'file',
    fileName: 'site.txt',
    runAsUser: 1000,
  } as const;
  await client.create(HttpSource, {
    metadata,
    spec: { url: 'https://example.com/site', ...download },
  });
  await client.create(S3Source, {
    metadata,
    spec: { bucket: 'backups', prefix: 'monday/', endpoint: 'https://s3.example', region: 'eu-1' },
  });
  await client.create(PodSource, {
    metadata,
    spec: {
      image: 'filler',
      command: ['fill'],
      args: ['fast'],
      env: [{ name: 'MODE', value: 'all' }],
    },
  });
  for (const kind of [HttpSource, S3Source, PodSource])
    await bound(await claimFrom(client, kind, 'a'));
  const wanted = [
    ['https://example.com/site', download.sha256, 'site.txt'],
    ['backups', 'monday/', 'https://s3.example', 'eu-1'],
    ['fill', 'fast', 'MODE'],
  ];
  expect(wanted.map((words, at) => words.filter((word) => runs[at]?.includes(word)))).toEqual(
    wanted,
  );
});

test('their metrics keep their names', async () => {
  const { client, bound, options } = await startStorage(() => {});
  const { connection } = options.on;
  const fleet = { ...federationOperator({ namespace: 'default' }), webhooks: [] };
  await installCrds(client, [
    HttpSource,
    S3Source,
    PodSource,
    ResourceGroup,
    KubeFedConfig,
    KubeFedCluster,
    FederatedTypeConfig,
    ...fleet.resources!,
  ]);
  await start(options.standIns[0], { on: options.on, clock: 'real' });
  await client.create(PodSource, { metadata: { name: 'a' }, spec: { image: 'filler' } });
  const resources = [{ group: '', kind: 'Secret', namespace: 'default', name: 'east' }];
  await client.create(ResourceGroup, { metadata: { name: 'shop' }, spec: { resources } });
  await client.create(Secret, { metadata: { name: 'east' }, stringData: { token: 'unused' } });
  await client.create(KubeFedCluster, {
    metadata: { name: 'east' },
    spec: { apiEndpoint: connection.server, secretRef: { name: 'east' } },
  });
  const urls: string[] = [];
  for (const operator of [
    resourceGroups,
    fleet,
    populatorOperator({ image: 'filler' }),
    dataSourceValidatorOperator(),
  ]) {
    const address = `127.0.0.1:${await freePort()}`;
    runInBackground(operator, { connection, metrics: { address } });
    urls.push(`http://${address}/metrics`);
  }
  await bound(await claimFrom(client, PodSource, 'a'));

  const names = `resource_group_total resource_count ready_resource_count resource_ns_count
    cluster_scoped_resource_count crd_count kcc_resource_count pipeline_error_observed
    rg_reconcile_duration_seconds kubefedcluster_total joined_cluster_total
    cluster_health_status_duration_seconds cluster_client_connection_duration_seconds
    volume_populator_operations_in_flight volume_populator_operation_seconds
    volume_data_source_validator_operation_count`.split(/\s+/);
  async function missing() {
    const texts = await Promise.all(urls.map(async (url) => (await fetch(url)).text()));
    return names.filter((name) => !texts.join().includes(`# TYPE ${name} `));
  }
  await expect.poll(missing, { interval: 100 }).toEqual([]);
});
