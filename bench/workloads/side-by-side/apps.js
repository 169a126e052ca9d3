// The objects of the steady row, and the changes that others make to them.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Service } from 'kubeloop/api/core/v1';
import { seedWidgets, Widget, widgetName } from './widgets.js';

const replicas = 3;

/** A namespace of Widgets. A peer gives each a ConfigMap, a Service and a Deployment. */
export class Apps {
  /** The requests sent from here since the seeding. */
  requests = 0;
  #client;
  #count;
  #changes = 0;
  #level = 0;
  #readyReplicas = new Map();

  static async seed(client, count) {
    const namespace = await seedWidgets(client, count);
    const metadata = { namespace, name: 'shared' };
    await client.create(ConfigMap, { metadata, data: { level: '0' } });
    return new Apps(client, namespace, count);
  }

  constructor(client, namespace, count) {
    this.namespace = namespace;
    this.#client = client;
    this.#count = count;
  }

  /** Changes each Deployment's status in turn, on a schedule, with edits of the shared ConfigMap between. */
  async change({ statuses, sharedEdits, perSecond }) {
    const editEvery = Math.floor(statuses / sharedEdits);
    const start = performance.now();
    const patches = [];
    const edits = [];
    for (let index = 0; index < statuses; index++) {
      const early = start + (1000 * index) / perSecond - performance.now();
      if (early > 0) await setTimeout(early);
      // One Deployment's changes must arrive in order.
      await patches[index - this.#count];
      patches.push(this.#changeStatus());
      if (index % editEvery === editEvery >> 1) {
        await edits.at(-1);
        edits.push(this.#patch(ConfigMap, 'shared', { data: { level: String(++this.#level) } }));
      }
    }
    await Promise.all([...patches, ...edits]);
  }

  async areUpToDate() {
    const [widgets, configMaps] = await Promise.all([this.#list(Widget), this.#list(ConfigMap)]);
    const isSummed = ({ metadata, status }) =>
      status?.readyReplicas === (this.#readyReplicas.get(metadata.name) ?? 0);
    return (
      widgets.every(isSummed) &&
      configMaps.length === this.#count + 1 &&
      configMaps.every(({ data }) => data.level === String(this.#level))
    );
  }

  /** Removing the objects keeps the server as small for the next peer. */
  async checkAndRemove() {
    const widgets = await this.#list(Widget);
    for (const kind of [ConfigMap, Service, Deployment]) {
      const children = (await this.#list(kind)).filter((it) => it.metadata.name !== 'shared');
      assert.deepEqual(
        children.map(({ metadata }) => [metadata.labels.app, metadata.ownerReferences[0].uid]),
        widgets.map(({ metadata }) => [metadata.name, metadata.uid]),
      );
    }
    for (const kind of [Widget, ConfigMap, Service, Deployment])
      await this.#client.deleteAll(kind, { namespace: this.namespace });
  }

  #changeStatus() {
    const name = widgetName(this.#changes++ % this.#count);
    const ready = ((this.#readyReplicas.get(name) ?? 0) % replicas) + 1;
    this.#readyReplicas.set(name, ready);
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const condition = (type, holds, reason) => ({
      type,
      status: holds ? 'True' : 'False',
      reason,
      message: `${ready} of ${replicas} replicas of ${name} are available.`,
      lastUpdateTime: now,
      lastTransitionTime: now,
    });
    const status = {
      observedGeneration: 1,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: ready,
      availableReplicas: ready,
      conditions: [
        condition('Available', ready > 1, ready > 1 ? 'EnoughReplicas' : 'TooFewReplicas'),
        condition('Progressing', true, 'ReplicaSetUpdated'),
      ],
    };
    const options = { subresource: 'status', fieldManager: 'kube-controller-manager' };
    return this.#patch(Deployment, name, { status }, options);
  }

  #patch(kind, name, patch, options) {
    this.requests++;
    const sent = this.#client.patch(kind, { namespace: this.namespace, name }, patch, options);
    // A failure is thrown where the patch is awaited, which may be much later.
    sent.catch(() => {});
    return sent;
  }

  #list(kind) {
    this.requests++;
    return this.#client.list(kind, { namespace: this.namespace, pageSize: 0 });
  }
}
