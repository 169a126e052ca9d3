// The kubelet's work for a Pod that no program stands in for: it reports a status, and answers calls.
import { Node, type Pod } from '../../api/core/v1.js';
import { defineState } from '../../definition/state.js';
import type { BaseContext, Context, Trigger } from '../../definition/types.js';
import type { ObjectKey } from '../../objects/types.js';
import type { KubeletServer } from './api/server.js';
import { checkInputs, MissingInputError } from './pod-inputs.js';
import { hasEnded, hasStarted, statusFor } from './pod-status.js';
import type { PodAnswers, PodOutcome } from './types.js';
import { writeStatus } from './write-status.js';

export interface Simulation {
  readonly node: string;
  readonly answers: PodAnswers;
  outcomeOf(this: void, pod: Pod, cluster: string): PodOutcome;
  /** Wakes the Pods when an outcome may have changed. */
  readonly trigger: Trigger;
}

/** By cluster, since a call does not say which API server it came from. */
const servers = defineState(
  'controller',
  () => new Map<string, Promise<KubeletServer>>(),
  (all) => Promise.allSettled([...all.values()].map(async (it) => (await it).close())),
);

export async function simulate(pod: Pod, ctx: Context<Pod>, simulation: Simulation): Promise<void> {
  if (pod.spec?.nodeName !== simulation.node) return;
  const server = await serverOf(ctx, simulation);
  if (hasEnded(pod)) return server.setPod(pod.metadata, pod);
  const lacking = hasStarted(pod) ? undefined : await missingInputOf(pod, ctx);
  const status = statusFor(pod, simulation.outcomeOf(pod, ctx.clusterName), lacking);
  // First, so that whoever sees the status can call the Pod.
  server.setPod(pod.metadata, { ...pod, status });
  await writeStatus(ctx, status as never);
}

export async function forget(key: ObjectKey, ctx: BaseContext): Promise<void> {
  (await ctx.state(servers).get(ctx.clusterName))?.setPod(key, undefined);
}

async function missingInputOf(pod: Pod, ctx: BaseContext): Promise<string | undefined> {
  try {
    await checkInputs(pod, ctx);
    return undefined;
  } catch (error) {
    if (error instanceof MissingInputError) return error.message;
    throw error;
  }
}

function serverOf(ctx: BaseContext, simulation: Simulation): Promise<KubeletServer> {
  const all = ctx.state(servers);
  if (!all.has(ctx.clusterName)) {
    const starting = startNode(ctx, simulation);
    starting.catch(() => all.delete(ctx.clusterName));
    all.set(ctx.clusterName, starting);
  }
  return all.get(ctx.clusterName)!;
}

async function startNode(ctx: BaseContext, { node, answers }: Simulation): Promise<KubeletServer> {
  const { startKubeletServer } = await import('./api/server.js');
  const server = await startKubeletServer(ctx.clusterName, answers);
  const metadata = { name: node };
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.port } },
    conditions: [{ type: 'Ready', status: 'True' }],
  } as const;
  try {
    await ctx.live.apply(Node, { metadata });
    await ctx.live.patch(Node, node, { status }, { subresource: 'status' });
    return server;
  } catch (error) {
    await server.close();
    throw error;
  }
}
