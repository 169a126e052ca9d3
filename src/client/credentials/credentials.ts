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
  /**
   * The same credentials for another path of the server. A 401 there may be that path's own, so the
   * others go on with the present identity while it is renewed, and if that fails.
   */
  share(): Credentials;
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

  const renewed = async (signal?: Signal): Promise<Identity> => {
    signal?.throwIfAborted();
    renewal ??= renew().finally(() => (renewal = undefined));
    return abortable(renewal, signal);
  };

  const current = async (signal?: Signal): Promise<Identity> =>
    held && !held.refused && !held.credential.isStale() ? held.identity : renewed(signal);

  const share = (): Credentials => ({
    current,
    rejected: async (identity, signal) =>
      differ(identity, await (held?.identity === identity ? renewed : current)(signal)),
    close() {},
    share,
  });

  return {
    current,
    async rejected(identity, signal) {
      if (held?.identity === identity) held.refused = true;
      return differ(identity, await current(signal));
    },
    close: () => lifetime.abort(new KubeloopError('the client is closed')),
    share,
  };
}

function differ(a: Identity, b: Identity): boolean {
  return a.headers.authorization !== b.headers.authorization || a.certificate !== b.certificate;
}

function sourceOf(connection: Connection, secure: boolean, log: Logger): CredentialSource {
  const settings = (secure && connection.credentials) || {};
  return settings.exec && !hasStoredCredentials(settings)
    ? execSource(settings.exec, connection, log)
    : storedSource(settings, log);
}
