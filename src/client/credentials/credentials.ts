import { abortable, type Signal } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import type { Connection } from '../connection.js';
import { execSource } from './exec.js';
import type { Identity, Credential, CredentialSource } from './identity.js';
import { impersonationHeaders } from './impersonation.js';
import { hasStoredCredentials, storedSource } from './stored.js';

export type { Identity };

export interface Credentials {
  /** The identity for the next request. Cheap, unless it has to be renewed. */
  current(signal?: Signal): Promise<Identity>;
  /**
   * Reports a 401. Renews once for all requests that used this identity, and tells whether a retry
   * would use other credentials. Rejects if the renewal fails.
   */
  rejected(identity: Identity, signal?: Signal): Promise<boolean>;
  /** Stops a plugin that is running. */
  close(): void;
}

/** Errors of `current` and `rejected` give the cause and the fix; the caller names the request. */
export function createCredentials(connection: Connection, log: Logger): Credentials {
  const { impersonate } = connection;
  const { origin: server } = new URL(connection.server);
  const source = sourceOf(connection, server.startsWith('https:'), log.child({ server }));
  const impersonation = impersonate ? impersonationHeaders(impersonate, server) : {};
  const lifetime = new AbortController();
  let held:
    { readonly identity: Identity; readonly credential: Credential; refused?: true } | undefined;
  let renewal: Promise<Identity> | undefined;

  // Each renewal makes a new object, so a late 401 for an older identity causes no second renewal.
  const renew = async (): Promise<Identity> => {
    const credential = await source(lifetime.signal);
    const { authorization, certificate } = credential;
    const last = held?.identity.certificate;
    const identity = {
      headers: authorization ? { ...impersonation, authorization } : impersonation,
      certificate: certificate?.cert === last?.cert ? last : certificate,
    };
    held = { identity, credential };
    return identity;
  };

  const current = async (signal?: Signal): Promise<Identity> => {
    if (held && !held.refused && !held.credential.isStale()) return held.identity;
    signal?.throwIfAborted();
    renewal ??= renew().finally(() => (renewal = undefined));
    return abortable(renewal, signal);
  };

  return {
    current,
    async rejected(identity, signal) {
      if (held?.identity === identity) held.refused = true;
      const next = await current(signal);
      return (
        next.headers.authorization !== identity.headers.authorization ||
        next.certificate !== identity.certificate
      );
    },
    close: () => lifetime.abort(new KubeloopError('the client is closed')),
  };
}

function sourceOf(connection: Connection, secure: boolean, log: Logger): CredentialSource {
  const settings = (secure && connection.credentials) || {};
  return settings.exec && !hasStoredCredentials(settings)
    ? execSource(settings.exec, connection, log)
    : storedSource(settings, log);
}
