// What users do to a fleet with policies, and what goes wrong in it. Each act returns false where it
// cannot be done, and otherwise words for the story.
import type { Resource, UnknownObject } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import {
  ClusterPropagationPolicy,
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
  PropagationPolicy,
} from 'kubeloop/federation';
import { Work } from '../../src/operators/federation/api/work.js';
import { memberNames, policyNames, templateKinds } from './policy-model.js';
import { onlyIn, rolledOut, selecting } from './policy-rig.js';
import { claim, deployment, everywhere, FederatedNamespace, inShop, only, own } from './rig.js';
import { aggregated, divided, dynamic, groups, spread } from './schedule-model.js';

const kinds = { Deployment, ConfigMap, PersistentVolumeClaim };
export const kindOf = (name) => kinds[templateKinds[name]];
export const bindingOf = (name) => inShop(`${name}-${templateKinds[name].toLowerCase()}`);
export const templateNames = Object.keys(templateKinds);
const workloads = ['web', 'api', 'db'];
const volumes = {
  web: [{ name: 'settings', configMap: { name: 'settings' } }],
  db: [{ name: 'disk', persistentVolumeClaim: { claimName: 'disk' } }],
};
const cordon = 'kubeloop.dev/cordon:NoSchedule';
const drain = 'kubeloop.dev/drain:NoExecute';
const hubKinds = [
  PolicyBinding,
  Work,
  Deployment,
  ConfigMap,
  PropagationPolicy,
  ClusterPropagationPolicy,
  OverridePolicy,
  FederatedNamespace,
  KubeFedCluster,
];

export class Acts {
  /** The members that start no Pods, those that are cut off, and the watches that are behind. */
  readonly slow = new Set<string>();
  readonly cut = new Set<string>();
  readonly stalls: { remove(): void }[] = [];
  hasHealed = false;
  readonly #world;
  readonly #pick;
  #serial = 0;

  constructor(world, pick) {
    this.#world = world;
    this.#pick = pick;
  }

  get #now() {
    return this.#world.model.now;
  }

  #some(names: string[]): string[] {
    const left = this.#pick([...names, undefined]);
    return names.filter((it) => it !== left);
  }

  #shuffled<T>(items: readonly T[]): T[] {
    const ranks = [...Array(1000).keys()];
    const ranked = items.map((it) => [this.#pick(ranks), it] as const);
    return ranked.sort(([a], [b]) => a - b).map(([, it]) => it);
  }

  #placement() {
    const pick = this.#pick;
    const weights = () =>
      divided(Object.fromEntries(memberNames.map((it) => [it, pick([1, 1, 2])])));
    const [first, ...rest] = this.#shuffled(memberNames);
    const affinity = onlyIn(...this.#some(memberNames));
    const placement = pick([
      () => affinity,
      () => ({ ...affinity, ...weights() }),
      () => ({ ...affinity, ...weights() }),
      () => ({ ...affinity, ...pick([dynamic, aggregated]) }),
      () => ({ ...groups([first], rest), ...pick([{}, weights()]) }),
      () => spread(1),
    ])();
    const clusterTolerations = pick([undefined, undefined, [{ key: 'old', operator: 'Exists' }]]);
    return { ...placement, clusterTolerations };
  }

  #policyAt(name: string) {
    return name === 'wide'
      ? [ClusterPropagationPolicy, { name }]
      : [PropagationPolicy, inShop(name)];
  }

  async #set(kind, key, path: string, value) {
    await this.#world.host.patch(kind, key, [{ op: 'add', path, value }]);
    return `${key.name} ${JSON.stringify(value)}`;
  }

  /** Tells the model which members the hub cannot hear. */
  #noteSilence(): void {
    this.#world.model.note((moment) => {
      for (const it of memberNames) {
        if (this.isHeard(it)) delete moment.silentSince[it];
        else moment.silentSince[it] ??= moment.now;
      }
    });
  }

  isHeard(member: string): boolean {
    const { pulled, agents } = this.#world;
    return !this.cut.has(member) && (!pulled.includes(member) || agents.has(member));
  }

  /** Plays the members' Deployment controllers. It gives whether there was anything to do. */
  async startPods(): Promise<boolean> {
    let hasStarted = false;
    for (const member of memberNames.filter((it) => !this.slow.has(it))) {
      for (const name of workloads) {
        const { metadata, spec, status } = this.#now.copies[member][name] ?? {};
        if (!metadata || status?.observedGeneration === metadata.generation) continue;
        const report = rolledOut({ metadata, spec });
        // The copy may have been changed or deleted meanwhile.
        await this.#world.members[member].client
          .update(Deployment, { metadata, spec, status: report }, { subresource: 'status' })
          .catch((error) => {
            if (![404, 409].includes(error.code)) throw error;
          });
        hasStarted = true;
      }
    }
    return hasStarted;
  }

  readonly all = {
    create: async (name = this.#pick(templateNames)) => {
      if (this.#now.templates[name]) return false;
      const { spec } = deployment();
      spec.replicas = this.#pick([1, 3, 4, 6]);
      spec.template.spec.volumes = volumes[name];
      const body = { Deployment: { spec }, PersistentVolumeClaim: claim }[templateKinds[name]];
      const metadata = { ...inShop(name), labels: { version: String(this.#serial++) } };
      await this.#world.host.create(kindOf(name), { metadata, ...body });
      return `${name} x${body?.spec.replicas ?? '-'}`;
    },
    edit: (name = this.#pick(templateNames)) =>
      this.#now.templates[name] !== undefined &&
      this.#set(kindOf(name), inShop(name), '/metadata/labels/version', String(this.#serial++)),
    scale: (name = this.#pick(workloads)) =>
      this.#now.templates[name] !== undefined &&
      this.#set(Deployment, inShop(name), '/spec/replicas', this.#pick([1, 2, 3, 5, 7])),
    delete: async (name = this.#pick(templateNames)) => {
      if (!this.#now.templates[name]) return false;
      await this.#world.host.delete(kindOf(name), inShop(name));
      return name;
    },
    createPolicy: async (name = this.#pick(policyNames)) => {
      if (this.#now.policies[name]) return false;
      const all = [...workloads, 'menu'];
      const names = { urgent: [this.#pick(all)], team: this.#some(all), wide: all }[name];
      const spec = {
        resourceSelectors: names.map((it) => ({ ...selecting(kindOf(it), it), namespace: 'shop' })),
        placement: this.#placement(),
        propagateDeps: true,
        conflictResolution: 'Overwrite',
        ...(name === 'urgent' && { priority: 10, preemption: 'Always' }),
        ...this.#pick([{}, {}, {}, { failover: { cluster: {} } }]),
      };
      const [kind, metadata] = this.#policyAt(name);
      await this.#world.host.create(kind, { metadata, spec });
      return `${name} for ${names} ${JSON.stringify([spec.placement, spec.failover])}`;
    },
    place: (name = this.#pick(policyNames)) =>
      this.#now.policies[name] !== undefined &&
      this.#set(...this.#policyAt(name), '/spec/placement', this.#placement()),
    suspend: (name = this.#pick(policyNames)) => {
      if (!this.#now.policies[name]) return false;
      const dispatchingOnClusters = { clusterNames: [this.#pick(memberNames)] };
      const suspension = this.#pick([{ dispatching: true }, { dispatchingOnClusters }]);
      return this.#set(...this.#policyAt(name), '/spec/suspension', suspension);
    },
    resume: async (name = this.#pick(policyNames)) => {
      if (!this.#now.policies[name]?.spec.suspension) return false;
      await this.#world.host.patch(...this.#policyAt(name), { spec: { suspension: null } });
      return name;
    },
    deletePolicy: async (name = this.#pick(policyNames)) => {
      if (!this.#now.policies[name]) return false;
      await this.#world.host.delete(...this.#policyAt(name));
      return name;
    },
    override: async () => {
      const { host } = this.#world;
      const key = inShop('tiers');
      const value = { tier: `t${this.#serial++}-\${kubeloop.member.name}` };
      const targetCluster = { clusterNames: this.#some(memberNames) };
      const overriders = { labelsOverrider: [{ operator: 'add', value }] };
      const spec = { overrideRules: [{ targetCluster, overriders }] };
      if (!this.#now.override) await host.create(OverridePolicy, { metadata: key, spec });
      else if (this.#pick([true, false])) await host.patch(OverridePolicy, key, { spec });
      else await host.delete(OverridePolicy, key);
      return this.#now.override
        ? `${value.tier} in ${targetCluster.clusterNames.join()}`
        : 'deleted';
    },
    allow: () => {
      const placement = this.#pick([everywhere, only(...this.#some(memberNames))]);
      return this.#set(FederatedNamespace, inShop('shop'), '/spec/placement', placement);
    },
    taint: async (
      member = this.#pick(memberNames),
      taints = this.#pick([cordon, `${cordon},${drain}`, `${cordon},${drain}`, 'old:NoExecute']),
    ) => {
      const annotations = { 'kubeloop.dev/taints': taints };
      await this.#world.host.patch(KubeFedCluster, own(member), { metadata: { annotations } });
      return `${member} ${taints}`;
    },
    uncordon: (member = this.#pick(memberNames)) =>
      'kubeloop.dev/taints' in (this.#now.clusters[member].metadata.annotations ?? {}) &&
      this.all.taint(member, null),
    slow: (member = this.#pick(memberNames)) =>
      this.slow.delete(member) ? `${member} ends` : this.slow.add(member) && member,
    cut: (member = this.#pick(memberNames)) => {
      if (this.cut.has(member)) return false;
      this.cut.add(member);
      this.#world.members[member].link.cut(true);
      this.#noteSilence();
      return member;
    },
    killAgent: async (member = this.#pick(memberNames)) => {
      const { agents } = this.#world;
      if (!agents.has(member)) return false;
      await agents.get(member).stop('kill');
      agents.delete(member);
      this.#noteSilence();
      return member;
    },
    heal: async (member = this.#pick(memberNames)) => {
      if (this.isHeard(member)) return false;
      this.cut.delete(member);
      this.hasHealed = true;
      this.#world.members[member].link.cut(false);
      if (!this.isHeard(member)) await this.#world.startAgent(member);
      this.#noteSilence();
      return member;
    },
    restart: (member = this.#pick(['hub', ...memberNames])) => {
      const { operator, agents, model } = this.#world;
      if (member !== 'hub' && !agents.has(member)) return false;
      (agents.get(member) ?? operator).restart(this.#pick([true, false]));
      if (member === 'hub') model.note((it) => (it.listeningSince = it.now));
      return member;
    },
    lag: () => {
      const { operator, agents } = this.#world;
      const where = this.#pick(['hub', 'hub', ...memberNames]);
      const harness = agents.get(where) ?? operator;
      const kind = this.#pick(
        where === 'hub' ? hubKinds : [Deployment, agents.has(where) ? Work : ConfigMap],
      );
      const cluster = where === 'hub' ? '' : where;
      const matches = (it) =>
        it.kind === kind.kind && (harness !== operator || it.cluster === cluster);
      this.stalls.push(harness.injector.stallWatches(matches));
      return `${kind.kind} of ${where}`;
    },
    catchUp: () => {
      const stalls = this.stalls.splice(0);
      for (const it of stalls) it.remove();
      return stalls.length > 0 && '';
    },
    deleteBinding: async (name = this.#pick(templateNames)) => {
      const { host, model } = this.#world;
      if (!(await host.get(PolicyBinding, bindingOf(name)))) return false;
      model.forget(name);
      await host.delete(PolicyBinding, bindingOf(name));
      return name;
    },
    deleteWork: async (given?) => {
      const { host } = this.#world;
      const work = given ?? this.#pick(await host.list(Work));
      if (!work) return false;
      await host.delete(Work, work);
      return `${work.spec.target.name} in ${work.metadata.namespace}`;
    },
    /** The hub loses all, and gets it back from a backup, in any order, while the operator runs. */
    restore: async () => {
      const { host, model, operator, settle } = this.#world;
      const backup: [Resource, UnknownObject][] = [];
      await operator.whileDown(async () => {
        model.isErasing = true;
        for (const kind of [...hubKinds, PersistentVolumeClaim]) {
          for (const object of await host.list(kind)) {
            if (object.metadata.name === 'kube-root-ca.crt') continue;
            if (!object.metadata.deletionTimestamp) backup.push([kind, object]);
            await host.patch(kind, object, { metadata: { finalizers: null } });
            await host.delete(kind, object);
          }
        }
        model.isErasing = false;
      });
      const withStatus = this.#pick([true, false]);
      for (const [kind, { metadata, status, ...rest }] of this.#shuffled(backup)) {
        const { namespace, name, labels, annotations, finalizers } = metadata;
        model.story.push(`  restore ${kind.kind} ${namespace}/${name}`);
        const kept = { namespace, name, labels, annotations, finalizers };
        for (const it of templateNames) model.forget(it);
        try {
          const made = await host.create(kind, { ...rest, metadata: kept });
          if (withStatus && status)
            await host.update(kind, { ...made, status }, { subresource: 'status' });
        } catch (error) {
          // The operator has made or written it meanwhile.
          if (![404, 409].includes(error.code)) throw error;
        }
        if (this.#pick([true, false])) await settle();
      }
      model.note((it) => (it.listeningSince = it.now));
      return withStatus ? 'with status' : 'without status';
    },
  };
}
