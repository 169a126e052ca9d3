import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { Event, Namespace } from 'kubeloop/api/core/v1';
import { clusterProfiles } from 'kubeloop/clusters';
import { installCrds, startCluster, startOperator } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { connectionOfProfile, readProviderFile } from '../../src/providers/profile-access.js';
import { folder, root } from '../support/command.js';

const upstream = join(root, '../shared/upstream/cluster-inventory');
const ClusterProfile = defineResource({
  group: 'multicluster.x-k8s.io',
  version: 'v1alpha1',
  kind: 'ClusterProfile',
  plural: 'clusterprofiles',
  scope: 'Namespaced',
  annotations: { 'api-approved.kubernetes.io': 'unapproved, for a test' },
});
const apiVersion = 'client.authentication.k8s.io/v1';
const extension = (name, value) => ({
  name: `clusterprofiles.multicluster.x-k8s.io/exec/${name}`,
  extension: value,
});

let hub;
beforeAll(async () => {
  hub = await startCluster();
});
afterAll(() => hub?.stop());

test.for(['our', "the SIG's"])(
  'a profile becomes a member under %s CRD',
  async (whose, { skip }) => {
    if (whose !== 'our' && !existsSync(upstream)) skip(`${upstream} is not there`);
    const { client } = hub;
    await installCrds(client, [whose === 'our' ? ClusterProfile : upstream]);
    const namespace = whose === 'our' ? 'fleet' : 'inventory';
    await client.create(Namespace, { metadata: { name: namespace } });
    const clusterRules = [
      { apiGroups: [''], resources: ['namespaces'], verbs: ['get', 'list', 'watch'] },
    ];
    const { server, tls, credentials } = (
      await hub.addServiceAccount({ name: namespace, clusterRules })
    ).connection;
    const home = folder({
      'plugin.cjs': `
      require('fs').writeFileSync(__dirname + '/seen', process.env.KUBERNETES_EXEC_INFO);
      console.log(JSON.stringify({ apiVersion: '${apiVersion}', kind: 'ExecCredential', status: { token: '${credentials.token}' } }));`,
    });
    const execConfig = {
      apiVersion,
      command: process.execPath,
      args: [join(home, 'plugin.cjs')],
      env: null,
      provideClusterInfo: true,
    };
    const providerFile = join(home, 'providers.json');
    writeFileSync(providerFile, JSON.stringify({ providers: [{ name: 'token', execConfig }] }));

    let members = [];
    const watcher = defineController({
      name: 'watcher',
      for: Namespace,
      uses: [{ kind: Namespace, clusters: 'members', readOnly: true }],
      async reconcile(_namespace, ctx) {
        members = await ctx.clusters();
        for (const { name } of members.filter(({ state }) => state === 'ready'))
          await ctx.cluster(name).get(Namespace, 'default');
      },
    });
    const clusters = clusterProfiles({ namespace, providerFile });
    const operator = await startOperator(
      defineOperator({ name: 'a', controllers: [watcher], clusters }),
      hub,
      { clock: 'real' },
    );
    onTestFinished(() => operator.stop());

    const key = { namespace, name: 'east' };
    const labels = { region: 'us' };
    await client.create(ClusterProfile, {
      metadata: { ...key, labels },
      spec: { clusterManager: { name: 'm' } },
    });
    await expect.poll(() => members[0]?.reason).toContain('has no status.accessProviders yet');
    const offer = (name) => {
      const extensions = [
        { name: 'client.authentication.k8s.io/exec', extension: { clusterName: 'east' } },
      ];
      const cluster = { server, 'certificate-authority-data': btoa(tls.ca), extensions };
      return client.patch(
        ClusterProfile,
        key,
        { status: { accessProviders: [{ name, cluster }] } },
        { subresource: 'status' },
      );
    };
    await offer('other');
    await expect
      .poll(() => client.list(Event, { namespace }))
      .toMatchObject([
        { reason: 'InvalidAccess', message: expect.stringContaining('offers access by "other"') },
      ]);
    await offer('token');
    await expect.poll(() => members).toEqual([{ name: 'east', labels, state: 'ready' }]);
    await operator.settled();
    expect(JSON.parse(readFileSync(join(home, 'seen'), 'utf8')).spec).toMatchObject({
      interactive: false,
      cluster: { server, config: { clusterName: 'east' } },
    });
    await client.delete(ClusterProfile, key);
    await expect.poll(() => members).toEqual([]);
  },
);

const execConfig = {
  apiVersion,
  command: 'login',
  args: ['own'],
  env: [{ name: 'A', value: 'own' }],
};
const connect = (cluster, policies = {}, status = {}) =>
  connectionOfProfile(
    {
      metadata: { namespace: 'fleet', name: 'east' },
      status: {
        accessProviders: [{ name: 'b', cluster: { server: 'https://east.invalid', ...cluster } }],
        ...status,
      },
    },
    ['a', 'b'].map((name) => ({ name, execConfig, ...policies })),
  );

test.each([
  [{}, ['own'], { A: 'own' }],
  [
    { profileSourcedCLIArgsPolicy: 'Append', profileSourcedEnvVarsPolicy: 'AppendIfNotExists' },
    ['own', 'more'],
    { A: 'own', B: 'theirs' },
  ],
  [{ profileSourcedEnvVarsPolicy: 'Replace' }, ['own'], { A: 'theirs', B: 'theirs' }],
])('a profile adds to the command only by policy: %j', async (policies, args, env) => {
  const extensions = [
    extension('additional-args', ['more']),
    extension('additional-envs', { A: 'theirs', B: 'theirs' }),
  ];
  const { exec } = (await connect({ extensions }, policies)).credentials;
  expect([exec.command, exec.args, exec.env]).toEqual(['login', args, env]);
});

test('a profile can neither name a local file nor turn off TLS checks', async () => {
  await expect(connect({ 'certificate-authority': 'ca.crt' })).rejects.toThrow(
    'names a local file',
  );
  expect((await connect({ 'insecure-skip-tls-verify': true })).tls.skip).toBeUndefined();
  for (const server of ['http://east.invalid', 'east.invalid:6443'])
    await expect(connect({ server })).rejects.toThrow('names a server without TLS');
});

test("a profile's variables choose no code, and replace the operator's only by policy", async () => {
  const withEnv = (variables, profileSourcedEnvVarsPolicy) =>
    connect(
      { extensions: [extension('additional-envs', variables)] },
      { profileSourcedEnvVarsPolicy },
    );
  for (const name of ['PATH', 'LD_PRELOAD', 'NODE_OPTIONS', 'PYTHONPATH', 'BASH_ENV'])
    await expect(withEnv({ [name]: 'x' }, 'Replace')).rejects.toThrow(`sets ${name}`);
  vi.stubEnv('CLOUD_ROLE', 'own');
  onTestFinished(() => void vi.unstubAllEnvs());
  const roleUnder = async (policy) =>
    (await withEnv({ CLOUD_ROLE: 'theirs' }, policy)).credentials.exec.env.CLOUD_ROLE;
  expect(await roleUnder('AppendIfNotExists')).toBeUndefined();
  expect(await roleUnder('Replace')).toBe('theirs');
});

test("the file's order chooses, and the deprecated field yields to the newer", async () => {
  const old = (name) => ({
    credentialProviders: [{ name, cluster: { server: 'https://old.invalid' } }],
  });
  expect((await connect({}, {}, old('b'))).server).toBe('https://east.invalid');
  expect((await connect({}, {}, old('a'))).server).toBe('https://old.invalid');
});

test.each([
  ['\uFEFF{"providers": []}\r\n', 'a list of providers'],
  ['providers: [{name: a}]', 'providers[0] needs a name and an execConfig'],
  [
    'providers: [{name: a, execConfig: {}, profileSourcedEnvVarsPolicy: Append}]',
    'must be one of Ignore, AppendIfNotExists, Replace',
  ],
])('a provider file is refused with its cause (%#)', async (text, message) => {
  await expect(readProviderFile(join(folder({ a: text }), 'a'))).rejects.toThrow(message);
});
