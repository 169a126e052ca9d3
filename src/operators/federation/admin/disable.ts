import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import { KubeloopError, type Resource } from '../../../index.js';
import { FederatedTypeConfig } from '../api/core.js';
import { federatedKind, isNamespaceKind, isSameKind, typeNameOf } from '../api/federated.js';
import { ClusterPropagationPolicy, PropagationPolicy } from '../api/policy.js';
import { kindKeysOf, titleOf } from '../policy/selectors.js';
import { noneIfNotInstalled } from '../reads.js';
import { kindKeyOf } from '../rules/kinds.js';
import type { FederatedType } from '../rules/type-config.js';
import { plainKindsAmong } from './bound.js';
import { subjectOf, waitFor, type Host } from './host.js';

export interface DisableOptions {
  /** The type as the user named it, for messages. */
  readonly typeName: string;
  /** Absent if the type is not enabled. */
  readonly type: FederatedType | undefined;
  /** Whether to delete the federated kind's CRD too. That is refused while it has objects. */
  readonly deleteCrd: boolean;
  /** With `findTarget`, this identifies the CRD of a type that is not enabled. */
  readonly federatedGroup: string;
  findTarget(): Promise<Resource>;
}

/** Stops a type's controllers, and deletes its FederatedTypeConfig. The copies in the members stay. */
export async function disableType(host: Host, options: DisableOptions): Promise<void> {
  const { typeName, type } = options;
  const kindToDelete = options.deleteCrd && (type?.federated ?? (await formerKind(host, options)));
  // Checked before the type stops too, since its objects can be deleted only while it runs.
  if (kindToDelete) await checkUnused(host, kindToDelete, typeName);
  if (type) await checkPolicies(host, type);
  if (type) await stop(host, type);
  else host.progress.skipped(`the type ${typeName} is not enabled`);
  if (!kindToDelete) return;
  await checkUnused(host, kindToDelete, typeName);
  await host.remove(CustomResourceDefinition, { name: typeNameOf(kindToDelete) });
}

/** The federated kind that a disabled type had. Throws if another type uses it now. */
async function formerKind(host: Host, options: DisableOptions): Promise<Resource> {
  const kind = federatedKind(await options.findTarget(), { group: options.federatedGroup });
  const user = (await host.types()).find((it) => isSameKind(it.federated, kind));
  if (user)
    throw new KubeloopError(`cannot delete the CRD ${typeNameOf(kind)}: ${user.name} uses it`);
  return (await host.client.kind({ group: kind.group, kind: kind.kind })) ?? kind;
}

/** Policies need no type, but they do heed FederatedNamespaces and federated objects. */
async function checkPolicies(
  host: Host,
  { name, target, federated }: FederatedType,
): Promise<void> {
  const { client } = host;
  if (plainKindsAmong(await client.kinds()).length === 0) return;
  const lists = [client.list(PropagationPolicy), client.list(ClusterPropagationPolicy)];
  const policies = (await Promise.all(lists)).flat();
  if (isNamespaceKind(target) && policies[0])
    throw new KubeloopError(
      `cannot disable ${name}, as FederatedNamespaces limit where policies such as ${titleOf(policies[0])} place objects; delete the policies first`,
    );
  const policy = policies.find((it) => kindKeysOf(it).includes(kindKeyOf(target)));
  if (policy)
    host.progress.warning(
      `${titleOf(policy)} goes on placing ${name}, also one that has the name of a ${federated.kind}`,
    );
}

async function stop(host: Host, { name }: FederatedType): Promise<void> {
  const { client } = host;
  const key = host.own(name);
  await host.change(
    { subject: subjectOf(FederatedTypeConfig, key), verb: 'disabled' },
    async () => {
      await client.patch(FederatedTypeConfig, key, { spec: { propagation: 'Disabled' } });
      const hasStopped = async (): Promise<boolean> =>
        (await client.get(FederatedTypeConfig, key))?.status?.propagationController !== 'Running';
      if (!(await waitFor(10_000, hasStopped)))
        host.progress.warning(
          `the controller has not stopped ${name} within 10s; check that it runs`,
        );
    },
  );
  await host.remove(FederatedTypeConfig, key);
}

async function checkUnused(host: Host, federated: Resource, typeName: string): Promise<void> {
  const left = await host.client.list(federated, { metadataOnly: true }).catch(noneIfNotInstalled);
  if (!left?.length) return;
  throw new KubeloopError(
    `cannot delete the CRD ${typeNameOf(federated)}, as it has objects such as ${subjectOf(federated, left[0]!.metadata)}; delete or orphan them while ${typeName} is enabled`,
  );
}
