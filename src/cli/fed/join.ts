import { Namespace, Secret } from '../../api/core/v1.js';
import type { Connection } from '../../client/connection.js';
import { readLocalFile } from '../../client/local-file.js';
import type { Client } from '../../client/types.js';
import { isDnsSubdomain } from '../../objects/names.js';
import type { ObjectKey } from '../../objects/types.js';
import { KubeFedCluster } from '../../operators/federation/api/core.js';
import { KubeloopError } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { defineCommand, expectWords } from './command.js';
import { poll, subjectOf, type Host } from './host.js';
import {
  accountObjects,
  accountOf,
  grantsOf,
  memberConnection,
  membershipFlags,
} from './membership.js';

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
  async run(host, words, flags) {
    const [name] = expectWords(words, 'NAME');
    const account = await accountOf(host, name, flags);
    const given = flags['secret-name'] || undefined;
    if (given && !isDnsSubdomain(given)) throw new UsageError(`"${given}" cannot name a Secret`);
    const connection = await memberConnection(host, flags['cluster-context'] || name);
    const settings = await host.settings();
    const member = { client: host.connect({ connection }), where: ` in cluster "${name}"` };
    const planned = [...accountObjects(account), ...grantsOf(account, settings)];
    const existing = await host.client.get(KubeFedCluster, host.own(name));

    if (flags['error-on-existing']) {
      const found = [existing, given && (await host.client.get(Secret, host.own(given)))];
      for (const { kind, object } of planned)
        found.push((await member.client.get(kind, object)) as Secret);
      const first = found.find(Boolean);
      if (first)
        throw new KubeloopError(
          `cannot join "${name}": ${subjectOf(first, first.metadata)} exists; pass --error-on-existing=false to update it`,
        );
    }
    if (!(await member.client.get(Namespace, host.namespace)))
      await host.ensure(Namespace, { metadata: { name: host.namespace } }, member);
    for (const { kind, object } of planned) await host.ensure(kind, object, member);

    const issued = host.dryRun ? {} : await awaitToken(member.client, account, name);
    const secret = await storeToken(
      host,
      name,
      given ?? existing?.spec.secretRef.name,
      issued.token,
    );
    const isInsecure = connection.tls?.skip?.includes('all');
    const caBundle = isInsecure ? undefined : ((await authorityOf(connection)) ?? issued['ca.crt']);
    // In a merge patch, null removes what an earlier join wrote.
    const none = (existing && null) as undefined;
    const spec = {
      apiEndpoint: connection.server,
      secretRef: { name: secret },
      caBundle: caBundle ?? none,
      disabledTLSValidations: isInsecure ? ['*'] : none,
      proxyURL: connection.proxyUrl ?? '',
    };
    await host.ensure(KubeFedCluster, { metadata: host.own(name), spec });
  },
});

async function awaitToken(
  member: Client,
  account: ObjectKey,
  cluster: string,
): Promise<Readonly<Record<string, string | undefined>>> {
  const data = await poll(30_000, async () => {
    const secret = await member.get(Secret, account);
    return secret?.data?.token && secret.data;
  });
  if (data) return data;
  throw new KubeloopError(
    `cluster "${cluster}" put no token into ${subjectOf(Secret, account)} within 30s; check its kube-controller-manager, then join again with --error-on-existing=false`,
  );
}

/** Gives the Secret's name. */
async function storeToken(
  host: Host,
  cluster: string,
  name: string | undefined,
  token = '',
): Promise<string> {
  const data = { token };
  if (name) return host.ensure(Secret, { metadata: host.own(name), data }).then(() => name);
  const metadata = { namespace: host.namespace, generateName: `${cluster}-` };
  const secret = await host.change(`Secret for "${cluster}" in ${host.namespace}`, 'created', () =>
    host.client.create(Secret, { metadata, data }),
  );
  return secret?.metadata.name ?? cluster;
}

async function authorityOf({ tls }: Connection): Promise<string | undefined> {
  const pem =
    tls?.ca ?? (tls?.caFile && (await readLocalFile(tls.caFile, 'certificate authority')));
  return pem ? Buffer.from(pem).toString('base64') : undefined;
}
