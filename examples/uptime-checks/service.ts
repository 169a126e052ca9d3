import { TemporaryError, TerminalError } from 'kubeloop';

export interface Settings {
  readonly url: string;
  readonly intervalSeconds: number;
  /** Ours to choose. The service can search by it. */
  readonly tag: string;
}

export interface Check extends Settings {
  /** The service's to choose. */
  readonly id: string;
}

export interface Account {
  readonly address?: string;
  readonly token?: string;
}

/** A client of the uptime service. Its errors end up in a status, so they never hold the token. */
export function uptimeService({ address, token }: Account, signal: AbortSignal) {
  async function call(method: string, path: string, body?: Settings): Promise<unknown> {
    if (!address || !token) throw new Error('the operator needs UPTIME_ADDRESS and UPTIME_TOKEN');
    const response = await fetch(`${address}${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
      signal,
    }).catch((error: { name: string; cause?: { code?: string } }) => {
      // The message of a failed fetch can quote a header.
      throw new Error(`cannot call the uptime service: ${error.cause?.code ?? error.name}`);
    });
    const text = await response.text();
    if (response.ok) return text ? JSON.parse(text) : undefined;
    if (method === 'DELETE' && response.status === 404) return undefined;
    const message = `the uptime service answered ${method} ${path} with ${response.status}`;
    // The same settings would be refused again.
    if (response.status === 422) throw new TerminalError(`${message}; check the spec`);
    throw new TemporaryError(message, { retryAfter: response.headers.get('retry-after') });
  }
  const pathOf = ({ id }: Check) => `/checks/${encodeURIComponent(id)}`;

  return {
    async find(tag: string) {
      const found = (await call('GET', `/checks?tag=${encodeURIComponent(tag)}`)) as Check[];
      // What is found may be deleted, and a service that ignores the filter gives everyone's checks.
      return found.filter((check) => check.tag === tag);
    },
    create: (settings: Settings) => call('POST', '/checks', settings) as Promise<Check>,
    update: (check: Check, settings: Settings) => call('PUT', pathOf(check), settings),
    delete: (check: Check) => call('DELETE', pathOf(check)),
  };
}
