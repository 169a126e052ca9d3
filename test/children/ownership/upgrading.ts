import { HUB } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { hosting, inSites, Site } from '../../release/0.1.0/scenes/children.js';
import { restore } from '../../release/restore.js';
import { clusters, expectGone, put, read, uidsOf } from './rig.js';

const scene = new URL('../../release/0.1.0/stored/children', import.meta.url);

const childrenNamed = (name) => [
  { kind: 'ConfigMap', namespace: 'sites', name },
  { kind: 'ConfigMap', namespace: 'edge', name },
  { kind: 'ConfigMap', namespace: 'sites', name, cluster: 'east' },
  { kind: 'ClusterRole', name },
];

/** Copies a child under another name, with and without its `managedFields`, and into the other cluster. */
async function copy(child) {
  const { metadata, ...content } = await read(child);
  // The recording may be from later than this machine's clock says it is.
  const time = new Date(Date.now() - 60_000).toISOString().replace(/\.\d+/, '');
  const managedFields = metadata.managedFields.map((it) => ({ ...it, time }));
  const saved = { ...content, metadata: { ...metadata, managedFields } };
  const [plain, velero] = ['plain', 'velero'].map((it) => ({
    ...child,
    name: `${child.name}-${it}`,
  }));
  await put(plain, saved);
  await put(velero, saved, { velero: true });
  if (child.namespace) return [plain, velero];
  const remote = { ...child, cluster: 'east' };
  await put(remote, saved, { velero: true });
  return [plain, velero, remote];
}

export function upgrading() {
  test('copies of the children of 0.1.0 stay, and no workload restarts', async () => {
    const { [HUB]: hub, east } = clusters;
    const stored = await restore(scene, { hub, east });
    // The release never saw that the first are to be pruned, and had not finished deleting the second.
    const [stale, leaving, live] = ['edited-home', 'leaving-home', 'blog-home'].map(childrenNamed);
    const originals = [...stale, leaving[2], ...live];
    const copies = (await Promise.all(originals.map(copy))).flat();
    const uids = await uidsOf(copies);

    const operator = await startOperator(hosting(), hub, { members: { east } });
    onTestFinished(() => operator.stop());
    await operator.settled();
    await expectGone([...stale, ...leaving]);
    expect(await uidsOf(copies)).toEqual(uids);
    const { spec, metadata } = stored.recorded('Deployment sites/blog');
    const deployment = await hub.client.get(Deployment, inSites('blog'));
    expect([deployment.metadata.uid, deployment.spec]).toEqual([metadata.uid, spec]);

    await hub.client.patch(Site, inSites('blog'), { spec: { pages: ['home', 'home-velero'] } });
    await expect(operator.settled()).rejects.toThrow(/blog-home-velero .* pass {adopt: true}/);
    await hub.client.delete(Site, inSites('blog'));
    await operator.settled();
    await expectGone(live);
    expect(await uidsOf(copies)).toEqual(uids);
  });
}
