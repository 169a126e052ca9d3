import { createHash } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import {
  isNotInstalled,
  type Client,
  type Operator,
  type PolicyRule,
  type Resource,
  type RunOptions,
} from '../../index.js';
import type { Manifest } from '../../yaml.js';
import { messageOf } from '../shared.js';
import { PolicyBinding } from './api/binding.js';
import { KubeFedConfig, type KubeFedConfigSpec } from './api/core.js';
import { defaultConfig, defaultTypeConfigs } from './api/default-objects.js';
import { defaultTypes } from './api/default-types.js';
import { defaultFederatedApi } from './api/federated.js';
import { configName, lockName } from './api/names.js';
import { OverridePolicy, PropagationPolicy } from './api/policy.js';
import { RolloutRevision } from './api/revision.js';
import { ReplicaSchedulingPreference } from './api/scheduling.js';
import { hubGuards } from './policy/hub-guards.js';
import { rightsGuard } from './policy/rights-guard.js';
import { settingsOf, type scopes } from './rules/config.js';

interface InstallOptions {
  /** The system namespace. */
  readonly namespace: string;
  readonly defaultScope?: (typeof scopes)[number];
  readonly policies?: boolean;
}

type ScopedOptions = InstallOptions & Required<Pick<InstallOptions, 'defaultScope'>>;

type LeaderElection = Exclude<RunOptions['leaderElection'], boolean | undefined>;

/**
 * Adds the namespace to the name of an operator in Namespaced scope. A host may have one in each of
 * several namespaces, and their webhook configurations and ClusterRoles are named after the operator.
 */
export function withScopedName(
  operator: Operator,
  { namespace, defaultScope }: InstallOptions,
): Operator {
  if (defaultScope !== 'Namespaced') return operator;
  const name = `${operator.name}-${namespace}`;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 8);
  return { ...operator, name: name.length > 63 ? `${name.slice(0, 55)}${hash}` : name };
}

/**
 * The operator to derive manifests from, and the objects to install beside those. In Namespaced
 * scope, the operator's own rules move from its ClusterRole to a Role.
 */
export function deploymentOf(
  federation: Operator,
  options: ScopedOptions,
): { operator: Operator; objects: Manifest[] } {
  const { namespace, defaultScope } = options;
  const operator = withScopedName(federation, options);
  const { rules = [] } = operator;
  const [clusterRules, namespaceRules] = defaultScope === 'Cluster' ? [rules, []] : [[], rules];
  const guards = options.policies ? [rightsGuard, ...hubGuards] : [];
  return {
    operator: { ...operator, rules: clusterRules },
    objects: [
      // Before the role that lets tenants write policies.
      ...guards.flatMap(({ policy, binding }) => [policy, binding]),
      ...ownRole(operator.name, namespace, namespaceRules),
      tenantRole(operator.name, options),
      defaultConfig(namespace, defaultScope),
      ...defaultTypeConfigs(namespace),
    ],
  };
}

/**
 * The election that a KubeFedConfig asks for; `given` takes precedence. It holds KubeFed's own lock
 * too, so that the two never run at once. Throws if the config is invalid.
 */
export function leaderElectionOf(
  spec: KubeFedConfigSpec | undefined,
  namespace: string,
  given: LeaderElection,
): LeaderElection {
  const { election, lockKind } = settingsOf(spec ?? { scope: 'Cluster' });
  return {
    name: given.name,
    namespace: given.namespace ?? namespace,
    leaseDuration: given.leaseDuration ?? election.leaseDuration,
    renewDeadline: given.renewDeadline ?? election.renewDeadline,
    retryPeriod: given.retryPeriod ?? election.retryPeriod,
    legacyLock: { kind: lockKind, name: lockName },
  };
}

/**
 * Reads the KubeFedConfig, and retries until the host answers: the config names KubeFed's lock, so
 * nothing may start without it. Returns `undefined` if there is none, or when the signal aborts.
 */
export async function readStoredConfig(
  client: Client,
  namespace: string,
  {
    signal,
    onFailure,
  }: { readonly signal?: AbortSignal; onFailure(this: void, message: string): void },
): Promise<KubeFedConfigSpec | undefined> {
  for (let delayMs = 250; !signal?.aborted; delayMs = Math.min(delayMs * 2, 5000)) {
    try {
      return (await client.get(KubeFedConfig, { namespace, name: configName }, { signal }))?.spec;
    } catch (error) {
      if (isNotInstalled(error) || signal?.aborted) break;
      onFailure(messageOf(error));
      await setTimeout(delayMs, undefined, { signal }).catch(() => {});
    }
  }
  return undefined;
}

/** A Role and its binding, with the right to hold KubeFed's lock and any further rules. */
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

/**
 * A role for a RoleBinding in a tenant's namespace. It is bound to no one, and joins no built-in
 * role. A tenant cannot edit the FederatedNamespace, since that limits where its objects go,
 * nor a PolicyBinding, since the operator trusts what that records.
 */
function tenantRole(account: string, options: ScopedOptions): Manifest {
  const read = ['get', 'list', 'watch'];
  const write = ['create', 'update', 'patch', 'delete', 'deletecollection'];
  const editable = defaultTypes
    .filter(({ target }) => target.scope === 'Namespaced')
    .map(({ federated }) => federated.plural);
  const on = (verbs: string[], ...kinds: Resource[]): PolicyRule[] =>
    kinds.map(({ group, plural }) => ({ apiGroups: [group], resources: [plural], verbs }));
  const policyRules = [
    ...on([...read, ...write], PropagationPolicy, OverridePolicy),
    ...on(read, PolicyBinding),
  ];
  const namespace = options.defaultScope === 'Namespaced' ? options.namespace : undefined;
  return {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: namespace ? 'Role' : 'ClusterRole',
    metadata: {
      ...(namespace && { namespace }),
      name: `${account}-tenant`,
      labels: { 'app.kubernetes.io/name': account },
    },
    rules: [
      { apiGroups: [defaultFederatedApi.group], resources: ['*'], verbs: read },
      { apiGroups: [defaultFederatedApi.group], resources: editable, verbs: write },
      ...on([...read, ...write], ReplicaSchedulingPreference),
      ...on(read, RolloutRevision),
      ...(options.policies ? policyRules : []),
      { apiGroups: [''], resources: ['events'], verbs: read },
    ],
  };
}
