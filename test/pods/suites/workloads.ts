import { DaemonSet, Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { PersistentVolumeClaim, Pod, Secret } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { computeStatus } from 'kubeloop/status';
import { expect, test } from 'vitest';
import { runKubectl } from '../kubectl.js';
import { job, workload } from '../objects.js';

export function workloads(site) {
  const pods = () => site.client.list(Pod, { namespace: site.namespace });
  const images = async () => (await pods()).map(({ spec }) => spec.containers[0].image);
  const set = (kind, name, outcome) =>
    site.standIns.set(kind, { namespace: site.namespace, name }, outcome);
  async function healthOf(kind, name = 'a') {
    await site.settled();
    return computeStatus(await site.client.get(kind, name)).status;
  }

  test.each([
    ['deployment', Deployment, { replicas: 2 }, 'Failed'],
    ['statefulset', StatefulSet, { replicas: 2 }, 'InProgress'],
    ['daemonset', DaemonSet, {}, 'InProgress'],
  ])('a %s waits, rolls out and fails on request', async (name, kind, spec, whenFailing) => {
    set(kind, 'a', 'pending');
    await site.client.apply(kind, workload(spec));
    expect(await healthOf(kind)).toBe('InProgress');
    set(kind, 'a', 'ready');
    expect(await healthOf(kind)).toBe('Current');
    await site.client.apply(kind, workload(spec, 'a:2'));
    expect(await healthOf(kind)).toBe('Current');
    expect(await images()).toEqual(Array(spec.replicas ?? 1).fill('a:2'));
    const judged = await runKubectl(site, ['rollout', 'status', `${name}/a`, '--watch=false']);
    expect(judged.stdout).toMatch(/successfully rolled out|roll out complete/);
    set(kind, 'a', 'failed');
    expect(await healthOf(kind)).toBe(whenFailing);
  });

  // A server refuses to evict an unready Pod that changes after it has added `DisruptionTarget`.
  test.each([
    ['Pod', Pod, 'a-0', StatefulSet, workload({})],
    ['Deployment', Deployment, 'a', Deployment, workload({})],
    ['Job', Job, 'a', Job, job('a', {})],
  ])("a %s keeps another's condition, with no write", async (_, kind, name, owner, object) => {
    set(owner, 'a', 'running');
    await site.client.create(owner, object);
    await site.settled();
    const { conditions = [] } = (await site.client.get(kind, name)).status;
    const status = { conditions: [...conditions, { type: 'DisruptionTarget', status: 'True' }] };
    const patched = await site.client.patch(kind, name, { status }, { subresource: 'status' });
    await site.settled();
    expect(await site.client.get(kind, name)).toEqual(patched);
  });

  test('a bad image stops a rollout, and leaves the old Pods', async () => {
    for (const image of ['a:1', 'broken']) {
      await site.client.apply(StatefulSet, workload({ replicas: 3 }, image));
      await site.settled();
    }
    expect(await images()).toEqual(['a:1', 'a:1', 'broken']);
  });

  test('a Job runs, completes, fails, is suspended, and runs a listed image', async () => {
    set(Job, 'slow', 'running');
    for (const object of [
      job('slow', { completions: 3, parallelism: 2 }),
      job('bad', {}, 'broken'),
      job('held', { suspend: true }),
      job('listed', {}, 'program'),
    ])
      await site.client.create(Job, object);
    expect(await healthOf(Job, 'bad')).toBe('Failed');
    const statusOf = async (name) => (await site.client.get(Job, name)).status;
    expect(await statusOf('slow')).toMatchObject({ active: 2 });
    expect(await statusOf('held')).toMatchObject({ conditions: [{ type: 'Suspended' }] });
    expect(await statusOf('listed')).toMatchObject({ succeeded: 1 });
    set(Job, 'slow', 'ready');
    expect(await healthOf(Job, 'slow')).toBe('Current');
    expect(await statusOf('slow')).toMatchObject({
      succeeded: 3,
      completionTime: expect.any(String),
    });
  });

  test('a Pod waits for the Secret that it names', async () => {
    const volumes = [{ name: 'a', secret: { secretName: 'a' } }];
    await site.client.create(Deployment, workload({}, 'a:1', { volumes }));
    expect(await healthOf(Deployment)).toBe('InProgress');
    expect((await pods())[0].status.containerStatuses[0].state.waiting.message).toBe(
      'Secret a not found',
    );
    await site.client.create(Secret, { metadata: { name: 'a' } });
    expect(await healthOf(Deployment)).toBe('Current');
  });

  test('a StatefulSet waits for its claims, which grow, and adopts the Pods of the one before it', async () => {
    const { client, namespace: name, storage } = site;
    const resources = (size) => ({ requests: { storage: size } });
    const spec = {
      accessModes: ['ReadWriteOnce'],
      storageClassName: name,
      resources: resources('1Gi'),
    };
    const object = workload({
      replicas: 2,
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }],
    });
    await client.create(StatefulSet, object);
    expect(await healthOf(StatefulSet)).toBe('InProgress');
    const { provisioner } = storage;
    await client.create(StorageClass, {
      metadata: { name },
      provisioner,
      allowVolumeExpansion: true,
    });
    expect(await healthOf(StatefulSet)).toBe('Current');
    await client.patch(PersistentVolumeClaim, 'data-a-1', {
      spec: { resources: resources('2Gi') },
    });

    const before = (await pods()).map(({ metadata }) => metadata.uid);
    await client.delete(StatefulSet, 'a', { propagationPolicy: 'Orphan' });
    await expect.poll(() => client.get(StatefulSet, 'a'), { timeout: 20_000 }).toBeUndefined();
    await client.create(StatefulSet, object);
    expect(await healthOf(StatefulSet)).toBe('Current');
    expect((await pods()).map(({ metadata }) => metadata.uid)).toEqual(before);
    expect((await client.get(PersistentVolumeClaim, 'data-a-1')).status.capacity.storage).toBe(
      '2Gi',
    );
  });
}
