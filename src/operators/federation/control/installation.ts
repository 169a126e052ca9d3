import { defineState, KubeloopError, type BaseContext } from '../../../index.js';
import type { StatusRule } from '../../../status.js';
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
  /** Create the default FederatedTypeConfigs with it, unless an existing one has a status. */
  readonly defaultTypes?: boolean;
  /** The most copies that one change of placement or labels removes unconfirmed. Default 25. */
  readonly maxRemovals?: number;
  /** Also propagate the plain objects that Karmada's policies select. Default false. */
  readonly policies?: boolean;
  /** Sum the members' status onto each such object, in a hub with no workload controllers. Default false. */
  readonly aggregateStatus?: boolean;
  /** Rules that judge the health of copies, before the built-in ones. */
  readonly rules?: readonly StatusRule[];
}

/** The settings of the last valid KubeFedConfig that any of the controllers read. */
const lastValid = defineState('operator', (): { settings?: Settings } => ({}));

/** The options of one federation. It never changes, so any number of runtimes can share it. */
export class Installation {
  readonly namespace: string;
  readonly options: FederationOptions;
  /** The `uses` entry that {@link settings} needs. */
  readonly configUse;
  readonly #given: Settings | undefined;

  constructor(options: FederationOptions) {
    const { maxRemovals = 0 } = options;
    if (!Number.isInteger(maxRemovals) || maxRemovals < 0)
      throw new KubeloopError(`maxRemovals must be a whole number from 0 up, not ${maxRemovals}`);
    // With a given config, types run at once, and a start that is cut short would not be noticed.
    if (options.defaultTypes && options.config)
      throw new KubeloopError(
        'defaultTypes (--default-types) cannot go with config (--kubefed-config); apply the types yourself',
      );
    if (options.aggregateStatus && !options.policies)
      throw new KubeloopError('aggregateStatus (--aggregate-status) needs policies (--policies)');
    if (options.policies && (options.config?.scope ?? options.defaultScope) === 'Namespaced')
      throw new KubeloopError('policies (--policies) need the scope Cluster');
    this.options = options;
    this.namespace = options.namespace ?? defaultNamespace;
    this.#given = options.config && settingsOf(options.config);
    this.configUse = { ...this.own(KubeFedConfig), readOnly: true };
  }

  /** A `for` or `uses` entry that watches a kind only in the host's system namespace. */
  own<K>(kind: K): { kind: K; namespaces: string[]; clusters: 'hub' } {
    return { kind, namespaces: [this.namespace], clusters: 'hub' };
  }

  /**
   * The settings in force, by a tracked read. If the KubeFedConfig is deleted or becomes invalid, the
   * last valid settings stay: falling back to the defaults could widen the scope, or turn adoption on.
   */
  async settings(ctx: BaseContext): Promise<Settings | undefined> {
    if (this.#given) return this.#given;
    const config = await ctx.get(KubeFedConfig, { namespace: this.namespace, name: configName });
    const last = ctx.state(lastValid);
    try {
      const read = config && settingsOf(config.spec);
      // The scope is immutable, even where no webhook enforces that.
      if (read) last.settings = { ...read, isLimited: (last.settings ?? read).isLimited };
    } catch {
      // `configController` reports an invalid config.
    }
    return last.settings;
  }
}
