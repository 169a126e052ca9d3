// What scheduling knows of the members, whatever the object.

import { ApiError, defineState, type BaseContext } from '../../../index.js';
import { probeAgent } from '../pull/questions.js';
import { isReady } from '../rules/cluster.js';
import type { HealthSettings } from '../rules/config.js';
import { isPulled } from '../rules/work.js';
import type { MemberFacts, MemberHealth } from '../schedule/facts.js';
import { parseTaint, splitTaints, taintsAnnotation } from '../schedule/taints.js';
import type { RegisteredMember } from '../sync/host-state.js';
import { wakeAt } from './schedule-request.js';

/** Times in objects are whole seconds. */
const secondMs = 1000;
const agentStartMs = 5000;

interface Observed {
  startedAt?: number;
  /** By member, when each of its present taints was first seen. */
  readonly taints: Map<string, Map<string, number>>;
  readonly answers: Map<string, { readonly askedAt: number; readonly answer: Promise<boolean> }>;
}

const observed = defineState('operator', (): Observed => ({
  taints: new Map(),
  answers: new Map(),
}));

/** When this process first scheduled. */
export function startOf(ctx: BaseContext): number {
  return (ctx.state(observed).startedAt ??= ctx.now().getTime());
}

/** Whether it will soon be known better than now whether a member can be used. */
export function isConnecting(
  { state, cluster }: RegisteredMember,
  { period, timeout }: HealthSettings,
  ctx: BaseContext,
): boolean {
  // The runtime enables a member a moment after its KubeFedCluster turns ready.
  if (isReady(cluster)) return state === 'connecting' || state === 'disabled';
  // One that has just joined, or was last probed before a restart, is waited for until a probe is overdue.
  const now = ctx.now().getTime();
  const probedAt = Date.parse(cluster.status?.conditions?.[0]?.lastProbeTime ?? '');
  const slack = timeout + secondMs;
  const joinedAt = Date.parse(cluster.metadata.creationTimestamp);
  const isProbed = now - probedAt < period + slack;
  // The first probe of a pulled member may come before its agent's first report.
  const overdueAt = isProbed
    ? joinedAt + (isPulled(cluster) ? agentStartMs : 0)
    : Math.max(joinedAt, startOf(ctx)) + slack;
  if (now >= overdueAt) return false;
  // A probe that finds it still unready wakes nothing.
  wakeAt(Math.min(overdueAt, now + secondMs), ctx);
  return true;
}

export function healthOfMember({ name, labels, state, cluster }: RegisteredMember): MemberHealth {
  const joinedAt = Date.parse(cluster.metadata.creationTimestamp);
  const ready = isReady(cluster);
  return {
    name,
    labels,
    isReady: ready,
    since: Date.parse(cluster.status?.conditions?.[0]?.lastTransitionTime ?? '') || joinedAt,
    joinedAt,
    isSilent: ready && (state === 'unreachable' || state === 'forbidden'),
  };
}

/** A taint has no time of its own, so a restart gives its `tolerationSeconds` anew. */
export function taintsOfMember(
  { name, cluster }: RegisteredMember,
  ctx: BaseContext,
): MemberFacts['taints'] {
  const all = ctx.state(observed).taints;
  const texts = splitTaints(cluster.metadata.annotations?.[taintsAnnotation]);
  if (texts.length === 0) {
    all.delete(name);
    return [];
  }
  const seen = new Map(texts.map((it) => [it, all.get(name)?.get(it) ?? ctx.now().getTime()]));
  all.set(name, seen);
  return [...seen].map(([text, since]) => ({ ...parseTaint(text), since }));
}

/**
 * Whether a member answers now. Its KubeFedCluster may call it ready for some time after the hub has
 * lost its network, and a failover must not rest on that.
 */
export function answers(
  { name, cluster }: RegisteredMember,
  { period, timeout }: HealthSettings,
  ctx: BaseContext,
): Promise<boolean> {
  const all = ctx.state(observed).answers;
  const now = ctx.now().getTime();
  const last = all.get(name);
  if (last && now - last.askedAt < Math.min(period, timeout)) return last.answer;
  const ask = async (): Promise<unknown> =>
    ctx.cluster(name).live.request('/healthz', { signal: AbortSignal.timeout(timeout) });
  const answer = isPulled(cluster)
    ? probeAgent(ctx.live, cluster, timeout).catch(() => false)
    : ask().then(
        () => true,
        (error: unknown) => error instanceof ApiError && error.code < 500,
      );
  all.set(name, { askedAt: now, answer });
  return answer;
}
