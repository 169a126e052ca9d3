// What the manual promises of policies, failover and agents, as a model with no I/O and none of the
// product's code. It reads what users wrote in the hub, and judges each write in a member.
//
// A write may rest on a state that has passed, since caches lag and agents get their orders late. So
// the model keeps every state since a member was last known to be up to date, and a write is right
// if one of those allows it.
import { expect } from 'vitest';

export const memberNames = ['east', 'north', 'west'];
/** The period of the health check. Two missed probes make a member unready, and a third fails it. */
export const tickMs = 30_000;
const noticedMs = 4 * tickMs;
const failedMs = 2 * tickMs;
/** Replicas fail back two minutes after a member is seen to be ready. */
const quietMs = 6 * tickMs;

/** `web` mounts `settings`, and `db` the claim `disk`. No policy selects those two. */
export const templateKinds = {
  web: 'Deployment',
  api: 'Deployment',
  db: 'Deployment',
  menu: 'ConfigMap',
  settings: 'ConfigMap',
  disk: 'PersistentVolumeClaim',
};
const neededBy = { settings: 'web', disk: 'db' };
const templateNames = Object.keys(templateKinds);
/** In the order in which they claim a template. Only `urgent` pre-empts. */
export const policyNames = ['urgent', 'team', 'wide'];

const sum = (counts: number[]) => counts.reduce((a, b) => a + b, 0);
const isTemplate = ({ kind, metadata }) =>
  metadata.namespace === 'shop' && templateKinds[metadata.name] === kind;
const versionOf = (it) => it?.metadata.labels?.version;
const contentOf = (it) => JSON.stringify([it?.spec, it?.data, it?.metadata.labels]);

/** One state of the fleet. Objects are as the servers store them, by name. */
class Moment {
  now = 0;
  templates = {};
  /** The templates that a user has deleted, unlike those that the hub has lost. */
  deleted = {};
  policies = {};
  override;
  limit;
  clusters = {};
  /** The policies that may hold each template. There are several while the order of events is open. */
  claims: Record<string, (string | undefined)[]> = {};
  /** By member and template: the copies, and the replicas that really run. */
  copies = Object.fromEntries(memberNames.map((it) => [it, {}]));
  running = Object.fromEntries(memberNames.map((it) => [it, {}]));
  /** Since when the hub cannot hear a member, and since when it could have noticed that. */
  silentSince: Record<string, number> = {};
  listeningSince = 0;
  /** When a member was last silent. */
  silentAt = 0;

  next(now: number): Moment {
    const shallow = (part) => (typeof part === 'object' ? { ...part } : part);
    const each = (part) => Object.fromEntries(memberNames.map((it) => [it, { ...part[it] }]));
    const parts = Object.entries(this).map(([name, part]) => [name, shallow(part)]);
    const deep = { copies: each(this.copies), running: each(this.running) };
    return Object.assign(new Moment(), Object.fromEntries(parts), deep, { now });
  }

  selects(policy: string | undefined, name: string): boolean {
    return (this.policies[policy!]?.spec.resourceSelectors ?? []).some((it) => it.name === name);
  }

  /** The policy that holds a template after this one did. */
  successor(claim: string | undefined, name: string): string | undefined {
    if (!this.templates[name]) return undefined;
    const best = policyNames.find((it) => this.selects(it, name));
    return best !== 'urgent' && this.selects(claim, name) ? claim : (best ?? claim);
  }

  /** The policies that may hold the template, or the workload that needs it. */
  policiesOf(name: string) {
    const owner = neededBy[name] ?? name;
    const claims = this.claims[owner] ?? [];
    return claims.filter((it) => this.selects(it, owner)).map((it) => this.policies[it!]);
  }

  isBarred(member: string): boolean {
    return this.limit?.spec.placement.clusters?.every(({ name }) => name !== member) ?? false;
  }

  /** Without a FederatedNamespace, only an administrator's policy reaches a member. */
  mayWrite(member: string, name: string): boolean {
    if (this.limit) return !this.isBarred(member);
    return name in neededBy || this.policiesOf(name).some((it) => !it.metadata.namespace);
  }

  taintsOf(member: string, { spec }): string[] {
    const all = this.clusters[member]?.metadata.annotations?.['kubeloop.dev/taints'] ?? '';
    const tolerated = spec.placement.clusterTolerations?.map(({ key }) => key) ?? [];
    return all.split(',').filter((it) => it && !tolerated.includes(it.split(':')[0]));
  }

  isEvicted(member: string, policy): boolean {
    return this.taintsOf(member, policy).some((it) => it.endsWith(':NoExecute'));
  }

  hasFailed(member: string): boolean {
    return this.now - (this.silentSince[member] ?? Infinity) >= failedMs;
  }

  /** The healthy replicas outside a member. Those in a silent one count until the hub must know. */
  healthyBeside(member: string, name: string): number {
    const isLost = (it) =>
      this.now - Math.max(this.silentSince[it] ?? Infinity, this.listeningSince) > noticedMs;
    const others = memberNames.filter((it) => it !== member && !isLost(it));
    return sum(others.map((it) => this.running[it]![name] ?? 0));
  }

  /** The first group with a member that is allowed and not evicted. */
  chosenBy(policy): string[] {
    const isUsable = (it) => !this.isBarred(it) && !this.isEvicted(it, policy);
    const groups = groupsOf(policy).map((group) => group.filter(isUsable));
    return groups.find((it) => it.length > 0) ?? [];
  }

  /** Whether the policy gives the member a copy whatever was before, once all members are well. */
  isEntitled(member: string, name: string, policy): boolean {
    const { spreadConstraints, clusterAffinities } = policy.spec.placement;
    if (spreadConstraints || !groupsOf(policy)[0]!.includes(member)) return false;
    const replicas = this.templates[name]?.spec?.replicas;
    const isWell = (it) => this.clusters[it] && this.taintsOf(it, policy).length === 0;
    const isQuiet = this.now - Math.max(this.silentAt, this.listeningSince) > quietMs;
    const isSteady = isQuiet && memberNames.every(isWell);
    if (replicas === undefined || !divides(policy)) return isSteady || !clusterAffinities;
    return isSteady && (quotasOf(policy, groupsOf(policy)[0]!, replicas)?.[member] ?? 0) >= 1;
  }
}

function groupsOf({ spec: { placement } }): string[][] {
  const groups = placement.clusterAffinities ?? [placement.clusterAffinity];
  return groups.map((it) => it?.clusterNames ?? memberNames);
}

const divides = (policy) => policy.spec.placement.replicaScheduling !== undefined;

function suspends({ spec: { suspension } }, member: string): boolean {
  return suspension?.dispatching ?? suspension?.dispatchingOnClusters.clusterNames.includes(member);
}

/** Each member's exact share under static weights. Division by room has none. */
function quotasOf(policy, members: string[], replicas: number) {
  const list = policy.spec.placement.replicaScheduling.weightPreference?.staticWeightList;
  if (!list) return undefined;
  const weightOf = (member) =>
    list.find((it) => it.targetCluster.clusterNames[0] === member).weight;
  const total = sum(members.map(weightOf));
  return Object.fromEntries(members.map((it) => [it, (replicas * weightOf(it)) / total]));
}

export class PolicyModel {
  /** What the product did wrong. */
  readonly faults: string[] = [];
  /** Every change of a copy, and the test's steps between them. */
  readonly story: string[] = [];

  /** The templates whose record of copies was lost, so that some may have been left behind. */
  readonly forgotten = new Set<string>();
  /** Why no copy may be made, scaled or deleted now. */
  frozenBy: string | undefined;
  /** The test itself is deleting: the hub's objects are lost, and a member's are cleaned up. */
  isErasing = false;
  readonly #clock: () => number;
  readonly #moments = [new Moment()];
  /** The oldest moment that a member may still act on, and that a copy's removal may rest on. */
  readonly #heardAt: Record<string, number> = {};
  readonly #dueAt: Record<string, number> = {};
  #restedAt = 0;

  constructor(clock: () => number) {
    this.#clock = clock;
  }

  get now(): Moment {
    return this.#moments.at(-1)!;
  }

  verify(faults = this.faults): void {
    expect(faults, `after\n${this.story.join('\n')}\n`).toEqual([]);
  }

  note(change?: (moment: Moment) => unknown): void {
    const moment = this.now.next(this.#clock());
    if (Object.keys(moment.silentSince).length > 0) moment.silentAt = moment.now;
    change?.(moment);
    for (const name of templateNames) {
      const claims = moment.claims[name] ?? [undefined];
      const successors = claims.map((it) => moment.successor(it, name));
      moment.claims[name] = [...new Set([...claims, ...successors])];
    }
    this.#moments.push(moment);
  }

  /** The template's binding is lost, so another policy may claim it. */
  forget(name: string): void {
    this.forgotten.add(name);
    for (const [it, owner] of Object.entries(neededBy)) if (owner === name) this.forgotten.add(it);
    this.note((it) => (it.claims[name] = [...it.claims[name]!, undefined]));
  }

  /** The operator is idle with fresh caches, and these members have done all that it asked. */
  settled(upToDate: readonly string[]): void {
    this.note((moment) => {
      for (const name of templateNames)
        moment.claims[name] = moment.claims[name]!.map((it) => moment.successor(it, name));
    });
    const { now } = this;
    for (const member of upToDate) {
      this.#heardAt[member] = this.#moments.length - 1;
      for (const name of templateNames) {
        const policies = now.policiesOf(name);
        const isFree = policies.length > 0 && !policies.some((it) => suspends(it, member));
        if (isFree || !now.copies[member]![name])
          this.#dueAt[`${member} ${name}`] = this.#moments.length - 1;
      }
    }
  }

  hubChanged(before, after): void {
    const object = after ?? before;
    const { kind, metadata } = object;
    const { name } = metadata;
    if (isTemplate(object)) {
      this.note((it) => {
        it.templates[name] = after;
        if (!this.isErasing) it.deleted[name] = !after;
      });
    } else if (policyNames.includes(name) && kind.endsWith('PropagationPolicy'))
      this.note((it) => (it.policies[name] = after));
    else if (kind === 'OverridePolicy') this.note((it) => (it.override = after));
    else if (kind === 'FederatedNamespace') this.note((it) => (it.limit = after));
    else if (kind === 'KubeFedCluster') this.note((it) => (it.clusters[name] = after));
  }

  memberChanged(member: string, before, after): void {
    const object = after ?? before;
    const { name, namespace } = object.metadata;
    if (namespace === 'lab' && name === 'secret-plan')
      this.faults.push(`${member} got an object of a namespace that is allowed nowhere`);
    if (!isTemplate(object)) return;
    const was = this.now.running[member]![name] ?? 0;
    const replicas = after?.spec?.replicas ?? 0;
    const running = Math.min(replicas, after?.status?.availableReplicas ?? 0);
    const hasReported = after?.status?.observedGeneration !== before?.status?.observedGeneration;
    const stays = hasReported ? running : Math.min(was, replicas);
    if (!this.isErasing && contentOf(before) !== contentOf(after)) {
      const shown = (it) =>
        it ? `v${versionOf(it)}${it.spec?.replicas ? ` x${it.spec.replicas}` : ''}` : 'none';
      const write = `${name} in ${member}: ${shown(before)} -> ${shown(after)}`;
      this.story.push(`    ${write}`);
      for (const rule of this.#broken({ member, name, before, after, was, stays }))
        this.faults.push(`${write}: ${rule}`);
    }
    this.note((it) => {
      it.copies[member]![name] = after;
      it.running[member]![name] = stays;
    });
  }

  /** The rules that a write breaks. */
  #broken({ member, name, before, after, was, stays }): string[] {
    const broken: string[] = [];
    const check = (rule: string, holds: boolean) => {
      if (!holds) broken.push(`not true that ${rule}`);
    };
    const heard = this.#moments.slice(this.#heardAt[member]);
    const due = this.#moments.slice(this.#dueAt[`${member} ${name}`]);
    const isRelease = after && !after.metadata.labels['kubefed.io/managed'];
    const shrinks = !after || after.spec?.replicas < before?.spec?.replicas;
    const isGivenUp = due.some((it) => it.deleted[name] || it.isBarred(member));
    if (isRelease) return this.forgotten.has(name) ? [] : ['a copy with a record was released'];

    if (after)
      check(
        'only allowed members are written',
        heard.some((it) => it.mayWrite(member, name)),
      );
    const isOpen = (it: Moment) =>
      it.policiesOf(name).length === 0 || it.policiesOf(name).some((p) => !suspends(p, member));
    if (!(name in neededBy)) check('a suspension stops writes', heard.some(isOpen));
    if (this.frozenBy) {
      const isSame = before && after && before.spec?.replicas === after.spec?.replicas;
      check(`nothing moves when ${this.frozenBy}`, isSame);
    }
    if (!after && name === 'disk')
      check(
        'a claim goes only with its template',
        due.some((it) => it.deleted.disk),
      );
    else if (!after)
      check('a deletion has a ground', isGivenUp || due.some((it) => mayLeave(it, member, name)));
    // A copy that was released is the member's own, until a policy overwrites it.
    if (isGivenUp || (before && !before.metadata.labels['kubefed.io/managed'])) return broken;

    // A workload that is left behind keeps what it mounts, and no more.
    const keepsNeeds = name === 'settings' || (name === 'menu' && this.forgotten.size === 0);
    if (!after && keepsNeeds) {
      const isUnneeded = (it: Moment) => it.deleted.web || !isNeeded(it, member, name);
      check('what a workload needs stays with it', due.some(isUnneeded));
    }

    if (stays < was) {
      const keepsEnough = (it: Moment) =>
        it.healthyBeside(member, name) + stays >= it.templates[name]?.spec.replicas;
      const isNarrowed = (it: Moment) =>
        it.policiesOf(name).some((policy) => !divides(policy)) && this.#isReplaced(name, due);
      const isAsked = this.#isScaledDown(name, due) || due.some(isNarrowed);
      if (!isAsked) check('enough replicas stay healthy', due.some(keepsEnough));
    }
    if (name === 'db' && before && shrinks) {
      const since = this.#moments.slice(this.#restedAt);
      const isAsked =
        this.#isScaledDown(name, since) ||
        this.#isReplaced(name, since) ||
        since.some((it) => it.policiesOf(name).some(({ spec }) => spec.failover?.cluster));
      check('what has claims moves only when asked', isAsked);
    }
    return broken;
  }

  #isScaledDown(name: string, moments: Moment[]): boolean {
    const counts = moments.flatMap((it) =>
      it.deleted[name] ? 0 : (it.templates[name]?.spec.replicas ?? []),
    );
    return counts.some((it, index) => it < counts[index - 1]);
  }

  /** Whether the template has had more than one placement. */
  #isReplaced(name: string, moments: Moment[]): boolean {
    const policies = moments.flatMap((it) => it.policiesOf(name));
    return new Set(policies.map(({ spec }) => JSON.stringify(spec.placement))).size > 1;
  }

  /** What differs from the policies, in a fleet with no outage, suspension or cordon but a drain's. */
  differences(): string[] {
    const { now } = this;
    return templateNames.flatMap((name) => {
      const holders = memberNames.filter((it) => now.copies[it]![name]);
      const shown = holders.map((it) => `${it} x${now.copies[it]![name].spec?.replicas ?? '-'}`);
      const policies = now.policiesOf(name);
      let lacks: (string | undefined)[];
      if (!now.templates[name]) lacks = [holders.length > 0 ? 'it is deleted' : undefined];
      else if (name in neededBy) lacks = [dependencyLack(now, name, holders)];
      else lacks = policies.map((it) => lackOf(now, name, holders, it));
      return lacks.length > 0 && lacks.every(Boolean)
        ? `${name} is in [${shown.join(', ')}]: ${lacks.join(', or ')}`
        : [];
    });
  }

  /** Every move that was asked for has ended. One with nowhere to go has not. */
  rested(): void {
    const { now } = this;
    const policies = now.policiesOf('db');
    if (policies.length > 0 && policies.every((it) => now.chosenBy(it).length > 0))
      this.#restedAt = this.#moments.length - 1;
  }
}

/** Whether a policy may take its object out of a member in which its namespace is allowed. */
function mayLeave(moment: Moment, member: string, name: string): boolean {
  if (name in neededBy) return true;
  return moment.policiesOf(name).some((policy) => {
    const hasReplacement = moment.hasFailed(member) && (divides(policy) || !isPlain(policy));
    return (
      hasReplacement || moment.isEvicted(member, policy) || !moment.isEntitled(member, name, policy)
    );
  });
}

/** Whether a member has a workload that mounts the object, or that has its policy. */
function isNeeded(moment: Moment, member: string, name: string): boolean {
  const held = moment.copies[member]!;
  if (name in neededBy) return held[neededBy[name]] !== undefined;
  const [policy] = moment.policiesOf(name);
  if (name !== 'menu' || !policy || !groupsOf(policy).flat().includes(member)) return false;
  const hasOnlyIt = (it) => moment.claims[it]!.every((claim) => claim === policy.metadata.name);
  return hasOnlyIt(name) && ['web', 'api', 'db'].some((it) => held[it] && hasOnlyIt(it));
}

const isPlain = ({ spec: { placement } }) =>
  !placement.clusterAffinities && !placement.spreadConstraints;

function dependencyLack(now: Moment, name: string, holders: string[]): string | undefined {
  const workload = neededBy[name];
  if (now.templates[workload] && now.policiesOf(name).length === 0) return undefined;
  const needing = memberNames.filter((it) => now.copies[it]![workload]);
  if (needing.some((it) => !holders.includes(it))) return `${workload} needs it`;
  // The removal of a claim is held.
  if (name !== 'disk' && holders.length > needing.length) return 'nothing needs it there';
  return contentLack(now, name, needing);
}

function lackOf(now: Moment, name: string, holders: string[], policy): string | undefined {
  const chosen = now.chosenBy(policy);
  if (holders.some((it) => now.isBarred(it))) return 'its namespace is not allowed there';
  if (chosen.length === 0) return undefined;
  const stale = contentLack(now, name, holders);
  if (stale) return stale;
  const asked = now.templates[name].spec?.replicas;
  const countIn = (member) => now.copies[member]![name]?.spec.replicas ?? 0;
  const wanted = policy.spec.placement.spreadConstraints ? 1 : chosen.length;
  const inChosen = holders.filter((it) => chosen.includes(it)).length;
  const label = `${policy.metadata.name} chooses ${wanted} of ${chosen.join(', ')}`;
  if (name === 'menu') {
    const isAccompanied = (it) => ['web', 'api', 'db'].some((other) => now.copies[it]![other]);
    const alone = holders.filter((it) => !isAccompanied(it));
    const isRight = alone.length <= wanted && alone.every((it) => chosen.includes(it));
    return isRight && inChosen >= wanted ? undefined : label;
  }
  // What has claims stays where it is, and never moves back.
  const isPinned = name === 'db';
  const mayStay = isPinned ? groupsOf(policy).flat() : chosen;
  if (holders.some((it) => !mayStay.includes(it))) return label;
  if (!divides(policy)) {
    if (holders.some((it) => countIn(it) !== asked)) return `each must have ${asked}`;
    return (isPinned ? holders.length > 0 : inChosen === wanted) ? undefined : label;
  }
  if (sum(holders.map(countIn)) !== asked) return `they must add up to ${asked}`;
  const quotas = isPinned ? undefined : quotasOf(policy, chosen, asked);
  const isOff = quotas && chosen.some((it) => Math.abs(countIn(it) - quotas[it]!) >= 1);
  return isOff ? `the shares must be near ${JSON.stringify(quotas)}` : undefined;
}

function contentLack(now: Moment, name: string, holders: string[]): string | undefined {
  const [rule] = now.override?.spec.overrideRules ?? [];
  for (const member of holders) {
    const { labels } = now.copies[member]![name].metadata;
    const tier = rule?.targetCluster.clusterNames.includes(member)
      ? rule.overriders.labelsOverrider[0].value.tier.replace(/\$\{.*\}/, member)
      : undefined;
    if (labels.version !== versionOf(now.templates[name])) return `${member} has an old version`;
    if (labels.tier !== tier) return `${member} has the tier ${labels.tier}, and not ${tier}`;
  }
  return undefined;
}
