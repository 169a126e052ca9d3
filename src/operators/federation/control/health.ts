import { Secret } from '../../../api/core/v1.js';
import {
  createClient,
  defineController,
  type BaseContext,
  type Connection,
  type Controller,
} from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isReady, MalformedError } from '../rules/cluster.js';
import { messageOf } from '../rules/errors.js';
import { judge, type Probe } from '../rules/health.js';
import type { Installation } from './installation.js';
import { readConnection } from './members.js';
import { reportMember, timed } from './metrics.js';

const warnings = { malformed: 'MalformedClusterConfig', offline: 'RetrievingClusterHealthFailed' };

/** Probes each KubeFedCluster, and writes its status. */
export function healthController(installation: Installation): Controller {
  // Only in memory: a count in the status would be pruned by KubeFed's CRD.
  const contrary = new Map<string, number>();
  return defineController({
    name: 'kubefedcluster',
    for: { ...installation.own(KubeFedCluster), wakeOn: 'generation' },
    uses: [installation.configUse, { ...installation.own(Secret), readOnly: true }],
    // Members that hang each hold a worker until the probe times out.
    concurrency: 256,
    backoff: { first: 500, max: 10_000 },
    triggers: [() => contrary.clear()],
    async reconcile(cluster, ctx) {
      const { name } = cluster.metadata;
      const { health } = (await installation.settings(ctx)) ?? {};
      if (!health) return;
      ctx.requeueAfter(health.period);
      const probe = await examine(cluster, health.timeout, ctx);
      ctx.signal.throwIfAborted();
      const verdict = judge(cluster, probe, contrary.get(name), health, new Date());
      const { conditions } = verdict;
      const kubernetesVersion = probe.result === 'ready' ? probe.version : undefined;
      const stored = await ctx.status({ conditions, kubernetesVersion }, { conditions: 'replace' });
      contrary.set(name, verdict.contrary);

      const isNews = verdict.contrary === 1 || stateOf(stored) !== stateOf(cluster);
      if ('cause' in probe && isNews) ctx.event('Warning', warnings[probe.result], probe.cause);
      const unready = conditions[0]?.type === 'Offline' ? 'offline' : 'notready';
      reportMember(ctx.metrics, name, isReady(stored) ? 'ready' : unready, contrary.size);
    },
    gone({ name }, ctx) {
      contrary.delete(name);
      reportMember(ctx.metrics, name, undefined, contrary.size);
    },
  });
}

function stateOf({ status }: KubeFedCluster): string | undefined {
  return status?.conditions?.[0]?.reason;
}

async function examine(cluster: KubeFedCluster, timeout: number, ctx: BaseContext): Promise<Probe> {
  let connection: Connection;
  try {
    connection = await timed(ctx.metrics, 'cluster_client_connection', () =>
      readConnection(cluster, ctx),
    );
  } catch (error) {
    // A Secret that the host failed to give says nothing about the member.
    if (!(error instanceof MalformedError)) throw error;
    return { result: 'malformed', cause: error.message };
  }
  // A connection of its own, since an unready member has none.
  const client = createClient({ connection, log: ctx.log });
  const ask = async <T>(path: string): Promise<T> => {
    const late = new AbortController();
    const abort = (): void => late.abort(new Error(`no answer to ${path} within ${timeout}ms`));
    const timer = setTimeout(abort, Math.min(timeout, 2 ** 31 - 1));
    ctx.signal.addEventListener('abort', abort);
    try {
      return await client.request<T>(path, { signal: late.signal });
    } finally {
      clearTimeout(timer);
      ctx.signal.removeEventListener('abort', abort);
    }
  };
  try {
    const body = await timed(ctx.metrics, 'cluster_health_status', () => ask('/healthz'));
    if (typeof body !== 'string' || body.toLowerCase() !== 'ok') return { result: 'unhealthy' };
    const version = await ask<{ gitVersion?: unknown } | undefined>('/version').catch(() => {});
    const { gitVersion } = version ?? {};
    return { result: 'ready', version: typeof gitVersion === 'string' ? gitVersion : undefined };
  } catch (error) {
    return { result: 'offline', cause: messageOf(error) };
  } finally {
    client.close();
  }
}
