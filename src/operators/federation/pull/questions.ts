// What the hub would ask a pushed member at once, it asks a pulled one's agent through the MemberAgent.

import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { KubeloopError, type Client } from '../../../index.js';
import type { KubeFedCluster } from '../api/core.js';
import { MemberAgent } from '../api/work.js';
import { agentKeyOf } from './heartbeat.js';

const pollMs = 100;
const roomTimeoutMs = 10_000;

/** The status once it answers the question, or `undefined` if it does not in time. */
async function ask(
  hub: Client,
  cluster: KubeFedCluster,
  question: 'probe' | 'roomRequest',
  timeoutMs: number,
) {
  const key = agentKeyOf(cluster);
  const id = randomUUID();
  await hub.patch(MemberAgent, key, { spec: { [question]: id } });
  for (const end = performance.now() + timeoutMs; performance.now() < end;) {
    await setTimeout(pollMs);
    const status = (await hub.get(MemberAgent, key))?.status;
    if (status?.[question] === id) return status;
  }
  return undefined;
}

/** Whether the agent, and its member's API server, answer now. */
export async function probeAgent(
  hub: Client,
  cluster: KubeFedCluster,
  timeoutMs: number,
): Promise<boolean> {
  return (await ask(hub, cluster, 'probe', timeoutMs)) !== undefined;
}

/** The member's room, from a reading that began after this call did. */
export async function askForRoom(
  hub: Client,
  cluster: KubeFedCluster,
): Promise<Readonly<Record<string, number>>> {
  const status = await ask(hub, cluster, 'roomRequest', roomTimeoutMs);
  if (status) return status.room ?? {};
  throw new KubeloopError(
    `the agent of cluster "${cluster.metadata.name}" has not reported its room within 10s; see that agent's log`,
  );
}
