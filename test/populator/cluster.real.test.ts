import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { defineOperator } from 'kubeloop';
import {
  Event,
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  ResourceQuota,
  Secret,
} from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import {
  dataSourceValidatorOperator,
  definePopulator,
  HttpSource,
  OciSource,
  PodSource,
  populatorOperator,
  S3Source,
  VolumePopulator,
} from 'kubeloop/populator';
import { startCluster, startOperator, storageStandIns, workloadStandIns } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import example, { Hello } from '../../examples/populator/hello.js';
import { createAuthority } from '../../src/support/certificates.js';
import { kubeloop, launch, root } from '../support/command.js';
import { findMinio, startMinio } from './minio.js';
import { hasPrograms, sh } from './programs.js';
import { pullSecretFor, startRegistries } from './registry.js';
import {
  claimFor,
  consume,
  filesIn,
  Grant,
  grantFor,
  kubeloopImage,
  observe,
  serve,
  serveSecurely,
  tar,
} from './rig.js';

const folder = mkdtempSync(join(tmpdir(), 'kubeloop-volumes-'));
const storage = storageStandIns({
  folder,
  images: { kubeloop: kubeloopImage, busybox: { commands: { sh: 'sh' } } },
});
const stops: (() => unknown)[] = [() => rmSync(folder, { recursive: true, force: true })];
const labels = { 'kubeloop.dev/source-credentials': 'true' };
const baseline = { 'pod-security.kubernetes.io/enforce': 'baseline' };
let cluster, client, operator, minio;
let seen: ReturnType<typeof observe>;

beforeAll(async () => {
  const upstreamGrant = join(
    root,
    '../shared/upstream/volume-populator/gateway.networking.k8s.io_referencegrants.yaml',
  );
  if (!existsSync(upstreamGrant))
    console.warn("upstream's ReferenceGrant CRD is absent; using a loose one");
  cluster = await startCluster({
    crds: [
      HttpSource,
      S3Source,
      OciSource,
      PodSource,
      Hello,
      existsSync(upstreamGrant) ? upstreamGrant : Grant,
    ],
    apiServerFlags: ['--feature-gates=CrossNamespaceVolumeDataSource=true'],
    controllers: [
      'persistentvolume-binder-controller',
      'persistentvolume-protection-controller',
      'persistentvolumeclaim-protection-controller',
    ],
  });
  stops.push(cluster.stop);
  client = cluster.client;
  seen = observe(client);
  const { provisioner } = storage;
  for (const [name, more] of Object.entries({
    immediate: {},
    waiting: { volumeBindingMode: 'WaitForFirstConsumer' },
    retained: { reclaimPolicy: 'Retain' },
  })) {
    await client.create(StorageClass, { metadata: { name }, provisioner, ...more });
  }
  await client.create(Namespace, { metadata: { name: 'work', labels: baseline } });
  await client.create(Namespace, { metadata: { name: 'library' } });
  // Never used, since every server here is on loopback.
  const stringData = { HTTPS_PROXY: 'http://me:hunter2@127.0.0.1:1' };
  await client.create(Secret, { metadata: { namespace: 'work', name: 'proxy' }, stringData });
  const program = await findMinio();
  if (program) stops.push((minio = await startMinio(program)).stop);
  else console.warn('neither minio nor micromamba is on PATH; S3Source is not tested');
});

afterAll(async () => {
  for (const stop of stops.reverse()) await stop();
});

test('the printed manifests install, and the operator starts with just their rights', async () => {
  for (const what of ['data-source-validator', 'populator']) {
    const args = ['manifests', what, '--image', 'kubeloop', '-n', 'work', '--no-create-namespace'];
    const { stdout } = await kubeloop(args).exited;
    if (what === 'populator') expect(stdout).toMatch(/--namespace=work\n.*--image-name=kubeloop/);
    writeFileSync(join(folder, 'manifests.yaml'), stdout);
    const apply = [
      '--kubeconfig',
      cluster.kubeconfig,
      'apply',
      '-f',
      join(folder, 'manifests.yaml'),
    ];
    expect(await launch(cluster.kubectl, apply).exited).toMatchObject({ code: 0 });
  }
  operator = await startOperator(
    populatorOperator({ image: 'kubeloop', namespace: 'work', proxySecret: 'proxy' }),
    cluster,
    {
      as: await cluster.addServiceAccount({ name: 'populator', namespace: 'work' }),
      standIns: [storage.operator],
      clock: 'real',
    },
  );
  stops.push(operator.stop);
  const registered = async () =>
    (await client.list(VolumePopulator)).map((it) => it.sourceKind.kind);
  await expect.poll(registered).toEqual(['HttpSource', 'OciSource', 'PodSource', 'S3Source']);
}, 120_000);

async function create(
  kind,
  spec,
  claimSpec: { storageClassName?: string; [field: string]: unknown } = {},
) {
  const source = await client.create(kind, { metadata: { generateName: 'source-' }, spec });
  const claim = await client.create(
    PersistentVolumeClaim,
    claimFor(kind, source.metadata.name, claimSpec),
  );
  if (claimSpec.storageClassName === 'waiting') await consume(client, claim);
  return { source, claim };
}

const filled = async (...args: Parameters<typeof create>) =>
  storage.pathOf(await seen.finished((await create(...args)).claim));

describe.each(['immediate', 'waiting'])('with a class that is %s', (storageClassName) => {
  test('an HttpSource unpacks an archive, over HTTPS with a caBundle and headers from a Secret', async () => {
    const archive = gzipSync(await tar(['a.txt', 'one'], ['b/c.txt', 'two']));
    const authority = await createAuthority({ commonName: 'ours' });
    const origin = await serveSecurely(authority, ({ headers, url }, response) =>
      headers['x-api-key'] === 'hunter2' && url === '/site.tgz?sig=$$(x)'
        ? response.end(archive)
        : response.writeHead(403).end(),
    );
    const name = `key-${storageClassName}`;
    await client.create(Secret, {
      metadata: { name, labels },
      stringData: { 'X-Api-Key': 'hunter2\n' },
    });
    const sha256 = createHash('sha256').update(archive).digest('hex');
    const spec = {
      url: `${origin}/site.tgz?sig=$$(x)`,
      sha256,
      secretRef: { name },
      caBundle: authority.certificate,
    };
    operator.takeWrites();
    const path = await filled(HttpSource, spec, { storageClassName });
    expect(filesIn(path)).toEqual({ 'a.txt': 'one', 'b/c.txt': 'two' });
    const pod = operator.takeWrites().find((it) => it.verb === 'create' && it.kind === 'Pod').body;
    expect(pod.metadata.namespace).toBe('work');
    expect(pod.spec.nodeName).toBe(storageClassName === 'waiting' ? 'stand-in' : undefined);
    expect(JSON.stringify(pod)).not.toContain('hunter2');
    expect(pod.spec.containers[0].args.join()).not.toContain('sig=');
    expect(pod.spec.containers[0].env).toContainEqual({
      name: 'HTTPS_PROXY',
      valueFrom: { secretKeyRef: { name: 'proxy', key: 'HTTPS_PROXY', optional: false } },
    });
    expect(await client.list(Secret, { namespace: 'work' })).toMatchObject([
      { metadata: { name: 'proxy' } },
    ]);
  });

  test('an S3Source copies a prefix', async ({ skip }) => {
    skip(!minio, 'no MinIO');
    const files = { 'a b+c&d.txt': 'one', "deep/é=(1)'%.txt": 'two' };
    for (const [name, text] of Object.entries(files)) await minio.put(`my site/${name}`, text);
    await minio.put('my site-2/other.txt', 'not this');
    const name = `s3-${storageClassName}`;
    await client.create(Secret, { metadata: { name, labels }, stringData: minio.secret });
    const spec = {
      endpoint: minio.endpoint,
      bucket: minio.bucket,
      prefix: 'my site',
      secretRef: { name },
    };
    expect(filesIn(await filled(S3Source, spec, { storageClassName }))).toEqual(files);
  });

  test("a PodSource runs its container in the claim's namespace, and nothing more", async () => {
    const spec = {
      image: 'busybox',
      command: ['sh', '-c', 'echo "$TEXT" > /mnt/made.txt'],
      env: [{ name: 'TEXT', value: 'made' }],
      serviceAccountName: 'admin',
      securityContext: { privileged: true },
    };
    operator.takeWrites();
    expect(filesIn(await filled(PodSource, spec, { storageClassName }))).toEqual({
      'made.txt': 'made\n',
    });
    const pod = operator.takeWrites().find((it) => it.verb === 'create' && it.kind === 'Pod').body;
    expect(pod).toMatchObject({
      metadata: { namespace: 'default' },
      spec: { automountServiceAccountToken: false },
    });
    expect(JSON.stringify(pod)).not.toMatch(/admin|privileged/);
  });
});

test('an S3Source unpacks one object, and says so when it is refused', async ({ skip }) => {
  skip(!minio, 'no MinIO');
  await minio.put('one.tar', await tar(['x', 'y']));
  const spec = { endpoint: minio.endpoint, bucket: minio.bucket, key: 'one.tar' };
  const { source, claim } = await create(S3Source, spec);
  expect(await seen.told(claim, 'PopulatorFailed')).toMatch(/HTTP 403 \(AccessDenied\)/);
  await client.patch(S3Source, source, { spec: { secretRef: { name: 's3-late' } } });
  expect(await seen.told(claim, 'PopulatorCreationError')).toMatch(/waiting for Secret/);
  await client.create(Secret, { metadata: { name: 's3-late', labels }, stringData: minio.secret });
  expect(filesIn(storage.pathOf(await seen.finished(claim)))).toEqual({ x: 'y' });
});

test('a block volume gets a raw image, and its attributes class', async () => {
  const origin = await serve((_request, response) => response.end('boot sector'));
  const claimSpec = { volumeMode: 'Block', volumeAttributesClassName: 'fast' };
  const device = readFileSync(await filled(HttpSource, { url: `${origin}/disk.img` }, claimSpec));
  expect([device.length, device.toString('utf8', 0, 12)]).toEqual([2 ** 20, 'boot sector\0']);
});

test.runIf(hasPrograms('OciSource in a cluster', 'docker-registry', 'qemu-img'))(
  "an OciSource with a pull Secret gives an image's files or its disk, and a disk that is too large leaves the claim unbound",
  async () => {
    const registry = await startRegistries();
    onTestFinished(registry.stop);
    const script =
      'mkdir -p disk; printf boot > raw; truncate -s 2M raw; qemu-img convert -O qcow2 raw disk/a; tar cz disk';
    await registry.push('vm', [await sh(script, folder), await tar(['version', '1'])]);
    const [type, stringData] = ['kubernetes.io/dockerconfigjson', pullSecretFor(registry.basic)];
    await client.create(Secret, { metadata: { name: 'pull', labels }, type, stringData });
    const spec = {
      image: `${registry.basic}/vm`,
      secretRef: { name: 'pull' },
      caBundle: registry.caBundle,
    };
    const [files, disk, { claim }] = await Promise.all([
      filled(OciSource, { image: `${registry.open}/vm`, plainHttp: true }),
      filled(OciSource, spec, { volumeMode: 'Block', resources: { requests: { storage: '2Mi' } } }),
      create(OciSource, spec, { volumeMode: 'Block' }),
    ]);
    expect(Object.keys(filesIn(files)).sort()).toEqual(['disk/a', 'version']);
    expect(readFileSync(disk).equals(readFileSync(join(folder, 'raw')))).toBe(true);
    expect(await seen.told(claim, 'PopulatorFailed')).toMatch(
      /larger than the volume's 1048576 bytes/,
    );
    expect(await seen.state(claim)).toBe('Pending, protected');
    await client.delete(PersistentVolumeClaim, claim);
    await expect.poll(() => client.get(PersistentVolumeClaim, claim)).toBeUndefined();
  },
);

test('a source in another namespace waits for its grant, and then for itself', async () => {
  const origin = await serve((_request, response) => response.end('shared'));
  const draft = claimFor(HttpSource, 'shared', {}, { namespace: 'library' });
  const claim = await client.create(PersistentVolumeClaim, draft);
  expect(await seen.told(claim, 'PopulatorDataSourceNotAllowed')).toMatch(
    /no ReferenceGrant in library/,
  );
  await client.create(Grant, grantFor(HttpSource, 'library', 'default'));
  expect(await seen.told(claim, 'PopulatorDataSourceNotFound')).toMatch(/library\/shared/);
  const metadata = { namespace: 'library', name: 'shared' };
  await client.create(HttpSource, { metadata, spec: { url: `${origin}/a%20b.txt` } });
  const bound = await seen.finished(claim);
  expect(filesIn(storage.pathOf(bound))).toEqual({ 'a b.txt': 'shared' });
  const volume = await client.get(PersistentVolume, bound.spec!.volumeName);
  expect(volume.metadata.annotations['kubeloop.dev/populated-from']).toBe('default/shared');
});

test('a wrong checksum leaves the claim unbound, until the source is corrected', async () => {
  const origin = await serve((_request, response) => response.end('text'));
  const { source, claim } = await create(HttpSource, {
    url: `${origin}/f`,
    sha256: '0'.repeat(64),
  });
  expect(await seen.told(claim, 'PopulatorFailed')).toMatch(/exit code 1: .* checksum 982d9e3e/);
  expect(await seen.state(claim)).toBe('Pending, protected');
  await client.patch(HttpSource, source, { spec: { sha256: null, fileName: 'g' } });
  expect(filesIn(storage.pathOf(await seen.finished(claim)))).toEqual({ g: 'text' });
});

test('a claim deleted halfway leaves nothing, even with no source and a class that retains', async () => {
  let asked = false;
  const origin = await serve((_request, response) => {
    asked = true;
    response.write('a start');
  });
  const { source, claim } = await create(
    HttpSource,
    { url: `${origin}/f` },
    { storageClassName: 'retained' },
  );
  await expect.poll(() => asked).toBe(true);
  const prime = await client.get(PersistentVolumeClaim, {
    namespace: 'work',
    name: `prime-${claim.metadata.uid}`,
  });
  await client.delete(HttpSource, source);
  await client.delete(PersistentVolumeClaim, claim);
  await expect.poll(() => client.get(PersistentVolumeClaim, claim)).toBeUndefined();
  expect(await seen.leftovers(claim)).toEqual([]);
  await expect.poll(() => client.get(PersistentVolume, prime.spec.volumeName)).toBeUndefined();
  expect(existsSync(storage.pathOf(prime))).toBe(false);
});

test('a claim that takes an Available volume is warned, and the volume is left alone', async () => {
  const spec = {
    accessModes: ['ReadWriteOnce'],
    capacity: { storage: '1Mi' },
    storageClassName: 'static',
    csi: { driver: 'example.com', volumeHandle: 'old' },
  };
  await client.create(PersistentVolume, { metadata: { name: 'old' }, spec });
  const claim = await client.create(
    PersistentVolumeClaim,
    claimFor(HttpSource, 'any', { storageClassName: 'static' }),
  );
  await seen.finished(claim);
  expect(await seen.told(claim, 'PopulatorVolumeNotPopulated')).toMatch(
    /volume old, which was not filled/,
  );
  expect(await seen.events(claim, 'PopulatorFinished')).toEqual([]);
  expect(operator.writes.filter(({ name }) => name === 'old')).toEqual([]);
});

test("a prime claim counts against the tenant's quota only in the tenant's namespace", async () => {
  const namespace = 'tight';
  const metadata = { namespace, name: 'a' };
  await client.create(Namespace, { metadata: { name: namespace } });
  const hard = { 'requests.storage': '2Mi' };
  await client.create(ResourceQuota, { metadata, spec: { hard } });
  const status = { hard, used: { 'requests.storage': '0' } };
  await client.patch(ResourceQuota, metadata, { status }, { subresource: 'status' });
  const url = `${await serve((_request, response) => response.end('text'))}/f`;
  await client.create(HttpSource, { metadata, spec: { url } });
  await client.create(PodSource, { metadata, spec: { image: 'busybox' } });
  const claimOf = (kind, name) =>
    client.create(PersistentVolumeClaim, { ...claimFor(kind, 'a'), metadata: { namespace, name } });
  // Admission learns of the quota through a cache.
  const large = {
    ...claimFor(HttpSource, 'a', { resources: { requests: { storage: '1Gi' } } }),
    metadata,
  };
  await expect
    .poll(() => client.create(PersistentVolumeClaim, large, { dryRun: true }).catch(String))
    .toMatch(/exceeded quota/);
  await seen.finished(await claimOf(HttpSource, 'first'));
  const second = await claimOf(PodSource, 'second');
  expect(await seen.told(second, 'PopulatorPVCPrimeCreationError')).toMatch(/exceeded quota/);
  await client.delete(PersistentVolumeClaim, second);
});

test('a prime claim that the binder finds misbound after the rebind is no cause for alarm', async () => {
  const deletion = operator.faults.delay({ verb: 'delete', kind: PersistentVolumeClaim }, Infinity);
  onTestFinished(() => deletion.remove());
  const { claim } = await create(PodSource, {
    image: 'busybox',
    command: ['sh', '-c', 'echo > /mnt/f'],
  });
  await expect.poll(() => seen.state(claim)).toBe('Bound, protected');
  // A write spares the wait for the binder's sweep.
  const prime = await client.patch(PersistentVolumeClaim, `prime-${claim.metadata.uid}`, {
    metadata: { annotations: { a: 'b' } },
  });
  await seen.told(prime, 'ClaimMisbound');
  deletion.remove();
  expect(filesIn(storage.pathOf(await seen.finished(claim)))).toEqual({ f: '\n' });
  await seen.told(claim, 'PopulatorFinished');
  for (const reason of ['PopulatorVolumeLost', 'PopulatorVolumeNotPopulated'])
    expect(await seen.events(claim, reason)).toEqual([]);
  expect(await seen.events(claim, 'PopulatorCreated')).toMatchObject([{ count: 1 }]);
});

test('the server refuses sources that cannot work, and a claim whose two fields differ', async () => {
  const refusal = (kind, spec) => client.create(kind, { metadata: { name: 'bad' }, spec });
  await expect(refusal(HttpSource, { url: 'http://me:pw@127.0.0.1/f' })).rejects.toThrow(
    /spec.url/,
  );
  await expect(refusal(S3Source, { bucket: 'data' })).rejects.toThrow(/either key or prefix/);
  const empty = client.create(VolumePopulator, { metadata: { name: 'bad' } });
  await expect(empty).rejects.toThrow(/sourceKind is required/);
  const dataSource = { apiGroup: 'kubeloop.dev', kind: 'HttpSource', name: 'other' };
  const { spec } = claimFor(HttpSource, 'one', { dataSource });
  await expect(refusal(PersistentVolumeClaim, spec)).rejects.toThrow(/must match/);
});

test('the example fills a volume', async () => {
  onTestFinished((await startOperator(example, cluster, { clock: 'real' })).stop);
  expect(filesIn(await filled(Hello, { text: 'Hello, "$$(x)"' }))).toEqual({
    'hello.txt': 'Hello, "$$(x)"\n',
  });
});

test('a provider fills a volume with no Pod', async () => {
  let checks = 0;
  const cloner = definePopulator({
    source: Hello,
    provider: {
      populate: ({ source, prime }) =>
        writeFileSync(join(storage.pathOf(prime), 'f'), source.spec.text as string),
      isComplete: () => ++checks > 3,
      pollInterval: 20,
    },
  });
  const started = await startOperator(
    defineOperator({ name: 'cloner', controllers: [cloner] }),
    cluster,
    { clock: 'real' },
  );
  onTestFinished(started.stop);
  expect(filesIn(await filled(Hello, { text: 'cloned' }))).toEqual({ f: 'cloned' });
  expect(checks).toBeGreaterThan(3);
  expect(started.writes.filter(({ kind }) => kind === Pod.kind)).toEqual([]);
});

test('the validator warns of a kind with no populator, also once one goes', async () => {
  const sourceKind = { group: 'example.com', kind: 'Hello' };
  await client.create(VolumePopulator, { metadata: { name: 'hello' }, sourceKind });
  const flags = ['--health-probe-bind-address=0', '-worker-threads=2', '-v=5'];
  const { kubeconfig } = await cluster.addServiceAccount({
    name: 'data-source-validator',
    namespace: 'work',
  });
  const known = await client.create(PersistentVolumeClaim, claimFor(Hello, 'none'));
  const odd = await client.create(PersistentVolumeClaim, claimFor({ ...Hello, kind: 'Odd' }, 'x'));
  kubeloop(['run', dataSourceValidatorOperator().name, `-kubeconfig=${kubeconfig}`, ...flags]);
  const reason = 'UnrecognizedDataSourceKind';
  expect(await seen.told(odd, reason)).toMatch(/Odd.example.com/);
  expect((await client.list(Event)).filter((it) => it.reason === reason)).toHaveLength(1);
  await client.delete(VolumePopulator, 'hello');
  expect(await seen.told(known, reason)).toMatch(/Hello.example.com/);
});

// It is last because it replaces the stand-ins with ones that serve logs.
test('kubectl describe shows the progress of a long download, until it ends', async () => {
  const origin = await serve((_request, response) => {
    response.writeHead(200, { 'content-length': 2 ** 19 }).write('x'.repeat(2 ** 18));
  });
  // The Pod is only simulated. Its log is that of the real command.
  const command = kubeloop(['populate', 'http', `--url=${origin}/f`, `--folder=${folder}/slow`]);
  await expect.poll(() => command.output.stderr, { timeout: 30_000 }).toContain('(50%)');
  const logs = () => `${command.output.stderr}received a secret\n`;
  const workloads = workloadStandIns({
    storage,
    logs,
    outcome: () => 'running',
    controllers: false,
  });
  await operator.stop();
  const started = await startOperator(
    populatorOperator({ image: 'simulated', namespace: 'work' }),
    cluster,
    {
      as: await cluster.addServiceAccount({ name: 'populator', namespace: 'work' }),
      standIns: [workloads.operator],
      clock: 'real',
    },
  );
  onTestFinished(started.stop);
  const { claim } = await create(HttpSource, { url: `${origin}/f` });
  const args = ['--kubeconfig', cluster.kubeconfig, 'describe', 'pvc', claim.metadata.name];
  const described = async () => (await launch(cluster.kubectl, args).exited).stdout;
  await expect
    .poll(described, { timeout: 40_000, interval: 500 })
    .toContain('kubeloop.dev/populate-progress: received 0.3 MiB of 0.5 MiB (50%)\n');
  workloads.set(Pod, { namespace: 'work', name: `populate-${claim.metadata.uid}` }, 'ready');
  await seen.finished(claim);
  await expect.poll(described).not.toContain('populate-progress');
}, 120_000);
