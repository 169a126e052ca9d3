import { resolveConnection } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { readLocalFile } from '../../client/local-file.js';
import { isDnsSubdomain, isLabelValue, isQualifiedName } from '../../objects/names.js';
import { defaultTokenSeconds, joinCluster, joinPulled } from '../../operators/federation/tools.js';
import { parseDuration } from '../../support/duration.js';
import { UsageError } from '../errors.js';
import { readFlag } from '../flag-value.js';
import { defineCommand, expectWords } from './command.js';
import type { Connections } from './connections.js';
import { accountOf, membershipFlags } from './membership.js';
import { note } from './output.js';

const pullFlags = ['host-address', 'token-lifetime'] as const;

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
    pull: { type: 'boolean', default: false, help: "Let the member's agent connect to the host" },
    'host-address': {
      type: 'string',
      help: "With --pull: the host's URL as the agent reaches it. Without it, the kubeconfig's",
    },
    'token-lifetime': {
      type: 'string',
      help: "With --pull: how long each of the agent's tokens lasts. Without it, 720h",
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
    for (const flag of flags.pull ? (['secret-name'] as const) : pullFlags)
      if (flags[flag])
        throw new UsageError(`--${flag} ${flags.pull ? 'cannot go with' : 'needs'} --pull`);
    const tokenSeconds = tokenSecondsIn(flags['token-lifetime']);
    const connection = await connections.loadContext(flags['cluster-context'] || name);
    const { host } = connections;
    const common = {
      name,
      account,
      connection,
      labels,
      errorOnExisting: flags['error-on-existing'],
    };
    if (!flags.pull)
      return joinCluster(host, {
        ...common,
        secretName,
        readCaBundle: () => readCaBundle(connection),
      });
    const hub = await hubForAgent(connections, flags['host-address']);
    await joinPulled(host, { ...common, hub, tokenSeconds });
    note(
      `"${name}" is ready once its agent runs; apply there: kubeloop manifests agent --namespace ${host.namespace} --image IMAGE`,
    );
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

function tokenSecondsIn(text: string | undefined): number {
  if (!text) return defaultTokenSeconds;
  const seconds = Math.round(readFlag('--token-lifetime', () => parseDuration(text)) / 1000);
  if (seconds >= 600) return seconds;
  throw new UsageError(
    '--token-lifetime must be at least 10m, which is the least that a server gives',
  );
}

async function hubForAgent(
  { kubeconfig, context }: Connections,
  address: string | undefined,
): Promise<Pick<Connection, 'server' | 'tls'>> {
  const own = await resolveConnection({ kubeconfig, context });
  const server = address || own.server;
  if (!URL.canParse(server) || new URL(server).protocol !== 'https:')
    throw new UsageError(
      'the agent sends its token over HTTPS only; give an https:// URL in --host-address',
    );
  const { serverName, skip } = own.tls ?? {};
  return {
    server,
    tls: { ca: await readCa(own), skip, serverName: address ? undefined : serverName },
  };
}

async function readCa({ tls }: Connection): Promise<string | undefined> {
  return tls?.ca ?? (tls?.caFile && (await readLocalFile(tls.caFile, 'certificate authority')));
}

async function readCaBundle(connection: Connection): Promise<string | undefined> {
  const pem = await readCa(connection);
  return pem ? Buffer.from(pem).toString('base64') : undefined;
}
