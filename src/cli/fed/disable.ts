import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { formatPlural, sameKind, type Resource } from '../../objects/resource.js';
import { FederatedTypeConfig } from '../../operators/federation/api/core.js';
import { defaultFederatedApi, federatedKind } from '../../operators/federation/api/federated.js';
import { noneIfNotInstalled } from '../../operators/federation/reads.js';
import type { FederatedType } from '../../operators/federation/rules/type-config.js';
import { KubeloopError } from '../../support/errors.js';
import { defineCommand, expectWords, note } from './command.js';
import { poll, subjectOf, type Host } from './host.js';
import { findEnabledType, findKind } from './type-names.js';

export const disable = defineCommand({
  summary: 'turn propagation off for a type; its copies stay',
  usage: 'TYPE',
  example: 'statefulsets.apps --delete-crd',
  flags: {
    'delete-crd': {
      type: 'boolean',
      default: false,
      help: 'Delete its CRD too, if it has no objects',
    },
    'federated-group': {
      type: 'string',
      default: defaultFederatedApi.group,
      help: 'The group of that CRD, if the type is disabled already',
    },
    version: { type: 'string', help: 'Ignored: a type is enabled in one version' },
  },
  async run(host, words, flags) {
    const [typeName] = expectWords(words, 'TYPE');
    const type = await findEnabledType(host, typeName);
    const formerKind = async (): Promise<Resource> => {
      const target = findKind(await host.client.kinds(), typeName);
      const kind = federatedKind(target, { group: flags['federated-group'] });
      const user = (await host.types()).find((it) => sameKind(it.federated, kind));
      if (user)
        throw new KubeloopError(
          `cannot delete the CRD ${formatPlural(kind)}: ${user.name} uses it`,
        );
      return (await host.client.kind({ group: kind.group, kind: kind.kind })) ?? kind;
    };
    const doomed = flags['delete-crd'] && (type?.federated ?? (await formerKind()));
    // First, since objects can be deleted only while their type runs.
    if (doomed) await checkUnused(host, doomed, typeName);
    if (type) await stop(host, type);
    else note(`the type ${typeName} is not enabled`);
    if (!doomed) return;
    await checkUnused(host, doomed, typeName);
    await host.remove(CustomResourceDefinition, { name: formatPlural(doomed) });
  },
});

async function stop(host: Host, { name }: FederatedType): Promise<void> {
  const { client } = host;
  const key = host.own(name);
  await host.change(subjectOf(FederatedTypeConfig, key), 'disabled', async () => {
    await client.patch(FederatedTypeConfig, key, { spec: { propagation: 'Disabled' } });
    const hasStopped = async (): Promise<boolean> =>
      (await client.get(FederatedTypeConfig, key))?.status?.propagationController !== 'Running';
    if (!(await poll(10_000, hasStopped)))
      note(`warning: the controller has not stopped ${name} within 10s; check that it runs`);
  });
  await host.remove(FederatedTypeConfig, key);
}

async function checkUnused(host: Host, federated: Resource, typeName: string): Promise<void> {
  const left = await host.client.list(federated, { metadataOnly: true }).catch(noneIfNotInstalled);
  if (!left?.length) return;
  throw new KubeloopError(
    `cannot delete the CRD ${formatPlural(federated)}, as it has objects such as ${subjectOf(federated, left[0]!.metadata)}; delete or orphan them while ${typeName} is enabled`,
  );
}
