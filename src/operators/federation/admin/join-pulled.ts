import { Namespace, Secret } from '../../../api/core/v1.js';
import { Role, RoleBinding } from '../../../api/rbac/v1.js';
import { KubeloopError, type Connection } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { lockName } from '../api/names.js';
import { agentName, Work } from '../api/work.js';
import { issueToken } from '../pull/agent-settings.js';
import { isPulled, workNamespaceOf } from '../rules/work.js';
import type { Host } from './host.js';
import { checkIdentity, refuseExisting, type JoinOptions } from './join.js';
import { removeAccount, removeToken } from './leave.js';
import { credentialOf, hubObjectsOf, pulledClusterOf } from './pull-objects.js';

export interface PullOptions extends Omit<JoinOptions, 'secretName' | 'readCaBundle'> {
  /** How the agent reaches the hub, without credentials. */
  readonly hub: Pick<Connection, 'server' | 'tls'>;
  readonly tokenSeconds: number;
}

/**
 * Gives the member's agent an account in the hub, and stores a token of it in the member. A member that
 * was pushed keeps its KubeFedCluster, and so its records, and the hub's account there is removed.
 */
export async function joinPulled(host: Host, options: PullOptions): Promise<void> {
  const { name, connection, tokenSeconds } = options;
  const settings = await host.settings();
  const refuse = (cause: string): never => {
    throw new KubeloopError(`cannot join "${name}" with --pull: ${cause}`);
  };
  if (settings.isLimited) refuse("the federation's scope is Namespaced, and it needs Cluster");
  if (!(await host.client.kind(Work)))
    refuse('the host has no CRD of Works; apply the output of kubeloop manifests federation first');
  const member = { client: host.options.connect({ connection }), cluster: name };
  const namespace = workNamespaceOf(host.namespace, name);
  const existing = await host.client.get(KubeFedCluster, host.own(name));
  const found = await host.client.get(Namespace, namespace);
  if (found?.metadata.deletionTimestamp)
    refuse(`Namespace ${namespace} is still being deleted in the host; try again when it is gone`);
  if (options.errorOnExisting)
    refuseExisting(name, [existing, found, await member.client.get(Secret, host.own(agentName))]);
  const clusterId =
    (await checkIdentity(host, name, member.client, false)) ??
    refuse('it has no Namespace kube-system to be known by');

  const operators = await readOperatorAccounts(host);
  const objects = hubObjectsOf(host.namespace, namespace, settings.health.period, operators);
  for (const { kind, object } of objects) await host.ensure(kind, object);
  const { token, renewAt, seconds } = host.dryRun
    ? { token: '', renewAt: '', seconds: tokenSeconds }
    : await issueToken(host.client, { namespace, tokenSeconds }, new Date());
  if (seconds < tokenSeconds) {
    host.progress.warning(
      `the host's --service-account-max-token-expiration cuts the agent's tokens to ${Math.round(seconds / 3600)}h; an agent that is away for nearly that long must be joined again`,
    );
  }
  if (!(await member.client.get(Namespace, host.namespace)))
    await host.ensure(Namespace, { metadata: { name: host.namespace } }, member);
  const hub = { ...options.hub, credentials: { token } };
  const agent = { member: name, namespace, clusterId, connection: hub, tokenSeconds, renewAt };
  const credential = credentialOf(host.namespace, agent);
  await host.ensure(credential.kind, credential.object, member);

  const { annotations, spec } = pulledClusterOf(clusterId);
  // In a merge patch, null removes what an earlier join wrote.
  const none = (existing && null) as undefined;
  await host.ensure(KubeFedCluster, {
    metadata: { ...host.own(name), labels: options.labels, annotations },
    spec: { ...spec, caBundle: none, disabledTLSValidations: none, proxyURL: none },
  });
  if (!existing || isPulled(existing)) return;
  await removeToken(host, existing);
  await removeAccount(host, host.own(options.account), member);
}

/**
 * The accounts that the hub's operator runs as, if it is installed. A chart names its account after the
 * release, so they are known by their right to hold the federation's lock.
 */
async function readOperatorAccounts({ client, namespace }: Host): Promise<string[] | undefined> {
  const [roles, bindings] = await Promise.all([
    client.list(Role, { namespace }),
    client.list(RoleBinding, { namespace }),
  ]);
  const locking = roles
    .filter(({ rules }) => rules?.some(({ resourceNames }) => resourceNames?.includes(lockName)))
    .map(({ metadata }) => metadata.name);
  const names = bindings
    .filter(({ roleRef }) => roleRef.kind === Role.kind && locking.includes(roleRef.name))
    .flatMap(({ subjects }) => subjects ?? [])
    .filter((it) => it.kind === 'ServiceAccount' && (it.namespace || namespace) === namespace)
    .map(({ name }) => name);
  return names.length > 0 ? [...new Set(names)] : undefined;
}
