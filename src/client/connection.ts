import type { StringMap } from '../objects/types.js';

/** How to reach one API server, and as whom. Plain data. */
export interface Connection {
  /** The URL. A path in it is kept as a prefix of every request. */
  readonly server: string;
  /** The namespace that a bare name refers to. Default `default`. */
  readonly namespace?: string;
  readonly tls?: TlsSettings;
  /** An `http`, `https` or `socks5` URL. Default: the proxy variables of the environment. */
  readonly proxyUrl?: string;
  readonly disableCompression?: boolean;
  /** Sent to `https` servers only. */
  readonly credentials?: CredentialSettings;
  readonly impersonate?: Impersonation;
}

export interface TlsSettings {
  /** PEM. Default: the system's roots. */
  readonly ca?: string;
  /** A PEM file, read for each new connection. */
  readonly caFile?: string;
  /** The name to ask for and to verify, where it differs from the URL's. */
  readonly serverName?: string;
  /** Checks of the server's certificate to leave out. */
  readonly skip?: readonly ('all' | 'name' | 'validity')[];
}

export interface CredentialSettings {
  readonly token?: string;
  /** Read again as it rotates. */
  readonly tokenFile?: string;
  /** PEM. */
  readonly certificate?: string;
  readonly key?: string;
  readonly certificateFile?: string;
  readonly keyFile?: string;
  readonly username?: string;
  readonly password?: string;
  readonly exec?: ExecPlugin;
}

/** A program that prints credentials, as in a kubeconfig. */
export interface ExecPlugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: StringMap;
  readonly installHint?: string;
  readonly interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
  readonly provideClusterInfo?: boolean;
  /** The cluster's `client.authentication.k8s.io/exec` extension. */
  readonly clusterConfig?: unknown;
  /** Milliseconds before it is stopped. Default 30 s, or 5 min on a terminal. */
  readonly timeout?: number;
}

export interface Impersonation {
  readonly user: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}
