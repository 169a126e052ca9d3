import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineController, defineOperator, run } from 'kubeloop';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Event, Namespace, Pod, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { manifestsOf } from '../../src/deploy/manifests.js';
import { parseObjects, stringifyYaml } from '../../src/objects/yaml.js';
import { get, recordingLog } from '../runtime-services/helpers.js';
import { balancer, volumes } from '../webhook/fixtures.js';

const pathOf = (file) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
const [main, greeter] = [pathOf('dist/cli/main.js'), pathOf('examples/greeting/greeter.js')];
const image = 'registry.example.com/operator:1';

const exec = (program, args, input = '') =>
  new Promise((resolve) => {
    execFile(program, args, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ).stdin.end(input);
  });
const kubeloop = (...args) => exec(process.execPath, [main, ...args]);

describe('the command', () => {
  test('passes its flags into the manifests', async () => {
    const flags = [
      '--image',
      image,
      '--replicas=3',
      '--shard',
      '--metrics-secure',
      '--no-create-namespace',
    ];
    const { stdout } = await kubeloop('manifests', greeter, ...flags, '--', '--shard-by', 'key');
    const objects = parseObjects(stdout);
    expect(objects[0].kind).toBe('CustomResourceDefinition');
    const args = [
      '--shard',
      '--health-probe-bind-address=:8081',
      '--metrics-bind-address=:8443',
      '--metrics-secure',
      '--shard-by',
      'key',
    ];
    expect(objects.at(-1)).toMatchObject({
      metadata: { namespace: 'greeter-system' },
      spec: { replicas: 3, template: { spec: { containers: [{ image, args }] } } },
    });
  });

  test('prints the rights for members with no image', async () => {
    const { stdout } = await kubeloop('manifests', greeter, '--members', '-n', 'default');
    expect(parseObjects(stdout).map(({ kind }) => kind)).toEqual([
      'ServiceAccount',
      'ClusterRole',
      'ClusterRoleBinding',
    ]);
  });

  test.each([
    [[], /--image/],
    [['--image', image, '--namespace', 'A_B'], /"A_B" must be/],
    [['--image', image, '--replicas', 'two'], /whole number/],
    [['--image', image, '--', '--log-levl=debug'], /log-levl/],
    [['--image', image, 'extra'], /unexpected argument/],
  ])('%j is wrong usage', async (flags, message) => {
    const { code, stdout, stderr } = await kubeloop('manifests', greeter, ...flags);
    expect({ code, stdout, lines: stderr.trimEnd().split('\n') }).toEqual({
      code: 2,
      stdout: '',
      lines: [expect.stringMatching(message)],
    });
  });
});

describe('on a real server', () => {
  let cluster, admin, folder;
  const wired = volumes('wired.example.com');
  const converter = defineOperator({
    name: 'wired',
    controllers: [],
    webhooks: [wired.conversion],
  });
  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), 'kubeloop-deployed-'));
    const rules = [{ level: 'Metadata', userGroups: ['system:serviceaccounts'] }];
    await writeFile(
      join(folder, 'policy'),
      JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }),
    );
    cluster = await startCluster({
      operator: converter,
      apiServerFlags: [
        '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
        `--audit-policy-file=${join(folder, 'policy')}`,
        `--audit-log-path=${join(folder, 'audit')}`,
      ],
    });
    admin = cluster.client;
  });
  afterAll(async () => {
    await cluster?.stop();
    await rm(folder, { recursive: true });
  });

  async function apply(yaml) {
    const args = [
      '--kubeconfig',
      cluster.kubeconfig,
      '--cache-dir',
      folder,
      'apply',
      '--server-side',
      '-f',
      '-',
    ];
    expect(await exec(cluster.kubectl, args, yaml)).toMatchObject({ code: 0, stderr: '' });
  }

  /** What the server's audit log holds for an account, as `code verb resource`. */
  async function requestsOf(namespace, name) {
    const lines = (await readFile(join(folder, 'audit'), 'utf8')).split('\n').slice(0, -1);
    return lines
      .map((line) => JSON.parse(line))
      .filter(
        ({ user, responseStatus }) =>
          responseStatus && user.username === `system:serviceaccount:${namespace}:${name}`,
      )
      .map(
        ({ responseStatus, verb, objectRef }) =>
          `${responseStatus.code} ${verb} ${objectRef?.resource}`,
      );
  }
  const forbidden = (requests) => requests.filter((request) => request.startsWith('403'));

  async function expectRestricted(namespace, name) {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await admin.patch(Namespace, namespace, { metadata: { labels } });
    const { spec } = (await admin.get(Deployment, { namespace, name })).spec.template;
    const create = (spec) =>
      admin.create(Pod, { metadata: { namespace, name }, spec }, { dryRun: true });
    await expect
      .poll(() => create({ ...spec, securityContext: {} }).catch(String))
      .toMatch(/violates PodSecurity/);
    await create(spec);
  }

  test('the example runs as its Deployment would run it, and is never forbidden', async () => {
    const namespace = 'greetings';
    await apply(
      (await kubeloop('manifests', greeter, '--image', image, '--namespace', namespace)).stdout,
    );
    await expectRestricted(namespace, 'greeter');
    const { spec } = (await admin.get(Deployment, { namespace, name: 'greeter' })).spec.template;
    const { kubeconfig } = await cluster.addServiceAccount({
      namespace,
      name: spec.serviceAccountName,
    });
    const args = spec.containers[0].args.map((arg) => arg.replace(/=:\d+$/, '=127.0.0.1:0'));
    const child = spawn(
      process.execPath,
      [main, 'run', greeter, '--kubeconfig', kubeconfig, ...args],
      { stdio: 'ignore' },
    );
    onTestFinished(() => void child.kill('SIGKILL'));

    await expect.poll(() => admin.kind({ group: 'example.com', kind: 'Greeting' })).toBeDefined();
    const Greeting = await admin.kind({ group: 'example.com', kind: 'Greeting' });
    const text = async () => (await admin.get(Greeting, 'a')).status?.text;
    await admin.create(Greeting, {
      metadata: { name: 'a' },
      spec: { name: 'Ada', settings: 'settings' },
    });
    await expect.poll(text).toBe('Hello, Ada');
    await admin.create(ConfigMap, { metadata: { name: 'settings' }, data: { salutation: 'Hi' } });
    await expect.poll(text).toBe('Hi, Ada');
    await admin.delete(ConfigMap, 'a');
    await expect
      .poll(() => admin.get(ConfigMap, 'a'))
      .toMatchObject({ metadata: { ownerReferences: [{ blockOwnerDeletion: true }] } });
    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([0, null]);

    const requests = await requestsOf(namespace, 'greeter');
    expect(requests).toEqual(expect.arrayContaining(['201 create leases', '200 patch greetings']));
    expect(forbidden(requests)).toEqual([]);
  });

  /** Runs under the operator's own account, until the test ends or `stop` is called. */
  async function replicaOf(operator, namespace, options) {
    const { kubeconfig } = await cluster.addServiceAccount({ namespace, name: operator.name });
    const { log, find } = recordingLog();
    const stopping = new AbortController();
    const loopback = { address: '127.0.0.1:0' };
    const running = run(operator, {
      kubeconfig,
      log,
      signal: stopping.signal,
      probes: loopback,
      webhooks: loopback,
      ...options,
    });
    const stop = () => (stopping.abort(), running);
    onTestFinished(stop);
    await expect.poll(() => find('starting caches')).toHaveLength(1);
    return {
      stop,
      find,
      probes: find('starting server')[0].addr,
      webhooks: find('Serving webhook')[0]?.address,
    };
  }

  test('startCluster points the server at the webhooks of its operator', async () => {
    const { kubeconfig, webhooks } = cluster;
    const stopping = new AbortController();
    const running = run(converter, {
      kubeconfig,
      webhooks,
      log: recordingLog().log,
      signal: stopping.signal,
    });
    onTestFinished(() => (stopping.abort(), running));
    await admin.create(wired.V1, { metadata: { name: 'a' }, spec: { size: '1G' } });
    await expect.poll(() => admin.get(wired.V3, 'a')).toMatchObject({ spec: { megabytes: 1000 } });
  });

  test('Roles alone serve a sharded operator with a finalizer, pruning and Events', async () => {
    const [namespace, namespaces] = ['scoped', ['left', 'right']];
    for (const name of namespaces) await admin.create(Namespace, { metadata: { name } });
    const controller = defineController({
      name: 'copy',
      for: { kind: ServiceAccount, namespaces: ['left'] },
      uses: [{ kind: Secret, namespaces }],
      prune: true,
      finalizer: { name: 'example.com/copy', cleanup() {} },
      async reconcile({ metadata }, ctx) {
        for (const namespace of namespaces) {
          await ctx.apply(Secret, { metadata: { namespace, name: metadata.labels.copy } });
        }
        ctx.event('Normal', 'Copied', 'copied');
      },
    });
    const operator = defineOperator({ name: 'scoped', controllers: [controller] });
    await apply(stringifyYaml(manifestsOf(operator, { image, namespace, shard: true })));
    const replica = await replicaOf(operator, namespace, {
      shard: { by: 'key', retryPeriod: 200 },
    });

    const copies = async () =>
      (await admin.list(Secret))
        .filter(({ metadata }) => namespaces.includes(metadata.namespace))
        .map(({ metadata }) => metadata.name);
    const key = { namespace: 'left', name: 'a' };
    for (const copy of ['one', 'two']) {
      await admin.apply(ServiceAccount, { metadata: { ...key, labels: { copy } } });
      await expect.poll(copies).toEqual([copy, copy]);
    }
    await expect
      .poll(() => admin.list(Event, { namespace: 'left' }))
      .toMatchObject([{ reason: 'Copied' }]);
    await admin.delete(ServiceAccount, key);
    await expect.poll(() => admin.get(ServiceAccount, key)).toBeUndefined();
    await replica.stop();
    const requests = await requestsOf(namespace, 'scoped');
    expect(requests).toEqual(expect.arrayContaining(['200 delete secrets', '200 delete leases']));
    expect(forbidden(requests)).toEqual([]);
  });

  test('an operator that must convert to list starts from cold, behind a Service that follows readiness', async () => {
    const { V1, V2, conversion } = volumes('example.com');
    const namespace = 'storage';
    const controller = defineController({
      name: 'volume',
      for: V2,
      async reconcile({ spec }, ctx) {
        await ctx.status({ seen: spec.gigabytes });
      },
    });
    const refusing = defineValidatingWebhook({
      for: Secret,
      validate: () => Promise.reject(new Error('no Secrets')),
    });
    const operator = defineOperator({
      name: 'volumes',
      controllers: [controller],
      webhooks: [conversion, refusing],
    });
    let replica;
    const service = await balancer(async () =>
      replica && (await get(`http://${replica.probes}/readyz`)).status === 200
        ? [replica.webhooks]
        : [],
    );
    // No Pod network exists here, so the Service is made a name for the balancer.
    const manifests = manifestsOf(operator, { image, namespace }).map((object) =>
      object.kind === 'Service'
        ? { ...object, spec: { type: 'ExternalName', externalName: 'localhost' } }
        : object,
    );
    await apply(stringifyYaml(manifests).replaceAll('port: 443', `port: ${service.port}`));
    onTestFinished(() => admin.delete(ValidatingWebhookConfiguration, 'volumes'));
    await expectRestricted(namespace, 'volumes');
    await expect.poll(() => admin.kind(V1)).toBeDefined();
    await admin.create(V1, { metadata: { name: 'a' }, spec: { size: '2G' } });
    await expect(admin.get(V2, 'a')).rejects.toThrow(/conversion webhook/);

    // Another replica leads, so readiness can wait neither for the list nor for the Lease.
    const lease = { namespace, name: 'volumes' };
    await admin.create(Lease, {
      metadata: lease,
      spec: { holderIdentity: 'other', leaseDurationSeconds: 3600 },
    });
    replica = await replicaOf(operator, namespace, { leaderElection: { retryPeriod: 200 } });
    await expect
      .poll(() => replica.find('the caches are synced'), { timeout: 40_000 })
      .toHaveLength(1);
    expect((await admin.get(V1, 'a')).status).toBeUndefined();
    await admin.patch(Lease, lease, { spec: { holderIdentity: '' } });
    await expect.poll(async () => (await admin.get(V1, 'a')).status).toEqual({ seen: 2 });
    await expect(admin.create(Secret, { metadata: { name: 'a' } })).rejects.toThrow(/no Secrets/);

    const requests = await requestsOf(namespace, 'volumes');
    expect(requests).toEqual(
      expect.arrayContaining(['201 patch secrets', '200 watch customresourcedefinitions']),
    );
    expect(forbidden(requests)).toEqual([]);
  });
});
