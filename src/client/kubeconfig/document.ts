import type { CredentialSettings, Impersonation } from '../connection.js';

/** One kubeconfig, or several merged. Paths in it are absolute, and `-data` fields are decoded. */
export interface Kubeconfig {
  /** Where it came from, for messages. */
  readonly source: string;
  readonly currentContext?: string;
  readonly clusters: ReadonlyMap<string, ClusterEntry>;
  readonly users: ReadonlyMap<string, UserEntry>;
  readonly contexts: ReadonlyMap<string, ContextEntry>;
}

export interface ClusterEntry {
  readonly server?: string;
  readonly ca?: string;
  readonly caFile?: string;
  readonly serverName?: string;
  readonly insecure?: boolean;
  readonly proxyUrl?: string;
  readonly disableCompression?: boolean;
  readonly execConfig?: unknown;
}

export interface UserEntry {
  readonly credentials: CredentialSettings;
  readonly impersonate: Partial<Impersonation>;
  readonly authProvider?: string;
}

export interface ContextEntry {
  readonly cluster?: string;
  readonly user?: string;
  readonly namespace?: string;
}

/** The first document to define a name gives the whole entry. */
export function mergeKubeconfigs(configs: readonly Kubeconfig[]): Kubeconfig {
  const firstWins = <T>(section: (config: Kubeconfig) => ReadonlyMap<string, T>) => {
    const merged = new Map<string, T>();
    for (const [name, entry] of configs.flatMap((config) => [...section(config)])) {
      if (!merged.has(name)) merged.set(name, entry);
    }
    return merged;
  };
  return {
    source: configs.map((config) => config.source).join(' + '),
    currentContext: configs.find((config) => config.currentContext)?.currentContext,
    clusters: firstWins((config) => config.clusters),
    users: firstWins((config) => config.users),
    contexts: firstWins((config) => config.contexts),
  };
}
