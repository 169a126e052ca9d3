// Undoes the parts of a join: for `unjoin`, and for a member that changes between pushed and pulled.

import { Namespace, Secret, ServiceAccount } from '../../../api/core/v1.js';
import { RoleBinding } from '../../../api/rbac/v1.js';
import type { ObjectKey } from '../../../index.js';
import { keyOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { agentName, Work, workLabels } from '../api/work.js';
import { memberNamedIn } from '../pull/agent-settings.js';
import { noneIfNotInstalled } from '../reads.js';
import { workNamespaceOf } from '../rules/work.js';
import { accountObjects, grantsOf } from './account.js';
import type { Host, WriteTarget } from './host.js';

/** Removes the host's account from a pushed member. */
export async function removeAccount(
  host: Host,
  account: Required<ObjectKey>,
  member: Required<WriteTarget>,
): Promise<void> {
  // The grants of both scopes are removed, since the KubeFedConfig that tells the scope may be gone.
  const grants = [false, true].flatMap((isLimited) => grantsOf(account, { isLimited }));
  const found = [];
  for (const { kind, object } of [...accountObjects(account), ...grants].reverse())
    found.push(await host.remove(kind, object.metadata, member));
  if (found.includes(true)) return;
  host.progress.warning(
    `cluster "${member.cluster}" has no ServiceAccount ${keyOf(account)}, so no token was revoked; if it was joined with another --cluster-context or --host-cluster-name, unjoin it again with those and --force`,
  );
}

/** Removes a pushed member's token from the host, unless another member uses that Secret too. */
export async function removeToken(host: Host, { metadata, spec }: KubeFedCluster): Promise<void> {
  const clusters = await host.client.list(KubeFedCluster, { namespace: host.namespace });
  const secret = spec.secretRef.name;
  const isShared = clusters.some(
    (it) => it.metadata.name !== metadata.name && it.spec.secretRef.name === secret,
  );
  if (secret && !isShared) await host.remove(Secret, host.own(secret));
}

/** Removes the agent's credential and its records, which stops it. Returns whether it had one. */
export async function removeAgent(host: Host, member: Required<WriteTarget>): Promise<boolean> {
  const secret = await member.client.get(Secret, host.own(agentName));
  if (!secret || memberNamedIn(secret) !== member.cluster) return false;
  await host.remove(Secret, secret.metadata, member);
  const selection = { namespace: host.namespace, labels: workLabels.order };
  const change = { subject: "the agent's orders", verb: 'deleted', cluster: member.cluster };
  await host.change(change, () => member.client.deleteAll(Secret, selection));
  return true;
}

/** Revokes the agent's tokens, and removes its member's namespace from the host. */
export async function removeWorkNamespace(host: Host, name: string): Promise<void> {
  const namespace = workNamespaceOf(host.namespace, name);
  if (!(await host.client.get(Namespace, namespace))) return;
  // A Namespace takes a while to go, and never does in a hub that runs no namespace controller.
  await host.remove(RoleBinding, { namespace, name: agentName });
  await host.remove(ServiceAccount, { namespace, name: agentName });
  await host.change({ subject: `the Works in ${namespace}`, verb: 'deleted' }, async () => {
    await host.client.deleteAll(Work, { namespace }).catch(noneIfNotInstalled);
    await host.client.deleteAll(Secret, { namespace });
  });
  await host.remove(Namespace, { name: namespace });
}
