import { readOrphaning, setOrphaning } from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag } from './flags.js';
import { print } from './output.js';
import { findTypes, splitName } from './type-names.js';

export const orphaningDeletion = defineCommand({
  summary: "choose whether an object's copies outlive it",
  usage: 'enable|disable|status TYPE NAME',
  example: 'enable federateddeployment web -n shop',
  flags: { namespace: namespaceFlag },
  async run({ host }, words, flags) {
    const [action, typeName, name] = expectWords(
      splitName(words, 1),
      'enable, disable or status',
      'TYPE',
      'NAME',
    );
    if (!['enable', 'disable', 'status'].includes(action))
      throw new UsageError(`"${action}" is not enable, disable or status`);
    const types = await findTypes(host, typeName);
    const key = { namespace: flags.namespace, name };
    if (action === 'status')
      print((await readOrphaning(host, types, key)) ? 'Enabled' : 'Disabled');
    else await setOrphaning(host, types, key, action === 'enable');
  },
});
