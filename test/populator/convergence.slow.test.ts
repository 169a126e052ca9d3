import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Namespace, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { HttpSource, populatorOperator } from 'kubeloop/populator';
import { checkConvergence, storageStandIns } from 'kubeloop/testing';
import { expect, test } from 'vitest';
import { folder } from '../support/command.js';
import { claimFor, consume, filesIn, observe } from './rig.js';

test('the populator converges, for a claim that is filled and one that is deleted halfway', async () => {
  const images = {
    kubeloop: ({ mounts, env }) =>
      writeFileSync(join(mounts.get('/mnt'), 'url'), env.KUBELOOP_POPULATE_URL),
  };
  const whole = populatorOperator({ image: 'kubeloop', namespace: 'work' });
  const controllers = whole.controllers.filter(({ name }) => name === 'httpsource');
  const check = checkConvergence({
    outside() {
      const path = folder();
      return { path, storage: storageStandIns({ folder: path, images, binder: true }) };
    },
    operator: { ...whole, controllers },
    standIns: ({ outside }) => [outside.storage.operator],
    crds: [HttpSource],
    faultRuns: 3,
    timeout: 120_000,
    async setup({ client, outside: { storage } }) {
      await client.create(Namespace, { metadata: { name: 'work' } });
      await client.create(StorageClass, {
        metadata: { name: 'waiting' },
        provisioner: storage.provisioner,
        volumeBindingMode: 'WaitForFirstConsumer',
        reclaimPolicy: 'Retain',
      });
      const labels = { 'kubeloop.dev/source-credentials': 'true' };
      await client.create(Secret, { metadata: { name: 'filled', labels }, stringData: { a: 'b' } });
    },
    async scenario({ client, settled }) {
      // The second one's Secret never comes, so it stops with a volume and no Pod.
      for (const name of ['filled', 'deleted']) {
        const spec = { url: 'http://127.0.0.1/f', secretRef: { name } };
        await client.create(HttpSource, { metadata: { name }, spec });
        const draft = claimFor(HttpSource, name, { storageClassName: 'waiting' });
        await consume(
          client,
          await client.create(PersistentVolumeClaim, { ...draft, metadata: { name } }),
        );
      }
      await settled();
      await client.delete(PersistentVolumeClaim, 'deleted');
    },
    async observe({ client, outside: { path } }) {
      const volumes = readdirSync(path).map((name) => filesIn(join(path, name)));
      expect(volumes).toEqual([{ url: 'http://127.0.0.1/f' }]);
      expect(await observe(client).state({ metadata: { name: 'filled' } })).toBe('Bound');
      return volumes;
    },
  });
  const { runs } = await check;
  expect(runs.map(({ id }) => id)).toContain('restore-1');
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
}, 400_000);
