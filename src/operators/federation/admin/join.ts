import { Namespace, Secret } from '../../../api/core/v1.js';
import {
  KubeloopError,
  type Client,
  type Connection,
  type KubernetesObject,
  type ObjectKey,
} from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { identityNamespace, identityOf, refuseReplaced } from '../rules/identity.js';
import { isPulled } from '../rules/work.js';
import { accountObjects, grantsOf } from './account.js';
import { subjectOf, waitFor, type Host } from './host.js';
import { removeAgent, removeWorkNamespace } from './leave.js';

export interface JoinOptions {
  /** The name of the KubeFedCluster. */
  readonly name: string;
  /** The name of the host's ServiceAccount in the member. */
  readonly account: string;
  /** An administrator's connection to the member. Its credentials are not stored. */
  readonly connection: Connection;
  /** The host's Secret for the token. Default: the one in use, or a generated name. */
  readonly secretName?: string;
  /** The KubeFedCluster's labels. It has them from its creation, so no placement sees it without. */
  readonly labels?: Readonly<Record<string, string>>;
  /** Whether to refuse before the first write if any of the objects exists. */
  readonly errorOnExisting: boolean;
  /** Reads the connection's certificate authority as base64, if it has one. */
  readCaBundle(): Promise<string | undefined>;
}

/** Gives the host an account in the member, and stores its token and a KubeFedCluster in the host. */
export async function joinCluster(host: Host, options: JoinOptions): Promise<void> {
  const { name, connection, secretName } = options;
  const account = host.own(options.account);
  const settings = await host.settings();
  const member = { client: host.options.connect({ connection }), cluster: name };
  const planned = [...accountObjects(account), ...grantsOf(account, settings)];
  const existing = await host.client.get(KubeFedCluster, host.own(name));

  if (options.errorOnExisting) {
    const found = [existing, secretName && (await host.client.get(Secret, host.own(secretName)))];
    for (const { kind, object } of planned)
      found.push((await member.client.get(kind, object)) as Secret);
    refuseExisting(name, found);
  }
  await checkIdentity(host, name, member.client, settings.isLimited);
  if (!(await member.client.get(Namespace, host.namespace)))
    await host.ensure(Namespace, { metadata: { name: host.namespace } }, member);
  for (const { kind, object } of planned) await host.ensure(kind, object, member);

  const issued = host.dryRun ? {} : await awaitToken(member.client, account, name);
  const secret = await storeToken(
    host,
    name,
    secretName ?? existing?.spec.secretRef.name,
    issued.token,
  );
  const isInsecure = connection.tls?.skip?.includes('all');
  const caBundle = isInsecure ? undefined : ((await options.readCaBundle()) ?? issued['ca.crt']);
  // In a merge patch, null removes what an earlier join wrote.
  const none = (existing && null) as undefined;
  const spec = {
    apiEndpoint: connection.server,
    secretRef: { name: secret },
    caBundle: caBundle ?? none,
    disabledTLSValidations: isInsecure ? ['*'] : none,
    proxyURL: connection.proxyUrl ?? '',
  };
  await host.ensure(KubeFedCluster, {
    metadata: { ...host.own(name), labels: options.labels },
    spec,
  });
  if (!existing || !isPulled(existing)) return;
  await removeAgent(host, member);
  await removeWorkNamespace(host, name);
}

export function refuseExisting(
  name: string,
  found: readonly (KubernetesObject | '' | undefined)[],
): void {
  const first = found.find(Boolean);
  if (!first) return;
  throw new KubeloopError(
    `cannot join "${name}": ${subjectOf(first, first.metadata)} exists; pass --error-on-existing=false to update it`,
  );
}

/** Refuses a second name for a member, and another cluster under a member's name. Returns its ID. */
export async function checkIdentity(
  host: Host,
  name: string,
  member: Client,
  isLimited: boolean,
): Promise<string | undefined> {
  const mark = await member.get(Namespace, identityNamespace(host.namespace, isLimited));
  if (!mark) return undefined;
  const { uid } = mark.metadata;
  const clusters = await host.client.list(KubeFedCluster, { namespace: host.namespace });
  const existing = clusters.find(({ metadata }) => metadata.name === name);
  const replaced = existing && refuseReplaced(existing, uid);
  if (replaced) throw new KubeloopError(`cannot join "${name}": ${replaced.cause}`);
  const other = clusters.find((it) => it !== existing && identityOf(it) === uid)?.metadata.name;
  if (other) {
    throw new KubeloopError(
      `cannot join "${name}": that cluster is already a member as "${other}"; check --cluster-context, or unjoin "${other}" first`,
    );
  }
  return uid;
}

async function awaitToken(
  member: Client,
  account: ObjectKey,
  cluster: string,
): Promise<Readonly<Record<string, string | undefined>>> {
  const data = await waitFor(30_000, async () => {
    const secret = await member.get(Secret, account);
    return secret?.data?.token && secret.data;
  });
  if (data) return data;
  throw new KubeloopError(
    `cluster "${cluster}" put no token into ${subjectOf(Secret, account)} within 30s; check its kube-controller-manager, then join again with --error-on-existing=false`,
  );
}

/** Returns the Secret's name. */
async function storeToken(
  host: Host,
  cluster: string,
  name: string | undefined,
  token = '',
): Promise<string> {
  const data = { token };
  if (name) return host.ensure(Secret, { metadata: host.own(name), data }).then(() => name);
  const metadata = { namespace: host.namespace, generateName: `${cluster}-` };
  const subject = `Secret for "${cluster}" in ${host.namespace}`;
  const secret = await host.change({ subject, verb: 'created' }, () =>
    host.client.create(Secret, { metadata, data }),
  );
  return secret?.metadata.name ?? cluster;
}
