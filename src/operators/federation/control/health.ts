import { Namespace, Secret } from '../../../api/core/v1.js';
import {
  ApiError,
  createClient,
  defineController,
  defineState,
  type BaseContext,
  type Connection,
  type Controller,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import { FederatedTypeConfig, KubeFedCluster } from '../api/core.js';
import { reportMember, timed } from '../metrics.js';
import { forgetSilence, listenToAgent, wasListenedTo } from '../pull/heartbeat.js';
import { suspendWorks } from '../pull/works.js';
import { clustersUse, readConnection } from '../reads.js';
import { isReady, MalformedError } from '../rules/cluster.js';
import type { HealthSettings } from '../rules/config.js';
import { nextConditions, type Probe } from '../rules/health.js';
import { identityNamespace } from '../rules/identity.js';
import { isPulled, workNamespaceOf } from '../rules/work.js';
import { checkIdentity, identityIndex } from './identity.js';
import type { Installation } from './installation.js';
import { findRefusal, readPropagatedTypes } from './rights.js';

const warnings = {
  malformed: 'MalformedClusterConfig',
  refused: 'ClusterRefused',
  offline: 'RetrievingClusterHealthFailed',
  forbidden: 'ClusterForbidden',
};

/**
 * For each member that has been probed, how many probes in a row have disagreed with its conditions.
 * It is kept in memory, because KubeFed's CRD would prune a count from the status.
 */
const contraryProbes = defineState('controller', () => new Map<string, number>());

/** Probes each KubeFedCluster, and writes its status. */
export function healthController(installation: Installation): Controller {
  return defineController({
    name: 'kubefedcluster',
    for: { ...installation.own(KubeFedCluster), wakeOn: 'generation' },
    uses: [
      installation.configUse,
      { ...installation.own(Secret), readOnly: true },
      { ...clustersUse(installation), readOnly: false, indexes: identityIndex },
      { ...installation.own(FederatedTypeConfig), readOnly: true, wakeOn: () => false },
    ],
    // Members that hang each hold a worker until the probe times out.
    concurrency: 256,
    backoff: { first: 500, max: 10_000 },
    async reconcile(cluster, ctx) {
      const { name } = cluster.metadata;
      const { health, isLimited = false } = (await installation.settings(ctx)) ?? {};
      if (!health) return;
      ctx.requeueAfter(health.period);
      const found = isPulled(cluster)
        ? await probePulled(cluster, health, isLimited, ctx)
        : await probeCluster(cluster, isLimited, health.timeout, ctx);
      if (!found) return;
      ctx.signal.throwIfAborted();
      const probe = await checkIdentity(cluster, found, ctx);
      const contrary = ctx.state(contraryProbes);
      // A heartbeat's silence has been waited out already.
      const thresholds = isPulled(cluster) ? { ...health, failureThreshold: 1 } : health;
      const update = nextConditions(cluster, probe, contrary.get(name), thresholds, ctx.now());
      const { conditions } = update;
      const kubernetesVersion = probe.result === 'ready' ? probe.version : undefined;
      const writing = ctx.status({ conditions, kubernetesVersion }, { conditions: 'replace' });
      const stored = await writing.catch((error: unknown) => {
        if (isPulled(cluster)) forgetSilence(ctx);
        throw error;
      });
      contrary.set(name, update.contrary);

      const isNew = update.contrary === 1 || stateOf(stored) !== stateOf(cluster);
      if ('cause' in probe && isNew) ctx.event('Warning', warnings[probe.result], probe.cause);
      const unready = conditions[0]?.type === 'Offline' ? 'offline' : 'notready';
      reportMember(ctx.metrics, name, isReady(stored) ? 'ready' : unready, contrary.size);
    },
    async gone({ name }, ctx) {
      const contrary = ctx.state(contraryProbes);
      contrary.delete(name);
      reportMember(ctx.metrics, name, undefined, contrary.size);
      const namespace = workNamespaceOf(installation.namespace, name);
      if (wasListenedTo(ctx) && (await suspendWorks(ctx.live, { namespace })))
        ctx.requeueAfter(1000);
    },
  });
}

function stateOf({ status }: KubeFedCluster): string | undefined {
  return status?.conditions?.[0]?.reason;
}

async function probePulled(
  cluster: KubeFedCluster,
  health: HealthSettings,
  isLimited: boolean,
  ctx: BaseContext,
): Promise<Probe | undefined> {
  if (!isLimited) return listenToAgent(cluster, health, ctx);
  return { result: 'malformed', cause: 'a member can be pulled only in the scope Cluster' };
}

async function probeCluster(
  cluster: KubeFedCluster,
  isLimited: boolean,
  timeout: number,
  ctx: BaseContext,
): Promise<Probe> {
  const { namespace } = cluster.metadata;
  const markName = identityNamespace(namespace, isLimited);
  const types = await readPropagatedTypes(ctx, namespace, { isLimited });
  let connection: Connection;
  try {
    connection = await timed(ctx.metrics, 'cluster_client_connection', () =>
      readConnection(cluster, ctx),
    );
  } catch (error) {
    // A failure to read the Secret from the host says nothing about the member's health.
    if (!(error instanceof MalformedError)) throw error;
    return { result: 'malformed', cause: error.message };
  }
  // The probe needs its own client, since the runtime has no connection to a member that is not ready.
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
    const refusal = await findRefusal(types, namespace, ask);
    if (refusal) return { result: 'forbidden', cause: refusal };
    const version = await ask<{ gitVersion?: unknown } | undefined>('/version').catch(() => {});
    const { gitVersion } = version ?? {};
    const mark = await ask<Partial<Namespace> | undefined>(`/api/v1/namespaces/${markName}`).catch(
      (error: unknown) => {
        // A member that does not show this Namespace is used without an identity.
        if (!(error instanceof ApiError && [403, 404].includes(error.code))) throw error;
      },
    );
    return {
      result: 'ready',
      version: typeof gitVersion === 'string' ? gitVersion : undefined,
      identity: mark?.metadata?.uid,
    };
  } catch (error) {
    return { result: 'offline', cause: messageOf(error) };
  } finally {
    client.close();
  }
}
