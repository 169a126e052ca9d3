import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { rendezvous } from '../../src/runtime/coordination/rendezvous.js';
import * as plan from '../../src/runtime/coordination/shard-plan.js';

describe('rendezvous hashing', () => {
  const keys = Array.from({ length: 6000 }, (_, i) => `shop/order-${i}`);

  test('spreads similar keys evenly', () => {
    const members = ['web-0', 'web-1', 'web-2', 'web-3', 'web-4'];
    const owners = keys.map(rendezvous(members));
    for (const member of members) {
      expect(Math.abs(owners.filter((owner) => owner === member).length - 1200)).toBeLessThan(120);
    }
  });

  test('a new member takes units, and nothing else moves', () => {
    const names = fc.uniqueArray(fc.string(), { minLength: 2, maxLength: 8 });
    fc.assert(
      fc.property(names, fc.string(), ([added, ...rest], unit) => {
        const after = rendezvous([...rest.toReversed(), added!])(unit);
        expect([added, rendezvous(rest)(unit)]).toContain(after);
      }),
    );
  });

  test('scores as earlier releases did, since a rolling update mixes them', () => {
    expect(
      keys
        .slice(0, 24)
        .map(rendezvous(['a', 'b', 'c']))
        .join(''),
    ).toMatchInlineSnapshot(`"bbbccabacacbcbacabbcaccc"`);
  });
});

const units = Array.from({ length: 16 }, (_, i) => `unit-${i}`);
const leaseDuration = 15;
const renewDeadline = 10;

type Stored = plan.Peer & { name: string; version: string; duration: number };

/** Replicas around a store, with every request split into sending, landing and answering. */
class World {
  now = 0;
  version = 0;
  readonly store = new Map<string, Stored>();
  /** Writes whose senders gave up on them. They may still land. */
  readonly strays: (() => void)[] = [];
  readonly replicas: Replica[];
  readonly rules: typeof plan;

  constructor(identities: string[], rules = plan) {
    this.rules = rules;
    this.replicas = identities.map((identity) => new Replica(this, identity));
  }

  overlaps() {
    return units.filter((unit) => this.replicas.filter((r) => r.running.has(unit)).length > 1);
  }

  tick(time: number) {
    this.now += time;
    for (const replica of this.replicas) if (this.now >= replica.deadline) replica.fence();
  }
}

class Replica {
  readonly world: World;
  readonly identity: string;
  readonly running = new Set<string>();
  name: string;
  observations: plan.LeaseObservations = new Map();
  state: plan.ShardState;
  deadline = Infinity;
  unsent?: () => void;
  steps = this.rounds();

  constructor(world: World, identity: string) {
    this.world = world;
    this.identity = identity;
    this.name = `lease-${world.version++}`;
    this.state = plan.joining(identity);
  }

  *rounds(): Generator<void> {
    for (const { world } = this; ;) {
      const startedAt = world.now;
      yield;
      const own = world.store.get(this.name);
      const peers = [...world.store.values()].filter((lease) => lease !== own);
      yield;
      const list = { startedAt, endedAt: world.now };
      const { observations, live, expired } = world.rules.classifyLeases(
        this.observations,
        peers,
        list,
      );
      this.observations = observations;
      this.state = world.rules.listed(this.state, live);
      for (const lease of expired) {
        world.strays.push(
          () => world.store.get(lease.name) === lease && world.store.delete(lease.name),
        );
      }
      const free = units.filter((unit) => !this.state.assignment?.held.includes(unit));
      const owns = plan.ownership(this.state);
      if (this.deadline < Infinity) free.filter(owns).forEach((unit) => this.running.add(unit));

      const {
        name,
        identity,
        state: { view },
      } = this;
      const runs = [...this.running].map((unit) => ({ unit, key: unit }));
      const held = world.rules.heldKeys(this.state, runs);
      const sentAt = world.now;
      const write = () =>
        world.store.get(name) === own &&
        world.store.set(name, {
          name,
          identity,
          view,
          held,
          duration: leaseDuration,
          version: `${world.version++}`,
        });
      this.unsent = write;
      yield;
      this.unsent = undefined;
      const stored = write();
      yield;
      if (!stored || world.now >= sentAt + renewDeadline) continue;
      this.deadline = sentAt + renewDeadline;
      this.state = plan.published(this.state, view);
    }
  }

  step() {
    this.steps.next();
  }

  round() {
    for (let i = 0; i < 4; i++) this.step();
  }

  drain() {
    const owns = plan.ownership(this.state);
    for (const unit of this.running) if (!owns(unit)) this.running.delete(unit);
    if (this.state.phase === 'draining') this.state = plan.drained(this.state);
  }

  /** The wait for the runs is over, and they go on. */
  hang() {
    if (this.state.phase === 'draining') this.state = plan.drained(this.state);
  }

  timeOut() {
    if (this.unsent) this.world.strays.push(this.unsent);
    this.unsent = undefined;
    this.steps = this.rounds();
  }

  fence() {
    this.timeOut();
    this.running.clear();
    this.deadline = Infinity;
    this.state = plan.joining(this.identity);
  }

  crash() {
    this.fence();
    this.name = `lease-${this.world.version++}`;
    this.observations = new Map();
  }

  leave() {
    this.world.store.delete(this.name);
    this.crash();
  }
}

const weights = {
  step: 30,
  round: 30,
  drain: 12,
  hang: 8,
  tick: 8,
  stray: 4,
  timeOut: 3,
  crash: 1,
  leave: 1,
};
const history = fc.record({
  identities: fc.constantFrom(['a', 'b'], ['a', 'b', 'c'], ['a', 'b', 'c', 'd'], ['a', 'b', 'b']),
  moves: fc.array(
    fc.tuple(
      fc.oneof(
        ...Object.entries(weights).map(([move, weight]) => ({
          weight,
          arbitrary: fc.constant(move),
        })),
      ),
      fc.nat(11),
    ),
    { maxLength: 300, size: 'max' },
  ),
});

/** Plays the moves, and stops at the first overlap. */
function play({ identities, moves }, rules = plan) {
  const world = new World(identities, rules);
  for (const [move, n] of moves) {
    if (move === 'tick') world.tick(n % 6);
    else if (move === 'stray') world.strays.splice(n % (world.strays.length || 1), 1)[0]?.();
    else world.replicas[n % identities.length]![move]();
    if (world.overlaps().length > 0) break;
  }
  return world;
}

describe('the sharding protocol', () => {
  test('never runs a unit twice, whatever is delayed, lost or killed, and then covers all', () => {
    fc.assert(
      fc.property(history, (story) => {
        const world = play(story);
        expect(world.overlaps()).toEqual([]);
        if (new Set(story.identities).size < story.identities.length) return;
        for (let i = 0; i < 14; i++) {
          world.tick(2);
          for (const replica of world.replicas) {
            replica.round();
            replica.drain();
          }
          world.strays.splice(0).forEach((land) => land());
          expect(world.overlaps()).toEqual([]);
        }
        const ownerOf = (unit) => world.replicas.find((r) => r.running.has(unit))?.identity;
        expect(units.map(ownerOf)).toEqual(units.map(rendezvous(story.identities)));
        expect(world.store.size).toBe(story.identities.length);
      }),
      { numRuns: 300 },
    );
  });

  const broken: Record<string, Partial<typeof plan>> = {
    "ignores its peers' claims": {
      listed: (state, peers) =>
        plan.listed(
          state,
          peers.map((peer) => ({ ...peer, view: [] })),
        ),
    },
    'does not publish the keys that it still runs': { heldKeys: () => [] },
    'ignores the keys that its peers still run': {
      listed: (state, peers) =>
        plan.listed(
          state,
          peers.map((peer) => ({ ...peer, held: [] })),
        ),
    },
    'takes before it has published': {
      listed(state, peers) {
        const next = plan.listed(state, peers);
        return plan.listed(plan.published(next, next.view), peers);
      },
    },
    'gives its peers up early': {
      classifyLeases: (before, leases, list) =>
        plan.classifyLeases(before, leases, { ...list, startedAt: list.startedAt + 10 }),
    },
  };
  test.each(Object.keys(broken))('the model finds an overlap if a replica %s', (fault) => {
    const rules = { ...plan, ...broken[fault] };
    const safe = fc.property(history, (story) => play(story, rules).overlaps().length === 0);
    expect(fc.check(safe, { numRuns: 3000, endOnFailure: true }).counterexample).not.toBeNull();
  });
});
