import { setTimeout } from 'node:timers/promises';
import {
  isAlreadyExists,
  isForbidden,
  KubeloopError,
  type Client,
  type ClientOptions,
  type Draft,
  type KubernetesObject,
  type ObjectKey,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { messageOf } from '../../shared.js';
import { FederatedTypeConfig, KubeFedCluster, KubeFedConfig } from '../api/core.js';
import { isNamespaceKind, typeConfigOf } from '../api/federated.js';
import { configName } from '../api/names.js';
import { readConnection } from '../reads.js';
import { isReady } from '../rules/cluster.js';
import { settingsOf, type Settings } from '../rules/config.js';
import type { Member } from '../rules/placement.js';
import { typeOf, type FederatedType } from '../rules/type-config.js';
import { isPulled, workNamespaceOf } from '../rules/work.js';

/** A write that was made or, in a dry run, would be. */
export interface Change {
  /** Such as `Secret shop/token`. */
  readonly subject: string;
  /** Such as `created`. */
  readonly verb: string;
  /** The member's name. Absent for the host. */
  readonly cluster?: string;
}

/** Hears of each step as it happens, so that a task which fails halfway has told what it did. */
export interface Progress {
  changed(change: Change): void;
  skipped(message: string): void;
  warning(message: string): void;
}

export interface HostOptions {
  readonly client: Client;
  /** The system namespace. */
  readonly namespace: string;
  readonly dryRun: boolean;
  readonly progress: Progress;
  /** Opens a client for a member. The caller closes it when the task is over. */
  connect(options: ClientOptions): Client;
  /** The namespace of an object for which the user names none. */
  defaultNamespace(): Promise<string>;
  /** Generates a kind's CustomResourceDefinition. */
  crdOf(kind: Resource): Manifest & { readonly metadata: ObjectKey };
}

/** A member, reached with the address and token that the controller uses. */
export interface MemberAccess extends Member {
  readonly isReady: boolean;
  /** For a pulled member, which the host cannot call: its namespace in the host. */
  readonly workNamespace: string | undefined;
  /** Throws if the member is not ready, or its KubeFedCluster or Secret is malformed. */
  client(): Promise<Client>;
}

/** Where a write goes, if not to the host. */
export interface WriteTarget {
  readonly client: Client;
  readonly cluster?: string;
}

const memberTimeoutMs = 10_000;

/**
 * The host cluster, as the administrative tasks read and change it. Nothing is read until it is
 * asked for.
 */
export class Host {
  readonly client: Client;
  /** The system namespace. */
  readonly namespace: string;
  readonly dryRun: boolean;
  readonly progress: Progress;
  readonly options: HostOptions;

  constructor(options: HostOptions) {
    this.client = options.client;
    this.namespace = options.namespace;
    this.dryRun = options.dryRun;
    this.progress = options.progress;
    this.options = options;
  }

  /** The key of an object in the system namespace. */
  own(name: string): Required<ObjectKey> {
    return { namespace: this.namespace, name };
  }

  /** The key of an object that the user has named, perhaps without its namespace. */
  async keyOf({ scope }: Resource, { namespace, name }: ObjectKey): Promise<ObjectKey> {
    if (scope === 'Cluster') return { name };
    return { namespace: namespace || (await this.options.defaultNamespace()), name };
  }

  /** Reads an object that the user has named, and throws if it is missing. */
  async require<T extends KubernetesObject>(kind: Resource<T>, named: ObjectKey): Promise<T> {
    const key = await this.keyOf(kind, named);
    const object = await this.client.get(kind, key);
    if (object) return object;
    throw new KubeloopError(
      `the host has no ${subjectOf(kind, key)}${key.namespace ? '; check --namespace' : ''}`,
    );
  }

  async settings(): Promise<Settings> {
    const config = await this.client.get(KubeFedConfig, this.own(configName));
    if (config) return settingsOf(config.spec);
    throw new KubeloopError(
      `the host has no KubeFedConfig ${this.namespace}/${configName}; install federation there, or check --host-cluster-context and --kubefed-namespace`,
    );
  }

  /** The enabled types. An invalid FederatedTypeConfig is left out, with a warning. */
  async types(): Promise<FederatedType[]> {
    const configs = await this.client.list(FederatedTypeConfig, { namespace: this.namespace });
    return configs.flatMap((config) => {
      try {
        return [typeOf(config)];
      } catch (error) {
        this.progress.warning(messageOf(error));
        return [];
      }
    });
  }

  /**
   * The enabled types or, for a tenant who may not read them, the federated kinds that the host
   * serves. Those are known by the names that `enable` gives them.
   */
  async visibleTypes(): Promise<FederatedType[]> {
    try {
      return await this.types();
    } catch (error) {
      if (!isForbidden(error)) throw error;
    }
    const kinds = await this.client.kinds();
    return kinds.flatMap((federated) => {
      const target = kinds.find(
        ({ kind, plural }) =>
          federated.kind === `Federated${kind}` && federated.plural === `federated${plural}`,
      );
      const fits =
        target && federated.scope === (isNamespaceKind(target) ? 'Namespaced' : target.scope);
      return fits ? [typeOf(typeConfigOf(target, federated, this.namespace))] : [];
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
        return this.options.connect({ connection, timeouts: { request: memberTimeoutMs } });
      };
      const workNamespace = isPulled(cluster) ? workNamespaceOf(this.namespace, name) : undefined;
      return {
        name,
        labels,
        isReady: isReady(cluster),
        workNamespace,
        client: () => (client ??= open()),
      };
    });
  }

  /** Makes one change, unless this is a dry run, and reports it. */
  async change<T>(change: Change, write: () => Promise<T>): Promise<T | undefined> {
    const result = this.dryRun ? undefined : await write();
    this.progress.changed(change);
    return result;
  }

  /** Creates an object, or merges it into the one that exists. */
  async ensure<T extends KubernetesObject>(
    kind: Resource<T>,
    object: NoInfer<Draft<T>> & { readonly metadata: ObjectKey },
    { client, cluster }: WriteTarget = this,
  ): Promise<void> {
    const exists = await client.get(kind, object);
    const merge = (): Promise<T> => client.patch(kind, object, object);
    const create = (): Promise<T> =>
      client.create(kind, object).catch((error: unknown) => {
        if (isAlreadyExists(error)) return merge();
        throw error;
      });
    const subject = subjectOf(kind, object.metadata);
    const verb = exists ? 'updated' : 'created';
    await this.change({ subject, verb, cluster }, exists ? merge : create);
  }

  /** Deletes an object, and returns whether it was there. */
  async remove(
    kind: Resource,
    key: ObjectKey,
    { client, cluster }: WriteTarget = this,
  ): Promise<boolean> {
    const object = await client.get(kind, key);
    if (!object) return false;
    const change = { subject: subjectOf(kind, key), verb: 'deleted', cluster };
    await this.change(change, () => client.delete(kind, object));
    return true;
  }
}

/** An object as messages name it, such as `Secret shop/token`. */
export function subjectOf(
  { kind }: { readonly kind: string },
  { namespace, name }: ObjectKey,
): string {
  return `${kind} ${namespace ? `${namespace}/${name}` : name}`;
}

/** Repeats a read until its result is truthy. Returns `undefined` when the time is up. */
export async function waitFor<T>(
  timeoutMs: number,
  read: () => Promise<T>,
): Promise<T | undefined> {
  for (const end = performance.now() + timeoutMs; performance.now() < end; await setTimeout(100)) {
    const found = await read();
    if (found) return found;
  }
  return undefined;
}
