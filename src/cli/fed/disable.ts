import { defaultFederatedApi, disableType } from '../../operators/federation/tools.js';
import { defineCommand, expectWords } from './command.js';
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
  async run({ host }, words, flags) {
    const [typeName] = expectWords(words, 'TYPE');
    await disableType(host, {
      typeName,
      type: await findEnabledType(host, typeName),
      deleteCrd: flags['delete-crd'],
      federatedGroup: flags['federated-group'],
      findTarget: async () => findKind(await host.client.kinds(), typeName),
    });
  },
});
