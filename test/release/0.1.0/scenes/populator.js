// One claim at each step of a population. Nothing is downloaded: a function plays the Pods' image.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Namespace, PersistentVolumeClaim, Pod, Secret } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { HttpSource, PodSource, populatorOperator, S3Source } from 'kubeloop/populator';
import { startOperator, storageStandIns } from 'kubeloop/testing';

export const inData = (name) => ({ namespace: 'data', name });
export const populatorOptions = { image: 'filler:1', namespace: 'populator-system' };

/** The claim that a container fills. Each source names it. */
export const claimOf = ({ args, env }) => /for-([a-z-]+)/.exec(JSON.stringify([args, env]))[1];

/** The sources' CRDs own their VolumePopulators, and are installed anew at each run. */
export async function crdUids({ client }) {
  const uids = {};
  for (const { plural, group } of [HttpSource, PodSource, S3Source]) {
    const { metadata } = await client.get(CustomResourceDefinition, `${plural}.${group}`);
    uids[`${plural}.uid`] = metadata.uid;
  }
  return uids;
}

export async function populator({ hub, begin, until }) {
  const save = await begin({ hub }, await crdUids(hub));
  const { client } = hub;
  const folder = mkdtempSync(join(tmpdir(), 'kubeloop-volumes-'));
  async function fill(container) {
    const claim = claimOf(container);
    if (claim === 'failed') throw new Error('the server is down');
    if (claim === 'running' || claim === 'cancelled') await once(container.signal, 'abort');
  }
  const storage = storageStandIns({ folder, images: { 'filler:1': fill } });
  for (const name of ['data', 'populator-system']) {
    await client.create(Namespace, { metadata: { name } });
  }
  const { provisioner } = storage;
  await client.create(StorageClass, { metadata: { name: 'disks' }, provisioner });
  await client.create(Secret, {
    metadata: { ...inData('login'), labels: { 'kubeloop.dev/source-credentials': 'true' } },
    stringData: { 'X-Login': 'ada' },
  });

  const operator = await startOperator(populatorOperator(populatorOptions), hub, {
    standIns: [storage.operator],
    clock: 'real',
  });
  const hold = (match) => operator.faults.delay(match, Infinity, { times: Infinity });
  hold({ verb: 'delete' });
  hold(({ body }) => body?.spec?.claimRef?.name === 'filled');

  async function claim(name, { group, kind }, phase) {
    const { metadata } = await client.create(PersistentVolumeClaim, {
      metadata: inData(name),
      spec: {
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: '1Mi' } },
        storageClassName: 'disks',
        dataSourceRef: { apiGroup: group, kind, name },
      },
    });
    const fields = { 'metadata.name': `populate-${metadata.uid}`, 'status.phase': phase };
    await until(async () => (await client.list(Pod, { fields })).length > 0);
  }
  async function download(name, phase, more) {
    const spec = { url: `https://example.com/for-${name}.txt`, ...more };
    await client.create(HttpSource, { metadata: inData(name), spec });
    await claim(name, HttpSource, phase);
  }
  const claims = () => client.list(PersistentVolumeClaim);

  await download('running', 'Running', { secretRef: { name: 'login' } });
  // Its prime claim and Pod are in the claim's namespace, and are owned by the claim.
  const spec = { image: 'filler:1', args: ['for-filled'] };
  await client.create(PodSource, { metadata: inData('filled'), spec });
  await claim('filled', PodSource, 'Succeeded');
  await download('rebound', 'Succeeded');
  await until(async () => (await claims()).some(({ status }) => status.phase === 'Lost'));
  await download('cancelled', 'Running');
  await client.delete(PersistentVolumeClaim, inData('cancelled'));
  await download('failed', 'Failed');
  await until(async () =>
    (await claims()).some(({ metadata }) => metadata.annotations?.['kubeloop.dev/retry-at']),
  );
  await save();
  await operator.stop();
  rmSync(folder, { recursive: true });
}
