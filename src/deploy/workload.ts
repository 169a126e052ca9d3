import type { Manifest } from '../objects/manifests.js';
import { serviceName, webhookNames } from '../webhook/names.js';

export interface Workload {
  readonly name: string;
  readonly namespace: string;
  readonly image: string;
  readonly replicas: number;
  /** What comes before the flags. */
  readonly command: readonly string[];
  readonly args: readonly string[];
  readonly shard: boolean;
  readonly secureMetrics: boolean;
  readonly webhooks: boolean;
  readonly certSecret: string | undefined;
}

const certPath = '/etc/kubeloop/webhook';

export function labelsOf(name: string): Record<string, string> {
  return { 'app.kubernetes.io/name': name };
}

function portsOf({ secureMetrics, webhooks }: Workload): Record<string, number> {
  return { health: 8081, metrics: secureMetrics ? 8443 : 8080, ...(webhooks && { webhook: 9443 }) };
}

/** The Service, the probes and the RBAC would not follow a change of these flags. */
export const fixedFlags: ReadonlySet<string> = new Set([
  'leader-elect',
  'leader-election-namespace',
  'shard',
  'health-probe-bind-address',
  'metrics-bind-address',
  'metrics-secure',
  'webhook-bind-address',
  'webhook-cert-path',
]);

function flagsOf(workload: Workload): string[] {
  const { health, metrics, webhook } = portsOf(workload);
  return [
    workload.shard ? '--shard' : '--leader-elect',
    `--health-probe-bind-address=:${health}`,
    `--metrics-bind-address=:${metrics}`,
    ...(workload.secureMetrics ? ['--metrics-secure'] : []),
    ...(webhook ? [`--webhook-bind-address=:${webhook}`] : []),
    ...(workload.certSecret ? [`--webhook-cert-path=${certPath}`] : []),
  ];
}

/** Its Pods pass the `restricted` Pod Security level. */
export function deploymentOf(workload: Workload): Manifest {
  const { name, namespace, image, replicas, command, args, webhooks, certSecret } = workload;
  const labels = labelsOf(name);
  const container = {
    name: 'operator',
    image,
    args: [...command, ...flagsOf(workload), ...args],
    ports: Object.entries(portsOf(workload)).map(([name, containerPort]) => ({
      name,
      containerPort,
    })),
    // A large first list can hold the event loop for a while.
    livenessProbe: { ...probe('/healthz'), initialDelaySeconds: 15, periodSeconds: 20 },
    readinessProbe: { ...probe('/readyz'), periodSeconds: 5 },
    // A Service goes on sending calls for a moment after a Pod starts to end.
    lifecycle: webhooks ? { preStop: { sleep: { seconds: 5 } } } : undefined,
    // No memory limit: the caches grow with the cluster.
    resources: { requests: { cpu: '50m', memory: '128Mi' } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    volumeMounts: [
      { name: 'tmp', mountPath: '/tmp' },
      ...(certSecret ? [{ name: 'certificate', mountPath: certPath, readOnly: true }] : []),
    ],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          serviceAccountName: name,
          // The pause above, and a graceful stop of 30 seconds.
          terminationGracePeriodSeconds: 45,
          securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
          containers: [container],
          topologySpreadConstraints: replicas > 1 ? spreadingOf(labels) : undefined,
          volumes: [
            { name: 'tmp', emptyDir: {} },
            ...(certSecret ? [{ name: 'certificate', secret: { secretName: certSecret } }] : []),
          ],
        },
      },
    },
  };
}

/** Only a preference, so that a cluster of one node or one zone still runs every replica. */
function spreadingOf(matchLabels: Record<string, string>): object[] {
  return ['kubernetes.io/hostname', 'topology.kubernetes.io/zone'].map((topologyKey) => ({
    topologyKey,
    maxSkew: 1,
    whenUnsatisfiable: 'ScheduleAnyway',
    labelSelector: { matchLabels },
  }));
}

export function disruptionBudgetOf({ name, namespace }: Workload): Manifest {
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name, namespace },
    spec: {
      maxUnavailable: 1,
      selector: { matchLabels: labelsOf(name) },
      // Otherwise replicas that all crash, or never get ready, would block a drain for ever.
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    },
  };
}

export function metricsServiceOf(workload: Workload): Manifest {
  const { name, namespace } = workload;
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: serviceName(name, 'metrics'), namespace },
    spec: {
      selector: labelsOf(name),
      ports: [{ name: 'metrics', port: portsOf(workload).metrics, targetPort: 'metrics' }],
    },
  };
}

function probe(path: string): object {
  return { httpGet: { path, port: 'health' }, timeoutSeconds: 6 };
}

export function webhookServiceOf({ name, namespace }: Workload): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: webhookNames(name).service, namespace },
    spec: {
      selector: labelsOf(name),
      ports: [{ name: 'https', port: 443, targetPort: 'webhook' }],
    },
  };
}
