// A ClusterProfile says where a cluster is, and holds no secret. Credentials come from a plugin that
// the operator's own file names, so a profile can never choose the program that runs.

import type { Connection } from '../client/connection.js';
import { connectionOf } from '../client/kubeconfig/context.js';
import { parseKubeconfig } from '../client/kubeconfig/parse.js';
import { readLocalFile } from '../client/local-file.js';
import { field, isRecord, stringifyJson, valueAt, type Fields } from '../objects/json.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

/** One item of the provider file. */
export interface AccessPlugin {
  readonly name: string;
  readonly execConfig: Fields;
  readonly profileSourcedCLIArgsPolicy?: string;
  readonly profileSourcedEnvVarsPolicy?: string;
}

const policies = {
  profileSourcedCLIArgsPolicy: ['Ignore', 'Append'],
  profileSourcedEnvVarsPolicy: ['Ignore', 'AppendIfNotExists', 'Replace'],
};

/** Variables with which common loaders and interpreters run other code than the plugin's. */
const codeVariables =
  /^(PATH|PATHEXT|ENV|SHELLOPTS|PS4|GCONV_PATH|OPENSSL_(CONF|MODULES|ENGINES)|(LD|DYLD|BASH|NODE|_?JAVA|JDK)_.*|(PYTHON|PERL|RUBY).*)$/i;

export async function readProviderFile(path: string): Promise<AccessPlugin[]> {
  const { parseYaml } = await import('../objects/yaml.js');
  const [document, more] = parseYaml(await readLocalFile(path, 'provider file'), path);
  const refusal = (problem: string): Error =>
    new KubeloopError(`cannot use the provider file ${path}: ${problem}`);
  const providers = field(document, 'providers');
  if (!Array.isArray(providers) || providers.length === 0 || more !== undefined)
    throw refusal('it must be one document with a list of providers');
  for (const [index, item] of providers.entries()) {
    if (typeof field(item, 'name') !== 'string' || !isRecord(field(item, 'execConfig')))
      throw refusal(`providers[${index}] needs a name and an execConfig`);
    for (const [name, choices] of Object.entries(policies)) {
      if (!choices.includes((field(item, name) || 'Ignore') as string))
        throw refusal(`providers[${index}].${name} must be one of ${choices.join(', ')}`);
    }
  }
  return providers as AccessPlugin[];
}

/** A profile's ways of access. Those under the deprecated name come last, and so yield to the others. */
export function accessOf(profile: KubernetesObject): Fields[] {
  return ['accessProviders', 'credentialProviders']
    .flatMap((name) => valueAt(profile, ['status', name]) ?? [])
    .filter(isRecord);
}

/** Uses the first plugin that the profile names too. Throws if there is none, or its access is unsound. */
export async function connectionOfProfile(
  profile: KubernetesObject,
  plugins: readonly AccessPlugin[],
): Promise<Connection> {
  const subject = `ClusterProfile ${formatKey(profile.metadata)}`;
  const offered = accessOf(profile);
  if (offered.length === 0) throw new KubeloopError(`${subject} has no status.accessProviders yet`);
  const plugin = plugins.find(({ name }) => offered.some((it) => it.name === name));
  if (!plugin) {
    const names = offered.map(({ name }) => stringifyJson(name)).join(', ');
    throw new KubeloopError(
      `${subject} offers access by ${names}; add one of them to the provider file`,
    );
  }
  const stanza = offered.find(({ name }) => name === plugin.name)!.cluster;
  // A profile may not turn off the check of the server that gets the credentials.
  const cluster = { ...(isRecord(stanza) && stanza), 'insecure-skip-tls-verify': false };
  const kubeconfig = {
    clusters: [{ name: plugin.name, cluster }],
    users: [{ name: plugin.name, user: { exec: execOf(plugin, cluster, subject) } }],
    contexts: [{ name: plugin.name, context: { cluster: plugin.name, user: plugin.name } }],
  };
  const options = { source: `made from ${subject}`, allowExec: true };
  const parsed = await parseKubeconfig(stringifyJson(kubeconfig), options);
  const connection = connectionOf(parsed, plugin.name);
  if (!/^https:/i.test(connection.server))
    throw new KubeloopError(`${subject} names a server without TLS; write it as https://host:port`);
  return connection;
}

/** The plugin's command, with what its policies let the profile add. */
function execOf(plugin: AccessPlugin, cluster: Fields, subject: string): Fields {
  const extension = (name: string, policy: string | undefined): unknown => {
    if (!policy || policy === 'Ignore') return undefined;
    const id = `clusterprofiles.multicluster.x-k8s.io/exec/${name}`;
    return field(
      [cluster.extensions].flat().find((it) => field(it, 'name') === id),
      'extension',
    );
  };
  const { execConfig, profileSourcedEnvVarsPolicy: envPolicy } = plugin;
  const args = extension('additional-args', plugin.profileSourcedCLIArgsPolicy) ?? [];
  const variables = extension('additional-envs', envPolicy) ?? {};
  if (!Array.isArray(args) || !isRecord(variables))
    throw new KubeloopError(
      `${subject}: additional-args must be a list, and additional-envs a mapping`,
    );
  const own: unknown[] = [execConfig.env ?? []].flat();
  const refused = Object.keys(variables).find((name) => codeVariables.test(name));
  if (refused)
    throw new KubeloopError(
      `${subject}: additional-envs sets ${refused}, which could choose the code that runs; set it in the provider file instead`,
    );
  const added = Object.entries(variables)
    // The plugin inherits the operator's variables, so those exist too.
    .filter(([name]) => envPolicy === 'Replace' || process.env[name] === undefined)
    .map(([name, value]) => ({ name, value }));
  return {
    ...execConfig,
    args: [...[execConfig.args ?? []].flat(), ...(args as unknown[])],
    // Of two variables with one name, the later counts.
    env: envPolicy === 'Replace' ? [...own, ...added] : [...added, ...own],
    interactiveMode: 'Never',
  };
}
