import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createLogger, defineOperator, defineResource, run, type Operator } from 'kubeloop';
import {
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  Secret,
} from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { definePopulator, HttpSource, PodSource, populatorOperator } from 'kubeloop/populator';
import { installCrds, startFakeCluster, startOperator, storageStandIns } from 'kubeloop/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { folder } from '../support/command.js';
import { claimFor, consume, filesIn, Grant, grantFor, observe } from './rig.js';

const Seed = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Seed',
  plural: 'seeds',
  scope: 'Namespaced',
});
const selectedNode = 'volume.kubernetes.io/selected-node';
const write = ({ mounts }) => writeFileSync(join(mounts.get('/mnt'), 'f'), 'whole');

/** The image `fill` works. No kubelet takes the image `manual`, so a test sets its Pod's status. */
async function start(
  options: object = {},
  { images = {}, binder = true, operator: given = undefined as Operator | undefined } = {},
) {
  const cluster = await startFakeCluster({
    crds: [Seed],
    featureGates: { CrossNamespaceVolumeDataSource: true },
  });
  onTestFinished(cluster.stop);
  const { client } = cluster;
  const storage = storageStandIns({ folder: folder(), images: { fill: write, ...images }, binder });
  const { provisioner } = storage;
  await client.create(StorageClass, { metadata: { name: 'immediate' }, provisioner });
  const volumeBindingMode = 'WaitForFirstConsumer';
  await client.create(StorageClass, {
    metadata: { name: 'waiting' },
    provisioner,
    volumeBindingMode,
  });
  await client.create(StorageClass, {
    metadata: { name: 'retained' },
    provisioner,
    reclaimPolicy: 'Retain',
  });
  for (const name of ['work', 'library']) await client.create(Namespace, { metadata: { name } });
  for (const name of ['fill', 'manual', 'flaky'])
    await client.create(Seed, { metadata: { name }, spec: { image: name } });
  const populator = definePopulator({
    source: Seed,
    namespace: 'work',
    pod: ({ source }) => ({ image: source.spec.image as string }),
    ...options,
  });
  async function startAgain() {
    const started = await startOperator(
      given ?? defineOperator({ name: 'seeder', controllers: [populator] }),
      cluster,
      { standIns: [storage.operator], clock: 'real' },
    );
    onTestFinished(started.stop);
    return started;
  }
  const operator = await startAgain();
  const inWork = (prefix: string) => (claim) => ({
    namespace: 'work',
    name: `${prefix}-${claim.metadata.uid}`,
  });
  const [podKey, primeKey] = [inWork('populate'), inWork('prime')];
  const settled = async <T>(work: Promise<T>) => {
    const result = await work;
    await operator.settled();
    return result;
  };
  return {
    ...observe(client),
    kubeconfig: cluster.kubeconfig,
    client,
    operator,
    startAgain,
    storage,
    podKey,
    primeKey,
    settled,
    claim: (name: string, spec = {}, ref = {}) =>
      settled(client.create(PersistentVolumeClaim, claimFor(Seed, name, spec, ref))),
    setStatus: (claim, status) =>
      settled(client.patch(Pod, podKey(claim), { status }, { subresource: 'status' })),
  };
}

/** Makes the present a little over a minute later. Timers stay real. */
function skipAMinute() {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 62_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

test('the finalizer is first on and last off, and each step is told once', async () => {
  const { claim, operator, finished, events, storage, client, settled } = await start();
  const accessModes = ['ReadWriteMany'];
  const bound = await finished(await claim('fill', { accessModes }));
  expect(filesIn(storage.pathOf(bound))).toEqual({ f: 'whole' });
  const writes = operator.takeWrites();
  const steps = writes.map(({ verb, name }) => `${verb} ${name!.split('-')[0]}`);
  expect(steps.slice(0, 4)).toEqual([
    'patch claim',
    'create prime',
    'create populate',
    'patch pvc',
  ]);
  expect(steps.slice(4, 6).sort()).toEqual(['delete populate', 'delete prime']);
  expect(steps.slice(6)).toEqual(['patch claim']);
  expect(writes[1]!.body).toMatchObject({ spec: { accessModes } });
  await settled(client.patch(PersistentVolumeClaim, bound, { metadata: { labels: { a: 'b' } } }));
  await settled(operator.restart());
  expect(operator.takeWrites()).toEqual([]);
  for (const reason of ['PopulatorCreated', 'PopulatorFinished'])
    expect(await events(bound, reason)).toMatchObject([
      { count: 1, source: { component: 'example.com-populator' } },
    ]);
});

describe.each(['work', undefined])(
  'with the working namespace %s, a claim that is restored halfway',
  (namespace) => {
    test('leaves nothing of its former self, and nothing else is touched', async () => {
      const { claim, client, operator, startAgain, leftovers, finished } = await start({
        namespace,
      });
      const spec = { storageClassName: 'retained' };
      const [former, other] = [await claim('manual', spec), await claim('manual', spec)];
      const keyOf = (prefix) => ({
        namespace: namespace ?? 'default',
        name: `${prefix}-${former.metadata.uid}`,
      });
      const [prime, pod] = [
        await client.get(PersistentVolumeClaim, keyOf('prime')),
        await client.get(Pod, keyOf('populate')),
      ];
      const { annotations, labels } = pod!.metadata;
      const copy = await client.create(Pod, {
        metadata: { ...keyOf('copy'), annotations, labels },
        spec: pod!.spec,
      });
      // As a restore does it, with no clean-up and no owner references.
      await operator.stop();
      const metadata = { finalizers: null, ownerReferences: null };
      await client.patch(PersistentVolumeClaim, prime!, { metadata: { ownerReferences: null } });
      await client.patch(PersistentVolumeClaim, former, { metadata });
      await client.delete(Pod, pod!, { gracePeriodSeconds: 0 });
      await client.delete(PersistentVolumeClaim, former);
      const again = await startAgain();
      expect(await leftovers(former)).toContain(prime!.metadata.name);

      const draft = { ...claimFor(Seed, 'fill', spec), metadata: { name: former.metadata.name } };
      await finished(await client.create(PersistentVolumeClaim, draft));
      await again.settled();
      expect(await leftovers(former)).toEqual([copy.metadata.name]);
      expect(await client.get(PersistentVolume, prime!.spec!.volumeName!)).toBeUndefined();
      // The Pod comes last in a restore.
      await client.create(Pod, {
        metadata: { ...keyOf('populate'), annotations, labels },
        spec: pod!.spec,
      });
      await expect.poll(() => leftovers(former)).toEqual([copy.metadata.name]);
      expect(await leftovers(other)).toHaveLength(2);
    });
  },
);

test('claims of other kinds, or with no group, are left alone', async () => {
  const { claim, operator } = await start();
  await claim('fill', {}, { kind: 'Other' });
  await claim('fill', {}, { kind: 'PersistentVolumeClaim', apiGroup: null });
  await claim('fill', { dataSourceRef: undefined });
  expect([operator.writes, operator.failures]).toEqual([[], []]);
});

describe('an obstacle is named', () => {
  test('a missing source or class, until it appears', async () => {
    const { claim, told, client, storage, finished } = await start();
    const waiting = await claim('late', { storageClassName: 'late' });
    expect(await told(waiting, 'PopulatorStorageClassNotFound')).toMatch(/StorageClass late/);
    await client.create(StorageClass, {
      metadata: { name: 'late' },
      provisioner: storage.provisioner,
    });
    expect(await told(waiting, 'PopulatorDataSourceNotFound')).toMatch(/Seed default\/late/);
    await client.create(Seed, { metadata: { name: 'late' }, spec: { image: 'fill' } });
    await finished(waiting);
  });

  test('no class, an in-tree class, the working namespace and another namespace', async () => {
    const { claim, told, client, leftovers } = await start();
    await client.create(StorageClass, {
      metadata: { name: 'old' },
      provisioner: 'kubernetes.io/aws-ebs',
    });
    const inWork = { ...claimFor(Seed, 'fill'), metadata: { namespace: 'work', name: 'a' } };
    for (const [stuck, reason, cause] of [
      [await claim('fill', { storageClassName: '' }), 'StorageClassUnsupported', /is ""/],
      [await claim('fill', { storageClassName: 'old' }), 'StorageClassUnsupported', /in-tree/],
      [
        await client.create(PersistentVolumeClaim, inWork),
        'NamespaceReserved',
        /working namespace/,
      ],
      [await claim('fill', {}, { namespace: 'library' }), 'DataSourceNotAllowed', /own namespace/],
    ] as const) {
      expect(await told(stuck, `Populator${reason}`)).toMatch(cause);
      expect(await leftovers(stuck)).toEqual([]);
    }
  });

  test('a missing ReferenceGrant CRD; and a withdrawn grant stops the claim but not its deletion', async () => {
    const { claim, told, client, settled, leftovers, setStatus, state } = await start({
      crossNamespace: true,
    });
    await client.create(Seed, {
      metadata: { namespace: 'library', name: 'a' },
      spec: { image: 'manual' },
    });
    const far = await claim('a', {}, { namespace: 'library' });
    expect(await told(far, 'PopulatorDataSourceNotAllowed')).toMatch(/CRD is not installed/);
    await installCrds(client, [Grant]);
    const grant = await settled(client.create(Grant, grantFor(Seed, 'library', 'elsewhere')));
    expect(await leftovers(far)).toEqual([]);
    await client.patch(Grant, grant, { spec: grantFor(Seed, 'library', 'default').spec });
    await told(far, 'PopulatorCreated');
    await settled(client.delete(Grant, grant));
    await setStatus(far, { phase: 'Succeeded' });
    expect(await state(far)).toBe('Pending, protected');
    await settled(client.delete(PersistentVolumeClaim, far));
    await expect.poll(() => client.list(PersistentVolumeClaim)).toEqual([]);
    await expect.poll(() => client.list(PersistentVolume)).toEqual([]);
  });

  test('a Pod that cannot start, which is replaced once the source changes', async () => {
    const { claim, setStatus, told, client, finished } = await start();
    const stuck = await claim('manual');
    const state = { waiting: { reason: 'ErrImagePull', message: 'no such image' } };
    await setStatus(stuck, { containerStatuses: [{ name: 'populate', state }] });
    expect(await told(stuck, 'PopulatorPodBlocked')).toMatch(/ErrImagePull: no such image/);
    await client.patch(Seed, 'manual', { spec: { image: 'fill' } });
    await finished(stuck);
  });

  test('a volume that does not come, and a Pod that does not start; a migrated class is no obstacle', async () => {
    const { claim, client, told, operator } = await start();
    await client.create(StorageClass, {
      metadata: { name: 'old' },
      provisioner: 'kubernetes.io/aws-ebs',
    });
    const [unprovisioned, unstarted] = [
      await claim('fill', { storageClassName: 'old' }),
      await claim('manual'),
    ];
    const annotations = { 'pv.kubernetes.io/migrated-to': 'ebs.csi.aws.com' };
    await client.patch(PersistentVolumeClaim, unprovisioned, { metadata: { annotations } });
    await told(unprovisioned, 'PopulatorCreated');
    skipAMinute();
    await operator.restart();
    expect(await told(unprovisioned, 'PopulatorProvisioningPending')).toMatch(/work\/prime-/);
    expect(await told(unstarted, 'PopulatorPodBlocked')).toMatch(/has not started/);
  });

  test('a rebind that does not complete, whose volume goes with the claim', async () => {
    const { claim, client, primeKey, setStatus, told, operator, leftovers, events, settled } =
      await start({}, { binder: false });
    const stuck = await claim('manual', { storageClassName: 'retained' });
    const [volume] = await client.list(PersistentVolume);
    await client.patch(PersistentVolumeClaim, primeKey(stuck), {
      spec: { volumeName: volume!.metadata.name },
    });
    const setPhase = (phase) =>
      client.patch(
        PersistentVolumeClaim,
        primeKey(stuck),
        { status: { phase } },
        { subresource: 'status' },
      );
    await setPhase('Bound');
    await setStatus(stuck, { phase: 'Succeeded' });
    await setPhase('Lost');
    skipAMinute();
    await operator.restart();
    expect(await told(stuck, 'PopulatorRebindPending')).toMatch(/has not bound them/);
    expect(await leftovers(stuck)).toHaveLength(2);
    expect(await events(stuck, 'PopulatorFinished')).toEqual([]);
    await settled(client.delete(PersistentVolumeClaim, stuck));
    expect((await client.get(PersistentVolume, volume!))!.spec!.persistentVolumeReclaimPolicy).toBe(
      'Delete',
    );
  });

  test('a prime claim that will not go', async () => {
    const { claim, client, primeKey, settled, state, told, operator } = await start();
    const doomed = await claim('manual');
    const hold = (finalizers) =>
      client.patch(PersistentVolumeClaim, primeKey(doomed), { metadata: { finalizers } });
    await hold(['example.com/hold']);
    await settled(client.delete(PersistentVolumeClaim, doomed));
    expect(await state(doomed)).toBe('Pending, protected');
    skipAMinute();
    await operator.restart();
    expect(await told(doomed, 'PopulatorCleanupPending')).toMatch(/example.com\/hold/);
    await hold([]);
    await expect.poll(() => client.list(PersistentVolumeClaim)).toEqual([]);
  });
});

describe('a failed Pod', () => {
  test('is retried after longer and longer, with its message in an Event', async () => {
    const starts: number[] = [];
    const flaky = (container) => {
      if (starts.push(Date.now()) < 3) throw new Error('disk on fire');
      write(container);
    };
    const { claim, finished, told } = await start({ retry: { first: 200 } }, { images: { flaky } });
    const messages = await told(await finished(await claim('flaky')), 'PopulatorFailed');
    expect(messages).toContain('(next try in 0.2s): exit code 1: disk on fire');
    expect(messages).toContain('(next try in 0.4s)');
    expect(starts[1]! - starts[0]!).toBeGreaterThanOrEqual(200);
    expect(starts[2]! - starts[1]!).toBeGreaterThanOrEqual(400);
  });

  test.each([{ keepFailedPods: true, retry: { first: 1 } }, { retry: { first: 300_000 } }])(
    'stays through a restart with %j',
    async (options) => {
      const { claim, setStatus, operator, settled, events } = await start(options);
      const failing = await claim('manual');
      await setStatus(failing, { phase: 'Failed', reason: 'Evicted' });
      await settled(operator.restart());
      expect(operator.writes.filter(({ verb }) => verb === 'delete')).toEqual([]);
      expect(await events(failing, 'PopulatorFailed')).toMatchObject([{ count: 1 }]);
    },
  );
});

describe('a claim does not get a volume', () => {
  test('whose Pod exited with 0 because it was deleted or disrupted', async () => {
    const { claim, client, podKey, setStatus, state } = await start();
    const [deleted, disrupted] = [await claim('manual'), await claim('manual')];
    await client.patch(Pod, podKey(deleted), { metadata: { finalizers: ['example.com/hold'] } });
    await client.delete(Pod, podKey(deleted));
    await setStatus(deleted, { phase: 'Succeeded' });
    await setStatus(disrupted, {
      phase: 'Succeeded',
      conditions: [{ type: 'DisruptionTarget', status: 'True' }],
    });
    expect([await state(deleted), await state(disrupted)]).toEqual(
      Array(2).fill('Pending, protected'),
    );
  });

  test('on the word of a Pod that filled an earlier prime claim', async () => {
    const { claim, client, podKey, primeKey, operator, setStatus, settled, state } = await start();
    const unlucky = await claim('manual');
    const first = await client.get(Pod, podKey(unlucky));
    const stall = operator.faults.stallWatches({ kind: Pod });
    await setStatus(unlucky, { phase: 'Succeeded' });
    await settled(client.delete(PersistentVolumeClaim, primeKey(unlucky)));
    stall.remove();
    await operator.settled();
    expect(await state(unlucky)).toBe('Pending, protected');
    expect((await client.get(Pod, podKey(unlucky)))!.metadata.uid).not.toBe(first!.metadata.uid);
  });

  test('that holds a part of what its source was before', async () => {
    const flaky = ({ mounts }) => {
      writeFileSync(join(mounts.get('/mnt'), 'half'), 'old');
      throw new Error('stopped halfway');
    };
    const { claim, client, told, finished, storage } = await start({}, { images: { flaky } });
    const remade = await claim('flaky', { storageClassName: 'retained' });
    await told(remade, 'PopulatorFailed');
    await client.delete(Seed, 'flaky');
    await client.create(Seed, { metadata: { name: 'flaky' }, spec: { image: 'fill' } });
    expect(filesIn(storage.pathOf(await finished(remade)))).toEqual({ f: 'whole' });
    await expect.poll(() => client.list(PersistentVolume)).toHaveLength(1);
  });

  test('through a prime claim or a Pod that someone else has made, and those are left alone', async () => {
    const { claim, client, told, state, settled, operator, finished, storage } = await start({
      namespace: undefined,
    });
    const [first, second] = [await claim('late'), await claim('late')];
    const { dataSourceRef: _, ...spec } = claimFor(Seed, '', { storageClassName: 'retained' }).spec;
    const prime = await client.create(PersistentVolumeClaim, {
      metadata: { name: `prime-${first.metadata.uid}` },
      spec,
    });
    const pod = await client.create(Pod, {
      metadata: { name: `populate-${second.metadata.uid}` },
      spec: { containers: [{ name: 'populate', image: 'manual' }] },
    });
    await settled(client.create(Seed, { metadata: { name: 'late' }, spec: { image: 'fill' } }));
    expect([await state(first), await state(second)]).toEqual(Array(2).fill('Pending, protected'));
    expect(await told(first, 'PopulatorNameTaken')).toMatch(/default\/prime-/);
    expect(await told(second, 'PopulatorNameTaken')).toMatch(/default\/populate-/);
    await settled(client.delete(PersistentVolumeClaim, first));
    expect(await state(prime)).toBe('Bound');
    expect(operator.writes.filter(({ kind }) => kind === 'PersistentVolume')).toEqual([]);
    await client.delete(Pod, pod);
    await operator.restart();
    expect(filesIn(storage.pathOf(await finished(second)))).toEqual({ f: 'whole' });
  });

  test('on the word of a Pod that did not have it', async () => {
    const { claim, client, podKey, primeKey, operator, setStatus, finished, storage } =
      await start();
    const fooled = await claim('late');
    const stall = operator.faults.stallWatches({ kind: Pod });
    const { dataSourceRef: _, ...spec } = claimFor(Seed, '').spec;
    await client.create(PersistentVolumeClaim, { metadata: primeKey(fooled), spec });
    const containers = [{ name: 'populate', image: 'manual' }];
    await client.create(Pod, { metadata: podKey(fooled), spec: { containers } });
    await setStatus(fooled, { phase: 'Succeeded' });
    stall.remove();
    await client.create(Seed, { metadata: { name: 'late' }, spec: { image: 'fill' } });
    expect(filesIn(storage.pathOf(await finished(fooled)))).toEqual({ f: 'whole' });
  });

  test('that someone else has taken, even if the cache is behind', async () => {
    const { claim, client, operator, setStatus, state } = await start();
    const robbed = await claim('manual');
    const stall = operator.faults.stallWatches({ kind: PersistentVolume });
    const [volume] = await client.list(PersistentVolume);
    await client.patch(PersistentVolume, volume!, { spec: { claimRef: null } });
    await setStatus(robbed, { phase: 'Succeeded' });
    stall.remove();
    await operator.settled();
    expect((await client.get(PersistentVolume, volume!))!.spec!.claimRef).toBeUndefined();
    expect(await state(robbed)).toBe('Pending, protected');
  });
});

test('a claim that lib-volume-populator left in flight is finished, though its source is gone', async () => {
  const { client, claim, podKey, primeKey, setStatus, finished, operator, settled } = await start();
  const old = await claim('gone');
  const { dataSourceRef: _, ...spec } = claimFor(Seed, '').spec;
  await client.create(PersistentVolumeClaim, { metadata: primeKey(old), spec });
  const containers = [{ name: 'populate', image: 'manual' }];
  const volumes = [{ name: 'target', persistentVolumeClaim: { claimName: primeKey(old).name } }];
  await settled(client.create(Pod, { metadata: podKey(old), spec: { containers, volumes } }));
  await setStatus(old, { phase: 'Succeeded' });
  await finished(old);
  expect(operator.writes.filter(({ verb }) => verb === 'create')).toEqual([]);
});

test('a cache that is behind causes no warning, and the claim is finished once', async () => {
  const { client, claim, podKey, primeKey, operator, settled, finished, events } = await start();
  const healthy = await claim('late');
  const stall = operator.faults.stallWatches({ kind: Pod });
  const { dataSourceRef: _, ...spec } = claimFor(Seed, '').spec;
  await client.create(PersistentVolumeClaim, { metadata: primeKey(healthy), spec });
  const volumes = [
    { name: 'target', persistentVolumeClaim: { claimName: primeKey(healthy).name } },
  ];
  const containers = [{ name: 'populate', image: 'manual' }];
  await client.create(Pod, { metadata: podKey(healthy), spec: { containers, volumes } });
  const exists = operator.faults.delay({ verb: 'create', kind: Pod }, 0);
  await settled(client.create(Seed, { metadata: { name: 'late' }, spec: { image: 'manual' } }));
  stall.remove();
  const deletion = operator.faults.delay({ verb: 'delete', kind: Pod }, Infinity);
  await client.patch(
    Pod,
    podKey(healthy),
    { status: { phase: 'Succeeded' } },
    { subresource: 'status' },
  );
  await expect.poll(() => deletion.hits).toBe(1);
  await client.delete(Pod, podKey(healthy));
  deletion.remove();
  await settled(finished(healthy));
  expect(exists.hits).toBeGreaterThan(0);
  expect(operator.failures).toEqual([]);
  expect(await events(healthy, 'PopulatorCreationError')).toEqual([]);
  expect(await events(healthy, 'PopulatorFinished')).toMatchObject([{ count: 1 }]);
});

test('a prime claim that goes unseen, as with its namespace, leaves no retained volume', async () => {
  const { claim, client, operator, settled } = await start({ namespace: undefined });
  const doomed = await claim('manual', { storageClassName: 'retained' });
  const away = operator.faults.disconnect('');
  await client.delete(Pod, `populate-${doomed.metadata.uid}`);
  const prime = `prime-${doomed.metadata.uid}`;
  await client.patch(PersistentVolumeClaim, prime, { metadata: { finalizers: [] } });
  for (const key of [prime, doomed]) await client.delete(PersistentVolumeClaim, key);
  away.remove();
  await settled(operator.restart());
  await expect.poll(() => client.list(PersistentVolume)).toEqual([]);
});

describe('with a provisioner that acts by itself', () => {
  async function startWithClass(operator?: Operator) {
    const rig = await start({}, { operator });
    const { client } = rig;
    await client.create(StorageClass, {
      metadata: { name: 'own' },
      provisioner: 'example.com',
      reclaimPolicy: 'Retain',
    });
    const provision = async (
      key,
      annotations: Record<string, string> = { 'pv.kubernetes.io/provisioned-by': 'example.com' },
    ) => {
      const { namespace, name, uid } = (await client.get(PersistentVolumeClaim, key))!.metadata;
      const spec = {
        accessModes: ['ReadWriteOnce' as const],
        capacity: { storage: '1Mi' },
        persistentVolumeReclaimPolicy: 'Retain' as const,
        csi: { driver: 'example.com', volumeHandle: name },
        claimRef: { namespace, name, uid },
      };
      return rig.settled(
        client.create(PersistentVolume, { metadata: { name, annotations }, spec }),
      );
    };
    const policyOf = async (volume) =>
      (await client.get(PersistentVolume, volume))!.spec!.persistentVolumeReclaimPolicy;
    return { ...rig, provision, policyOf };
  }

  test('a claim that it binds midway is warned and cleaned up, and keeps that volume', async () => {
    const { claim, provision, primeKey, finished, told, policyOf } = await startWithClass();
    const early = await claim('manual', { storageClassName: 'own' });
    const [unfinished, empty] = [await provision(primeKey(early)), await provision(early)];
    expect(await told(await finished(early), 'PopulatorVolumeNotPopulated')).toMatch(/not filled/);
    expect([await policyOf(unfinished), await policyOf(empty)]).toEqual(['Delete', 'Retain']);
  });

  test('a volume that comes after the claim is deleted is not retained', async () => {
    const { claim, client, provision, primeKey, settled, policyOf, leftovers } =
      await startWithClass();
    const doomed = await claim('manual', { storageClassName: 'own' });
    await settled(client.delete(PersistentVolumeClaim, doomed));
    expect(await leftovers(doomed)).toEqual([primeKey(doomed).name]);
    expect(await policyOf(await provision(primeKey(doomed)))).toBe('Delete');
    await expect.poll(() => client.list(PersistentVolumeClaim)).toEqual([]);
  });

  /** Makes a claim anew under its name, with no clean-up. `meanwhile` runs while the operator is down. */
  async function restore({ client, operator, startAgain }, claim, meanwhile) {
    await operator.stop();
    await client.patch(PersistentVolumeClaim, claim, { metadata: { finalizers: null } });
    await client.delete(PersistentVolumeClaim, claim);
    await meanwhile();
    const draft = { metadata: { name: claim.metadata.name }, spec: claim.spec };
    const restored = await client.create(PersistentVolumeClaim, draft);
    await (await startAgain()).settled();
    return restored;
  }
  const provisionedBy = { 'pv.kubernetes.io/provisioned-by': 'example.com' };
  const boundBy = 'pv.kubernetes.io/bound-by-controller';

  test('a volume that the prime claim only found is retained after a restore', async () => {
    const rig = await startWithClass();
    const { client, claim, provision, primeKey, leftovers, policyOf } = rig;
    const former = await claim('manual', { storageClassName: 'own' });
    const volume = await provision(primeKey(former), { ...provisionedBy, [boundBy]: 'yes' });
    await restore(rig, former, () =>
      client.patch(PersistentVolume, volume, { metadata: { annotations: { [boundBy]: null } } }),
    );
    expect([await leftovers(former), await policyOf(volume)]).toEqual([[], 'Retain']);
  });

  test('a volume that was handed over is kept if a restore gives it back to the prime claim', async () => {
    const rig = await startWithClass();
    const { client, claim, provision, primeKey, leftovers, policyOf } = rig;
    const former = await claim('manual', { storageClassName: 'own' });
    const volume = await provision(primeKey(former));
    const annotations = { 'example.com/populated-from': 'default/manual' };
    const restored = await restore(rig, former, () =>
      client.patch(PersistentVolume, volume, { metadata: { annotations } }),
    );
    expect(await rig.told(restored, 'PopulatorVolumeKept')).toContain(primeKey(former).name);
    expect(await policyOf(volume)).toBe('Retain');
    expect(await leftovers(former)).toEqual([primeKey(former).name]);
  });

  test("the copy of a restored claim's Secret goes with the clean-up, and no other", async () => {
    const rig = await startWithClass(populatorOperator({ image: 'manual', namespace: 'work' }));
    const { client, settled, podKey } = rig;
    const labels = { 'kubeloop.dev/source-credentials': 'true' };
    await client.create(Secret, {
      metadata: { name: 'a', labels },
      stringData: { Authorization: 'x' },
    });
    await client.create(HttpSource, {
      metadata: { name: 'a' },
      spec: { url: 'http://127.0.0.1/f', secretRef: { name: 'a' } },
    });
    const claim = () =>
      settled(
        client.create(
          PersistentVolumeClaim,
          claimFor(HttpSource, 'a', { storageClassName: 'own' }),
        ),
      );
    const [former, other] = [await claim(), await claim()];
    const copies = async () =>
      (await client.list(Secret, { namespace: 'work' })).map(({ metadata }) => metadata.name);
    const restored = await restore(rig, former, () => {});
    expect(await copies()).toHaveLength(3);
    await client.delete(PersistentVolumeClaim, restored);
    await expect.poll(copies).toEqual([podKey(other).name]);
  });

  test('a download empties only a volume that was made for it', async () => {
    const { client, provision, podKey, primeKey, settled } = await startWithClass(
      populatorOperator({ image: 'manual', namespace: 'work' }),
    );
    await client.create(HttpSource, {
      metadata: { name: 'a' },
      spec: { url: 'http://127.0.0.1/f' },
    });
    const empties: boolean[] = [];
    for (const annotations of [undefined, { 'pv.kubernetes.io/bound-by-controller': 'yes' }]) {
      const claim = await settled(
        client.create(
          PersistentVolumeClaim,
          claimFor(HttpSource, 'a', { storageClassName: 'own' }),
        ),
      );
      const note = async () =>
        empties.push(
          (await client.get(Pod, podKey(claim)))!.spec!.containers[0]!.args!.includes('--clean'),
        );
      await note();
      await provision(primeKey(claim), annotations);
      await settled(client.delete(Pod, podKey(claim)));
      await note();
    }
    expect(empties).toEqual([false, true, false, false]);
  });

  test('a found volume is neither emptied nor deleted once a restore has stripped its annotation', async () => {
    const { client, provision, podKey, primeKey, settled, policyOf } = await startWithClass(
      populatorOperator({ image: 'manual', namespace: 'work' }),
    );
    const spec = { url: 'http://127.0.0.1/f' };
    await client.create(HttpSource, { metadata: { name: 'a' }, spec });
    const claim = await settled(
      client.create(PersistentVolumeClaim, claimFor(HttpSource, 'a', { storageClassName: 'own' })),
    );
    const volume = await provision(primeKey(claim), { ...provisionedBy, [boundBy]: 'yes' });
    await settled(
      client.patch(PersistentVolume, volume, { metadata: { annotations: { [boundBy]: null } } }),
    );
    await settled(client.delete(Pod, podKey(claim)));
    const pod = await client.get(Pod, podKey(claim));
    expect.soft(pod!.spec!.containers[0]!.args).not.toContain('--clean');
    await settled(client.delete(PersistentVolumeClaim, claim));
    await expect.poll(() => client.list(PersistentVolumeClaim)).toEqual([]);
    expect(await policyOf(volume)).toBe('Retain');
  });
});

test('a node that the provisioner refuses goes back to the scheduler', async () => {
  const { client, claim, primeKey, settled, told, leftovers } = await start();
  const volumeBindingMode = 'WaitForFirstConsumer';
  await client.create(StorageClass, {
    metadata: { name: 'full' },
    provisioner: 'example.com',
    volumeBindingMode,
  });
  const waiting = await claim('fill', { storageClassName: 'full' });
  expect(await leftovers(waiting)).toEqual([]);
  const select = (key, node) =>
    settled(
      client.patch(PersistentVolumeClaim, key, {
        metadata: { annotations: { [selectedNode]: node } },
      }),
    );
  await select(waiting, 'first');
  await select(primeKey(waiting), null);
  expect(await told(waiting, 'PopulatorNodeRefused')).toMatch(/node first/);
  await settled(consume(client, waiting));
  const nodeOfPrime = async () =>
    (await client.get(PersistentVolumeClaim, primeKey(waiting)))?.metadata.annotations?.[
      selectedNode
    ];
  await expect.poll(nodeOfPrime).toBe('stand-in');
});

test('the author shapes the Pod and the prime claim, which the claim owns in its own namespace', async () => {
  const tolerations = [{ operator: 'Exists' }];
  const { claim, client } = await start({
    namespace: undefined,
    prime: (prime) => ({ ...prime, metadata: { labels: { tier: 'cheap' } } }),
    pod: () => ({
      image: 'manual',
      resources: { limits: { cpu: '1' } },
      pod: {
        metadata: { annotations: { a: 'b' } },
        spec: { tolerations, serviceAccountName: 'filler' },
      },
    }),
  });
  const { uid } = (await claim('manual', { volumeMode: 'Block' })).metadata;
  expect(await client.get(Pod, `populate-${uid}`)).toMatchObject({
    metadata: { annotations: { a: 'b' }, ownerReferences: [{ uid }] },
    spec: {
      tolerations,
      serviceAccountName: 'filler',
      restartPolicy: 'Never',
      containers: [
        { resources: { limits: { cpu: '1' } }, volumeDevices: [{ devicePath: '/dev/block' }] },
      ],
    },
  });
  const prime = await client.get(PersistentVolumeClaim, `prime-${uid}`);
  expect(prime!.metadata).toMatchObject({ labels: { tier: 'cheap' }, ownerReferences: [{ uid }] });
});

test("a provider's failure is told and retried, and its cleanup runs", async () => {
  const populate = vi.fn().mockRejectedValueOnce(new Error('array is busy'));
  const cleanup = vi.fn();
  const { claim, finished, told } = await start({
    pod: undefined,
    provider: { populate },
    cleanup,
  });
  const bound = await finished(await claim('fill'));
  expect(await told(bound, 'PopulateOperationStartError')).toBe('array is busy');
  expect(populate.mock.lastCall![0].volume.metadata.name).toBe(bound.spec!.volumeName);
  expect(cleanup).toHaveBeenCalled();
});

test('a source gets no Secret without the label, and none is copied to a tenant', async () => {
  const { client, told, settled } = await start(
    {},
    { operator: populatorOperator({ image: 'manual' }) },
  );
  await installCrds(client, [Grant]);
  const metadata = { namespace: 'library', name: 'a' };
  await client.create(Secret, { metadata, stringData: { Authorization: 'x' } });
  await client.create(HttpSource, {
    metadata,
    spec: { url: 'http://127.0.0.1/f', secretRef: { name: 'a' } },
  });
  const to = [HttpSource, PodSource].map(({ group, kind }) => ({ group, kind }));
  const grant = grantFor(HttpSource, 'library', 'default');
  await client.create(Grant, { ...grant, spec: { ...grant.spec, to } });
  const claimOf = (kind) =>
    client.create(PersistentVolumeClaim, claimFor(kind, 'a', {}, { namespace: 'library' }));
  const claim = await claimOf(HttpSource);
  expect(await told(claim, 'PopulatorCreationError')).toMatch(/with the label/);
  const labels = { 'kubeloop.dev/source-credentials': 'true' };
  await settled(client.patch(Secret, metadata, { metadata: { labels } }));
  expect(await told(claim, 'PopulatorCreationError')).toMatch(/would be readable in default/);
  expect(await told(await claimOf(PodSource), 'PopulatorDataSourceNotAllowed')).toMatch(
    /own namespace/,
  );
  const annotations = { 'kubernetes.io/service-account.name': 'admin' };
  await client.delete(Secret, metadata);
  const type = 'kubernetes.io/service-account-token';
  await settled(client.create(Secret, { metadata: { ...metadata, labels, annotations }, type }));
  expect(await told(claim, 'PopulatorCreationError')).toMatch(/service account's token/);
  expect([await client.list(Pod), await client.list(Secret, { namespace: 'default' })]).toEqual([
    [],
    [],
  ]);
});

test('the stand-in kubelet runs no image and no command that the test did not list', async () => {
  const witness = join(folder(), 'ran');
  const { claim, told, client, podKey } = await start(
    { pod: ({ source }) => ({ image: source.spec.image, command: ['touch', witness] }) },
    { images: { flaky: { commands: { sh: 'sh' } } } },
  );
  expect((await client.get(Pod, podKey(await claim('manual'))))!.status!.phase).toBe('Pending');
  expect(await told(await claim('flaky'), 'PopulatorFailed')).toMatch(/lists no command "touch"/);
  expect(existsSync(witness)).toBe(false);
});

test('definePopulator refuses both modes, and neither', () => {
  const both = { source: Seed, pod: () => ({ image: 'a' }), provider: { populate() {} } };
  expect(() => definePopulator(both)).toThrow('either pod or provider');
  expect(() => definePopulator({ source: Seed })).toThrow('either pod or provider');
});

test('every result is counted, and no claim stays in flight', async () => {
  const idle = defineOperator({ name: 'idle', controllers: [] });
  const { claim, client, kubeconfig, setStatus, told, finished } = await start(
    {},
    { operator: idle },
  );
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const address = `127.0.0.1:${(probe.address() as { port: number }).port}`;
  await once(probe.close(), 'close');
  const populator = definePopulator({
    source: Seed,
    namespace: 'work',
    pod: ({ source }) => ({ image: source.spec.image as string }),
  });
  const stop = new AbortController();
  const options = {
    kubeconfig,
    signal: stop.signal,
    metrics: { address },
    log: createLogger({ level: 'error' }),
  };
  const running = run(defineOperator({ name: 'seeder', controllers: [populator] }), options);
  onTestFinished(async () => {
    stop.abort();
    await running;
  });
  const metrics = async () => (await fetch(`http://${address}/metrics`)).text();
  await finished(await claim('fill'));
  const doomed = await claim('manual');
  await told(doomed, 'PopulatorCreated');
  await setStatus(doomed, { phase: 'Failed' });
  await told(doomed, 'PopulatorFailed');
  expect(await metrics()).toContain('volume_populator_operations_in_flight 1');
  await client.delete(PersistentVolumeClaim, doomed);
  await expect.poll(metrics).toContain('volume_populator_operations_in_flight 0');
  for (const result of ['success', 'failed', 'cancelled'])
    expect(await metrics()).toContain(
      `volume_populator_operation_seconds_count{result="${result}"} 1`,
    );
});
