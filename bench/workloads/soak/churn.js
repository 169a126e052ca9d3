// Waves of a kind, a cluster and some Widgets. No name is used twice, so what is kept by name shows.
import { readFile } from 'node:fs/promises';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { startFakeCluster } from 'kubeloop/testing';
import { inParallel, until } from '../../lib/measure.js';
import { crdOf, Widget } from '../side-by-side/widgets.js';

export const widgetsPerWave = 40;
const wavesAlive = 3;
const namespace = 'default';
const patience = { timeout: 60_000, interval: 100 };

export function createChurn(hub) {
  const alive = [];
  let count = 0;

  const eachWidget = ({ name }, work) =>
    inParallel(widgetsPerWave, 8, (index) => work(`${name}-${index}`));

  async function add() {
    const name = `wave${++count}`;
    const crd = crdOf(`Wave${count}`, `${name}s`);
    const wave = { name, crd, member: await startFakeCluster({ controllers: [] }) };
    alive.push(wave);
    await hub.create(CustomResourceDefinition, crd);
    await wave.member.client.create(ConfigMap, {
      metadata: { name, labels: { original: 'true' } },
      data: { name },
    });
    await hub.create(Secret, {
      metadata: { name, labels: { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' } },
      stringData: { kubeconfig: await readFile(wave.member.kubeconfig, 'utf8') },
    });
    const spec = { text: crd.spec.names.kind, revision: 0 };
    await eachWidget(wave, (name) => hub.create(Widget, { metadata: { name }, spec }));
    return wave;
  }

  const edit = (wave) =>
    eachWidget(wave, (name) => hub.patch(Widget, name, { spec: { revision: count } }));

  async function remove(wave) {
    await eachWidget(wave, (name) => hub.delete(Widget, name));
    await hub.delete(Secret, wave.name);
    // Its CRD is still there, so it is the operator that ends the watch.
    await until(`the watch of ${wave.name} to end`, async () => !(await isWatched(wave)), patience);
    // No garbage collector runs.
    await eachWidget(wave, (name) => hub.delete(ConfigMap, name));
    await hub.delete(CustomResourceDefinition, wave.crd.metadata.name);
    await wave.member.stop();
  }

  async function isWatched({ crd }) {
    const metrics = await hub.request('/metrics', { headers: { accept: 'text/plain' } });
    const resource = `resource="${crd.spec.names.plural}"`;
    return metrics
      .match(/^apiserver_longrunning_requests\{.*$/gm)
      .some((line) => line.includes(resource) && !line.endsWith(' 0'));
  }

  async function isServed(wave) {
    const isCurrent = (it) => it.status?.observedGeneration === it.metadata.generation;
    return (
      (await wave.member.client.get(ConfigMap, `${wave.name}-copy`)) &&
      (await hub.list(Widget, { namespace })).every(isCurrent) &&
      (await isWatched(wave))
    );
  }

  return {
    /** Adds a wave, edits the one before and removes the oldest. Waits for the operator's part. */
    async advance() {
      const wave = await add();
      if (alive.length > 1) await edit(alive.at(-2));
      await until(`the operator to serve ${wave.name}`, () => isServed(wave), patience);
      if (alive.length <= wavesAlive) return;
      await remove(alive[0]);
      alive.shift();
    },
    stop: () => Promise.all(alive.map(({ member }) => member.stop())),
  };
}
