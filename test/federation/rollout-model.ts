// One object that is rolled out in stages, with `east` as its canary, while `removal-model.slow.test.ts`
// does all else to the fleet. This keeps its own account of what each revision has earned there.
import { Deployment } from 'kubeloop/api/apps/v1';
import { federatedKind } from 'kubeloop/federation';
import { expect } from 'vitest';
import { revisionIdOf, contentOfRevision } from '../../src/operators/federation/rules/revisions.js';
import { deployment, everywhere, FederatedNamespace, Gadget, overwriting } from './rig.js';

const web = { namespace: 'apps', name: 'web' };
const apps = { namespace: 'apps', name: 'apps' };

export interface RolloutTerms {
  readonly target: typeof Deployment | typeof Gadget;
  readonly stage: { soak?: string; approval?: boolean; onFailure?: string };
}

const imageOf = (copy): string | undefined => copy?.spec?.template?.spec.containers[0].image;

/** The status that the copy's controller gives it. Without replicas, a bad image does no harm. */
function statusOf(copy) {
  const { metadata, spec } = copy;
  const { replicas } = spec;
  const hasFailed = replicas > 0 && imageOf(copy)!.startsWith('bad');
  if (copy.kind === Gadget.kind) {
    const message = `${imageOf(copy)} x${replicas}`;
    // Its controller is unready while it changes images, so each has a transition of its own.
    const lastTransitionTime = new Date(Number(imageOf(copy)!.split('-')[1]) * 1000).toISOString();
    const type = hasFailed ? 'Stalled' : 'Ready';
    return { conditions: [{ type, status: 'True', message, lastTransitionTime }] };
  }
  const reason = hasFailed ? 'ProgressDeadlineExceeded' : 'NewReplicaSetAvailable';
  return {
    observedGeneration: metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
    conditions: [
      { type: 'Available', status: 'True' },
      { type: 'Progressing', status: hasFailed ? 'False' : 'True', reason },
    ],
  };
}

export class RolloutModel {
  readonly #world;
  readonly #terms: RolloutTerms;
  readonly #kind;
  #image = 'good-0';
  #canaryReplicas = 1;
  #exists = false;
  /** When the canary first ran each image in good health, with a replica. */
  readonly #healthySince = new Map<string, number>();
  readonly #approved = new Set<string>();

  constructor(world, terms: RolloutTerms) {
    this.#world = world;
    this.#terms = terms;
    this.#kind = federatedKind(terms.target);
  }

  #spec() {
    const clusterOverrides = [{ path: '/spec/replicas', value: this.#canaryReplicas }];
    const overrides = [{ clusterName: 'east', clusterOverrides }];
    return { placement: everywhere, template: deployment(this.#image), overrides };
  }

  #edit() {
    return this.#exists && this.#world.host.patch(this.#kind, web, { spec: this.#spec() });
  }

  #copyIn(member: string) {
    return this.#world.clusters[member].client.get(this.#terms.target, web);
  }

  /** Each returns false where it cannot be done. */
  readonly acts = {
    createStaged: async () => {
      if (this.#exists) return false;
      this.#exists = true;
      const { host } = this.#world;
      const stages = JSON.stringify([{ name: 'canary', clusters: ['east'], ...this.#terms.stage }]);
      const annotations = { ...overwriting, 'kubeloop.dev/rollout-stages': stages };
      await host.create(FederatedNamespace, { metadata: apps, spec: { placement: everywhere } });
      return host.create(this.#kind, { metadata: { ...web, annotations }, spec: this.#spec() });
    },
    release: (quality = this.#world.pick(['good', 'bad'])) => {
      if (!this.#exists) return false;
      this.#image = `${quality}-${this.#world.model.nextSerial()}`;
      return this.#edit();
    },
    scaleCanary: (replicas = this.#canaryReplicas === 0 ? 2 : this.#world.pick([0, 0, 3])) => {
      this.#canaryReplicas = replicas;
      return this.#edit();
    },
    report: async (member = this.#world.pick(['east', 'east', 'west'])) => {
      const copy = await this.#copyIn(member);
      if (!copy) return false;
      const image = imageOf(copy)!;
      const isProof = member === 'east' && copy.spec.replicas > 0 && image.startsWith('good');
      if (isProof && !this.#healthySince.has(image)) this.#healthySince.set(image, this.#world.now);
      const { client } = this.#world.clusters[member];
      const options = { subresource: 'status' };
      return client.patch(this.#terms.target, web, { status: statusOf(copy) }, options);
    },
    approve: async () => {
      if (!this.#exists || !this.#terms.stage.approval) return false;
      const { host } = this.#world;
      this.#approved.add(this.#image);
      const id = revisionIdOf(contentOfRevision(await host.get(this.#kind, web)));
      const annotations = { 'kubeloop.dev/rollout-approvals': JSON.stringify([`${id}/canary`]) };
      return host.patch(this.#kind, web, { metadata: { annotations } });
    },
  };

  /** The host loses the object, and with it the history. */
  async lose(): Promise<void> {
    if (!this.#exists) return;
    this.#exists = false;
    const { host } = this.#world;
    for (const [kind, key] of [
      [this.#kind, web],
      [FederatedNamespace, apps],
    ]) {
      await host.patch(kind, key, { metadata: { finalizers: null } });
      await host.delete(kind, key);
    }
  }

  /** Judges the writes, so that a revision which passed and was then rolled back counts too. */
  check(writes, story: string): void {
    const { target, stage } = this.#terms;
    const { now } = this.#world;
    const own = writes.filter((it) => it.kind === target.kind && it.cluster);
    expect(
      own.filter(({ verb }) => verb === 'delete'),
      story,
    ).toEqual([]);
    for (const { body } of own.filter(({ cluster }) => cluster === 'west')) {
      const image = imageOf(body);
      if (image === undefined) continue;
      const label = `${image} went to west after ${story}`;
      const healthyFor = now - (this.#healthySince.get(image) ?? Infinity);
      expect(healthyFor, label).toBeGreaterThanOrEqual(parseInt(stage.soak ?? '0') * 1000);
      expect(!stage.approval || this.#approved.has(image), label).toBe(true);
    }
  }

  /** In a fleet with no outage or pause, a good revision reaches both members. */
  async finish(step: (name: string, act: () => unknown) => Promise<void>): Promise<void> {
    const { createStaged, scaleCanary, release, report, approve } = this.acts;
    await step('createStaged', createStaged);
    await step('scaleCanary', () => scaleCanary(1));
    for (const quality of ['good', 'bad', 'good']) {
      await step(`release(${quality})`, () => release(quality));
      for (const member of ['east', 'east', 'east', 'west']) {
        if (member === 'west') await step('approve', approve);
        await step(`report(${member})`, () => report(member));
      }
    }
    for (const member of ['east', 'west'])
      expect(imageOf(await this.#copyIn(member)), member).toBe(this.#image);
    const { conditions } = (await this.#world.host.get(this.#kind, web)).status;
    expect(conditions.map(({ status }) => status)).toEqual(['True', 'True']);
  }
}
