import type { ClientRequest, IncomingMessage } from 'node:http';
import { KubeloopError } from '../../../index.js';

type HeaderMap = Readonly<Record<string, string>>;

/** Something to fetch, and how to prove the right to it. */
export interface Remote {
  readonly url: URL;
  /** Headers for a request to the URL's own origin. No other origin gets them. */
  credentials(url: URL): HeaderMap | Promise<HeaderMap>;
}

/** Starts a GET, by whatever route and with whatever trust the machine has. */
export type Open = (
  url: URL,
  options: { headers: HeaderMap; signal: AbortSignal },
) => ClientRequest;

export interface Network {
  readonly open: Open;
  /** Milliseconds of silence after which a connection counts as broken. */
  readonly stallTimeout: number;
  /** How many times in a row to retry when no new bytes arrive. */
  readonly retries: number;
  readonly signal: AbortSignal;
  readonly log: (line: string) => void;
}

/** A failure that a retry cannot fix. */
export class PermanentError extends KubeloopError {}

const maxRedirects = 10;

/** A URL without the parts that may hold credentials. */
export function redactedUrl(url: URL): string {
  return url.origin + url.pathname;
}

export function parseUrl(text: string, what: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:')
    throw new PermanentError(`${what} is not an http or https URL`);
  if (url.username || url.password)
    throw new PermanentError(`${what} holds a user or a password; put credentials in a Secret`);
  return url;
}

/** A GET that follows redirects, and resolves only to a 200 or a 206. Nothing is decompressed. */
export async function get(
  remote: Remote,
  headers: HeaderMap,
  network: Network,
): Promise<IncomingMessage> {
  let { url } = remote;
  let isTrusted = true;
  for (let redirects = 0; redirects <= maxRedirects; redirects++) {
    // After a redirect to another origin, no request gets credentials, even one back to the first.
    isTrusted &&= url.origin === remote.url.origin;
    const credentials = isTrusted ? await remote.credentials(url) : {};
    const response = await send(url, { ...credentials, ...headers }, network);
    const { statusCode: status = 0, headers: answer } = response;
    if (status === 200 || status === 206) return response;
    if (![301, 302, 303, 307, 308].includes(status) || !answer.location) {
      const after = redirects > 0 ? ` from ${url.origin}, after a redirect` : '';
      const cause = `HTTP ${status}${await errorCodeOf(response)}${after}`;
      throw status >= 500 || status === 429 || status === 408
        ? new Error(cause)
        : new PermanentError(cause);
    }
    response.destroy();
    url = parseUrl(answer.location, 'the target of a redirect', url);
  }
  throw new PermanentError(`more than ${maxRedirects} redirects`);
}

function send(url: URL, headers: HeaderMap, network: Network): Promise<IncomingMessage> {
  const { open, stallTimeout, signal } = network;
  return new Promise((resolve, reject) => {
    const options = {
      signal,
      headers: { 'user-agent': 'kubeloop', 'accept-encoding': 'identity', ...headers },
    };
    const request = open(url, options);
    const timer = setTimeout(() => {
      // A request that is still waiting for its socket would report nothing.
      reject(stalled(stallTimeout));
      request.destroy();
    }, stallTimeout);
    request.on('close', () => clearTimeout(timer));
    request.on('error', (error) => reject(certificateErrorOf(url, error) ?? error));
    request.on('response', (response) => {
      clearTimeout(timer);
      resolve(response);
    });
    request.end();
  });
}

function certificateErrorOf(
  { host }: URL,
  { code = '', message }: NodeJS.ErrnoException,
): PermanentError | undefined {
  if (!/CERT|UNABLE_TO_VERIFY/.test(code)) return undefined;
  const fix = /SELF_SIGNED|UNABLE_TO/.test(code)
    ? "; put its authority in the source's caBundle"
    : '';
  return new PermanentError(`the certificate of ${host} is not trusted (${message.trim()})${fix}`);
}

export function stalled(ms: number): Error {
  return new Error(`nothing arrived for ${ms / 1000}s`);
}

/** The code in an S3 error. The rest of a body is left out, as it may repeat the request's headers. */
async function errorCodeOf(response: IncomingMessage): Promise<string> {
  const timer = setTimeout(() => response.destroy(), 2000);
  let start = '';
  try {
    for await (const chunk of response) if ((start += String(chunk)).length > 2000) break;
  } catch {
    // The status alone will do.
  } finally {
    clearTimeout(timer);
  }
  const code = /<Code>([A-Za-z]{1,64})<\/Code>/.exec(start)?.[1];
  return code ? ` (${code})` : '';
}
