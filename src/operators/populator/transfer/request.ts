import type { ClientRequest, IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { KubeloopError } from '../../../index.js';

type HeaderMap = Readonly<Record<string, string>>;

/** Something to fetch, and how to prove the right to it. */
export interface Remote {
  readonly url: URL;
  /** Headers for a request to the URL's own origin. No other origin gets them. */
  credentials(url: URL): HeaderMap | Promise<HeaderMap>;
  /** May change the URL or the credentials after its origin has refused. True to be asked once more. */
  recover?(refusal: Refusal): boolean | Promise<boolean>;
  /** What the user can do about a refusal. */
  advice?(refusal: Refusal): string | undefined;
}

/** A response that does not have the content. */
export interface Refusal {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Its start. It must not reach a message, as it may repeat the request's headers. */
  readonly body: string;
}

/** Starts a GET, by whatever route and with whatever trust the machine has. `signal` ends only a tunnel that it is opening. */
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

/** Only the settings that every request shares. */
export function networkOf({ open, stallTimeout, retries, signal, log }: Network): Network {
  return { open, stallTimeout, retries, signal, log };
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
  let [isTrusted, hasRecovered] = [true, false];
  for (let redirects = 0; redirects <= maxRedirects;) {
    // After a redirect to another origin, no request gets credentials, even one back to the first.
    isTrusted &&= url.origin === remote.url.origin;
    const credentials = isTrusted ? await remote.credentials(url) : {};
    const response = await send(url, { ...credentials, ...headers }, network);
    const { statusCode: status = 0, headers: answer } = response;
    if (status === 200 || status === 206) return response;
    const location = [301, 302, 303, 307, 308].includes(status) ? answer.location : undefined;
    const refusal = { status, headers: answer, body: location ? '' : await startOf(response) };
    response.destroy();
    if (isTrusted && !hasRecovered && (await remote.recover?.(refusal))) {
      [url, hasRecovered] = [remote.url, true];
    } else if (location) {
      url = parseUrl(location, 'the target of a redirect', url);
      redirects++;
    } else {
      const after = redirects > 0 ? ` from ${url.origin}, after a redirect` : '';
      const advice = isTrusted && remote.advice?.(refusal);
      const cause = `HTTP ${status}${errorCodeIn(refusal.body)}${after}${advice ? `; ${advice}` : ''}`;
      throw status >= 500 || status === 429 || status === 408
        ? new Error(cause)
        : new PermanentError(cause);
    }
  }
  throw new PermanentError(`more than ${maxRedirects} redirects`);
}

function send(url: URL, headers: HeaderMap, network: Network): Promise<IncomingMessage> {
  const { open, stallTimeout, signal } = network;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const options = {
      signal,
      headers: { 'user-agent': 'kubeloop', 'accept-encoding': 'identity', ...headers },
    };
    const request = open(url, options);
    // A request that is still waiting for its socket would report nothing. An error passed to
    // `destroy` could reach a socket that is back in the pool, where nothing listens for it.
    const end = (error: unknown): void => {
      reject(error as Error);
      request.destroy();
    };
    const timer = setTimeout(() => end(stalled(stallTimeout)), stallTimeout);
    const abort = (): void => end(signal.reason);
    signal.addEventListener('abort', abort);
    request.on('close', () => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    });
    request.on('error', (error) => reject(connectionErrorOf(url, error) ?? error));
    request.on('response', (response) => {
      clearTimeout(timer);
      resolve(response);
    });
    request.end();
  });
}

function connectionErrorOf(
  { host }: URL,
  { code = '', message }: NodeJS.ErrnoException,
): PermanentError | undefined {
  if (code === 'EPROTO' && message.includes('wrong version number'))
    return new PermanentError(
      `${host} does not speak HTTPS; use http, or plainHttp for a registry`,
    );
  if (!/CERT|UNABLE_TO_VERIFY/.test(code)) return undefined;
  const fix = /SELF_SIGNED|UNABLE_TO/.test(code)
    ? "; put its authority in the source's caBundle"
    : '';
  return new PermanentError(`the certificate of ${host} is not trusted (${message.trim()})${fix}`);
}

export function stalled(ms: number): Error {
  return new Error(`nothing arrived for ${ms / 1000}s`);
}

async function startOf(response: IncomingMessage): Promise<string> {
  const timer = setTimeout(() => response.destroy(), 2000);
  let start = '';
  try {
    for await (const chunk of response) if ((start += String(chunk)).length > 2000) break;
  } catch {
    // The status alone will do.
  } finally {
    clearTimeout(timer);
  }
  return start;
}

/** The code in an error of S3 or of a registry. */
function errorCodeIn(body: string): string {
  const code = /(?:<Code>|"code": ?")([A-Za-z_]{1,64})[<"]/.exec(body)?.[1];
  return code ? ` (${code})` : '';
}
