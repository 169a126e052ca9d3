// A simulated fleet for the scheduler's pure decisions. A step is five seconds.

import { decide } from '../../src/operators/federation/schedule/decide.js';
import { parseTaint } from '../../src/operators/federation/schedule/taints.js';

export const divided = (weights?) => ({
  replicaScheduling: {
    weightPreference: weights && {
      staticWeightList: Object.entries(weights).map(([name, weight]) => ({
        targetCluster: { clusterNames: [name] },
        weight,
      })),
    },
  },
});
export const dynamic = {
  replicaScheduling: { weightPreference: { dynamicWeight: 'AvailableReplicas' } },
};
export const aggregated = { replicaScheduling: { replicaDivisionPreference: 'Aggregated' } };
export const groups = (...lists) => ({
  clusterAffinities: lists.map((clusterNames, index) => ({
    affinityName: `group-${index}`,
    clusterNames,
  })),
});
export const spread = (minGroups, maxGroups = minGroups) => ({
  spreadConstraints: [{ minGroups, maxGroups }],
});

export const total = (counts) => counts.reduce((sum, count) => sum + count, 0);

export class Fleet {
  now = 3600_000;
  startedAt = 0;
  failbackAfter = 120_000;
  schedule;
  decision;
  roomReads = 0;
  members = {};

  /** `members` gives each one's settings. `capacity` is in replicas. */
  constructor(members, { placement, failover, ...workload }) {
    this.placement = placement;
    this.failover = failover;
    this.workload = { uid: '', generation: 1, runsPods: true, ...workload };
    for (const [name, settings] of Object.entries(members)) this.join(name, settings, 0);
  }

  join(name, settings = {}, at = this.now) {
    this.members[name] = {
      name,
      labels: {},
      capacity: 1000,
      /** Steps until the probe agrees with `isUp`. */
      noticeSteps: 6,
      /** Whether new Pods become healthy. */
      starts: true,
      isUp: true,
      isReady: true,
      since: at,
      joinedAt: at,
      contrary: 0,
      taints: [],
      isPaused: false,
      ...settings,
    };
  }

  get all() {
    return Object.values(this.members);
  }

  taint(name, ...texts) {
    this.members[name].taints = texts.map((text) => ({ ...parseTaint(text), since: this.now }));
  }

  drain(name) {
    this.taint(name, 'kubeloop.dev/drain:NoExecute');
  }

  restart() {
    this.startedAt = this.now;
  }

  decide() {
    const facts = (isAsked) => ({
      workload: this.workload,
      placement: this.placement,
      placementHash: JSON.stringify(this.placement),
      failover: this.failover,
      previous: this.schedule,
      members: this.all.map((member) => ({
        ...member,
        isSilent: isAsked && member.isReady && !member.isUp,
        copy: this.#seenIn(member),
        refuses: member.refuses && !member.copy,
      })),
      timing: {
        now: this.now,
        startedAt: this.startedAt,
        failoverAfter: 30_000,
        failbackAfter: this.failbackAfter,
      },
      roomIn: (name) => {
        this.roomReads++;
        const { capacity, copy } = this.members[name];
        return Math.max(0, capacity - (copy?.replicas ?? 0));
      },
    });
    const first = decide(facts(false));
    this.decision = first.failsOver ? decide(facts(true)) : first;
    this.schedule = JSON.parse(JSON.stringify(this.decision.schedule));
    return this;
  }

  #seenIn({ isUp, isReady, lacksKind, copy, fixed }) {
    if (!isUp || !isReady) return 'unknown';
    if (lacksKind) return 'unserved';
    if (!copy) return 'none';
    return { replicas: copy.replicas, fixed, healthy: () => (copy.isObserved ? copy.healthy : 0) };
  }

  /** As the engine does. Replicas that are taken away are gone at once. */
  write() {
    for (const member of this.all) {
      if (!member.isUp || !member.isReady || member.isPaused) continue;
      const entry = this.schedule.clusters.find(({ name }) => name === member.name);
      if (member.refuses && !member.copy) continue;
      const replicas = member.fixed ?? entry?.replicas ?? 1;
      const healthy = Math.min(member.copy?.healthy ?? 0, replicas);
      if (!entry) member.copy = undefined;
      else if (member.copy?.replicas !== replicas) member.copy = { replicas, healthy };
    }
  }

  /** Time passes in the members, and for the probes. */
  pass() {
    this.now += 5000;
    for (const member of this.all) {
      const { copy } = member;
      if (copy?.isObserved && member.starts) copy.healthy = copy.replicas;
      if (copy) copy.isObserved = true;
      member.contrary = member.isUp === member.isReady ? 0 : member.contrary + 1;
      if (member.contrary >= (member.isUp ? 1 : member.noticeSteps))
        Object.assign(member, { isReady: member.isUp, since: this.now, contrary: 0 });
    }
  }

  run(seconds = 30, check = () => {}) {
    for (let left = seconds; left > 0; left -= 5) {
      this.decide().write();
      check();
      this.pass();
    }
    return this.decide();
  }

  /** The replicas that the schedule states, or `true` for a kind without. */
  get shares() {
    return Object.fromEntries(this.schedule.clusters.map((it) => [it.name, it.replicas ?? true]));
  }

  get reasons() {
    return Object.fromEntries([
      ...this.schedule.clusters.map((it) => [it.name, it.reason]),
      ...this.decision.notChosen.flatMap((it) => it.clusters.map((name) => [name, it.reason])),
    ]);
  }

  get healthy() {
    return total(this.all.map(({ isUp, copy }) => (isUp ? (copy?.healthy ?? 0) : 0)));
  }
}

export const fleetOf = (names, options) =>
  new Fleet(Object.fromEntries([...names].map((name) => [name, {}])), options).run();

export const withRoom = (rooms, options) =>
  new Fleet(
    Object.fromEntries(Object.entries(rooms).map(([name, capacity]) => [name, { capacity }])),
    options,
  ).run();
