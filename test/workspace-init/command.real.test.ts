import { existsSync, readFileSync } from 'node:fs';
import { ConfigMap, Namespace, ResourceQuota, Service } from 'kubeloop/api/core/v1';
import { RoleBinding } from 'kubeloop/api/rbac/v1';
import { startCluster } from 'kubeloop/testing';
import { namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { parseObjects, stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { boundRoles } from '../support/bound-roles.js';
import { folder, kubeloop } from '../support/command.js';
import {
  awaited,
  configMap,
  documents,
  eventsOn,
  namespace,
  putTemplate,
  setReady,
  sources,
  widget,
  widgetCrd,
} from './support.js';

const render = (files, ...args) =>
  kubeloop(['render', ...Object.keys(files), ...args], { cwd: folder(files) }).exited;

const text = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Namespace }}
data:
  owner: {{ get .Annotations "owner" | quote }}
---
{apiVersion: v1, kind: Namespace, metadata: {name: "{{ .Labels.tier }}"}}
`;
const initTemplate = (template) => ({
  apiVersion: 'initialization.kcp.io/v1alpha1',
  kind: 'InitTemplate',
  metadata: { name: 't' },
  spec: { template },
});

describe('kubeloop render', () => {
  test.each([
    ['the text of a template', text],
    ['text with a byte order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ['an InitTemplate among other objects', stringifyYaml([namespace('x'), initTemplate(text)])],
  ])('prints the objects of %s in order', async (_, file) => {
    const { stdout, code } = await render(
      { 't.yaml': file },
      '-n',
      'acme',
      '--label',
      'tier=gold',
      '--annotation',
      'owner=a=b\n---',
    );
    expect(parseObjects(stdout)).toEqual([
      namespace('gold'),
      configMap('acme', { owner: 'a=b\n---' }, { namespace: 'acme' }),
    ]);
    expect(code).toBe(0);
  });

  test('takes a workspace, or any values', async () => {
    const file = documents(namespace('{{ .ClusterName }}-{{ .ClusterPath | len }}'));
    const values = `${folder({ 'v.yaml': 'ClusterName: abc\nClusterPath: root:a' })}/v.yaml`;
    for (const args of [
      ['--cluster-name=abc', '--cluster-path=root:a'],
      ['--values', values],
    ]) {
      expect(parseObjects((await render({ t: file }, ...args)).stdout)).toEqual([
        namespace('abc-6'),
      ]);
    }
  });

  test.each([
    [1, '\n{{ .ClusterName }}', ['-n', 'a'], 't, line 2: there is no field .ClusterName'],
    [1, '- {{ .Namespace }}', ['-n', 'a'], 'the output of t, line 1: the document is a list'],
    [1, documents(configMap('m')), ['--cluster-path=root:a'], 'ConfigMap m has no namespace'],
    [
      1,
      stringifyYaml([{ ...initTemplate(text), kind: 'Inittemplate' }]),
      ['-n', 'a'],
      'has no kind "Inittemplate"',
    ],
    [2, '', [], 'give the context in one way'],
    [2, '', ['--namespace='], 'give the context in one way'],
    [1, '', ['/dev/zero', '-n', 'a'], 'is larger than 32 MiB'],
  ])('exits with %i for %j', async (code, t, args, message) => {
    expect(await render({ t }, ...args)).toEqual({
      code,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });

  test.each([
    ['', 'the templates give no objects'],
    [documents({ ...configMap('m'), kind: 'Configmap' }), 'no such kind is known in v1'],
  ])('warns of %j', async (t, message) => {
    const { code, stderr } = await render({ t }, '-n', 'a');
    expect([code, stderr]).toEqual([0, expect.stringContaining(message)]);
  });
});

test.each([
  [[], '--config-workspace must name'],
  [['--config-workspace=root', '--shard'], 'cannot take --shard'],
  [['--config-workspace=root', '--init-target-selector=a in'], '--init-target-selector: '],
])('kubeloop run workspace-init %j is wrong usage', async (args, message) => {
  const { code, stderr } = await kubeloop(['run', 'workspace-init', ...args]).exited;
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

const upstream = new URL('../../../shared/upstream/workspace-init/', import.meta.url);

test("the CRDs are init-agent's, apart from a target's status", async ({ skip }) => {
  skip(!existsSync(upstream), "init-agent's CRDs are not in ../shared/upstream");
  const essence = ({ spec }) => {
    const dropped = ['description', 'listKind', 'singular', 'status', 'subresources'];
    return JSON.parse(
      JSON.stringify(spec, (key, value) =>
        dropped.includes(key) ? undefined : key === 'required' ? value.toSorted() : value,
      ),
    );
  };
  const ours = parseObjects((await kubeloop(['crds', 'workspace-init']).exited).stdout);
  const theirs = ['inittargets', 'inittemplates'].flatMap((plural) =>
    parseObjects(readFileSync(new URL(`initialization.kcp.io_${plural}.yaml`, upstream))),
  );
  expect(ours.map(essence)).toEqual(theirs.map(essence));
});

describe('on a real server', () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster({ operator: namespaceInitOperator() });
  });
  afterAll(() => cluster?.stop());

  test('namespace-init works under its own RBAC, and past quotas that refuse a repeat', async () => {
    const { client } = cluster;
    const printed = await kubeloop(['manifests', 'namespace-init', '--image=x']).exited;
    const manifests = parseObjects(printed.stdout);
    expect(manifests.map(({ metadata }) => metadata.name)).toContain(
      'inittemplates.initialization.kcp.io',
    );
    const rules = boundRoles(manifests).flatMap(({ rules = [] }) => rules);
    const { kubeconfig } = await cluster.addServiceAccount({ name: 'init', rules });
    const admins = {
      apiVersion: RoleBinding.apiVersion,
      kind: 'RoleBinding',
      metadata: { name: 'admins' },
      roleRef: { apiGroup: RoleBinding.group, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'Group', name: '{{ .Namespace }}-admins' }],
    };
    const service = {
      apiVersion: 'v1',
      kind: Service.kind,
      metadata: { name: 'fixed' },
      spec: { type: 'NodePort', ports: [{ port: 80, nodePort: 30080 }] },
    };
    await putTemplate(client, 'base', admins, service, configMap('settings'));
    await putTemplate(client, 'widgets', widget('w', awaited), widgetCrd);
    for (const name of ['base', 'widgets']) {
      const spec = { namespaceSelector: {}, sources: sources(name) };
      const namespaceSelector = { matchExpressions: [{ key: 'tenant', operator: 'Exists' }] };
      await client.create(NamespaceInitTarget, {
        metadata: { name },
        spec: { ...spec, namespaceSelector },
      });
    }
    await client.create(Namespace, { metadata: { name: 'acme', labels: { tenant: '' } } });
    const { output } = kubeloop([
      'run',
      'namespace-init',
      '--kubeconfig',
      kubeconfig,
      '--health-probe-bind-address=0',
    ]);
    await expect
      .poll(() => eventsOn(client, 'widgets'), { timeout: 40_000 })
      .toContain('waits for condition Ready');

    const hard = { 'count/configmaps': '1' };
    const quota = await client.create(ResourceQuota, {
      metadata: { namespace: 'acme', name: 'q' },
      spec: { hard },
    });
    await client.patch(
      ResourceQuota,
      quota,
      { status: { hard, used: hard } },
      { subresource: 'status' },
    );
    const again = () =>
      client.create(ConfigMap, configMap('settings', {}, { namespace: 'acme' })).catch(String);
    await expect.poll(again).toContain('exceeded quota');
    await setReady(client, { namespace: 'acme', name: 'w' });
    await expect
      .poll(async () => (await client.get(NamespaceInitTarget, 'base')).status)
      .toMatchObject({ pending: 0, finished: 1 });
    expect((await client.get(Namespace, 'acme')).metadata.labels['kubeloop.dev/initialized']).toBe(
      'true',
    );
    expect(output.stderr).not.toContain('"level":"error"');
  });

  test.each([
    [{ operator: 'In' }, 'values: Required value'],
    [{ operator: 'NotIn', values: [] }, 'should have at least 1 items'],
    [{ operator: 'Exists', values: ['x'] }, 'must have at most 0 items'],
  ])('the requirement %j is refused', async (requirement, message) => {
    const namespaceSelector = { matchExpressions: [{ key: 'a', ...requirement }] };
    await expect(
      cluster.client.create(NamespaceInitTarget, {
        metadata: { name: 'bad' },
        spec: { namespaceSelector, sources: [] },
      }),
    ).rejects.toThrow(message);
  });

  test('render --dry-run=server judges each object and stores none', async () => {
    const dryRun = (...objects) =>
      render(
        { t: documents(...objects) },
        '-n',
        'future',
        '--dry-run=server',
        '--kubeconfig',
        cluster.kubeconfig,
      );
    const good = await dryRun(
      configMap('m'),
      { ...namespace('tools'), spek: 1 },
      namespace('default'),
    );
    expect(good.stderr.trim().split('\n')).toEqual([
      't: Namespace tools: valid, but the server would drop unknown field "spek"',
      't: Namespace default: exists, and would be compared with this',
      't: ConfigMap m: valid (tried in namespace default)',
    ]);
    expect(good.code).toBe(0);
    expect(await cluster.client.get(Namespace, 'tools')).toBeUndefined();

    const bad = await dryRun(
      configMap('a_b'),
      { ...configMap('m'), kind: 'ConfigMop' },
      { ...configMap('s'), kind: 'Secret', stringData: { pin: 1234 } },
    );
    expect(bad.stderr).toMatch(
      /a_b.* is invalid.*\n.*its kind is not served.*\n.*stringData.pin .* is not a string\n.*3 of 3 objects would be refused/,
    );
    expect(bad.code).toBe(1);
  });
});
