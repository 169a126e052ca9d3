import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { divide } from '../../src/operators/federation/schedule/divide.js';
import { aggregated, divided, dynamic, Fleet, groups, spread, total } from './schedule-model.js';

const runs = { numRuns: 40 };
const names = ['a', 'b', 'c', 'd'];
const member = fc.nat(3);

const strategies = fc.constantFrom(
  divided(),
  divided({ a: 1, b: 2, c: 3, d: 1 }),
  divided({ a: 5, b: 1 }),
  dynamic,
  aggregated,
);
const limits = fc.constantFrom({}, groups(['a'], ['b', 'c', 'd']), groups(['a', 'b'], ['c', 'd']));

const fleets = (strategy = strategies) =>
  fc.record({
    size: fc.integer({ min: 2, max: 4 }),
    noticeSteps: fc.array(fc.integer({ min: 4, max: 14 }), { minLength: 4, maxLength: 4 }),
    placement: fc
      .tuple(strategy, limits, fc.constantFrom({}, {}, spread(1), spread(1, 2), spread(2)))
      .map((parts) => Object.assign({}, ...parts)),
    replicas: fc.integer({ min: 1, max: 12 }),
    uid: fc.constantFrom('x', 'y'),
  });

function start({ size, noticeSteps, ...options }) {
  const members = names
    .slice(0, size)
    .map((name, index) => [name, { noticeSteps: noticeSteps[index], capacity: 30 + 10 * index }]);
  const fleet = new Fleet(Object.fromEntries(members), options).run();
  fc.pre(!fleet.decision.fault);
  return fleet;
}

const acts = {
  kill: (_fleet, it) => (it.isUp = false),
  revive: (_fleet, it) => (it.isUp = true),
  drain: (fleet, it) => fleet.drain(it.name),
  cordon: (fleet, it) => fleet.taint(it.name, 'kubeloop.dev/cordon:NoSchedule'),
  uncordon: (fleet, it) => fleet.taint(it.name),
  stall: (_fleet, it) => (it.starts = false),
  mend: (_fleet, it) => (it.starts = true),
  pause: (_fleet, it) => (it.isPaused = true),
  resume: (_fleet, it) => (it.isPaused = false),
  scale: (fleet, _it, count) => (fleet.workload.replicas = count),
  restart: (fleet) => fleet.restart(),
  loseBinding: (fleet) => (fleet.schedule = undefined),
};

const histories = (...kinds) =>
  fc.array(
    fc.tuple(
      fc.constantFrom(...kinds),
      member,
      fc.nat(12),
      fc.constantFrom(5, 5, 10, 70, 150, 400),
    ),
    { maxLength: 14 },
  );

function play(fleet, history, check = () => {}, before = () => {}) {
  for (const [act, index, count, seconds] of history) {
    acts[act](fleet, fleet.all[index % fleet.all.length], count);
    before(act);
    fleet.run(seconds, check);
  }
}

function recover(fleet) {
  for (const it of fleet.all)
    Object.assign(it, { isUp: true, starts: true, isPaused: false, taints: [] });
  return fleet.run(350);
}

const calm = ['drain', 'drain', 'cordon', 'uncordon', 'stall', 'mend', 'restart'];
const outages = ['kill', 'kill', 'revive'];

describe('a simulated fleet', () => {
  test('no decision takes healthy replicas below what was asked', () => {
    const history = histories(...calm, ...outages, 'pause', 'resume', 'loseBinding');
    fc.assert(
      fc.property(fleets(), history, (options, steps) => {
        const fleet = start(options);
        const write = fleet.write.bind(fleet);
        fleet.write = () => {
          const before = Math.min(fleet.healthy, options.replicas);
          write();
          // A removal that was due while a member was away is done when that is back.
          if (!steps.some(([act]) => ['kill', 'pause'].includes(act)))
            assert(fleet.healthy >= options.replicas);
          else if (fleet.all.every((it) => it.isUp && !it.isPaused && !it.wasAway))
            assert(fleet.healthy >= before);
          for (const it of fleet.all) it.wasAway = !it.isUp || !it.isReady || it.isPaused;
        };
        play(fleet, steps);
        expect(recover(fleet).healthy).toBe(options.replicas);
      }),
      runs,
    );
  });

  test('when all is well again, exactly what is asked runs, and a decision repeats itself', () => {
    fc.assert(
      fc.property(fleets(), histories(...Object.keys(acts)), (options, steps) => {
        const fleet = start(options);
        play(fleet, steps, () => {
          const wanted = fleet.schedule.clusters.filter((it) => !it.leaving);
          const count = total(wanted.map((it) => it.targetReplicas ?? it.replicas));
          if (fleet.decision.fault?.reason !== 'NoMemberFits')
            assert.equal(count, fleet.workload.replicas);
        });
        const { schedule, decision } = recover(fleet);
        expect(decision.fault).toBeUndefined();
        expect(total(Object.values(fleet.shares))).toBe(fleet.workload.replicas);
        fleet.restart();
        expect(fleet.run(200).schedule).toEqual(schedule);
      }),
      runs,
    );
  });

  test('after deaths, flaps and drains, the replicas are back where they began', () => {
    const strategy = fc.oneof(strategies, fc.constant({}));
    fc.assert(
      fc.property(fleets(strategy), histories(...calm, ...outages), (options, steps) => {
        const fleet = start(options);
        const { schedule } = fleet;
        play(fleet, steps);
        expect(recover(fleet).schedule).toEqual(schedule);
      }),
      runs,
    );
  });

  test('a restart changes no schedule, at any moment', () => {
    fc.assert(
      fc.property(fleets(), histories(...calm, ...outages, 'scale'), (options, steps) => {
        const fleet = start(options);
        play(fleet, steps);
        const { schedule } = fleet.decide().decide();
        fleet.restart();
        expect(fleet.decide().schedule).toEqual(schedule);
      }),
      runs,
    );
  });

  test('the replicas of any one member that dies are healthy elsewhere within 90 s', () => {
    fc.assert(
      fc.property(fleets(), member, (options, index) => {
        const fleet = start({ ...options, noticeSteps: [6, 6, 6, 6] });
        fleet.all[index % options.size].isUp = false;
        expect(fleet.run(80).healthy).toBe(options.replicas);
      }),
      runs,
    );
  });

  test('cutting the hub off moves nothing, whenever members are missed and found again', () => {
    const moments = fc.array(fc.nat(50), { minLength: 4, maxLength: 4 });
    const strategy = fc.oneof(strategies, fc.constant({}));
    const cuts = fc.record({ seconds: fc.nat(1000), restartAt: fc.nat(200), downFor: fc.nat(900) });
    fc.assert(
      fc.property(fleets(strategy), moments, cuts, (options, returns, cut) => {
        const fleet = start(options);
        const { clusters } = fleet.schedule;
        const check = () => assert.deepEqual(fleet.schedule.clusters, clusters);
        for (const it of fleet.all) it.isUp = false;
        fleet.run(cut.restartAt, check);
        // No probes are made while the operator is down.
        fleet.now += cut.downFor * 1000;
        fleet.restart();
        fleet.run(cut.seconds + 75, check);
        for (let step = 0; step <= 50; step++) {
          for (const [index, it] of fleet.all.entries()) it.isUp ||= returns[index] === step;
          fleet.run(5, check);
        }
        expect(fleet.run(400, check).schedule.clusters).toEqual(clusters);
      }),
      runs,
    );
  });

  test('what has claims never moves unasked', () => {
    const strategy = fc.oneof(strategies, fc.constant({}));
    const history = histories(...calm, ...outages, 'pause', 'resume');
    fc.assert(
      fc.property(fleets(strategy), history, (options, steps) => {
        const fleet = start({ ...options, pinned: 'HasClaims' });
        const { shares } = fleet;
        fleet.join('0-new', { capacity: 500 });
        play(fleet, steps, () => expect(fleet.shares).toMatchObject(shares));
      }),
      runs,
    );
  });

  test('a paused member keeps its share', () => {
    fc.assert(
      fc.property(fleets(), member, histories(...calm, ...outages), (options, index, steps) => {
        const fleet = start(options);
        const paused = fleet.all[index % options.size];
        const share = fleet.shares[paused.name];
        paused.isPaused = true;
        play(fleet, steps, () => expect(fleet.shares[paused.name]).toBe(share));
      }),
      runs,
    );
  });
});

test('a large total is divided as it would be one replica at a time', () => {
  const weights = fc.array(fc.integer({ min: 1, max: 1000 }), { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(weights, fc.integer({ min: 60, max: 400 }), (list, count) => {
      const counts = list.map(() => 0);
      const claimOf = (index) => list[index] / (2 * counts[index] + 1);
      for (let left = count; left > 0; left--) {
        const order = [...list.keys()].sort(
          (a, b) => claimOf(b) - claimOf(a) || counts[a] - counts[b],
        );
        counts[order[0]]++;
      }
      const members = list.map((weight, index) => ({ name: `m${index}`, weight }));
      expect([...divide(count, members, '').values()]).toEqual(counts);
      expect(total([...divide(2 ** 31 - 1, members, '').values()])).toBe(2 ** 31 - 1);
    }),
    runs,
  );
});
