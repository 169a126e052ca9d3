import type { ClusterContext } from '../../../index.js';
import { KubeFedConfig, type KubeFedConfigSpec } from '../api/core.js';
import { configName, defaultNamespace } from '../api/names.js';
import { settingsOf, type Settings } from '../rules/config.js';

export interface FederationOptions {
  /** Where the KubeFedConfig, the clusters and the types are. Default `kube-federation-system`. */
  readonly namespace?: string;
  /** Replaces the spec of the KubeFedConfig. */
  readonly config?: KubeFedConfigSpec;
  /** The scope of a KubeFedConfig that has to be created. */
  readonly defaultScope?: 'Cluster' | 'Namespaced';
}

/** One federation: its namespace, and the settings in force. */
export class Installation {
  readonly namespace: string;
  readonly options: FederationOptions;
  /** The `uses` entry that {@link settings} needs. */
  readonly configUse;
  readonly #given: Settings | undefined;
  #lastValid: Settings | undefined;

  constructor(options: FederationOptions) {
    this.options = options;
    this.namespace = options.namespace ?? defaultNamespace;
    this.#given = options.config && settingsOf(options.config);
    this.configUse = { ...this.own(KubeFedConfig), readOnly: true };
  }

  /** For the start of a controller: the same operator may have run before, on another host. */
  forgetSettings(): void {
    this.#lastValid = undefined;
  }

  /** An entry for a kind that counts only in the host's system namespace. */
  own<K>(kind: K): { kind: K; namespaces: string[]; clusters: 'hub' } {
    return { kind, namespaces: [this.namespace], clusters: 'hub' };
  }

  /**
   * A tracked read. A KubeFedConfig that is deleted or spoiled changes nothing: falling back to the
   * defaults could widen the scope, or turn adoption on.
   */
  async settings(ctx: Pick<ClusterContext, 'get'>): Promise<Settings | undefined> {
    if (this.#given) return this.#given;
    const config = await ctx.get(KubeFedConfig, { namespace: this.namespace, name: configName });
    try {
      const read = config && settingsOf(config.spec);
      // The scope is immutable, also where no webhook sees to that.
      if (read) this.#lastValid = { ...read, isLimited: (this.#lastValid ?? read).isLimited };
    } catch {
      // The configuration's own controller reports it.
    }
    return this.#lastValid;
  }
}
