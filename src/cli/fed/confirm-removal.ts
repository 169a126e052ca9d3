import { confirmRemovals } from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag } from './flags.js';
import { findType } from './type-names.js';

export const confirmRemoval = defineCommand({
  summary: 'let the held removals from a member go on',
  usage: 'CLUSTER [TYPE [NAME]]',
  example: 'east -n shop --dry-run',
  flags: { namespace: { ...namespaceFlag, help: 'Only this namespace. Without it, all' } },
  async run({ host }, words, flags) {
    const [member] = expectWords(words.slice(0, 1), 'CLUSTER');
    expectWords(words.slice(3));
    const [, typeName, name] = words;
    const namespace =
      flags.namespace || ((await host.settings()).isLimited ? host.namespace : undefined);
    const all = typeName
      ? [await findType(host, typeName, { forTenants: true })]
      : await host.visibleTypes();
    const types = all.filter((it) => typeName || !namespace || it.federated.scope === 'Namespaced');
    if ((await confirmRemovals(host, member, types, { namespace, name })) === 0) {
      throw new KubeloopError(
        `no such removal from "${member}" is held; kubeloop fed status shows those that are`,
      );
    }
  },
});
