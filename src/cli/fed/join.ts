import type { Connection } from '../../client/connection.js';
import { readLocalFile } from '../../client/local-file.js';
import { isDnsSubdomain } from '../../objects/names.js';
import { joinCluster } from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';
import { defineCommand, expectWords } from './command.js';
import { accountOf, membershipFlags } from './membership.js';

export const join = defineCommand({
  summary: 'make a cluster a member',
  usage: 'NAME',
  example: 'east --cluster-context prod-east --host-cluster-context hub',
  flags: {
    ...membershipFlags,
    'secret-name': {
      type: 'string',
      help: "The host's Secret for the token. Without it, generated",
    },
    'error-on-existing': { type: 'boolean', default: true, help: 'Refuse to change what exists' },
  },
  async run(connections, words, flags) {
    const [name] = expectWords(words, 'NAME');
    const account = await accountOf(connections, name, flags);
    const secretName = flags['secret-name'] || undefined;
    if (secretName && !isDnsSubdomain(secretName))
      throw new UsageError(`"${secretName}" cannot name a Secret`);
    const connection = await connections.loadContext(flags['cluster-context'] || name);
    await joinCluster(connections.host, {
      name,
      account,
      connection,
      secretName,
      errorOnExisting: flags['error-on-existing'],
      readCaBundle: () => readCaBundle(connection),
    });
  },
});

async function readCaBundle({ tls }: Connection): Promise<string | undefined> {
  const pem =
    tls?.ca ?? (tls?.caFile && (await readLocalFile(tls.caFile, 'certificate authority')));
  return pem ? Buffer.from(pem).toString('base64') : undefined;
}
