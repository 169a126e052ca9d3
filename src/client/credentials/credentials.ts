import { abortable } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import type { Connection } from '../connection.js';
import { execSource } from './exec.js';
import type { Identity, Proof, ProofSource } from './identity.js';
import { impersonationHeaders } from './impersonation.js';
import { hasStoredCredentials, storedSource } from './stored.js';

export type { Identity };

export interface Credentials {
  /** The identity for the next request. Cheap, unless it has to be renewed. */
  current(signal?: AbortSignal): Promise<Identity>;
  /**
   * Reports a 401. Renews once for all requests that used this identity, and tells whether a retry
   * would use other credentials. Rejects if the renewal fails.
   */
  rejected(identity: Identity): Promise<boolean>;
  /** Stops a plugin that is running. */
  close(): void;
}

export function createCredentials(connection: Connection, log: Logger): Credentials {
  const { server, impersonate } = connection;
  const source = sourceOf(connection, log);
  const impersonation = impersonate ? impersonationHeaders(impersonate, server) : {};
  const lifetime = new AbortController();
  let held: { readonly identity: Identity; readonly proof: Proof; refused?: true } | undefined;
  let renewal: Promise<Identity> | undefined;

  // Each renewal makes a new object, by which a late 401 is told from a fresh one.
  const renew = async (): Promise<Identity> => {
    const proof = await source(lifetime.signal);
    const { authorization, certificate } = proof;
    const last = held?.identity.certificate;
    const identity = {
      headers: authorization ? { ...impersonation, authorization } : impersonation,
      certificate: certificate?.cert === last?.cert ? last : certificate,
    };
    held = { identity, proof };
    return identity;
  };

  const current = async (signal?: AbortSignal): Promise<Identity> => {
    if (held && !held.refused && !held.proof.isStale()) return held.identity;
    signal?.throwIfAborted();
    renewal ??= renew().finally(() => (renewal = undefined));
    return abortable(renewal, signal);
  };

  return {
    current,
    async rejected(identity) {
      if (held?.identity === identity) held.refused = true;
      const next = await current();
      return (
        next.headers.authorization !== identity.headers.authorization ||
        next.certificate !== identity.certificate
      );
    },
    close: () => lifetime.abort(new KubeloopError(`The client of ${server} is closed`)),
  };
}

function sourceOf(connection: Connection, log: Logger): ProofSource {
  const { server } = connection;
  const secure = URL.canParse(server) && new URL(server).protocol === 'https:';
  const settings = (secure && connection.credentials) || {};
  return settings.exec && !hasStoredCredentials(settings)
    ? execSource(settings.exec, connection, log)
    : storedSource(settings, server, log);
}
