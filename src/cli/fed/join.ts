import type { Connection } from '../../client/connection.js';
import { readLocalFile } from '../../client/local-file.js';
import { isDnsSubdomain, isLabelValue, isQualifiedName } from '../../objects/names.js';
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
    labels: {
      type: 'string',
      aliases: ['label'],
      isList: true,
      help: "The KubeFedCluster's labels, such as region=eu,tier=prod",
    },
    'error-on-existing': { type: 'boolean', default: true, help: 'Refuse to change what exists' },
  },
  async run(connections, words, flags) {
    const [name] = expectWords(words, 'NAME');
    const labels = flags.labels ? labelsIn(flags.labels) : undefined;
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
      labels,
      errorOnExisting: flags['error-on-existing'],
      readCaBundle: () => readCaBundle(connection),
    });
  },
});

function labelsIn(text: string): Record<string, string> {
  const pairs = text.split(',').map((item) => {
    const [key = '', value, more] = item.trim().split('=');
    if (!isQualifiedName(key) || value === undefined || more !== undefined || !isLabelValue(value))
      throw new UsageError(`--labels: ${JSON.stringify(item)} is not a label, such as region=eu`);
    return [key, value] as const;
  });
  return Object.fromEntries(pairs);
}

async function readCaBundle({ tls }: Connection): Promise<string | undefined> {
  const pem =
    tls?.ca ?? (tls?.caFile && (await readLocalFile(tls.caFile, 'certificate authority')));
  return pem ? Buffer.from(pem).toString('base64') : undefined;
}
