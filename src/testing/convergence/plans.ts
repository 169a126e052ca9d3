import { shortHash } from '../../objects/names.js';
import { formatGroupKind } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';
import type { RequestEffect } from '../faults/injector.js';
import { isWrite, type OperatorRequest } from '../faults/requests.js';

export type PlannedFault = RequestEffect | { readonly type: 'dropWatches' | 'expireWatches' };

/** How one run differs from the clean one. */
export interface Plan {
  readonly id: string;
  readonly description: string;
  /** Called with each request in turn. */
  fault?(request: OperatorRequest): PlannedFault | undefined;
  /** Watch events are kept back until all else is done, and then come one by one or as a new list. */
  readonly stall?: { readonly kind?: GroupKind; readonly release: 'oneByOne' | 'relist' };
  /** The step, counted from 1, whose end the operator never sees. */
  readonly unseenStep?: number;
  readonly restore?: RestorePlan;
  /** Each step fires only the timers that are due within this many milliseconds. Default: all. */
  readonly timerHorizon?: number;
  /** The step after which the reconciled objects are replaced. */
  readonly replaceAfter?: number;
}

export interface RestorePlan {
  /** The step after which it happens. */
  readonly after: number;
  /** Whether the statuses that the operator wrote are restored too. */
  readonly keepsStatus: boolean;
  /** Objects are restored in the order of this number. */
  rank(name: string): number;
}

/** What the clean run did. */
export interface RunSummary {
  readonly writes: number;
  readonly steps: number;
  readonly watched: readonly GroupKind[];
  readonly writesStatus: boolean;
  /** Whether it wrote to a reconciled object, apart from its status. */
  readonly writesParents: boolean;
}

export interface Budget {
  readonly seed: number;
  readonly faultRuns: number;
  readonly maxCrashes: number;
}

export const cleanPlan: Plan = { id: 'clean', description: 'no faults' };

export function plansFor(summary: RunSummary, budget: Budget): Plan[] {
  const { seed, faultRuns, maxCrashes } = budget;
  const crashes = upTo(summary.writes)
    .map((write) => ({ write, rank: chance(seed, 'crash', write) }))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, maxCrashes)
    .sort((a, b) => a.write - b.write);
  return [
    ...crashes.map(({ write }) => crashPlan(write)),
    lagPlan(),
    ...(summary.watched.length > 1 ? summary.watched.map(lagPlan) : []),
    relistPlan,
    ...upTo(summary.steps - 1).map(unseenPlan),
    ...upTo(faultRuns).map((run) => faultPlan(seed, run, summary)),
    ...upTo(summary.steps).map((step) => restorePlan(seed, step, true)),
    ...upTo(summary.writesStatus ? summary.steps : 0).map((step) => restorePlan(seed, step, false)),
    ...upTo(summary.writesParents ? summary.steps : 0).map(replacePlan),
  ];
}

/** What the ids of the runs start with. */
export const planFamilies = ['crash', 'lag', 'unseen', 'faults', 'restore', 'replace'];

/** Whether a name in `skip` is the run's id, or its first words. */
export function isSkipped({ id }: Plan, skip: readonly string[]): boolean {
  return skip.some((name) => `${id}-`.startsWith(`${name}-`));
}

/** Also finds the plans that the budget left out. */
export function findPlan(id: string, summary: RunSummary, { seed }: Budget): Plan | undefined {
  const [, sort, number] = /^(crash|faults)-([1-9]\d*)$/.exec(id) ?? [];
  if (sort === 'faults') return faultPlan(seed, Number(number), summary);
  if (sort === 'crash' && Number(number) <= summary.writes) return crashPlan(Number(number));
  return plansFor(summary, { seed, faultRuns: 0, maxCrashes: 0 }).find((plan) => plan.id === id);
}

function crashPlan(write: number): Plan {
  let writes = 0;
  return {
    id: `crash-${write}`,
    description: `a crash after write ${write}`,
    fault: (request) => (isWrite(request) && ++writes === write ? { type: 'crash' } : undefined),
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

function restorePlan(seed: number, step: number, keepsStatus: boolean): Plan {
  const id = keepsStatus ? `restore-${step}` : `restore-no-status-${step}`;
  return {
    id,
    description: `a restore from backup after step ${step}${keepsStatus ? '' : ", without the operator's statuses"}`,
    restore: { after: step, keepsStatus, rank: (name) => chance(seed, id, name) },
  };
}

function replacePlan(step: number): Plan {
  const description = `the reconciled objects are replaced after step ${step}`;
  return { id: `replace-${step}`, description, replaceAfter: step };
}

const readFaults: readonly PlannedFault[] = [
  { type: 'fail', code: 500 },
  { type: 'delay', ms: 10 },
];
const writeFaults: readonly PlannedFault[] = [
  ...readFaults,
  { type: 'fail', code: 409 },
  { type: 'loseReply' },
  { type: 'loseReply' },
  { type: 'crash' },
  { type: 'dropWatches' },
  { type: 'expireWatches' },
];

/**
 * Seeded random faults. Requests are numbered separately for each verb, kind and subresource, so
 * that the order in which keys run seldom changes which request gets a fault.
 */
function faultPlan(seed: number, run: number, { writes }: RunSummary): Plan {
  const counts = new Map<string, number>();
  // Frequent enough to pile up in a short scenario, and spread over the whole of a long one.
  const rate = Math.min(0.4, Math.max(0.1, 8 / writes));
  let left = 3 + Math.ceil(2 * rate * writes);
  return {
    id: `faults-${run}`,
    description: 'seeded faults',
    fault(request) {
      const sort = [request.verb, request.kind, request.subresource].join();
      counts.set(sort, (counts.get(sort) ?? 0) + 1);
      const [mishaps, odds] = isWrite(request) ? [writeFaults, rate] : [readFaults, rate / 4];
      const roll = chance(seed, run, sort, counts.get(sort)) / odds;
      return roll < 1 && left-- > 0 ? mishaps[Math.floor(roll * mishaps.length)] : undefined;
    },
  };
}

/** A pseudo-random number from 0 to below 1 that depends only on the arguments. */
function chance(...parts: readonly unknown[]): number {
  return parseInt(shortHash(JSON.stringify(parts), 8), 16) / 2 ** 32;
}

function upTo(last: number): number[] {
  return Array.from({ length: last }, (_, index) => index + 1);
}
