// Random histories of a fleet with policies, taints and agents. `policy-model.ts` judges every write
// in a member. After each round the fleet is healed, must hold what the policies say, and then must
// sit out a restart or a bad day of the hub without a move.
import { ConfigMap } from 'kubeloop/api/core/v1';
import { PolicyBinding, PropagationPolicy } from 'kubeloop/federation';
import { test } from 'vitest';
import { Work } from '../../src/operators/federation/api/work.js';
import { Acts, bindingOf, kindOf, templateNames } from './policy-acts.js';
import { memberNames, policyNames } from './policy-model.js';
import { selecting } from './policy-rig.js';
import { startWorld } from './policy-world.js';
import { inShop } from './rig.js';
import { pickerOf, seedsOf } from './seeds.js';

const stepsPerRound = 22;
const weights = {
  create: 10,
  createPolicy: 4,
  place: 5,
  scale: 3,
  edit: 2,
  suspend: 3,
  resume: 6,
  taint: 5,
  uncordon: 8,
  slow: 4,
  cut: 3,
  killAgent: 2,
  heal: 8,
  allow: 2,
  override: 2,
  restart: 2,
  lag: 3,
  catchUp: 8,
  deleteBinding: 2,
  deleteWork: 2,
  wait: 6,
};

async function startHistory(seed: number) {
  const pick = pickerOf(seed);
  const world = await startWorld(seed % 2 ? ['west'] : ['north', 'west']);
  const { model, host, operator, agents } = world;
  const acts = new Acts(world, pick);
  /** For how many ticks each member has been heard with no watch behind. */
  const heardFor = Object.fromEntries(memberNames.map((it) => [it, 0]));

  async function settle(ticks = 0) {
    for (const it of memberNames) if (!acts.isHeard(it) || acts.stalls.length > 0) heardFor[it] = 0;
    const startPods = async () => {
      do await world.settle();
      while (await acts.startPods());
    };
    if (acts.hasHealed) await world.reconnect();
    acts.hasHealed = false;
    await startPods();
    for (let left = ticks; left > 0; left--) {
      model.story.push('  tick');
      await world.tick();
      await startPods();
      for (const it of memberNames)
        if (acts.isHeard(it) && acts.stalls.length === 0) heardFor[it]++;
    }
    // A run that failed is not tried again until time passes.
    const isFailing = [operator, ...agents.values()].some((it) => it.failures.length > 0);
    if (acts.stalls.length === 0 && !isFailing)
      model.settled(memberNames.filter((it) => heardFor[it]! >= 2));
    model.verify();
  }

  async function act(name: string, ...args): Promise<boolean> {
    const at = model.story.push(name) - 1;
    const said = await acts.all[name](...args);
    model.story.splice(at, 1, ...(said === false ? [] : [`${name} ${said}`]));
    return said !== false;
  }

  /** What was left behind where a record was lost is the administrator's to remove. */
  async function removeStrays() {
    for (const name of model.forgotten) {
      const binding = await host.get(PolicyBinding, bindingOf(name));
      const isMissing = binding?.status?.conditions?.some((it) => it.reason === 'TemplateMissing');
      if (isMissing) await host.delete(PolicyBinding, binding!);
      for (const member of memberNames) {
        const isRecorded = !isMissing && binding?.spec.placedOn?.some((it) => it.name === member);
        if (isRecorded || !model.now.copies[member]![name]) continue;
        model.story.push(`the stray ${name} is removed from ${member}`);
        model.isErasing = true;
        await world.members[member].client.delete(kindOf(name), inShop(name));
        model.isErasing = false;
      }
    }
    model.forgotten.clear();
  }

  async function rest() {
    model.story.push('REST');
    acts.slow.clear();
    await act('catchUp');
    for (const it of policyNames) await act('resume', it);
    for (const it of memberNames) {
      await act('heal', it);
      const taints = model.now.clusters[it].metadata.annotations?.['kubeloop.dev/taints'];
      if (!taints?.includes('NoExecute') || pick([true, false])) await act('uncordon', it);
    }
    // The quiet period before a failback is four ticks.
    await settle(7);
    await removeStrays();
    await settle(1);
    model.verify(model.differences());
    model.rested();
  }

  const trials = {
    async 'all restarts'() {
      const all = [operator, ...agents.values()];
      for (const it of all) it.recorder.takeWrites();
      for (const it of all) it.restart(pick([true, false]));
      await settle(2);
      const writes = all.flatMap((it) => it.recorder.takeWrites());
      const isProbe = ({ kind }) => ['KubeFedCluster', 'MemberAgent'].includes(kind);
      model.verify(
        writes.filter((it) => !isProbe(it)).map((it) => `a restart wrote ${JSON.stringify(it)}`),
      );
    },
    async 'the hub is cut off'() {
      const cut = world.pulled.length > 1 ? pick([memberNames, world.pulled]) : memberNames;
      for (const it of cut) await act('cut', it);
      await settle(5);
      if (pick([true, false])) await act('restart', pick(['hub', 'west']));
      await settle(2);
      for (const it of pick([cut, cut.toReversed()])) {
        await act('heal', it);
        await settle(2);
      }
      await settle(1);
    },
    async 'records are deleted'() {
      for (const it of await host.list(Work)) await act('deleteWork', it);
      await settle(1);
      // Another policy may claim a template that has lost its binding.
      const hasOnePolicy = (name) =>
        policyNames.filter((it) => model.now.selects(it, name)).length === 1;
      for (const it of templateNames.filter(hasOnePolicy)) await act('deleteBinding', it);
      await settle(1);
    },
  };

  async function round(trial: string) {
    const deck = [...Object.keys(acts.all), 'wait'].flatMap((it) =>
      Array(weights[it] ?? 1).fill(it),
    );
    for (let steps = 0; steps < stepsPerRound;) {
      const name = pick(deck);
      const victim = pick([operator, ...agents.values(), ...Array(12)]);
      const crash = victim?.injector.crashAfter(
        pick([{ verb: 'write' }, ({ kind }) => ['Deployment', 'Work'].includes(kind)]),
      );
      if (name === 'wait' || (await act(name))) {
        steps++;
        const isOutage = ['cut', 'killAgent', 'wait'].includes(name);
        // Some acts follow one another with no time for the operator between them.
        if (isOutage || pick([true, true, true, false]))
          await settle(pick(isOutage ? [1, 2, 5] : [0, 0, 1]));
      }
      crash?.remove();
      // A suspension shows only if something changes under it.
      if (name === 'suspend') {
        await settle();
        for (const it of ['web', 'menu']) await act('edit', it);
        await settle();
      }
      if (crash?.hits) model.story.push(`  a crash of ${victim.name}`);
      if (crash?.hits && victim === operator) model.note((it) => (it.listeningSince = it.now));
    }
    await act('createPolicy', 'wide');
    for (const it of ['web', 'db']) await act('create', it);
    await rest();
    model.story.push(`TRIAL ${trial}`);
    model.frozenBy = trial;
    await trials[trial]();
    model.frozenBy = undefined;
  }

  // A tenant's policy in a namespace that is allowed nowhere, though the members have it.
  const lab = { namespace: 'lab', name: 'secret-plan' };
  const spec = { resourceSelectors: [selecting(ConfigMap)], placement: {} };
  await host.create(PropagationPolicy, { metadata: lab, spec });
  await host.create(ConfigMap, { metadata: lab });
  await settle(2);
  await act('createPolicy', pick(['team', 'wide']));
  for (const it of templateNames) await act('create', it);
  await settle();
  return { round };
}

test.each(seedsOf(2))(
  'members do what the policies say: seed %i',
  { timeout: 600_000 },
  async (seed) => {
    const { round } = await startHistory(seed);
    for (const trial of ['the hub is cut off', 'all restarts', 'records are deleted'])
      await round(trial);
  },
);
