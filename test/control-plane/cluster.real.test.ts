import { execFile, execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { SelfSubjectReview } from 'kubeloop/api/authentication/v1';
import { ConfigMap, Namespace, Pod, Secret } from 'kubeloop/api/core/v1';
import { installCrds, startCluster, type ClusterAccess, type RealCluster } from 'kubeloop/testing';
import { stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { crdsOf } from '../../src/deploy/crds.js';
import { defineResource } from '../../src/objects/resource.js';
import { processesNaming } from '../support/command.js';

const kindNamed = (kind: string, plural = `${kind.toLowerCase()}s`) =>
  defineResource({ group: 'example.com', version: 'v1', kind, plural, scope: 'Namespaced' });
const crdNamed = (kind: string, plural?: string) => crdsOf([kindNamed(kind, plural)])[0]!;
const Widget = kindNamed('Widget');

const folder = mkdtempSync(join(tmpdir(), 'kubeloop-crds-'));
const save = (name: string, content: string | Buffer): string => {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
};

let cluster: RealCluster;
const kubectl = async ({ kubeconfig }: ClusterAccess, ...args: string[]) => {
  const flags = ['--kubeconfig', kubeconfig, '--cache-dir', join(folder, '.cache')];
  return (await promisify(execFile)(cluster.kubectl, [...flags, ...args])).stdout;
};

beforeAll(async () => {
  const other = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'ignored' } };
  const windows = `\ufeff${stringifyYaml([other, crdNamed('Bolt')]).replaceAll('\n', '\r\n')}`;
  save('bolt.yaml', Buffer.from(windows, 'utf16le'));
  save('nut.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [crdNamed('Nut')] }));
  save('kustomization.yaml', 'resources: [bolt.yaml]');
  save('README.md', 'Not YAML: at: all');
  cluster = await startCluster({
    crds: [Widget, crdNamed('Gadget'), folder],
    controllers: ['garbage-collector-controller', 'namespace-controller'],
    apiServerFlags: [
      '--feature-gates=CrossNamespaceVolumeDataSource=true',
      '--disable-admission-plugins',
      'Priority',
    ],
  });
});

afterAll(async () => {
  await cluster?.stop();
  rmSync(folder, { recursive: true });
});

describe('CRDs', () => {
  test('from descriptors, objects and folders are served to kubectl at once', async () => {
    expect(await kubectl(cluster, 'api-resources', '--api-group=example.com', '-o=name')).toBe(
      'bolts.example.com\ngadgets.example.com\nnuts.example.com\nwidgets.example.com\n',
    );
    expect(await cluster.client.get(Namespace, 'ignored')).toBeUndefined();
  });

  test('look old enough that the server does not delay creates', async () => {
    const crd = await cluster.client.get(CustomResourceDefinition, 'widgets.example.com');
    const { lastTransitionTime } = crd!.status!.conditions!.find(
      ({ type }) => type === 'Established',
    )!;
    expect(
      Date.parse(crd!.metadata.creationTimestamp) - Date.parse(lastTransitionTime!),
    ).toBeGreaterThan(0);
  });

  test('can be installed later, and again', async () => {
    const Late = kindNamed('Late');
    await installCrds(cluster.client, [Late, Widget]);
    expect(await cluster.client.list(Late)).toEqual([]);
  });

  test('whose names are taken fail with the reason', async () => {
    await expect(installCrds(cluster.client, [crdNamed('Widget', 'others')])).rejects.toThrow(
      /others\.example\.com cannot be served: .*already in use/,
    );
  });

  test.each([
    [() => join(folder, 'missing'), /cannot read CRDs from .*missing: ENOENT/],
    [() => save('.empty.yaml', '# nothing'), /empty\.yaml holds no CustomResourceDefinition/],
    [() => save('.bad.yaml', 'a: 1\nb: "'), /bad\.yaml, line 2: not valid YAML/],
    [() => ({ kind: 'Pod' }), /crds\[0\] is not a descriptor/],
  ])('from a bad source are refused: %#', async (source, message) => {
    await expect(startCluster({ crds: [source()] })).rejects.toThrow(message);
  });
});

describe('users', () => {
  const listing = (resource: string) => [
    { apiGroups: [''], resources: [resource], verbs: ['list'] },
  ];
  const identity = async ({ client }: ClusterAccess) =>
    (await client.create(SelfSubjectReview, { metadata: {} })).status?.userInfo;

  test('have their name and groups, and no rights unasked', async () => {
    const user = await cluster.addUser({ name: 'ann@example.com', groups: ['a', 'b:c'] });
    expect(await identity(user)).toMatchObject({
      username: 'ann@example.com',
      groups: ['a', 'b:c', 'system:authenticated'],
    });
    await expect(user.client.list(ConfigMap)).rejects.toMatchObject({ code: 403 });
  });

  test('have their rules at once', async () => {
    for (let index = 0; index < 10; index++) {
      const { client } = await cluster.addUser({
        name: `user-${index}`,
        rules: listing('secrets'),
      });
      expect(await client.list(Secret)).toEqual([]);
    }
  });

  test.each([
    ['addUser', 'bot'],
    ['addServiceAccount', 'system:serviceaccount:team:bot'],
  ] as const)('%s confines rules to a namespace, but not cluster rules', async (add, username) => {
    const user = await cluster[add]({
      name: 'bot',
      namespace: 'team',
      rules: listing('secrets'),
      clusterRules: listing('namespaces'),
    });
    expect(await user.client.list(Secret, { namespace: 'team' })).toEqual([]);
    await expect(user.client.list(Secret)).rejects.toMatchObject({ code: 403 });
    expect(await user.client.list(Namespace)).not.toEqual([]);
    expect(await identity(user)).toMatchObject({ username });
    expect(await kubectl(user, 'get', 'secrets', '-o=name')).toBe('');
  });
});

test('given flags add to the defaults', async () => {
  const metrics = await cluster.client.request<string>('/metrics');
  expect(metrics).toMatch(/feature_enabled\{name="CrossNamespaceVolumeDataSource".*\} 1/);
  // Each of the two disabled admission plugins would refuse this Pod.
  const spec = { priorityClassName: 'missing', containers: [{ name: 'a', image: 'a' }] };
  const pod = await cluster.client.create(Pod, { metadata: { name: 'a' }, spec });
  expect(pod.status?.phase).toBe('Pending');
});

describe('etcd', () => {
  const folder = () => dirname(cluster.kubeconfig);
  const read = (name: string) => readFileSync(join(folder(), name), 'utf8');

  /** The kernel chooses the peer port, so only it knows the number. */
  function ports() {
    const pid = Number.parseInt(processesNaming(`--data-dir=${folder()}`)[0]!);
    const sockets = execFileSync('ls', ['-l', `/proc/${pid}/fd`], { encoding: 'utf8' });
    const listening = '0A';
    return readFileSync(`/proc/${pid}/net/tcp`, 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/))
      .filter((row) => row[3] === listening && sockets.includes(`socket:[${row[9]}]`))
      .map((row) => Number.parseInt(row[1]!.split(':')[1]!, 16));
  }

  /** The status of an answer, or `refused`. */
  const ask = (client, port: number, identity = {}) =>
    new Promise((resolve) => {
      const options = { host: '127.0.0.1', port, path: '/version', agent: false };
      client
        .get({ ...options, ca: read('etcd-ca.crt'), ...identity }, (reply) =>
          resolve(reply.resume().statusCode),
        )
        .on('error', () => resolve('refused'));
    });

  test('is the store of this cluster', async () => {
    const key = btoa('/registry/namespaces/default');
    expect(await cluster.postToEtcd('/v3/kv/range', { key })).toMatchObject({ count: '1' });
  });

  test('answers on neither port without its own certificate', async ({ skip }) => {
    skip(process.platform !== 'linux', 'the ports are read from /proc');
    const { certificate, key } = (await cluster.addUser({ name: 'visitor' })).connection
      .credentials;
    expect(certificate).toContain('BEGIN CERTIFICATE');
    expect(ports()).toHaveLength(2);
    for (const port of ports()) {
      expect(await ask(https, port, { cert: read('etcd.crt'), key: read('etcd.key') })).toBe(200);
      expect(await ask(https, port)).toBe('refused');
      expect(await ask(https, port, { cert: certificate, key })).toBe('refused');
      expect(await ask(http, port)).toBeOneOf(['refused', 400]);
    }
    expect(statSync(folder()).mode & 0o077).toBe(0);
  });
});

test('the controller manager collects garbage and deletes namespaces', async () => {
  const { client } = cluster;
  const namespace = await client.create(Namespace, { metadata: { name: 'doomed' } });
  await client.delete(Namespace, namespace);
  const owner = await client.create(Widget, { metadata: { name: 'owner' } });
  const { name, uid } = owner.metadata;
  const ownerReferences = [{ apiVersion: owner.apiVersion, kind: owner.kind, name, uid }];
  const child = await client.create(ConfigMap, { metadata: { name: 'child', ownerReferences } });
  await client.delete(Widget, owner);
  await expect.poll(() => client.get(ConfigMap, child)).toBeUndefined();
  await expect.poll(() => client.get(Namespace, namespace), { timeout: 40_000 }).toBeUndefined();
});
