import { Cluster } from '../cluster/cluster.js';
import type { EndpointHandle } from '../cluster/endpoint-pool.js';
import type { ListPacer } from '../cluster/list-pacer.js';
import type { ClusterInfo } from '../definition/cluster-context.js';
import type { ClusterSpec } from '../definition/provider.js';
import { canonicalJson, jsonEqual } from '../objects/json.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { FleetEnv } from './fleet-env.js';

/** One listed cluster. It has a `cluster` unless it is disabled. */
export class Member {
  readonly cluster: Cluster | undefined;
  readonly #disabled: string | undefined;
  readonly #identity: string;
  #spec: ClusterSpec;
  #endpoint: EndpointHandle | undefined;

  constructor(spec: ClusterSpec, env: FleetEnv, pacer: ListPacer, changed: () => void) {
    const { name, connection, wildcard, disabled, sizeLimit } = spec;
    this.#spec = spec;
    this.#identity = identityOf(spec);
    try {
      if (disabled || !connection)
        throw new KubeloopError(disabled ?? 'its provider gave no connection');
      if (sizeLimit !== undefined && !(sizeLimit > 0))
        throw new KubeloopError('its sizeLimit must be a number of bytes above 0');
      this.#endpoint = wildcard && env.endpoints.acquire(wildcard.connection);
      const feed =
        wildcard &&
        this.#endpoint!.wildcardFeeds.forMember(wildcard.logicalCluster, wildcard.kinds);
      this.cluster = new Cluster(
        { name, role: 'member', connection, sizeLimit, pacer, feed, changed },
        env,
      );
    } catch (error) {
      this.#disabled = messageOf(error);
    }
  }

  get info(): ClusterInfo {
    const { name, labels = {} } = this.#spec;
    return {
      name,
      labels,
      ...(this.cluster?.status ?? { state: 'disabled', reason: this.#disabled }),
    };
  }

  /** Whether a spec means this same cluster, perhaps with other labels or credentials. */
  isSameAs(spec: ClusterSpec): boolean {
    if (spec === this.#spec) return true;
    const known = this.#spec;
    const names = ['uid', 'disabled', 'wildcard', 'connection', 'sizeLimit'] as const;
    if (names.every((name) => spec[name] === known[name])) return true;
    const mayBeFixed = !this.cluster && !jsonEqual(spec.connection, known.connection);
    return !mayBeFixed && identityOf(spec) === this.#identity;
  }

  /** Takes new labels and credentials for the same cluster. Returns whether the labels changed. */
  update(spec: ClusterSpec): boolean {
    const previous = this.#spec;
    this.#spec = spec;
    const credentials = spec.connection?.credentials;
    if (!jsonEqual(credentials, previous.connection?.credentials))
      this.cluster?.setCredentials(credentials);
    return !jsonEqual(spec.labels ?? {}, previous.labels ?? {});
  }

  close(reason: Error): void {
    this.cluster?.close(reason);
    this.#endpoint?.release();
  }
}

function identityOf({ uid, disabled, wildcard, connection, sizeLimit }: ClusterSpec): string {
  return canonicalJson({
    uid,
    sizeLimit,
    disabled,
    wildcard,
    connection: { ...connection, credentials: undefined },
  });
}
