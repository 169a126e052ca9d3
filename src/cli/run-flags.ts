import { checkedNamespaces } from '../definition/kind-entry.js';
import { defaultInspectorAddress } from '../diagnostics/inspect/address.js';
import type { RunOptions } from '../runtime/options.js';
import { createLogger, logLevels } from '../support/log.js';
import { UsageError } from './errors.js';
import { readFlag } from './flag-value.js';
import type { Flags, FlagValues } from './go-flags.js';

/** The flags of `kubeloop run`. Where kubebuilder has one, it has the same name. */
export const runFlags = {
  kubeconfig: {
    type: 'string',
    help: "The kubeconfig file. Without it: KUBECONFIG, the Pod's account, ~/.kube/config",
  },
  context: { type: 'string', help: 'The kubeconfig context, in place of the current one' },
  'watch-namespace': {
    type: 'string',
    isList: true,
    help: 'Work only in these namespaces, with commas or repeated. Without it, in all',
  },
  'kube-api-qps': {
    type: 'number',
    help: 'Most requests a second to one cluster. Without it, no limit',
  },
  'kube-api-burst': {
    type: 'number',
    help: 'Most requests in a burst. Without it, twice the rate',
  },
  'health-probe-bind-address': {
    type: 'string',
    default: ':8081',
    help: 'Where to serve /healthz and /readyz; 0 for nowhere',
  },
  'metrics-bind-address': {
    type: 'string',
    default: '0',
    help: 'Where to serve /metrics; 0 for nowhere',
  },
  'metrics-secure': {
    type: 'boolean',
    help: 'Serve metrics over TLS, to tokens that may get /metrics. Without it, on port 8443',
  },
  'metrics-cert-path': { type: 'string', help: 'A folder with tls.crt and tls.key for metrics' },
  'webhook-bind-address': {
    type: 'string',
    default: ':9443',
    help: "Where to serve the operator's webhooks; 0 for nowhere",
  },
  'webhook-cert-path': {
    type: 'string',
    help: 'A folder with tls.crt and tls.key for webhooks. Without it, self-issued',
  },
  inspect: {
    type: 'boolean',
    default: false,
    help: 'Keep a history of runs, for the inspector page and "kubeloop explain"',
  },
  'inspect-address': {
    type: 'string',
    help: `Where to serve the inspector; implies --inspect. Without it, ${defaultInspectorAddress}`,
  },
  'leader-elect': { type: 'boolean', default: false, help: 'Let only one replica work' },
  'leader-election-namespace': {
    type: 'string',
    help: "The namespace of the Leases. Without it, the Pod's or the context's",
  },
  'leader-election-id': {
    type: 'string',
    help: "The name of the Lease. Without it, the operator's",
  },
  'leader-elect-lease-duration': {
    type: 'duration',
    help: 'How long a Lease that is not renewed lasts. Without it, 15s',
  },
  'leader-elect-renew-deadline': {
    type: 'duration',
    help: 'How long a replica that cannot renew goes on. Without it, 10s',
  },
  'leader-elect-retry-period': {
    type: 'duration',
    help: 'The time between renewals. Without it, 2s',
  },
  'warm-standby': {
    type: 'boolean',
    default: true,
    help: 'Keep caches filled while another replica leads',
  },
  shard: {
    type: 'boolean',
    default: false,
    help: 'Share the work among replicas, in place of electing a leader',
  },
  'shard-by': {
    type: 'string',
    default: 'cluster',
    choices: ['cluster', 'key'],
    help: 'What the replicas divide',
  },
  'graceful-shutdown-timeout': {
    type: 'duration',
    default: 30_000,
    help: 'How long runs get to finish at a stop',
  },
  'log-level': {
    type: 'string',
    default: 'info',
    choices: logLevels,
    help: 'The least that is logged',
  },
  'log-format': {
    type: 'string',
    choices: ['json', 'text', 'console'],
    help: 'Without it, text on a terminal and JSON elsewhere',
  },
} as const satisfies Flags;

export type RunValues = FlagValues<typeof runFlags>;

export function runOptionsOf(flags: RunValues): RunOptions {
  if (flags.shard && flags['leader-elect'])
    throw new UsageError('--shard and --leader-elect exclude each other');
  const probes = addressOf(flags['health-probe-bind-address']);
  const metrics = addressOf(flags['metrics-bind-address']);
  const webhooks = addressOf(flags['webhook-bind-address']);
  const qps = flags['kube-api-qps'] ?? 0;
  const format =
    flags['log-format'] === 'console'
      ? 'text'
      : (flags['log-format'] as 'json' | 'text' | undefined);
  const lease = {
    namespace: flags['leader-election-namespace'] || undefined,
    leaseDuration: flags['leader-elect-lease-duration'],
    renewDeadline: flags['leader-elect-renew-deadline'],
    retryPeriod: flags['leader-elect-retry-period'],
  };
  return {
    kubeconfig: flags.kubeconfig || undefined,
    context: flags.context || undefined,
    watchNamespaces: watchNamespacesOf(flags),
    rateLimit: qps > 0 ? { qps, burst: flags['kube-api-burst'] ?? Math.ceil(2 * qps) } : undefined,
    probes,
    metrics: metrics && {
      ...metrics,
      certDir: flags['metrics-cert-path'] || undefined,
      // kubebuilder's Deployment gives only this port, and counts on protection by default.
      authorize: flags['metrics-secure'] ?? metrics.address.endsWith(':8443'),
    },
    webhooks: webhooks && { ...webhooks, certDir: flags['webhook-cert-path'] || undefined },
    inspect: flags['inspect-address'] ? addressOf(flags['inspect-address']) : flags.inspect,
    leaderElection: flags['leader-elect'] && {
      ...lease,
      name: flags['leader-election-id'] || undefined,
    },
    warmStandby: flags['warm-standby'],
    shard: flags.shard && { ...lease, by: flags['shard-by'] as 'cluster' | 'key' },
    gracePeriod: flags['graceful-shutdown-timeout'],
    log: createLogger({ level: flags['log-level'] as (typeof logLevels)[number], format }),
  };
}

export function watchNamespacesOf(flags: Pick<RunValues, 'watch-namespace'>): string[] | undefined {
  // An unset shell variable gives an empty value, which must not widen the operator to every namespace.
  const names = flags['watch-namespace']?.split(',').map((name) => name.trim());
  return readFlag('--watch-namespace', () => checkedNamespaces(names));
}

function addressOf(address: string): { address: string } | undefined {
  return address === '0' || address === '' ? undefined : { address };
}
