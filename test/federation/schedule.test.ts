import { describe, expect, test } from 'vitest';
import { hasDrainEnded } from '../../src/operators/federation/admin/drain.js';
import { Reservations } from '../../src/operators/federation/schedule/reservations.js';
import { countFitting, requestOf } from '../../src/operators/federation/schedule/room.js';
import { healthOf, workloadOf } from '../../src/operators/federation/schedule/workload.js';
import {
  aggregated,
  divided,
  dynamic,
  Fleet,
  fleetOf,
  groups,
  spread,
  withRoom,
} from './schedule-model.js';

const halves = { placement: divided(), replicas: 10 };

function kill(fleet, ...names) {
  for (const name of names) fleet.members[name].isUp = false;
  return fleet;
}

function scale(fleet, replicas) {
  fleet.workload.replicas = replicas;
  return fleet.decide();
}

describe("the examples in Karmada's documents", () => {
  test.each([
    [3, { a: 1, b: 2 }, { a: 1, b: 2 }],
    [9, { a: 1, b: 2 }, { a: 3, b: 6 }],
    [9, { a: 1, b: 3 }, { a: 2, b: 7 }],
    [2, { a: 1, b: 1 }, { a: 1, b: 1 }],
    [7, { a: 2, b: 1, c: 1 }, { a: 3, b: 2, c: 2 }],
    [7, { a: 2, b: 1, c: 1, d: 1 }, { a: 3, b: 2, c: 1, d: 1 }],
    [10, undefined, { a: 4, b: 3, c: 3 }],
  ])('%i replicas by the weights %o', (replicas, weights, shares) => {
    const fleet = fleetOf(Object.keys(shares), { placement: divided(weights), replicas });
    expect(fleet.shares).toEqual(shares);
  });

  test('the UID decides which way a tie goes', () => {
    // FNV-1a gives 0xe40c292c for "a", and 0xe70c2de5 for "b".
    expect(fleetOf('abc', { ...halves, uid: 'a' }).shares).toEqual({ a: 4, b: 3, c: 3 });
    expect(fleetOf('abc', { ...halves, uid: 'b' }).shares).toEqual({ a: 3, b: 3, c: 4 });
  });

  test('dynamic weights', () => {
    const fleet = withRoom({ a: 6, b: 12, c: 18 }, { placement: dynamic, replicas: 12 });
    expect(fleet.shares).toEqual({ a: 2, b: 4, c: 6 });
  });

  test('the failover of divided and of duplicated replicas', () => {
    const split = fleetOf('ab', { placement: divided({ a: 1, b: 2 }), replicas: 3 });
    expect(kill(split, 'a').run(90).shares).toEqual({ b: 3 });
    const placement = { clusterAffinity: { clusterNames: ['a', 'b', 'c', 'e'] }, ...spread(2) };
    const twice = fleetOf('abcde', { placement, replicas: 2 });
    expect(twice.shares).toEqual({ a: 2, b: 2 });
    expect(kill(twice, 'b').run(90).shares).toEqual({ a: 2, c: 2 });
  });

  test('an overflow is filled last and emptied first', () => {
    const overflowAffinities = [{ affinityName: 'cloud', clusterNames: ['b', 'c'] }];
    const clusterAffinities = [{ affinityName: 'own', clusterNames: ['a'], overflowAffinities }];
    const placement = { ...dynamic, clusterAffinities };
    const fleet = withRoom({ a: 4, b: 10, c: 20 }, { placement, replicas: 3 });
    expect(fleet.shares).toEqual({ a: 3 });
    expect(scale(fleet, 10).run().shares).toEqual({ a: 4, b: 2, c: 4 });
    expect(scale(fleet, 7).run().shares).toEqual({ a: 4, b: 1, c: 2 });
    expect(scale(fleet, 2).shares).toEqual({ a: 2 });
  });

  test('two regions with one member each', () => {
    const inRegion = (name) => ({ labels: { 'topology.kubernetes.io/region': name } });
    const spreadConstraints = ['region', 'cluster'].map((spreadByField) => ({
      spreadByField,
      minGroups: 2,
      maxGroups: 2,
    }));
    const members = { a: inRegion('us'), b: inRegion('us'), c: {}, d: inRegion('eu') };
    const fleet = new Fleet(members, { placement: { spreadConstraints }, replicas: 1 }).run();
    expect(fleet.shares).toEqual({ a: 1, d: 1 });
  });
});

describe('division', () => {
  test('by room, only a change of the total is divided, and room is read only for an increase', () => {
    const fleet = withRoom({ a: 10, b: 10 }, { placement: dynamic, replicas: 8 });
    Object.assign(fleet, { roomReads: 0 }).join('c', { capacity: 24 });
    expect(scale(fleet.run(), 4).run().shares).toEqual({ a: 2, b: 2 });
    expect(fleet.roomReads).toBe(0);
    expect(scale(fleet, 9).run().shares).toEqual({ a: 3, b: 3, c: 3 });
    expect(scale(fleet, 45).shares).toEqual({ a: 3, b: 3, c: 3 });
    expect(fleet.decision.fault.message).toBe('the members can take 44 of 45 replicas');
  });

  test('aggregated replicas take as few members as they can, those that have some first', () => {
    const fleet = withRoom({ a: 6, b: 12, c: 18 }, { placement: aggregated, replicas: 12 });
    expect(fleet.shares).toEqual({ c: 12 });
    expect(scale(fleet, 15).run().shares).toEqual({ c: 15 });
    expect(scale(fleet, 25).shares).toEqual({ b: 8, c: 17 });
  });

  test('under a spread, equal weights do not send every object to the same member', () => {
    const placement = { ...divided(), ...spread(1) };
    const fleets = Array.from({ length: 30 }, (_, index) =>
      new Fleet({ a: {}, b: {}, c: {} }, { placement, replicas: 2, uid: `web-${index}` }).decide(),
    );
    expect(new Set(fleets.flatMap(({ shares }) => Object.keys(shares)))).toEqual(new Set('abc'));
  });

  test.each([divided(), { ...divided(), ...spread(2) }, dynamic])(
    'a member that refuses its copy is offered one with no replicas, under %j',
    (placement) => {
      const fleet = fleetOf('ab', { placement, replicas: 10 });
      Object.assign(fleet.members.a, { copy: undefined, refuses: true });
      expect(fleet.run().shares).toEqual({ a: 0, b: 10 });
      expect(scale(fleet, 12).run().shares).toEqual({ a: 0, b: 12 });
      fleet.members.a.refuses = false;
      fleet.run(60, () => expect(fleet.healthy).toBeGreaterThanOrEqual(12));
      expect(fleet.shares).toEqual(placement === dynamic ? { b: 12 } : { a: 6, b: 6 });
    },
  );

  test('a group without room is passed over', () => {
    const placement = { ...dynamic, ...groups(['a'], ['b']) };
    expect(withRoom({ a: 2, b: 9 }, { placement, replicas: 3 }).schedule).toMatchObject({
      group: 'group-1',
      clusters: [{ name: 'b', replicas: 3 }],
    });
  });

  test('scaling down does not wait for health, and no replicas keep their copies', () => {
    const fleet = new Fleet({ a: { starts: false }, b: {} }, halves).run();
    expect(scale(fleet, 4).shares).toEqual({ a: 2, b: 2 });
    expect(scale(fleet, 0).shares).toEqual({ a: 0, b: 0 });
  });

  test('each member that is not chosen has a reason', () => {
    const members = {
      a: {},
      b: { lacksKind: true },
      c: { barred: 'NotAllowed' },
      d: {},
      e: {},
      f: {},
    };
    const placement = { ...divided(), clusterAffinity: { exclude: ['d'] } };
    const fleet = new Fleet(members, { placement, replicas: 1 });
    fleet.taint('f', 'gpu:NoSchdule');
    expect(fleet.run().reasons).toEqual({
      a: 'Chosen',
      b: 'KindNotServed',
      c: 'NotAllowed',
      d: 'NotInAffinity',
      e: 'NoReplicas',
      f: 'MalformedTaint',
    });
  });
});

describe('failover', () => {
  test('replicas return only after a quiet period, which a flap starts anew', () => {
    const fleet = kill(fleetOf('ab', halves), 'a').run(90);
    for (let flaps = 0; flaps < 3; flaps++) {
      fleet.members.a.isUp = true;
      expect(fleet.run(100).reasons).toEqual({ a: 'QuietPeriod', b: 'Chosen' });
      fleet.members.a.noticeSteps = 1;
      kill(fleet, 'a').run(10);
    }
    fleet.members.a.isUp = true;
    expect(fleet.run(150).shares).toEqual({ a: 5, b: 5 });
  });

  test('a member in its quiet period takes the replicas of the next that dies', () => {
    const fleet = kill(fleetOf('ab', halves), 'a').run(90);
    fleet.members.a.isUp = true;
    expect(kill(fleet.run(10), 'b').run(80).shares).toEqual({ a: 10 });
  });

  test('two of three failing together move nothing; failing on different days, they do', () => {
    const together = kill(fleetOf('abc', halves), 'a', 'b').run(900);
    expect(together.shares).toEqual({ a: 4, b: 3, c: 3 });
    expect(together.decision.fault.reason).toBe('MostMembersFailed');
    const apart = kill(fleetOf('abc', halves), 'a').run(900);
    expect(kill(apart, 'b').run(90).shares).toEqual({ c: 10 });
  });

  test('a member that stays away after the others are back is failed over in the end', () => {
    const fleet = kill(fleetOf('ab', halves), 'a', 'b').run(100);
    fleet.members.b.isUp = true;
    expect(fleet.run(290).shares).toEqual({ a: 5, b: 5 });
    expect(fleet.run(40).shares).toEqual({ b: 10 });
  });

  test('what fits is moved, and the rest follows when there is room', () => {
    const fleet = withRoom({ a: 7, b: 7 }, { placement: dynamic, replicas: 10 });
    expect(kill(fleet, 'a').run(90).shares).toMatchObject({ b: 7 });
    expect(fleet.decision.fault.reason).toBe('PartlyScheduled');
    fleet.members.b.capacity = 10;
    expect(fleet.run().shares).toEqual({ b: 10 });
  });

  test('a duplicate stays in a dead member that nothing replaces', () => {
    const fleet = kill(fleetOf('ab', { placement: {}, replicas: 2 }), 'a').run(900);
    expect(fleet.shares).toEqual({ a: 2, b: 2 });
  });

  test('with failover.cluster, what has claims moves, and does not move back', () => {
    const fleet = fleetOf('ab', { ...halves, pinned: 'HasClaims', failover: { cluster: {} } });
    expect(kill(fleet, 'a').run(90).shares).toEqual({ b: 10 });
    fleet.members.a.isUp = true;
    expect(fleet.run(900).shares).toEqual({ b: 10 });
  });

  test.each([{}, groups(['a', 'b'], ['c', 'd'])])(
    'the death of a member with no replicas moves none under a spread and %j',
    (more) => {
      for (const name of 'abcd') {
        const placement = { ...divided(), ...spread(2), ...more };
        const fleet = fleetOf('abcd', { placement, replicas: 1, uid: 'b' });
        const { shares } = fleet;
        if (!shares[name]) expect(kill(fleet, name).run(90).shares).toEqual(shares);
      }
    },
  );

  test('a new member that is slow to turn ready needs no quiet period', () => {
    const fleet = fleetOf('a', halves);
    fleet.join('b', { isUp: false, isReady: false });
    fleet.run().members.b.isUp = true;
    expect(fleet.run().shares).toEqual({ a: 5, b: 5 });
  });

  test('with no failback, a member that is back gets only new replicas', () => {
    const fleet = kill(fleetOf('ab', halves), 'a').run(90);
    fleet.failbackAfter = Infinity;
    fleet.members.a.isUp = true;
    expect(fleet.run(900).shares).toEqual({ b: 10 });
    expect(scale(fleet, 12).shares).toEqual({ a: 2, b: 10 });
  });

  test("a toleration of Karmada's taint sets the delay", () => {
    const key = 'cluster.karmada.io/not-ready';
    const clusterTolerations = [{ key, operator: 'Exists', tolerationSeconds: 200 }];
    const fleet = fleetOf('ab', { ...halves, placement: { ...divided(), clusterTolerations } });
    expect(kill(fleet, 'a').run(220).shares).toEqual({ a: 5, b: 5 });
    expect(fleet.run(30).shares).toEqual({ b: 10 });
  });

  test('a copy that stays unhealthy is replaced until the template changes', () => {
    const failover = { application: { decisionConditions: {} } };
    const fleet = fleetOf('ab', { ...halves, failover });
    fleet.members.a.hasFailedCopy = true;
    fleet.run().members.a.hasFailedCopy = false;
    expect(fleet.run(900).reasons).toEqual({ a: 'Unhealthy', b: 'Chosen' });
    fleet.workload.generation++;
    expect(fleet.run().shares).toEqual({ a: 5, b: 5 });
  });
});

describe('taints', () => {
  test('a cordoned member keeps what it has, and gets no more', () => {
    const fleet = fleetOf('ab', halves);
    fleet.taint('a', 'kubeloop.dev/cordon:NoSchedule');
    expect(scale(fleet.run(), 14).shares).toEqual({ a: 5, b: 9 });
  });

  test('a drain waits for as long as the new replicas are unhealthy', () => {
    const fleet = fleetOf('ab', halves);
    fleet.members.b.starts = false;
    fleet.drain('a');
    expect(fleet.run(3600).shares).toEqual({ a: 5, b: 10 });
    expect(fleet.decision.fault.message).toContain('b has 5 of 10 healthy');
    fleet.members.b.starts = true;
    expect(fleet.run().shares).toEqual({ b: 10 });
  });

  test.each([
    [{}, 2, { b: 10 }],
    [{}, 0, { a: 10, b: 10 }],
    [divided(), 2, { a: 5, b: 10 }],
  ])(
    'with %j, a drain to a copy that is kept at %i replicas gives %j',
    (placement, fixed, shares) => {
      const fleet = new Fleet({ a: {}, b: { fixed } }, { placement, replicas: 10 }).run();
      fleet.drain('a');
      expect(fleet.run().shares).toEqual(shares);
      if ('a' in shares) expect(fleet.decision.fault.message).toContain(`keeps it at ${fixed}`);
    },
  );

  test('purgeMode Directly does not wait', () => {
    const fleet = fleetOf('ab', { ...halves, failover: { cluster: { purgeMode: 'Directly' } } });
    fleet.drain('a');
    expect(fleet.decide().shares).toEqual({ b: 10 });
  });

  test('a duplicate leaves once the others are healthy, and the last one stays', () => {
    const fleet = new Fleet({ a: {}, b: { starts: false } }, { placement: {}, replicas: 2 }).run();
    fleet.drain('a');
    expect(fleet.run().shares).toEqual({ a: 2, b: 2 });
    fleet.members.b.starts = true;
    expect(fleet.run().shares).toEqual({ b: 2 });
    fleet.drain('b');
    expect(fleet.run().reasons).toEqual({ a: 'Tainted', b: 'NoMemberFits' });
  });

  test.each([
    [{ key: 'gpu', value: 'yes' }, 'Tolerated'],
    [{ operator: 'Exists' }, 'Tolerated'],
    [{ key: 'gpu', operator: 'Exists', tolerationSeconds: 60 }, 'ToleratedForNow'],
    [{ key: 'gpu', operator: 'Exists', tolerationSeconds: 10 }, 'Tainted'],
    [{ key: 'gpu', value: 'no' }, 'Tainted'],
    [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }, 'Tainted'],
  ])('with the toleration %o, the member is %s', (toleration, reason) => {
    const placement = { ...divided(), clusterTolerations: [toleration] };
    const fleet = fleetOf('ab', { ...halves, placement });
    fleet.taint('a', 'gpu=yes:NoExecute');
    expect(fleet.run().reasons.a).toBe(reason);
  });
});

test('a binding from an old backup drops no healthy replica', () => {
  const fleet = fleetOf('ab', halves);
  const backup = fleet.schedule;
  fleet.drain('a');
  fleet.run().taint('a');
  fleet.schedule = backup;
  fleet.run(30, () => expect(fleet.healthy).toBeGreaterThanOrEqual(10));
  expect(fleet.shares).toEqual({ a: 5, b: 5 });
});

test('claims in a member that is down stay there, even if the binding is lost', () => {
  const fleet = kill(fleetOf('ab', { ...halves, pinned: 'HasClaims' }), 'a').run(90);
  fleet.schedule = undefined;
  expect(fleet.run(900).shares).toEqual({ a: 5, b: 5 });
  expect(fleet.decision.fault.reason).toBe('HasClaims');
});

test.each([divided(), dynamic, aggregated])(
  'what has claims is scaled up from nothing where it was, under %j',
  (placement) => {
    const fleet = withRoom({ b: 5 }, { placement, replicas: 1, pinned: 'HasClaims' });
    fleet.join('a');
    scale(fleet.run(), 0).run();
    expect(scale(fleet, 1).run().shares).toEqual({ b: 1 });
  },
);

test.each([divided(), dynamic, aggregated])(
  'what has claims in a drained member grows in the next group, under %j',
  (division) => {
    const placement = { ...division, ...groups(['a'], ['b']) };
    const fleet = fleetOf('ab', { placement, replicas: 2, pinned: 'HasClaims' });
    fleet.drain('a');
    expect(fleet.run().shares).toEqual({ a: 2 });
    expect(scale(fleet, 7).run().shares).toEqual({ a: 2, b: 5 });
    fleet.taint('a');
    expect(fleet.run(900).shares).toEqual({ a: 2, b: 5 });
  },
);

test('a drain waits for an object unless a workload of its own namespace stays', () => {
  const job = { is: 'kept', hasNeeds: true, namespace: 'batch' };
  const endsWith = (namespace) => hasDrainEnded([job, { is: 'following', namespace }]);
  expect(['batch', undefined, 'shop'].map(endsWith)).toEqual([true, true, false]);
});

describe('what is read from objects', () => {
  const apps = { group: 'apps', kind: 'Deployment' };
  const custom = { group: 'example.com', kind: 'Gadget' };
  const ready = (more?) => ({ conditions: [{ type: 'Ready', status: 'True', ...more }] });

  test.each([
    [apps, { observedGeneration: 2, availableReplicas: 3 }, 3],
    [apps, { observedGeneration: 2, availableReplicas: 9 }, 4],
    [apps, { observedGeneration: 1, availableReplicas: 4 }, 0],
    [apps, { observedGeneration: 2, readyReplicas: 4 }, 0],
    [custom, undefined, 0],
    [custom, { readyReplicas: 2 }, 2],
    [custom, { ...ready(), replicas: 2 }, 2],
    [custom, ready(), 0],
    [custom, ready({ observedGeneration: 1 }), 0],
    [custom, ready({ observedGeneration: 2 }), 4],
  ])('a %o with the status %j has %i healthy replicas', (kind, status, healthy) => {
    const type = { apiVersion: `${kind.group}/v1`, kind: kind.kind };
    const copy = { ...type, metadata: { generation: 2 }, spec: { replicas: 4 }, status };
    const rules = { kind, replicasPath: '/spec/replicas', now: new Date() };
    expect(healthOf(copy, rules).healthy).toBe(healthy);
  });

  test.each([
    [
      { template: { spec: { volumes: [{ persistentVolumeClaim: { claimName: 'a' } }] } } },
      'HasClaims',
    ],
    [{ volumeClaimTemplates: [{}] }, 'HasClaims'],
    [{ volumeClaimTemplates: [] }, undefined],
    [
      { template: { spec: { volumes: [{ ephemeral: { volumeClaimTemplate: { spec: {} } } }] } } },
      undefined,
    ],
  ])('the spec %j gives %s', (spec, pinned) => {
    expect(workloadOf(apps, { metadata: {}, spec }, '/spec/replicas', []).pinned).toBe(pinned);
  });

  test.each([
    [{ instances: 3, storage: { size: '1Gi' } }, 'HasClaims'],
    [{ persistence: { storageClassName: 'fast' } }, 'HasClaims'],
    [{ volume: { size: '5Gi' } }, 'HasClaims'],
    [{ nodes: [{ storage: { type: 'persistent-claim' } }] }, 'HasClaims'],
    [{ storage: { type: 'ephemeral' } }, undefined],
    [{ storage: { emptyDir: {} }, persistence: { enabled: false } }, undefined],
    [{ selector: { matchLabels: { storage: 'ssd' } } }, undefined],
  ])('the spec %j of a custom kind gives %s', (spec, pinned) => {
    const workload = workloadOf(custom, { metadata: {}, spec }, undefined, []);
    expect(workload).toMatchObject({ pinned, runsPods: pinned !== undefined });
  });

  test("a Pod's request counts sidecars, the largest init container and limits", () => {
    const cpu = (amount, more?) => ({ resources: { requests: { cpu: amount } }, ...more });
    const request = requestOf({
      initContainers: [cpu('500m', { restartPolicy: 'Always' }), cpu('2')],
      containers: [cpu('1'), { resources: { limits: { memory: '1Ki' } } }],
    });
    expect(request).toEqual({ cpu: 2.5, memory: 1024, pods: 1 });
  });

  test('reserved replicas count once, until a reading begins after their Pods exist', () => {
    const reservations = new Reservations();
    const request = { cpu: 0.1, pods: 1 };
    const fitting = () => countFitting(reservations.subtractFrom({ cpu: 1, pods: 99 }), request);
    reservations.add('web', request, 0, 3, 1000);
    reservations.add('web', request, 0, 3, 1001);
    reservations.settle('web', 3000);
    reservations.forgetUpTo(2000, 4000);
    expect(fitting()).toBe(7);
    reservations.forgetUpTo(5000, 6000);
    expect(fitting()).toBe(10);
  });
});
