import { formatTime } from '../../../status.js';
import type { ClusterCondition, KubeFedCluster } from '../api/core.js';
import { isReady } from './cluster.js';
import type { HealthSettings } from './config.js';
import type { Refusal } from './identity.js';

export type Probe =
  | { readonly result: 'ready'; readonly version: string | undefined; readonly identity?: string }
  | ({ readonly result: 'refused' } & Refusal)
  | { readonly result: 'unhealthy' }
  | { readonly result: 'offline' | 'malformed' | 'forbidden'; readonly cause: string };

interface HealthUpdate {
  readonly conditions: ClusterCondition[];
  /** Probes in a row that have disagreed with the conditions. */
  readonly contrary: number;
}

/**
 * The conditions after a probe. Readiness changes only when enough probes in a row disagree with it.
 * `contrary` is that count so far. It is absent for the first probe, whose result applies at once.
 */
export function nextConditions(
  cluster: KubeFedCluster,
  probe: Probe,
  contrary: number | undefined,
  thresholds: HealthSettings,
  now: Date,
): HealthUpdate {
  const before = cluster.status?.conditions ?? [];
  const lastProbeTime = formatTime(now);
  const wasReady = isReady(cluster);
  const flips = wasReady !== (probe.result === 'ready');
  const usual = wasReady ? thresholds.failureThreshold : thresholds.successThreshold;
  const threshold = probe.result === 'refused' ? 1 : usual;
  if (flips && before.length > 0 && contrary !== undefined && contrary + 1 < threshold) {
    return { conditions: before.map((it) => ({ ...it, lastProbeTime })), contrary: contrary + 1 };
  }
  const lastTransitionTime = (!flips && before[0]?.lastTransitionTime) || lastProbeTime;
  const conditions = conditionsFor(probe).map(([type, status, reason, message]) => ({
    type,
    status,
    reason,
    message,
    lastProbeTime,
    lastTransitionTime,
  }));
  return { conditions, contrary: 0 };
}

type ConditionFields = [type: string, status: 'True' | 'False', reason: string, message: string];

function conditionsFor(probe: Probe): ConditionFields[] {
  switch (probe.result) {
    case 'ready':
      return [['Ready', 'True', 'ClusterReady', '/healthz responded with ok']];
    case 'unhealthy':
      return [
        ['Ready', 'False', 'ClusterNotReady', '/healthz responded without ok'],
        ['Offline', 'False', 'ClusterReachable', 'cluster is reachable'],
      ];
    case 'forbidden':
      return [
        ['Ready', 'False', 'ClusterForbidden', `cluster refuses the host's rights: ${probe.cause}`],
        ['Offline', 'False', 'ClusterReachable', 'cluster is reachable'],
      ];
    case 'offline':
      return [
        ['Offline', 'True', 'ClusterNotReachable', `cluster is not reachable: ${probe.cause}`],
      ];
    case 'refused':
      return [['ConfigMalformed', 'True', probe.reason, probe.cause]];
    case 'malformed': {
      const message = "cluster's configuration may be malformed";
      return [['ConfigMalformed', 'True', 'ClusterConfigMalformed', message]];
    }
  }
}
