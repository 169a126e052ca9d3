// The command, as the manual and its own help describe it. It runs from the built package.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { createClient } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { federatedKind, federationOperator, KubeFedConfig } from 'kubeloop/federation';
import { parseObjects, stringifyYaml } from 'kubeloop/yaml';
import { expect, onTestFinished, test } from 'vitest';
import { ada, Greeting } from './greeter.js';
import { fakeCluster, folder, freePort, here, namesOf } from './support.js';

const manifest = createRequire(import.meta.url).resolve('kubeloop/package.json');
const { bin, version } = JSON.parse(readFileSync(manifest, 'utf8'));

/** A text is split at its spaces. An array's items are whole arguments. */
function launch(...parts: (string | string[])[]) {
  const args = parts.flatMap((part) => (Array.isArray(part) ? part : part.trim().split(/\s+/)));
  // Nothing here may reach the cluster of whoever runs the tests.
  const env = { ...process.env, KUBECONFIG: join(here, 'no-such-kubeconfig') };
  const child = spawn(process.execPath, [join(dirname(manifest), bin.kubeloop), ...args], {
    cwd: here,
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  const stop = () => {
    child.kill('SIGTERM');
    return exited;
  };
  onTestFinished(async () => {
    await stop();
  });
  return { output, exited, stop };
}

async function succeed(...parts: (string | string[])[]) {
  const { code, stdout, stderr } = await launch(...parts).exited;
  expect(code, stderr).toBe(0);
  return stdout;
}

const file = (name: string, text: string) => [join(folder({ [name]: text }), name)];
const quiet = '--health-probe-bind-address=0 --metrics-bind-address=0 --webhook-bind-address=0';
const fed = '--kubeconfig --host-cluster-context --kubefed-namespace --dry-run --v';
const health =
  '--status-rules --wait-for-jobs --wait-for-first-status --check-condition-generation';

test.each(
  Object.entries({
    new: '--vendor',
    dev: '--in-memory --kubeconfig --context --webhook-address --inspect-address --log-level',
    demo: '--keep --in-memory --verbose --timeout',
    run: `--kubeconfig --context --kube-api-qps --kube-api-burst --health-probe-bind-address
      --metrics-bind-address --metrics-secure --metrics-cert-path --webhook-bind-address
      --webhook-cert-path --inspect --inspect-address --leader-elect --leader-election-namespace
      --leader-election-id --leader-elect-lease-duration --leader-elect-renew-deadline
      --leader-elect-retry-period --warm-standby --shard --shard-by --graceful-shutdown-timeout
      --log-level --log-format`,
    'run federation': `--kubefed-namespace --kubefed-config --default-scope --master --healthz-addr
      --metrics-addr --rest-config-qps --rest-config-burst --cert-dir`,
    'run populator': `--image-name --namespace --proxy-secret --keep-failed-pods --mode
      --http-endpoint --metrics-path`,
    'run data-source-validator': `--worker-threads --http-endpoint --metrics-path --leader-election
      --leader-election-lease-duration --leader-election-renew-deadline
      --leader-election-retry-period`,
    'run resource-group': `${health} --ready-condition --metrics-addr --enable-leader-election
      --enable-pprof --pprof-port --v`,
    'run workspace-init': `--config-workspace --init-target-selector --enable-leader-election
      --metrics-address --health-address --log-debug`,
    manifests: `--image -n --namespace --no-create-namespace --replicas --shard --metrics-secure
      --webhook-cert-secret --members`,
    types: '-o -R --from-cluster --kubeconfig --context',
    status: `${health} -f -R -n --wait --watch --timeout -o --kubeconfig --context`,
    explain: '-n --namespace --cluster --controller --runs --address -o',
    render: `--namespace --label --annotation --cluster-path --cluster-name --values --dry-run
      --kubeconfig --context`,
    populate: `--folder --clean --device --url --endpoint --region --bucket --key --prefix
      --secret-dir --sha256 --format --file-name --max-bytes --retries --stall-timeout
      --message-file`,
    'fed join': `${fed} --cluster-context --host-cluster-name --secret-name --error-on-existing`,
    'fed unjoin': `${fed} --cluster-context --host-cluster-name --force`,
    'fed enable': `${fed} --version --federated-group --federated-version --output --filename`,
    'fed disable': `${fed} --delete-crd --federated-group`,
    'fed federate': `${fed} --namespace --enable-type --contents --skip-api-resources --filename`,
  }),
)('%s has its flags', async (command, flags) => {
  const known = new Set((await succeed(command, '--help')).match(/(?<![\w-])--?[\w-]+/g));
  expect(flags.split(/\s+/).filter((flag) => !known.has(flag))).toEqual([]);
});

test('the exit code tells success from failure and from wrong usage', async () => {
  expect(await succeed('--version')).toContain(version);
  expect(await succeed('fed version')).toContain(version);
  expect(await launch('run greeter.ts --no-such-flag').exited).toMatchObject({
    code: 2,
    stdout: '',
  });
  expect(await launch('run greeter.ts --kubeconfig no-such-file', quiet).exited).toMatchObject({
    code: 1,
    stdout: '',
  });
});

test('new makes a project', async () => {
  const path = join(folder(), 'greeter');
  await succeed('new', [path]);
  expect(readdirSync(path, { recursive: true })).toEqual(
    expect.arrayContaining([
      'package.json',
      'Dockerfile',
      join('src', 'operator.ts'),
      join('test', 'operator.test.ts'),
    ]),
  );
});

test('crds prints what the schemas and options say, and types reads it back', async () => {
  const text = await succeed('crds policy.ts --namespace ops');
  const crds = parseObjects(text);
  const schema = {
    description: 'An application.',
    'x-kubernetes-validations': [{ rule: 'has(self.spec)' }],
    required: ['spec'],
    properties: {
      note: { type: 'string' },
      spec: {
        required: ['image', 'ports'],
        properties: {
          image: { type: 'string', description: 'The image to run.' },
          replicas: { type: 'integer', minimum: 0, default: 1 },
          ports: {
            'x-kubernetes-list-type': 'map',
            items: { properties: { target: { 'x-kubernetes-int-or-string': true } } },
          },
        },
      },
    },
  };
  expect(crds.find(({ metadata }) => metadata.name === 'apps.example.com')).toMatchObject({
    metadata: { annotations: { team: 'web' } },
    spec: {
      scope: 'Namespaced',
      names: { kind: 'App', singular: 'application', shortNames: ['ap'], categories: ['all'] },
      versions: [
        {
          name: 'v1',
          deprecationWarning: 'use something else',
          schema: { openAPIV3Schema: schema },
          subresources: { status: {}, scale: { specReplicasPath: '.spec.replicas' } },
          selectableFields: [{ jsonPath: '.spec.image' }],
          additionalPrinterColumns: expect.arrayContaining([
            { name: 'Image', type: 'string', jsonPath: '.spec.image' },
          ]),
        },
      ],
    },
  });
  const service = { namespace: 'ops', name: 'policy-webhook', path: '/convert' };
  expect(crds.find(({ metadata }) => metadata.name === 'disks.example.com')).toMatchObject({
    spec: { conversion: { webhook: { clientConfig: { service } } } },
  });

  const module = await succeed('types', file('crds.yaml', text));
  for (const name of ['App', 'Disk', 'DiskV1'])
    expect(module).toMatch(new RegExp(`export const ${name}\\b`));
  expect(module).toMatch(/export (interface|type) AppSpec\b/);
});

test('manifests prints the roles, the Deployment and the webhooks', async () => {
  const greeter = parseObjects(
    await succeed('manifests greeter.ts --image greeter:1 --replicas 3 -- --inspect'),
  );
  expect(greeter.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual(
    expect.arrayContaining([
      'Namespace greeter-system',
      'CustomResourceDefinition greetings.example.com',
      'ServiceAccount greeter',
      'ClusterRole greeter',
      'Deployment greeter',
    ]),
  );
  expect(greeter.find(({ kind }) => kind === 'Deployment')).toMatchObject({
    spec: {
      replicas: 3,
      template: {
        spec: {
          containers: [
            { image: 'greeter:1', args: expect.arrayContaining(['--leader-elect', '--inspect']) },
          ],
        },
      },
    },
  });
  const { rules } = greeter.find(({ kind }) => kind === 'ClusterRole') as unknown as {
    rules: { resources: string[]; verbs: string[] }[];
  };
  const rights = rules.flatMap(({ resources, verbs }) =>
    resources.flatMap((it) => verbs.map((verb) => `${verb} ${it}`)),
  );
  expect(rights).toEqual(
    expect.arrayContaining([
      'watch greetings',
      'patch greetings/status',
      'update greetings/finalizers',
      'delete configmaps',
      'create events',
    ]),
  );

  const policy = parseObjects(
    await succeed('manifests policy.ts --image policy:1 -n ops --no-create-namespace'),
  );
  const calling = (path: string) => ({
    service: { namespace: 'ops', name: 'policy-webhook', path },
  });
  const of = (kind: string) => policy.find((it) => it.kind === kind);
  expect([
    of('Namespace'),
    of('Deployment'),
    of('MutatingWebhookConfiguration'),
    of('ValidatingWebhookConfiguration'),
  ]).toMatchObject([
    undefined,
    { spec: { replicas: 2 } },
    {
      webhooks: [
        {
          clientConfig: calling('/mutate--v1-configmap'),
          failurePolicy: 'Fail',
          timeoutSeconds: 10,
          reinvocationPolicy: 'IfNeeded',
        },
      ],
    },
    {
      webhooks: [
        { clientConfig: calling('/validate--v1-configmap'), timeoutSeconds: 20 },
        {
          clientConfig: calling('/apps'),
          failurePolicy: 'Ignore',
          rules: [{ operations: ['CREATE', 'UPDATE'], resources: ['apps', 'apps/status'] }],
        },
      ],
    },
  ]);
});

test('run works until SIGTERM, and explain and status ask about its objects', async () => {
  const { client, kubeconfig } = await fakeCluster({ crds: [Greeting] });
  const address = `127.0.0.1:${await freePort()}`;
  const running = launch(
    'run greeter.ts --kubeconfig',
    [kubeconfig],
    quiet,
    `-leader-elect=true --leader-elect-lease-duration 30s --warm-standby=false --inspect --inspect-address=${address}`,
  );
  await client.create(Greeting, ada);
  await expect
    .poll(async () => (await client.get(Greeting, 'ada'))?.status?.text)
    .toBe('Hello, Ada');
  expect(await client.list(Lease)).toMatchObject([
    { metadata: { name: 'greeter' }, spec: { leaseDurationSeconds: 30 } },
  ]);

  const { explanations, readers } = JSON.parse(
    await succeed(`explain greeting/ada -n default --runs 1 -o json --address ${address}`),
  );
  expect([explanations.items, readers.items]).toMatchObject([
    [
      {
        operator: 'greeter',
        controller: 'greeting',
        object: {
          cluster: '',
          group: 'example.com',
          kind: 'Greeting',
          namespace: 'default',
          name: 'ada',
        },
        state: 'idle',
        health: 'Current',
        links: { total: 2, totalWritten: 1 },
        runs: [
          {
            result: 'success',
            triggers: [{ type: expect.stringMatching(/start|change/) }],
            reads: { total: 2 },
            writes: { items: [{ verb: 'apply', result: 'created' }, { verb: 'status' }] },
          },
        ],
      },
    ],
    [],
  ]);

  const objects = ['ada', 'absent'].map((name) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name },
  }));
  const status = [
    'status',
    '--kubeconfig',
    kubeconfig,
    '-f',
    ...file('app.yaml', stringifyYaml(objects)),
  ];
  expect(JSON.parse(await succeed(status, '-o json')).objects).toMatchObject([
    {
      group: '',
      kind: 'ConfigMap',
      namespace: 'default',
      name: 'ada',
      depth: 0,
      status: 'Current',
    },
    { name: 'absent', status: 'NotFound' },
  ]);
  expect(await launch(status, '--wait --timeout 0').exited).toMatchObject({ code: 1 });

  const { code, stdout, stderr } = await running.stop();
  expect([code, stdout]).toEqual([0, '']);
  expect(JSON.parse(stderr.split('\n')[0]!)).toHaveProperty('msg');
});

// A replica of today's must wait for one of the release, and so must use the same locks.
test.each([
  ['resource-group', '--enable-leader-election', '413d8c8e.gke.io', []],
  ['data-source-validator', '--leader-election', 'data-source-validator-leader', []],
  ['namespace-init', '--leader-elect', 'namespace-init', []],
  ['populator', '--leader-elect --image-name=filler --mode=controller', 'populator', []],
  ['federation', '--kubefed-namespace=default', 'federation', ['kubefed-controller-manager']],
])('run %s %s holds the Lease %s', async (what, flags, lease, legacyLocks) => {
  const crds = await succeed('crds', what);
  const { client, kubeconfig } = await fakeCluster({ crds: file('crds.yaml', crds) });
  const running = launch('run', what, flags, quiet, ['--kubeconfig', kubeconfig]);
  await expect.poll(async () => namesOf(await client.list(Lease))).toEqual([lease]);
  await expect.poll(async () => namesOf(await client.list(ConfigMap))).toEqual(legacyLocks);
  expect(await running.stop()).toMatchObject({ code: 0 });
});

test('dev runs an operator on a cluster of its own', async () => {
  const dev = launch(`dev greeter.ts --in-memory --inspect-address 127.0.0.1:${await freePort()}`);
  const exported = () => /export KUBECONFIG=['"]?([^'"\n]+)/.exec(dev.output.stdout)?.[1];
  await expect.poll(exported).toBeDefined();
  const client = createClient({ kubeconfig: exported() });
  onTestFinished(() => client.close());
  await expect
    .poll(() => client.apply(Greeting, ada))
    .toMatchObject({ status: { text: 'Hello, Ada' } });
  expect(await dev.stop()).toMatchObject({ code: 0 });
});

test('render prints what a template makes', async () => {
  const template = file(
    'a.yaml',
    '{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Labels.team }}-{{ .Annotations.owner }}"} }',
  );
  expect(
    parseObjects(
      await succeed('render', template, '--namespace acme --label team=web --annotation owner=ada'),
    ),
  ).toMatchObject([{ metadata: { namespace: 'acme', name: 'web-ada' } }]);
});

test('populate fills a folder, and checks the bytes', async () => {
  const server = createServer((_request, reply) => reply.end('hello')).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.txt`;
  const sum = (text: string) => createHash('sha256').update(text).digest('hex');
  const path = folder();
  await succeed(`populate http --url ${url} --sha256 ${sum('hello')} --folder`, [path]);
  expect(readFileSync(join(path, 'a.txt'), 'utf8')).toBe('hello');
  expect(
    await launch(`populate http --url ${url} --sha256 ${sum('other')} --folder`, [folder()]).exited,
  ).toMatchObject({ code: 1 });
});

test('fed enables a type, federates an object and reports on it', async () => {
  const { client, kubeconfig } = await fakeCluster({
    operator: { ...federationOperator(), webhooks: [] },
  });
  const namespace = 'kube-federation-system';
  await client.create(Namespace, { metadata: { name: namespace } });
  await client.create(KubeFedConfig, {
    metadata: { namespace, name: 'kubefed' },
    spec: { scope: 'Cluster' },
  });
  await client.create(ConfigMap, { metadata: { name: 'menu' }, data: { a: '1' } });
  const host = ['--kubeconfig', kubeconfig];
  await succeed('fed enable configmaps', host);
  await succeed('fed federate configmap menu -n default', host);
  await succeed('fed orphaning-deletion enable configmap menu -n default', host);
  const federated = await client.get(federatedKind(ConfigMap), 'menu');
  expect(federated).toMatchObject({
    metadata: { annotations: { 'kubefed.io/orphan': 'true' } },
    spec: { template: { data: { a: '1' } }, placement: { clusterSelector: {} } },
  });
  expect(JSON.parse(await succeed('fed status configmaps -o json', host))).toMatchObject([
    { kind: 'ConfigMap', namespace: 'default', name: 'menu', propagation: 'Pending', clusters: {} },
  ]);
  expect(
    await succeed('fed diff -f', file('menu.yaml', stringifyYaml([federated])), host),
  ).toContain('FederatedConfigMap default/menu');
});
