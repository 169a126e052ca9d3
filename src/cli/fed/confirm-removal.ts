import { confirmRemovals } from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag } from './flags.js';
import { findTypes, splitName } from './type-names.js';

export const confirmRemoval = defineCommand({
  summary: 'let the held removals from a member go on',
  usage: 'CLUSTER [TYPE [NAME]]',
  example: 'east -n shop --dry-run',
  flags: { namespace: { ...namespaceFlag, help: 'Only this namespace. Without it, all' } },
  async run({ host }, given, flags) {
    const words = splitName(given, 1);
    const [member] = expectWords(words.slice(0, 1), 'CLUSTER');
    expectWords(words.slice(3));
    const [, typeName, name] = words;
    const namespace =
      flags.namespace || ((await host.settings()).isLimited ? host.namespace : undefined);
    const types = await findTypes(host, typeName, namespace);
    if ((await confirmRemovals(host, member, types, { namespace, name })) === 0) {
      throw new KubeloopError(
        `no such removal from "${member}" is held; kubeloop fed status shows those that are`,
      );
    }
  },
});
