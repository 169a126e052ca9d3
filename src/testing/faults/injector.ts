import { AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { ClusterNames } from './cluster-names.js';
import type { Fault, FaultOptions, Faults, WatchPattern } from './faults.js';
import {
  isWrite,
  matcherOf,
  readVerbs,
  type OperatorRequest,
  type RequestMatch,
} from './requests.js';
import type { TappedWatch } from './watch.js';

export type RequestEffect =
  | { readonly type: 'fail'; readonly code: number }
  | { readonly type: 'delay'; readonly ms: number }
  | { readonly type: 'loseReply' | 'crash' };

type Effect =
  | RequestEffect
  /** A stall is a lag of `Infinity`. */
  | { readonly type: 'lag'; readonly ms: number }
  | { readonly type: 'disconnect'; readonly cluster: string };

interface Rule {
  readonly effect: Effect;
  readonly times: number;
  readonly life: AbortScope;
  matches(request: OperatorRequest): boolean;
  hits: number;
}

export interface InjectedFault {
  readonly effect: RequestEffect;
  /** Aborts when the fault is removed. */
  readonly removed?: AbortSignal;
}

/** The faults in force for one operator, across its restarts. */
export class Injector implements Faults {
  readonly watches = new Set<TappedWatch>();
  /** How many requests have met a fault that will not last. After one, a retry may succeed. */
  transientFaultCount = 0;
  /**
   * Chooses a fault for a request that no rule matches. It must stop giving faults at some point,
   * or the operator never settles.
   */
  generateFault: ((request: OperatorRequest) => RequestEffect | undefined) | undefined;
  readonly clusters: ClusterNames;
  readonly #rules = new Set<Rule>();

  constructor(members?: readonly string[]) {
    this.clusters = new ClusterNames(members);
  }

  fail(match: RequestMatch, options: FaultOptions & { code?: number } = {}): Fault {
    const { code = 500 } = options;
    if (!(code >= 400 && code < 600))
      throw new KubeloopError(`a fault's code must be from 400 to 599, not ${code}`);
    return this.#add({ type: 'fail', code }, this.#matcherOf(match), options);
  }

  conflict(match: RequestMatch, options?: FaultOptions): Fault {
    return this.#add({ type: 'fail', code: 409 }, this.#writesAmong(match), options);
  }

  delay(match: RequestMatch, ms: number, options?: FaultOptions): Fault {
    return this.#add({ type: 'delay', ms: checkedDelay(ms) }, this.#matcherOf(match), options);
  }

  loseReply(match: RequestMatch, options?: FaultOptions): Fault {
    return this.#add({ type: 'loseReply' }, this.#writesAmong(match), options);
  }

  crashAfter(match: RequestMatch, options?: FaultOptions): Fault {
    return this.#add({ type: 'crash' }, this.#writesAmong(match), options);
  }

  disconnect(cluster: string): Fault {
    if (typeof cluster !== 'string')
      throw new KubeloopError("disconnect takes a member's name, or '' for the hub");
    this.clusters.named(cluster);
    this.#endWatches('drop', (request) => request.cluster === cluster);
    return this.#add({ type: 'disconnect', cluster }, () => false, { times: Infinity });
  }

  stallWatches(match: WatchPattern = {}): Fault {
    return this.lagWatches(match, Infinity);
  }

  lagWatches(match: WatchPattern, ms: number): Fault {
    return this.#add({ type: 'lag', ms: checkedDelay(ms) }, this.#matcherOf(match), {
      times: Infinity,
    });
  }

  dropWatches(match: WatchPattern = {}): number {
    return this.#endWatches('drop', this.#matcherOf(match));
  }

  expireWatches(match: WatchPattern = {}): number {
    return this.#endWatches('expire', this.#matcherOf(match));
  }

  clear(): void {
    this.generateFault = undefined;
    for (const rule of this.#rules) this.#remove(rule);
  }

  /** The fault to inject into a request, if any. This counts as one of its `times`. */
  takeFault(request: OperatorRequest): InjectedFault | undefined {
    for (const rule of this.#rules) {
      const { effect, times, life } = rule;
      if (effect.type === 'lag' || rule.hits >= times || !rule.matches(request)) continue;
      rule.hits++;
      if (times < Infinity) this.transientFaultCount++;
      return { effect: effect as RequestEffect, removed: life.signal };
    }
    const effect = this.generateFault?.(request);
    if (effect) this.transientFaultCount++;
    return effect && { effect };
  }

  /** Whether a request to the cluster finds it unreachable. */
  refuses(cluster: string): boolean {
    const rule = [...this.#rules].find(
      ({ effect }) => effect.type === 'disconnect' && effect.cluster === cluster,
    );
    if (rule) rule.hits++;
    return rule !== undefined;
  }

  /** How late a watch's events are: `Infinity` if it is stalled. */
  lagOf(watch: OperatorRequest): number {
    return Math.max(0, ...this.#lagsOf(watch).map(({ ms }) => ms));
  }

  countEvent(watch: OperatorRequest): void {
    for (const { rule } of this.#lagsOf(watch)) rule.hits++;
  }

  #lagsOf(watch: OperatorRequest): { rule: Rule; ms: number }[] {
    return [...this.#rules].flatMap((rule) =>
      rule.effect.type === 'lag' && rule.matches(watch) ? { rule, ms: rule.effect.ms } : [],
    );
  }

  #matcherOf(match: RequestMatch): Rule['matches'] {
    const matches = matcherOf(match);
    if (typeof match !== 'function') this.clusters.named(match.cluster);
    return matches;
  }

  #writesAmong(match: RequestMatch): Rule['matches'] {
    const matches = this.#matcherOf(match);
    const verb = typeof match === 'function' ? undefined : match.verb;
    if (verb === 'read' || readVerbs.some((it) => it === verb))
      throw new KubeloopError(`this fault meets only writes, so the verb cannot be "${verb}"`);
    return (request) => isWrite(request) && matches(request);
  }

  #add(effect: Effect, matches: Rule['matches'], { times = 1 }: FaultOptions = {}): Fault {
    if (!(times >= 1)) throw new KubeloopError(`a fault's times must be 1 or more, not ${times}`);
    const rule = { effect, matches, times, hits: 0, life: new AbortScope() };
    this.#rules.add(rule);
    return {
      get hits() {
        return rule.hits;
      },
      remove: () => this.#remove(rule),
    };
  }

  #remove(rule: Rule): void {
    this.#rules.delete(rule);
    rule.life.abort();
    for (const watch of this.watches) watch.reconsider();
  }

  #endWatches(how: 'drop' | 'expire', matches: Rule['matches']): number {
    const chosen = [...this.watches].filter(({ request }) => matches(request));
    for (const watch of chosen) watch.end(how);
    return chosen.length;
  }
}

function checkedDelay(ms: number): number {
  if (ms >= 0) return ms;
  throw new KubeloopError(`a fault's delay must be a number of milliseconds, not ${ms}`);
}
