import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { FederatedTypeConfig } from '../../controllers/federation/api/core.js';
import { noneIfNotInstalled } from '../../controllers/federation/control/reads.js';
import { formatPlural } from '../../objects/resource.js';
import { KubeloopError } from '../../support/errors.js';
import { defineCommand, expectWords, note } from './command.js';
import { poll, subjectOf } from './host.js';
import { findType } from './type-names.js';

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
    version: { type: 'string', help: 'Ignored: a type is enabled in one version' },
  },
  async run(host, words, flags) {
    const { name, federated } = await findType(host, expectWords(words, 'TYPE')[0]);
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
    if (!flags['delete-crd']) return;

    const crd = formatPlural(federated);
    const left = await client.list(federated, { metadataOnly: true }).catch(noneIfNotInstalled);
    if (left?.length) {
      throw new KubeloopError(
        `the CRD ${crd} stays, as it has objects such as ${subjectOf(federated, left[0]!.metadata)}; enable the type, delete or orphan them, and disable it again`,
      );
    }
    await host.remove(CustomResourceDefinition, { name: crd });
  },
});
