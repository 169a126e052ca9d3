import assert from 'node:assert/strict';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PersistentVolumeClaim, Pod } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { PodSource, populatorOperator } from 'kubeloop/populator';
import { startCluster, startOperator, storageStandIns } from 'kubeloop/testing';
import { median, until } from '../lib/measure.js';

export const description = "from a Pod's success to a bound claim, with the binder's sweep at 15 s";

export default async function (bench) {
  const folder = await mkdtemp(join(tmpdir(), 'kubeloop-volumes-'));
  bench.defer(() => rm(folder, { recursive: true, force: true }));
  const cluster = await startCluster({
    crds: [PodSource],
    controllers: [
      'persistentvolume-binder-controller',
      'persistentvolume-protection-controller',
      'persistentvolumeclaim-protection-controller',
    ],
    controllerManagerFlags: ['--pvclaimbinder-sync-period=15s'],
  });
  bench.defer(() => cluster.stop());
  const { client } = cluster;
  let succeededAt;
  const fill = async ({ mounts }) => {
    await writeFile(join(mounts.get('/mnt'), 'done'), 'yes');
    succeededAt = performance.now();
  };
  const storage = storageStandIns({ folder, images: { fill } });
  const operator = await startOperator(populatorOperator({ image: 'unused' }), cluster, {
    standIns: [storage.operator],
    clock: 'real',
  });
  bench.defer(operator.stop);
  await client.create(StorageClass, { metadata: { name: 'a' }, provisioner: storage.provisioner });
  await client.create(PodSource, { metadata: { name: 'a' }, spec: { image: 'fill' } });

  const times = [];
  for (let round = 0; round < bench.size(20, 2); round++) {
    let claim = await client.create(PersistentVolumeClaim, {
      metadata: { name: `claim-${round}` },
      spec: {
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: '1Mi' } },
        storageClassName: 'a',
        dataSourceRef: { apiGroup: PodSource.group, kind: PodSource.kind, name: 'a' },
      },
    });
    await until('the claim is bound and cleaned up', async () => {
      claim = await client.get(PersistentVolumeClaim, claim);
      const isProtected = claim.metadata.finalizers.some((it) => it.startsWith('kubeloop.dev/'));
      return claim.status.phase === 'Bound' && !isProtected;
    });
    times.push(performance.now() - succeededAt);
    assert.equal(await readFile(join(storage.pathOf(claim), 'done'), 'utf8'), 'yes');
    assert.equal((await client.list(Pod)).length, 0);
    assert.equal((await client.list(PersistentVolumeClaim)).length, round + 1);
  }
  const name = "the Pod's success to Bound and cleaned up";
  bench.report(`${name} (median of ${times.length})`, median(times), 'ms', { under: 2000 });
  bench.report(`${name} (slowest)`, Math.max(...times), 'ms', { under: 2000 });
}
