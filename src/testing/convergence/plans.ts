import { shortHash } from '../../objects/names.js';
import { formatGroupKind } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';
import type { RequestEffect } from '../faults/injector.js';
import { isWrite, type OperatorRequest } from '../faults/requests.js';

export type Mishap = RequestEffect | { readonly type: 'dropWatches' | 'expireWatches' };

/** How one run differs from the clean one. */
export interface Plan {
  readonly id: string;
  readonly description: string;
  /** Called with each request in turn. */
  mishap?(request: OperatorRequest): Mishap | undefined;
  /** Watch events are kept back until all else is done, and then come one by one or as a new list. */
  readonly stall?: { readonly kind?: GroupKind; readonly release: 'oneByOne' | 'relist' };
  /** The step, counted from 1, whose end the operator never sees. */
  readonly unseenStep?: number;
}

/** What the clean run did. */
export interface Course {
  readonly writes: number;
  readonly steps: number;
  readonly watched: readonly GroupKind[];
}

export interface Budget {
  readonly seed: number;
  readonly faultRuns: number;
  readonly maxCrashes: number;
}

export const cleanPlan: Plan = { id: 'clean', description: 'no faults' };

export function plansFor(course: Course, budget: Budget): Plan[] {
  const { seed, faultRuns, maxCrashes } = budget;
  const crashes = upTo(course.writes)
    .map((write) => ({ write, rank: chance(seed, 'crash', write) }))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, maxCrashes)
    .sort((a, b) => a.write - b.write);
  return [
    ...crashes.map(({ write }) => crashPlan(write)),
    lagPlan(),
    ...(course.watched.length > 1 ? course.watched.map(lagPlan) : []),
    relistPlan,
    ...upTo(course.steps - 1).map(unseenPlan),
    ...upTo(faultRuns).map((run) => faultPlan(seed, run, course)),
  ];
}

/** Also finds the plans that the budget left out. */
export function findPlan(id: string, course: Course, { seed }: Budget): Plan | undefined {
  const [, sort, number] = /^(crash|faults)-([1-9]\d*)$/.exec(id) ?? [];
  if (sort === 'faults') return faultPlan(seed, Number(number), course);
  if (sort === 'crash' && Number(number) <= course.writes) return crashPlan(Number(number));
  return plansFor(course, { seed, faultRuns: 0, maxCrashes: 0 }).find((plan) => plan.id === id);
}

function crashPlan(write: number): Plan {
  let writes = 0;
  return {
    id: `crash-${write}`,
    description: `a crash after write ${write}`,
    mishap: (request) => (isWrite(request) && ++writes === write ? { type: 'crash' } : undefined),
  };
}

function lagPlan(kind?: GroupKind): Plan {
  return {
    id: kind ? `lag-${formatGroupKind(kind)}` : 'lag',
    description: kind ? `the cache of ${kind.kind} lags` : 'every cache lags',
    stall: { kind, release: 'oneByOne' },
  };
}

const relistPlan: Plan = {
  id: 'unseen',
  description: 'the states within each step are never seen',
  stall: { release: 'relist' },
};

function unseenPlan(step: number): Plan {
  const description = `the state after step ${step} is never seen`;
  return { ...relistPlan, id: `unseen-${step}`, description, unseenStep: step };
}

const readMishaps: readonly Mishap[] = [
  { type: 'fail', code: 500 },
  { type: 'delay', ms: 10 },
];
const writeMishaps: readonly Mishap[] = [
  ...readMishaps,
  { type: 'fail', code: 409 },
  { type: 'loseReply' },
  { type: 'loseReply' },
  { type: 'crash' },
  { type: 'dropWatches' },
  { type: 'expireWatches' },
];

/** A request's fate depends on its number among its like, so that other keys' runs seldom change it. */
function faultPlan(seed: number, run: number, { writes }: Course): Plan {
  const counts = new Map<string, number>();
  // Frequent enough to pile up in a short scenario, and spread over the whole of a long one.
  const rate = Math.min(0.4, Math.max(0.1, 8 / writes));
  let left = 3 + Math.ceil(2 * rate * writes);
  return {
    id: `faults-${run}`,
    description: 'seeded faults',
    mishap(request) {
      const sort = [request.verb, request.kind, request.subresource].join();
      counts.set(sort, (counts.get(sort) ?? 0) + 1);
      const [mishaps, odds] = isWrite(request) ? [writeMishaps, rate] : [readMishaps, rate / 4];
      const roll = chance(seed, run, sort, counts.get(sort)) / odds;
      return roll < 1 && left-- > 0 ? mishaps[Math.floor(roll * mishaps.length)] : undefined;
    },
  };
}

/** From 0 to below 1, and the same for the same parts. */
function chance(...parts: readonly unknown[]): number {
  return parseInt(shortHash(JSON.stringify(parts), 8), 16) / 2 ** 32;
}

function upTo(last: number): number[] {
  return Array.from({ length: last }, (_, index) => index + 1);
}
