import { createClient, resolveConnection, type ConnectOptions } from '../../client/client.js';
import { isAlreadyExists } from '../../client/errors.js';
import type { Client, ClosableClient } from '../../client/types.js';
import type { Resource } from '../../objects/resource.js';
import {
  formatKey,
  type Draft,
  type KubernetesObject,
  type ObjectKey,
} from '../../objects/types.js';
import {
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
} from '../../operators/federation/api/core.js';
import { configName } from '../../operators/federation/api/names.js';
import { readConnection } from '../../operators/federation/control/members.js';
import { isReady } from '../../operators/federation/rules/cluster.js';
import { settingsOf, type Settings } from '../../operators/federation/rules/config.js';
import type { Member } from '../../operators/federation/rules/placement.js';
import { typeOf, type FederatedType } from '../../operators/federation/rules/type-config.js';
import { pause } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { FlagValues } from '../go-flags.js';
import { note, print, warnings, type commonFlags } from './command.js';

/** A member, reached as the controller reaches it. */
export interface MemberAccess extends Member {
  readonly isReady: boolean;
  /** Throws why it cannot be used. */
  client(): Promise<Client>;
}

const memberTimeout = 10_000;

/** The host cluster of one command. Nothing is read until it is asked for. */
export class Host {
  readonly client: Client;
  /** The system namespace. */
  readonly namespace: string;
  readonly dryRun: boolean;
  readonly kubeconfig: string | undefined;
  readonly context: string | undefined;
  readonly #clients: ClosableClient[] = [];

  constructor(flags: FlagValues<typeof commonFlags>) {
    this.namespace = flags['kubefed-namespace'];
    this.dryRun = flags['dry-run'];
    this.kubeconfig = flags.kubeconfig || undefined;
    this.context = flags['host-cluster-context'] || undefined;
    this.client = this.connect({ kubeconfig: this.kubeconfig, context: this.context });
  }

  connect(options: ConnectOptions): Client {
    const client = createClient({ ...options, log: warnings });
    this.#clients.push(client);
    return client;
  }

  close(): void {
    for (const client of this.#clients) client.close();
  }

  /** The key of an object in the system namespace. */
  own(name: string): Required<ObjectKey> {
    return { namespace: this.namespace, name };
  }

  async contextNamespace(): Promise<string> {
    const { kubeconfig, context } = this;
    return (await resolveConnection({ kubeconfig, context })).namespace ?? 'default';
  }

  /** An object that the user has named. With no namespace, it is in the context's. */
  async require<T extends KubernetesObject>(kind: Resource<T>, key: ObjectKey): Promise<T> {
    const isNamespaced = kind.scope === 'Namespaced';
    const namespace = isNamespaced ? key.namespace || (await this.contextNamespace()) : undefined;
    const object = await this.client.get(kind, { namespace, name: key.name });
    if (object) return object;
    const subject = subjectOf(kind, { namespace, name: key.name });
    throw new KubeloopError(
      `the host has no ${subject}${isNamespaced ? '; check --namespace' : ''}`,
    );
  }

  async settings(): Promise<Settings> {
    const config = await this.client.get(KubeFedConfig, this.own(configName));
    if (config) return settingsOf(config.spec);
    throw new KubeloopError(
      `the host has no KubeFedConfig ${this.namespace}/${configName}; install federation there, or check --host-cluster-context and --kubefed-namespace`,
    );
  }

  async types(): Promise<FederatedType[]> {
    const configs = await this.client.list(FederatedTypeConfig, { namespace: this.namespace });
    return configs.flatMap((config) => {
      try {
        return [typeOf(config)];
      } catch (error) {
        note(`warning: ${messageOf(error)}`);
        return [];
      }
    });
  }

  async members(): Promise<MemberAccess[]> {
    const clusters = await this.client.list(KubeFedCluster, { namespace: this.namespace });
    return clusters.map((cluster) => {
      const { name, labels = {} } = cluster.metadata;
      let client: Promise<Client> | undefined;
      const open = async (): Promise<Client> => {
        if (!isReady(cluster)) throw new KubeloopError(`cluster "${name}" is not ready`);
        const connection = await readConnection(cluster, this.client);
        return this.connect({ connection, timeouts: { request: memberTimeout } });
      };
      return { name, labels, isReady: isReady(cluster), client: () => (client ??= open()) };
    });
  }

  /** Makes one change, unless this is a dry run, and says so. */
  async change<T>(subject: string, verb: string, write: () => Promise<T>): Promise<T | undefined> {
    const result = this.dryRun ? undefined : await write();
    print(`${subject} ${verb}${this.dryRun ? ' (dry run)' : ''}`);
    return result;
  }

  /** Creates an object, or merges it into the one that exists. */
  async ensure<T extends KubernetesObject>(
    kind: Resource<T>,
    object: NoInfer<Draft<T>> & { readonly metadata: ObjectKey },
    { client = this.client, where = '' } = {},
  ): Promise<void> {
    const exists = await client.get(kind, object);
    const merge = (): Promise<T> => client.patch(kind, object, object);
    const create = (): Promise<T> =>
      client.create(kind, object).catch((error: unknown) => {
        if (isAlreadyExists(error)) return merge();
        throw error;
      });
    const subject = subjectOf(kind, object.metadata);
    await this.change(
      subject,
      `${exists ? 'updated' : 'created'}${where}`,
      exists ? merge : create,
    );
  }

  /** Gives whether it was there. */
  async remove(
    kind: Resource,
    key: ObjectKey,
    { client = this.client, where = '' } = {},
  ): Promise<boolean> {
    const object = await client.get(kind, key);
    if (object)
      await this.change(subjectOf(kind, key), `deleted${where}`, () => client.delete(kind, object));
    return object !== undefined;
  }
}

export function subjectOf({ kind }: { readonly kind: string }, key: ObjectKey): string {
  return `${kind} ${formatKey(key)}`;
}

/** The first result that is not empty, or `undefined` when the time is up. */
export async function poll<T>(ms: number, look: () => Promise<T>): Promise<T | undefined> {
  for (const end = performance.now() + ms; performance.now() < end; await pause(100)) {
    const found = await look();
    if (found) return found;
  }
  return undefined;
}
