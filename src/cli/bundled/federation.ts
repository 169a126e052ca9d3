import { createClient, resolveConnection } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { isRecord } from '../../objects/json.js';
import { isDnsLabel } from '../../objects/names.js';
import {
  FederatedTypeConfig,
  federationOperator,
  KubeFedConfig,
  type KubeFedConfigSpec,
} from '../../operators/federation/index.js';
import {
  defaultMaxRemovals,
  defaultNamespace,
  deploymentOf,
  leaderElectionOf,
  readStoredConfig,
  scopes,
  withScopedName,
} from '../../operators/federation/tools.js';
import type { RunOptions } from '../../runtime/options.js';
import { serveProbes } from '../../runtime/probes.js';
import { KubeloopError } from '../../support/errors.js';
import { createLogger } from '../../support/log.js';
import { UsageError } from '../errors.js';
import type { Flags } from '../go-flags.js';
import { readObjects } from '../read-objects.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';
import { readRules } from '../status/inputs.js';
import { klogFlags } from './klog-flags.js';
import { systemNamespaceOf } from './system-namespace.js';

const flags = {
  'kubefed-namespace': {
    type: 'string',
    deployment: 'derived',
    help: `The system namespace. Without it, the Pod's, or ${defaultNamespace}`,
  },
  'kubefed-config': {
    type: 'string',
    deployment: 'shapes',
    help: 'A file whose KubeFedConfig replaces the stored one',
  },
  'default-scope': {
    type: 'string',
    choices: scopes,
    deployment: 'shapes',
    help: 'The scope of a KubeFedConfig that has to be created. Without it, DEFAULT_KUBEFED_SCOPE',
  },
  'default-types': {
    type: 'boolean',
    deployment: 'shapes',
    help: 'Enable the default types when the KubeFedConfig has to be created',
  },
  'max-removals': {
    type: 'number',
    default: defaultMaxRemovals,
    help: 'The most copies that one change of placement or labels removes without a confirmation',
  },
  policies: {
    type: 'boolean',
    deployment: 'shapes',
    help: "Also propagate the plain objects that Karmada's policies select",
  },
  'aggregate-status': {
    type: 'boolean',
    deployment: 'shapes',
    help: "Sum the members' status onto those objects, in a hub that runs no workload controllers",
  },
  'status-rules': { type: 'string', help: 'A YAML file of rules that judge kinds' },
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
  'watch-namespace': {
    ...runFlags['watch-namespace'],
    refusal: 'to keep federation in its own namespace, pass --default-scope=Namespaced',
  },
  ...klogFlags,
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: ({ namespace }) => federationOperator({ namespace }),
  deployment(values, given) {
    const namespace = systemNamespaceOf(given, values['kubefed-namespace']);
    const defaultScope = scopeOf(values['default-scope']) ?? 'Cluster';
    const options = { namespace, defaultScope, ...policyOptionsOf(values) };
    const args = [`--kubefed-namespace=${namespace}`];
    const kinds = [KubeFedConfig.kind, FederatedTypeConfig.kind];
    const refusal =
      values['kubefed-config'] &&
      'a chart cannot take --kubefed-config, since its operator creates the KubeFedConfig and the default types; edit the stored KubeFedConfig, or use kubeloop manifests';
    const selfCreated = { kinds, args: ['--default-types'], refusal };
    return { namespace, args, selfCreated, ...deploymentOf(federationOperator(options), options) };
  },
  async prepare(values, options) {
    if (options.shard) throw new UsageError('federation elects a leader, and cannot take --shard');
    const defaultScope = scopeOf(values['default-scope'] ?? process.env.DEFAULT_KUBEFED_SCOPE);
    const file = values['kubefed-config'];
    const config = file ? await readConfigFile(file) : undefined;
    const rules = await readRules(values['status-rules']);
    const loaded = await resolveConnection(options);
    const connection = { ...loaded, server: values.master || loaded.server };
    const isInPod = process.env.KUBERNETES_SERVICE_HOST && !options.kubeconfig;
    const namespace =
      values['kubefed-namespace'] || (isInPod && loaded.namespace) || defaultNamespace;
    if (!isDnsLabel(namespace))
      throw new UsageError(
        `--kubefed-namespace: ${JSON.stringify(namespace)} is not the name of a namespace`,
      );

    const spec = config ?? (await readConfigWithProbes(connection, namespace, options));
    const given = typeof options.leaderElection === 'object' ? options.leaderElection : {};
    const election = leaderElectionOf(spec, namespace, given);
    const federation = {
      namespace,
      config,
      defaultScope,
      defaultTypes: values['default-types'],
      rules,
      maxRemovals: values['max-removals'],
      ...policyOptionsOf(values),
    };
    return {
      operator: withScopedName(federationOperator(federation), federation),
      options: {
        ...options,
        connection,
        webhooks: options.webhooks && { ...options.webhooks, namespace },
        leaderElection: options.leaderElection && election,
      },
    };
  },
};

function policyOptionsOf(values: {
  readonly policies?: boolean;
  readonly 'aggregate-status'?: boolean;
}) {
  return {
    policies: values.policies ?? false,
    aggregateStatus: values['aggregate-status'] ?? false,
  };
}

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

/** The runtime has not started yet, so this serves the probes while it waits: alive, and not ready. */
async function readConfigWithProbes(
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
    return await readStoredConfig(client, namespace, {
      signal,
      onFailure(message) {
        if (message !== problem) log.error(message);
        problem = message;
      },
    });
  } finally {
    client.close();
    await server?.close(AbortSignal.timeout(500));
  }
}
