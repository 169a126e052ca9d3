// A pulled member is ready while its agent's heartbeat changes. Only the hub's clock counts, and only
// the time in which the hub could have heard it.

import { randomUUID } from 'node:crypto';
import { defineState, type BaseContext } from '../../../index.js';
import type { KubeFedCluster } from '../api/core.js';
import { agentName, MemberAgent } from '../api/work.js';
import { isReady } from '../rules/cluster.js';
import type { HealthSettings } from '../rules/config.js';
import type { Probe } from '../rules/health.js';
import { workNamespaceOf } from '../rules/work.js';
import { rejoinHint } from './agent-settings.js';

/** An agent probes a hub that was away at most 10 s apart. */
const reconnectMs = 15_000;
const beatsPerPeriod = 3;
const joinPollMs = 250;

interface Listening {
  heartbeat?: string;
  /** When the hub last looked. Absent after a start or a failed read. */
  lookedAt?: number;
  /** From when on silence means that the member is offline. */
  deadline: number;
}

const listening = defineState('object', (): Listening => ({ deadline: 0 }));

export function heartbeatIntervalOf(period: number): number {
  return Math.ceil(period / beatsPerPeriod);
}

export function agentKeyOf({ metadata: { namespace, name } }: KubeFedCluster) {
  return { namespace: workNamespaceOf(namespace, name), name: agentName };
}

/** In `gone`: whether the KubeFedCluster was that of a pulled member. */
export function wasListenedTo(ctx: BaseContext): boolean {
  return ctx.state(listening).heartbeat !== undefined;
}

/** A hub that refuses the operator's write refuses heartbeats too, so the silence up to now does not count. */
export function forgetSilence(ctx: BaseContext): void {
  ctx.state(listening).lookedAt = undefined;
}

/** The probe of a pulled member, or `undefined` while its silence is too short to tell. */
export async function listenToAgent(
  cluster: KubeFedCluster,
  { period, failureThreshold }: HealthSettings,
  ctx: BaseContext,
): Promise<Probe | undefined> {
  const state = ctx.state(listening);
  const { lookedAt, heartbeat: last } = state;
  state.lookedAt = undefined;
  const key = agentKeyOf(cluster);
  // A cache that is behind would look like silence.
  const agent = await ctx.live.get(MemberAgent, key);
  const now = ctx.now().getTime();
  const wasDeaf = lookedAt === undefined || now < lookedAt || now - lookedAt > 2 * period;
  const heartbeatMilliseconds = heartbeatIntervalOf(period);
  // Any change of the spec makes the agent beat at once.
  const probe = wasDeaf && !isReady(cluster) ? randomUUID() : undefined;
  if (agent && (probe || agent.spec.heartbeatMilliseconds !== heartbeatMilliseconds))
    await ctx.live.patch(MemberAgent, key, { spec: { heartbeatMilliseconds, probe } });

  const patience = period * failureThreshold;
  const { heartbeat = '', kubernetesVersion } = agent?.status ?? {};
  Object.assign(state, { lookedAt: now, heartbeat });
  const hasBeaten = last !== undefined && heartbeat !== '' && heartbeat !== last;
  if (wasDeaf) state.deadline = now + Math.max(patience, reconnectMs);
  // The beat came at some time since the last look.
  else if (hasBeaten) state.deadline = now + patience - period / 2;
  if (hasBeaten) return { result: 'ready', version: kubernetesVersion?.slice(0, 64) };
  if (isReady(cluster) && now < state.deadline) {
    ctx.requeueAfter(state.deadline - now);
    return undefined;
  }
  // A member that has just joined is looked at more often, until its agent's first beat is overdue.
  if (now < state.deadline) ctx.requeueAfter(joinPollMs);
  if (now < state.deadline && cluster.status?.conditions?.length) return undefined;
  if (!agent) {
    const cause = `MemberAgent ${key.namespace}/${key.name} does not exist; ${rejoinHint(cluster.metadata.name)}`;
    return { result: 'offline', cause };
  }
  const cause = heartbeat
    ? "its agent has stopped reporting; see that agent's log"
    : 'its agent has not reported yet; start kubeloop run agent in that cluster';
  return { result: 'offline', cause };
}
