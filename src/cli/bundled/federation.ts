import { createClient, resolveConnection } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { isNotInstalled } from '../../client/errors.js';
import { isRecord } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import { isDnsLabel, shortHash } from '../../objects/names.js';
import type { PolicyRule } from '../../objects/types.js';
import { KubeFedConfig, type KubeFedConfigSpec } from '../../operators/federation/api/core.js';
import {
  defaultConfig,
  defaultTypeConfigs,
} from '../../operators/federation/api/default-objects.js';
import { configName, defaultNamespace, lockName } from '../../operators/federation/api/names.js';
import type { FederationOptions } from '../../operators/federation/control/installation.js';
import { federationOperator } from '../../operators/federation/operator.js';
import { scopes, settingsOf } from '../../operators/federation/rules/config.js';
import type { Operator } from '../../runtime/operator.js';
import type { RunOptions } from '../../runtime/options.js';
import { serveProbes } from '../../runtime/probes.js';
import { pause } from '../../support/abort.js';
import { backoff } from '../../support/clock.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { createLogger } from '../../support/log.js';
import { UsageError } from '../errors.js';
import type { Flags } from '../go-flags.js';
import { readObjects } from '../read-objects.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';
import { klogFlags } from './klog-flags.js';

const flags = {
  'kubefed-namespace': {
    type: 'string',
    help: `The system namespace. Without it, the Pod's, or ${defaultNamespace}`,
  },
  'kubefed-config': { type: 'string', help: 'A file whose KubeFedConfig replaces the stored one' },
  'default-scope': {
    type: 'string',
    choices: scopes,
    help: 'The scope of a KubeFedConfig that has to be created. Without it, DEFAULT_KUBEFED_SCOPE',
  },
  master: { type: 'string', help: "The host's address, in place of the kubeconfig's" },
  'health-probe-bind-address': {
    ...runFlags['health-probe-bind-address'],
    default: ':8080',
    aliases: ['healthz-addr'],
  },
  'metrics-bind-address': {
    ...runFlags['metrics-bind-address'],
    default: ':9090',
    aliases: ['metrics-addr'],
  },
  'kube-api-qps': { ...runFlags['kube-api-qps'], aliases: ['rest-config-qps'] },
  'kube-api-burst': { ...runFlags['kube-api-burst'], aliases: ['rest-config-burst'] },
  'webhook-cert-path': { ...runFlags['webhook-cert-path'], aliases: ['cert-dir'] },
  'leader-elect': { ...runFlags['leader-elect'], default: true },
  ...klogFlags,
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: ({ namespace }) => federationOperator({ namespace }),
  deployment(values, given) {
    const namespace = given ?? values['kubefed-namespace'] ?? defaultNamespace;
    if ((values['kubefed-namespace'] ?? namespace) !== namespace)
      throw new UsageError('--namespace and --kubefed-namespace differ; give one of them');
    const defaultScope = scopeOf(values['default-scope']) ?? 'Cluster';
    const operator = scoped({ namespace, defaultScope });
    const { rules = [] } = operator;
    const [wide, narrow] = defaultScope === 'Cluster' ? [rules, []] : [[], rules];
    return {
      namespace,
      operator: { ...operator, rules: wide },
      args: [`--kubefed-namespace=${namespace}`],
      objects: [
        ...ownRole(operator.name, namespace, narrow),
        defaultConfig(namespace, defaultScope),
        ...defaultTypeConfigs(namespace),
      ],
    };
  },
  async prepare(values, options) {
    if (options.shard) throw new UsageError('federation elects a leader, and cannot take --shard');
    const defaultScope = scopeOf(values['default-scope'] ?? process.env.DEFAULT_KUBEFED_SCOPE);
    const file = values['kubefed-config'];
    const config = file ? await readConfigFile(file) : undefined;
    const loaded = await resolveConnection(options);
    const connection = { ...loaded, server: values.master || loaded.server };
    const isInPod = process.env.KUBERNETES_SERVICE_HOST && !options.kubeconfig;
    const namespace =
      values['kubefed-namespace'] || (isInPod && loaded.namespace) || defaultNamespace;
    if (!isDnsLabel(namespace))
      throw new UsageError(
        `--kubefed-namespace: ${JSON.stringify(namespace)} is not the name of a namespace`,
      );

    const spec = config ?? (await readStoredConfig(connection, namespace, options));
    const { election, lockKind } = settingsOf(spec ?? { scope: 'Cluster' });
    const given = typeof options.leaderElection === 'object' ? options.leaderElection : {};
    return {
      operator: scoped({ namespace, config, defaultScope }),
      options: {
        ...options,
        connection,
        webhooks: options.webhooks && { ...options.webhooks, namespace },
        leaderElection: options.leaderElection && {
          name: given.name,
          namespace: given.namespace ?? namespace,
          leaseDuration: given.leaseDuration ?? election.leaseDuration,
          renewDeadline: given.renewDeadline ?? election.renewDeadline,
          retryPeriod: given.retryPeriod ?? election.retryPeriod,
          legacyLock: { kind: lockKind, name: lockName },
        },
      },
    };
  },
};

function scopeOf(text: string | undefined): (typeof scopes)[number] | undefined {
  const scope = scopes.find((it) => it === text);
  if (!text || scope) return scope;
  throw new UsageError(`DEFAULT_KUBEFED_SCOPE is "${text}"; it must be Cluster or Namespaced`);
}

async function readConfigFile(file: string): Promise<KubeFedConfigSpec> {
  const [config, second] = (await readObjects(file)).filter((it) => it.kind === KubeFedConfig.kind);
  if (!second && isRecord(config?.spec)) return config.spec as unknown as KubeFedConfigSpec;
  throw new KubeloopError(`${file} must hold one KubeFedConfig, with a spec`);
}

/** The config names the lock that keeps KubeFed out, so nothing starts until the host has answered. */
async function readStoredConfig(
  connection: Connection,
  namespace: string,
  { probes, signal, log = createLogger() }: RunOptions,
): Promise<KubeFedConfigSpec | undefined> {
  let problem = 'the KubeFedConfig has not been read yet';
  const config = (): never => {
    throw new KubeloopError(problem);
  };
  const checks = { liveness: { ping() {} }, readiness: { config } };
  const server = probes && (await serveProbes({ ...checks, address: probes.address, log }));
  const client = createClient({ connection, log });
  try {
    for (let failures = 1; !signal?.aborted; failures++) {
      try {
        return (await client.get(KubeFedConfig, { namespace, name: configName }, { signal }))?.spec;
      } catch (error) {
        if (isNotInstalled(error) || signal?.aborted) break;
        if (problem !== messageOf(error)) log.error((problem = messageOf(error)));
        await pause(backoff(failures, 250, 5000), signal);
      }
    }
    return undefined;
  } finally {
    client.close();
    await server?.close(AbortSignal.timeout(500));
  }
}

/**
 * A host may have a federation in each of several namespaces. What they have outside them, the
 * webhook configurations and the right to keep those, is named after the operator.
 */
function scoped(options: FederationOptions & { namespace: string }): Operator {
  const operator = federationOperator(options);
  if (options.defaultScope !== 'Namespaced') return operator;
  const name = `${operator.name}-${options.namespace}`;
  return {
    ...operator,
    name: name.length > 63 ? `${name.slice(0, 55)}${shortHash(name, 8)}` : name,
  };
}

/** The right to hold KubeFed's lock, and any others that end at the system namespace. */
function ownRole(account: string, namespace: string, more: readonly PolicyRule[]): Manifest[] {
  const apiGroup = 'rbac.authorization.k8s.io';
  const name = `${account}-kubefed`;
  const labels = { 'app.kubernetes.io/name': account };
  const common = { apiVersion: `${apiGroup}/v1`, metadata: { namespace, name, labels } };
  const locks = { apiGroups: [''], resources: ['configmaps', 'endpoints'] };
  const rules = [
    { ...locks, verbs: ['create'] },
    { ...locks, resourceNames: [lockName], verbs: ['get', 'update'] },
    ...more,
  ];
  const subjects = [{ kind: 'ServiceAccount', namespace, name: account }];
  return [
    { ...common, kind: 'Role', rules },
    { ...common, kind: 'RoleBinding', roleRef: { apiGroup, kind: 'Role', name }, subjects },
  ];
}
