// Random sequences of what an administrator does, and of what goes wrong. After each step the
// members must hold exactly what `removal-model.ts` says, down to which objects were never replaced,
// and no revision may have passed a stage that `rollout-model.ts` did not see it earn.
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import { federatedKind, KubeFedCluster, KubeFedConfig } from 'kubeloop/federation';
import { startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { maxRemovals, Model, type Placement } from './removal-model.js';
import {
  claim,
  fakeCluster,
  federateType,
  Gadget,
  inShop,
  install,
  join,
  only,
  overwriting,
  own,
  ownCrds,
  withoutWebhooks,
} from './rig.js';
import { RolloutModel, type RolloutTerms } from './rollout-model.js';
import { pickerOf, seedsOf } from './seeds.js';

const targets = {
  shop: Namespace,
  menu: ConfigMap,
  hours: ConfigMap,
  rooms: ConfigMap,
  disk: PersistentVolumeClaim,
};
const kinds = Object.fromEntries(
  Object.entries(targets).map(([name, kind]) => [name, federatedKind(kind)]),
);
const placements: Placement[] = ['all', 'all', 'all', 'a', 'a', 'a', 'b', 'east', 'west', 'none'];
const seeds = seedsOf(4);
const stepCount = 110;
const stepMs = 60_000;
const rollouts: RolloutTerms[] = [
  { target: Deployment, stage: {} },
  { target: Gadget, stage: { onFailure: 'rollback' } },
  { target: Deployment, stage: { soak: '150s', onFailure: 'rollback' } },
  { target: Deployment, stage: { approval: true } },
];

function specOf(name, { placement, revision }) {
  const zone = placement === 'all' ? {} : { matchLabels: { zone: placement } };
  const byName = { none: only(), east: only('east'), west: only('west') }[placement];
  const metadata = { labels: { revision: String(revision) } };
  return {
    placement: byName ?? { clusterSelector: zone },
    template: { metadata, ...(name === 'disk' && claim) },
  };
}

async function startWorld(seed) {
  const terms = rollouts[seed % rollouts.length]!;
  const [hub, east, west] = await Promise.all([
    fakeCluster({ crds: ownCrds() }),
    fakeCluster({ crds: [Gadget] }),
    fakeCluster({ crds: [Gadget] }),
  ]);
  const clusterHealthCheck = { period: '1000h', timeout: '30s', failureThreshold: 1 };
  await install(hub.client, { config: { clusterHealthCheck } });
  for (const target of [PersistentVolumeClaim, terms.target])
    await federateType(hub.client, target);
  for (const name of ['shop', 'apps']) await hub.client.create(Namespace, { metadata: { name } });
  const make = () => withoutWebhooks({ maxRemovals });
  const start = () => startOperator(make, hub, { installCrds: false });
  const world = {
    host: hub.client,
    clusters: { east, west },
    model: new Model(),
    operator: await start(),
    now: 0,
    pick: pickerOf(seed),
    async whileDown(work) {
      await world.operator.stop();
      await work();
      world.operator = await start();
    },
  };
  onTestFinished(() => world.operator.stop());
  return Object.assign(world, { rollout: new RolloutModel(world, terms) });
}

/** Each act changes the model and the clusters alike. It returns false where it cannot be done. */
function actsOf(world, name: string, memberName: string) {
  const { host, clusters, model, rollout, pick, whileDown } = world;
  const [kind, key, object] = [kinds[name], inShop(name), model.objects.get(name)];
  const member = model.members.get(memberName);
  const isLive = object !== undefined && !object.isDeleted;
  const annotate = (what, where, annotations) =>
    host.patch(what, where, { metadata: { annotations } });
  const edit = (spec) =>
    host.patch(kind, key, [{ op: 'replace', path: '/spec', value: specOf(name, spec) }]);
  const pause = (state, what, where) => {
    // A pause is begun less often than it is ended.
    if (!state.isPaused && pick([true, true, false])) return false;
    state.isPaused = !state.isPaused;
    return annotate(what, where, { 'kubeloop.dev/paused': String(state.isPaused) });
  };
  // While its deletion waits for a member, a FederatedNamespace races with the objects it places.
  const mayWait =
    model.isPaused ||
    [...model.objects.values()].some((it) => it.isPaused) ||
    [...model.members.values()].some((it) => !it.isUp || it.isPaused);
  const acts = {
    ...rollout.acts,
    async join() {
      if (member.isJoined) return false;
      Object.assign(member, { isJoined: true, zone: pick([undefined, 'a', 'a', 'b']) });
      await join(host, memberName, clusters[memberName].connection, { zone: member.zone });
      return true;
    },
    async unjoin(which = memberName) {
      if (!model.members.get(which).isJoined) return false;
      model.unjoin(which);
      for (const it of [KubeFedCluster, Secret]) await host.delete(it, own(which));
      return true;
    },
    rejoinUnseen: () => member.isJoined && whileDown(() => acts.unjoin().then(() => acts.join())),
    relabel() {
      if (!member.isJoined) return false;
      member.zone = pick([undefined, 'a', 'b']);
      const labels = { zone: member.zone ?? null };
      return host.patch(KubeFedCluster, own(memberName), { metadata: { labels } });
    },
    outage(isCertain = false) {
      if (!member.isJoined || (member.isUp && !isCertain && pick([true, true, false])))
        return false;
      member.isUp = !member.isUp;
      const secretRef = { name: member.isUp ? memberName : 'lost' };
      return host.patch(KubeFedCluster, own(memberName), { spec: { secretRef } });
    },
    moveInOutage: () =>
      isLive &&
      member.isUp &&
      object.recorded.has(memberName) &&
      whileDown(() => acts.outage(true).then(() => acts.move())),
    deleteLimit: () =>
      name !== 'shop' && member.copies.has(name) && actsOf(world, 'shop', memberName).delete(),
    async retire() {
      if (mayWait || !member.copies.has(name)) return false;
      model.isRetiring = true;
      for (const it of model.objects.values()) it.isDeleted = true;
      await host.delete(Namespace, 'shop');
      await vi.waitUntil(async () => {
        await world.operator.advance(10_000);
        return !(await host.get(Namespace, 'shop'));
      }, 30_000);
      world.now += stepMs;
      return host.create(Namespace, { metadata: { name: 'shop' } });
    },
    /** The host loses its objects. Later acts bring them back, in any order. */
    restore: () =>
      pick([true, false]) &&
      whileDown(async () => {
        for (const it of model.members.keys()) await acts.unjoin(it);
        for (const it of model.objects.keys()) {
          await host.patch(kinds[it], inShop(it), { metadata: { finalizers: null } });
          await host.delete(kinds[it], inShop(it));
        }
        model.objects.clear();
        await rollout.lose();
      }),
    create() {
      if (object) return false;
      const made = {
        placement: pick(placements),
        revision: model.nextSerial(),
        isOrphaning: pick([true, false, false]),
      };
      model.objects.set(name, { ...made, recorded: new Set(), confirmed: new Set() });
      const annotations = { ...overwriting, 'kubefed.io/orphan': String(made.isOrphaning) };
      return host.create(kind, { metadata: { ...key, annotations }, spec: specOf(name, made) });
    },
    edit: () => isLive && edit(Object.assign(object, { revision: model.nextSerial() })),
    move() {
      if (!isLive) return false;
      model.moved = name;
      return edit(Object.assign(object, { placement: pick(placements) }));
    },
    moveLimit: () => member.copies.size > maxRemovals && actsOf(world, 'shop', memberName).move(),
    orphan() {
      if (!isLive) return false;
      object.isOrphaning = !object.isOrphaning;
      return annotate(kind, key, { 'kubefed.io/orphan': String(object.isOrphaning) });
    },
    delete() {
      if (!isLive || (name === 'shop' && mayWait)) return false;
      object.isDeleted = true;
      return host.delete(kind, key);
    },
    confirm() {
      if (!object || !object.recorded.has(memberName)) return false;
      object.confirmed = new Set([memberName]);
      return annotate(kind, key, { 'kubeloop.dev/confirm-removal': memberName });
    },
    claim() {
      if (!member.copies.has('shop') || member.copies.has('theirs')) return false;
      member.copies.set('theirs', { serial: model.nextSerial(), isManaged: false });
      const theirs = { metadata: inShop('theirs'), ...claim };
      return clusters[memberName].client.create(PersistentVolumeClaim, theirs);
    },
    pauseObject: () => object !== undefined && pause(object, kind, key),
    pauseMember: () => member.isJoined && pause(member, KubeFedCluster, own(memberName)),
    pauseAll: () => pause(model, KubeFedConfig, own('kubefed')),
  };
  return acts;
}

const weights = {
  join: 30,
  create: 30,
  move: 6,
  relabel: 5,
  outage: 8,
  moveInOutage: 8,
  moveLimit: 12,
  deleteLimit: 6,
  retire: 2,
  confirm: 10,
  delete: 6,
  rejoinUnseen: 4,
  orphan: 2,
  claim: 4,
  createStaged: 30,
  release: 5,
  report: 9,
  scaleCanary: 2,
  approve: 3,
};

async function compare({ clusters, model, host }, serials: Map<number, string>, story: string) {
  for (const [memberName, { copies }] of model.members) {
    const [found, expected] = [{}, {}];
    for (const [name, kind] of Object.entries({ ...targets, theirs: PersistentVolumeClaim })) {
      const { uid, labels = {} } =
        (await clusters[memberName].client.get(kind, inShop(name)))?.metadata ?? {};
      if (uid) found[name] = [uid, labels.revision, 'kubefed.io/managed' in labels];
      const copy = copies.get(name);
      if (!copy) continue;
      if (!serials.has(copy.serial)) serials.set(copy.serial, uid);
      expected[name] = [serials.get(copy.serial), copy.revision?.toString(), copy.isManaged];
    }
    expect(found, `${memberName} after ${story}`).toEqual(expected);
  }
  for (const [name, kind] of Object.entries(kinds)) {
    const [object, expected] = [await host.get(kind, inShop(name)), model.objects.get(name)];
    const label = `${name} in the host after ${story}`;
    expect(object !== undefined, label).toBe(expected !== undefined);
    if (!expected || expected.isDeleted) continue;
    const confirmed = object.metadata.annotations?.['kubeloop.dev/confirm-removal'];
    expect(confirmed, label).toBe([...expected.confirmed][0]);
  }
}

async function codesIn(host) {
  const codes = new Map<string, string>();
  for (const [name, kind] of Object.entries(kinds)) {
    for (const entry of (await host.get(kind, inShop(name)))?.status?.clusters ?? [])
      codes.set(`${name} ${entry.name}`, entry.status ?? '');
  }
  return codes;
}

test.each(seeds)(
  'members hold what the model says: seed %i',
  { timeout: 300_000 },
  async (seed) => {
    const world = await startWorld(seed);
    const { host, pick, model, rollout } = world;
    const deck = Object.keys(actsOf(world, 'shop', 'east')).flatMap((it) =>
      Array(weights[it] ?? 1).fill(it),
    );
    const serials = new Map();
    const story: string[] = [];
    let codes = new Map();
    async function step(label: string, act: () => unknown, crash?) {
      if ((await act()) === false) return;
      const { operator } = world;
      await operator.settled({ retry: false });
      rollout.check(operator.takeWrites(), [...story, label].join('; '));
      // A Namespace that waits for its contents is looked at again within a minute.
      world.now += stepMs;
      await operator.advance(stepMs);
      story.push(`${label}${crash?.hits ? ' and a crash' : ''}`);
      const before = codes;
      codes = await codesIn(host);
      model.converge(before, codes);
      await compare(world, serials, story.join('; '));
      rollout.check(operator.takeWrites(), story.join('; '));
    }
    while (story.length < stepCount) {
      const [act, name, member] = [deck, Object.keys(kinds), ['east', 'west']].map(pick);
      const match = pick([
        { verb: 'write' },
        ({ verb, cluster }) => cluster === member && ['apply', 'patch', 'delete'].includes(verb),
        ...Array(10),
      ]);
      const crash = match && world.operator.faults.crashAfter(match);
      await step(`${act}(${name}, ${member})`, () => actsOf(world, name, member)[act](), crash);
      crash?.remove();
    }

    // With every member back and no pause, all converges.
    if (model.isPaused) await step('pauseAll', actsOf(world, 'shop', 'east').pauseAll);
    for (const [name, member] of model.members) {
      const acts = actsOf(world, 'shop', name);
      await step(`join(${name})`, acts.join);
      if (!member.isUp) await step(`outage(${name})`, acts.outage);
      if (member.isPaused) await step(`pauseMember(${name})`, acts.pauseMember);
    }
    await rollout.finish(step);
  },
);
