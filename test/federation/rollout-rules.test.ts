import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { evidenceOf, statusAgeOf } from '../../src/operators/federation/rules/evidence.js';
import { placementFaultOf } from '../../src/operators/federation/rules/placement.js';
import {
  atRevision,
  contentOfRevision,
  historyLimit,
  revisionIdOf,
} from '../../src/operators/federation/rules/revisions.js';
import { advance } from '../../src/operators/federation/rules/rollout.js';
import { stagesOf } from '../../src/operators/federation/rules/stages.js';

const names = ['a', 'b', 'c', 'd', 'e'];
const member = fc.constantFrom(...names);
const contentOf = (image: number) => ({ template: { image } });

const fleets = fc.record({
  /** Stage 2 is the rest. */
  stageOf: fc.tuple(...names.map(() => fc.nat(2))),
  rules: fc.array(
    fc.record({
      byName: fc.boolean(),
      hasTypo: fc.nat(9).map((it) => it === 5),
      soak: fc.constantFrom(0, 0, 60),
      approval: fc.constantFrom(false, false, true),
      onFailure: fc.constantFrom('halt', 'rollback'),
    }),
    { minLength: 2, maxLength: 2 },
  ),
  /** Like a ConfigMap, a copy shows its health as soon as it is written. */
  isInstant: fc.boolean(),
  /** For each image, the members in which it fails. */
  failsIn: fc.array(fc.oneof(fc.constant([]), fc.subarray(names)), {
    minLength: 14,
    maxLength: 14,
  }),
});

const steps = fc.array(
  fc.oneof(
    { weight: 2, arbitrary: fc.record({ release: fc.nat(13) }) },
    {
      weight: 6,
      arbitrary: fc.record({ settle: fc.oneof(fc.constant(names), fc.subarray(names)) }),
    },
    { weight: 2, arbitrary: fc.record({ wait: fc.constantFrom(20, 60) }) },
    { weight: 2, arbitrary: fc.record({ approve: fc.nat(1) }) },
    {
      weight: 3,
      arbitrary: fc.record({
        name: member,
        state: fc.constantFrom('up', 'up', 'down', 'evicted', 'idle', 'refusing'),
      }),
    },
    { weight: 1, arbitrary: fc.record({ drift: member }) },
    { weight: 1, arbitrary: fc.record({ forget: fc.constantFrom('run', 'run', 'history') }) },
  ),
  { maxLength: 60, size: 'max' },
);

/** A fleet that knows, apart from the rollout's own records, what each image has earned. */
class Fleet {
  history = [];
  image = 0;
  now = 0;
  approvals: string[] = [];
  states = new Map(names.map((name) => [name, 'up']));
  copies = new Map<string, { image: number; isSettled: boolean }>();
  /** By `image stage`. */
  healthySince = new Map<string, number>();
  passed = new Set<string>();
  promotions = 0;
  readonly config;
  readonly stages;

  constructor(config) {
    this.config = config;
    const rules = this.config.rules.map(({ byName, hasTypo, soak, ...rest }, stage) => ({
      ...rest,
      name: `s${stage}`,
      soak: `${soak}s`,
      ...(byName
        ? { clusters: [...this.membersOf(stage), ...(hasTypo ? ['typo'] : [])] }
        : { clusterSelector: `stage=${stage}` }),
    }));
    const annotations = { 'kubeloop.dev/rollout-stages': JSON.stringify(rules) };
    const members = names.map((name) => ({ name, labels: { stage: String(this.stageOf(name)) } }));
    this.stages = stagesOf({ annotations }, members);
  }

  stageOf = (name) => this.config.stageOf[names.indexOf(name)];
  membersOf = (stage) => names.filter((name) => this.stageOf(name) === stage);
  approvalFor = (stage) => `${revisionIdOf(contentOf(this.image))}/s${stage}`;

  evidenceIn(name) {
    const { image, isSettled } = this.copies.get(name)!;
    if (this.states.get(name) === 'idle') return 'idle';
    if (!isSettled) return 'pending';
    return this.config.failsIn[image]?.includes(name) ? 'failed' : 'healthy';
  }

  notePasses() {
    for (const [stage, { soak, approval, hasTypo, byName }] of this.config.rules.entries()) {
      const key = `${this.image} ${stage}`;
      const members = this.membersOf(stage);
      const isHealthy = members.every(
        (name) =>
          ['up', 'refusing'].includes(this.states.get(name)!) &&
          this.copies.get(name)?.image === this.image &&
          this.evidenceIn(name) === 'healthy',
      );
      if (!isHealthy || members.length === 0 || (hasTypo && byName)) {
        this.healthySince.delete(key);
        continue;
      }
      if (!this.healthySince.has(key)) this.healthySince.set(key, this.now);
      const isApproved = !approval || this.approvals.includes(this.approvalFor(stage));
      if (isApproved && this.now - this.healthySince.get(key)! >= soak * 1000) this.passed.add(key);
    }
  }

  async run() {
    const stages = this.stages.map((stage) => ({
      ...stage,
      members: stage.members.map(({ name }) => ({
        name,
        isPlaced: !['evicted', 'returning'].includes(this.states.get(name)!),
        isLost: this.states.get(name) === 'evicted',
        mayHoldCopy: this.copies.has(name),
        hasReceived: false,
      })),
    }));
    const { history, approvals, now } = this;
    const result = await advance(
      { stages, history, approvals, now, content: contentOf(this.image) },
      async ({ name }, { revision }) => this.sync(name, revision?.content.template.image),
    );
    this.notePasses();
    this.history = result.history;
    expect(this.history.length).toBeLessThanOrEqual(historyLimit + names.length + 1);
  }

  sync(name, image) {
    const state = this.states.get(name);
    if (state === 'down') return { evidence: { is: 'unreachable', message: '' } };
    if (image === undefined || this.copies.get(name)?.image !== image) {
      if (image === undefined || state === 'refusing')
        return { evidence: { is: 'pending', message: '' } };
      // A repair that is healthy at once is no break in a soak, so the copy is put back first.
      this.copies.set(name, { image, isSettled: this.config.isInstant });
      this.notePasses();
      for (let stage = 0; stage < this.stageOf(name); stage++)
        expect([...this.passed], `image ${image} went to ${name}`).toContain(`${image} ${stage}`);
      if (this.stageOf(name) > 0) this.promotions++;
    }
    return { version: 'v', evidence: { is: this.evidenceIn(name), message: '' } };
  }

  async take(step) {
    if ('release' in step) this.image = step.release;
    for (const name of step.settle ?? []) {
      if (this.copies.has(name)) this.copies.get(name)!.isSettled = true;
    }
    if (step.wait) this.now += step.wait * 1000;
    if ('approve' in step) this.approvals.push(this.approvalFor(step.approve));
    // A member that comes back is ready before a scheduler has placed it again.
    if (step.state === 'up' && this.states.get(step.name) === 'evicted') {
      await this.run();
      this.states.set(step.name, 'returning');
      await this.run();
    }
    if (step.state) this.states.set(step.name, step.state);
    if (step.drift) this.copies.delete(step.drift);
    if (step.forget === 'history') this.history = [];
    const before = this.history;
    await this.run();
    // A crash after the members were written, and before the history was.
    if (step.forget === 'run') this.history = before;
  }
}

test('no revision reaches a member before it has passed the earlier stages, and a good one reaches all', async () => {
  let promotions = 0;
  let completed = 0;
  await fc.assert(
    fc.asyncProperty(fleets, steps, async (config, taken) => {
      const fleet = new Fleet(config);
      for (const step of taken) await fleet.take(step);
      promotions += fleet.promotions;

      const hasMistake = config.rules.some(
        (rule, stage) => (rule.hasTypo && rule.byName) || fleet.membersOf(stage).length === 0,
      );
      if (hasMistake) return;
      for (const name of names) await fleet.take({ name, state: 'up' });
      await fleet.take({ release: 99 });
      for (const approve of [0, 1, 1]) {
        await fleet.take({ settle: names, approve });
        await fleet.take({ wait: 60 });
      }
      expect(names.map((name) => fleet.copies.get(name)?.image)).toEqual(names.map(() => 99));
      expect(fleet.history.at(-1).good).toBe(true);
      completed++;
    }),
    { numRuns: 200 },
  );
  // The sequences are worth little unless many of them get past a stage.
  expect(promotions).toBeGreaterThan(60);
  expect(completed).toBeGreaterThan(45);
});

describe('sequences that are rarely drawn', () => {
  const plain = { byName: false, hasTypo: false, soak: 0, approval: false, onFailure: 'halt' };
  async function after(rules, ...taken) {
    const fleet = new Fleet({ stageOf: [0, 0, 1, 2, 2], rules, failsIn: [[], ['a']] });
    const settle = { settle: names };
    for (const step of [settle, settle, settle, { wait: 60 }, settle, { release: 1 }, ...taken])
      await fleet.take(step);
    return names.map((name) => fleet.copies.get(name)?.image);
  }

  test('one of two canaries is lost before it has failed, and comes back', async () => {
    const lost = [{ name: 'a', state: 'evicted' }, { settle: ['b'] }, { name: 'a', state: 'up' }];
    expect(await after([plain, plain], ...lost)).toEqual([1, 1, 0, 0, 0]);
  });

  test("a stage's time on the earlier revision is no soak", async () => {
    const rules = [0, 1].map(() => ({ ...plain, soak: 60 }));
    const fleet = new Fleet({ stageOf: [0, 0, 1, 2, 2], rules, failsIn: [], isInstant: true });
    const wait = { wait: 60 };
    for (const step of [wait, wait, wait, { release: 1 }, wait]) await fleet.take(step);
    expect(names.map((name) => fleet.copies.get(name)?.image)).toEqual([1, 1, 1, 0, 0]);
  });
});

describe('revisions', () => {
  const object = (image, replicas, east, eu) => ({
    metadata: {
      annotations: {
        'kubeloop.dev/overrides': JSON.stringify([
          {
            clusterSelector: 'region=eu',
            clusterOverrides: [
              { op: '', path: '/spec/zone', value: image },
              { op: '', path: '/spec/replicas', value: eu },
            ],
          },
        ]),
      },
    },
    spec: {
      template: { spec: { image, replicas } },
      overrides: east && [
        { clusterName: 'east', clusterOverrides: [{ path: '/spec/replicas', value: east }] },
      ],
    },
  });
  const idOf = (it) => revisionIdOf(contentOfRevision(it));

  test('scaling in any place makes no new one', () => {
    expect(idOf(object('a', 1, undefined, 1))).toBe(idOf(object('a', 2, 3, 4)));
    expect(idOf(object('a', 1, 1, 1))).not.toBe(idOf(object('b', 1, 1, 1)));
  });

  test('an earlier one is built at the present scale', () => {
    const [old, present] = [object('a', 1, 1, 1), object('b', 2, 3, 4)];
    const mixed = atRevision(present, contentOfRevision(old));
    expect(idOf(mixed)).toBe(idOf(old));
    expect(mixed.spec).toEqual(object('a', 2, 3, 4).spec);
    const selected = JSON.parse(mixed.metadata.annotations['kubeloop.dev/overrides']);
    expect(selected.flatMap((it) => it.clusterOverrides.map(({ value }) => value))).toEqual([
      'a',
      4,
    ]);
  });
});

test.each([
  ['Deployment', { spec: { replicas: 0 } }, 'idle'],
  ['Deployment', { spec: { replicas: 1 } }, 'healthy'],
  ['StatefulSet', { spec: { replicas: 3 }, status: { readyReplicas: 3 } }, 'idle'],
  ['StatefulSet', { status: { updatedReplicas: 1 } }, 'healthy'],
  ['DaemonSet', { status: { desiredNumberScheduled: 0 } }, 'idle'],
  ['DaemonSet', { status: { updatedNumberScheduled: 2 } }, 'healthy'],
])('a Current %s with %o is %s', (kind, fields, is) => {
  const copy = { apiVersion: 'apps/v1', kind, ...fields };
  expect(evidenceOf(copy, { status: 'Current', message: '' }).is).toBe(is);
});

test("a ReplicaSet's Pods run the template that it was made with", () => {
  let holder;
  const seen = [
    [1, 'a'],
    [2, 'a'],
    [3, 'b'],
    [4, 'b'],
    [5, 'a'],
    [6, 'c'],
    [1, 'c'],
  ].map(([generation, template]) => {
    const copy = {
      apiVersion: 'apps/v1',
      kind: 'ReplicaSet',
      metadata: { generation },
      spec: { replicas: 1, template },
      status: { observedGeneration: generation },
    };
    holder = { version: 'v', ...statusAgeOf(copy, holder) };
    return evidenceOf(copy, { status: 'Current', message: '', decidedBy: 'kstatus' }, holder).is;
  });
  expect(seen).toEqual(['healthy', 'healthy', 'idle', 'idle', 'healthy', 'idle', 'healthy']);
});

test.each([
  [undefined, {}, 'NoClustersSelected'],
  [{ clusters: [] }, {}, undefined],
  [{ clusterSelector: {} }, { clusters: [] }, 'NoClustersSelected'],
  [{ clusters: [{ name: 'a' }, { name: 'typo' }] }, { clusterSelector: {} }, 'ClusterNotFound'],
  [{ clusterSelector: { matchLabels: { x: 'y' } } }, { clusterSelector: {} }, 'NoClustersSelected'],
  [{ clusters: [{ name: 'a' }] }, { clusters: [{ name: 'b' }] }, 'NoClustersSelected'],
])('the placement %j within %j has the fault %s', (placement, limit, reason) => {
  const members = names.map((name) => ({ name, labels: {} }));
  const fault = placementFaultOf({ spec: { placement } }, { spec: { placement: limit } }, members);
  expect(fault?.reason).toBe(reason);
});
