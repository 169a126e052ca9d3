import { isNamespaceKind } from '../../operators/federation/api/federated.js';
import { orphanAnnotation } from '../../operators/federation/api/names.js';
import { isOrphaning } from '../../operators/federation/rules/deletion.js';
import { UsageError } from '../errors.js';
import { defineCommand, expectWords, namespaceFlag, print } from './command.js';
import { subjectOf } from './host.js';
import { findType } from './type-names.js';

export const orphaningDeletion = defineCommand({
  summary: "choose whether an object's copies outlive it",
  usage: 'enable|disable|status TYPE NAME',
  example: 'enable federateddeployment web -n shop',
  flags: { namespace: namespaceFlag },
  async run(host, words, flags) {
    const [action, typeName, name] = expectWords(
      words,
      'enable, disable or status',
      'TYPE',
      'NAME',
    );
    if (!['enable', 'disable', 'status'].includes(action))
      throw new UsageError(`"${action}" is not enable, disable or status`);
    const { target, federated } = await findType(host, typeName);
    const namespace = flags.namespace || (isNamespaceKind(target) ? name : undefined);
    const object = await host.require(federated, { namespace, name });
    if (action === 'status') return print(isOrphaning(object.metadata) ? 'Enabled' : 'Disabled');
    const annotations = { [orphanAnnotation]: action === 'enable' ? 'true' : null };
    await host.change(`orphaning of ${subjectOf(federated, object.metadata)}`, `${action}d`, () =>
      host.client.patch(federated, object, { metadata: { annotations } }),
    );
  },
});
