import { createHash, type Hash } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { get, PermanentError, redactedUrl, stalled, type Network, type Remote } from './request.js';

export interface DownloadOptions extends Network {
  readonly headers?: Readonly<Record<string, string>>;
  /** The caller verifies a checksum, which reveals a change or a cut. */
  readonly isVerified?: boolean;
  /** The content has an end marker, as an archive does, so truncation is noticed without a length. */
  readonly endsItself?: boolean;
  /** Called before the first byte. */
  readonly onStart?: (version: ContentVersion, headers: IncomingHttpHeaders) => void;
}

/** What must be the same in two responses for one to continue the other. */
interface ContentVersion {
  readonly etag: string | undefined;
  readonly date: string | undefined;
  /** Whichever of the two changes with every byte, and so is fit for `If-Range`. */
  readonly validator: string | undefined;
  readonly length: number | undefined;
  readonly encoding: string;
}

const changed = 'it changed while it was being fetched';

/** The bytes of a URL as they are served, resumed after a broken connection. It throws unless they are whole. */
export async function* download(remote: Remote, options: DownloadOptions): AsyncGenerator<Buffer> {
  const { isVerified, retries, signal } = options;
  const refuse = (cause: string): PermanentError =>
    new PermanentError(`cannot fetch ${redactedUrl(remote.url)}: ${cause}`);
  let version: ContentVersion | undefined;
  let hash: Hash | undefined;
  let received = 0;
  for (let failures = 0; ;) {
    let response: IncomingMessage | undefined;
    try {
      const { validator } = version ?? {};
      // A range is safe only if a validator or a checksum would reveal a change. Otherwise the
      // download starts over, and the bytes that were already received are compared.
      const mayResume = received > 0 && (validator !== undefined || isVerified);
      const range = { range: `bytes=${received}-`, ...(validator && { 'if-range': validator }) };
      response = await get(remote, { ...options.headers, ...(mayResume && range) }, options);
      if (received === 0) {
        version = versionOf(response);
        options.onStart?.(version, response.headers);
        hash = isVerified || version.validator ? undefined : createHash('sha256');
      }
      let position = startOf(response);
      if (position > (mayResume ? received : 0))
        throw new PermanentError('the server sent the wrong part');
      version = continued(version!, response, options);
      const repeated = received > 0 && position === 0 && hash ? createHash('sha256') : undefined;
      for await (const chunk of chunksOf(response, options.stallTimeout)) {
        const known = Math.max(received - position, 0);
        position += chunk.length;
        if (repeated && known > 0) {
          repeated.update(chunk.subarray(0, known));
          if (position >= received && !repeated.digest().equals(hash!.copy().digest()))
            throw new PermanentError(changed);
        }
        const fresh = chunk.subarray(known);
        if (fresh.length === 0) continue;
        received += fresh.length;
        failures = 0;
        hash?.update(fresh);
        yield fresh;
      }
      if (position < (version.length ?? received)) throw new Error('the response ended early');
      break;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof PermanentError) throw refuse(error.message);
      const of = version?.length === undefined ? '' : ` of ${version.length}`;
      const cause = `${received > 0 ? `cut off after ${received}${of} bytes: ` : ''}${causeOf(error)}`;
      if (++failures > retries) throw refuse(cause);
      options.log(`${redactedUrl(remote.url)}: ${cause}; trying again`);
      await delay(Math.min(125 * 2 ** failures, 10_000), undefined, { signal });
    } finally {
      response?.destroy();
    }
  }
}

function versionOf({ headers, statusCode }: IncomingMessage): ContentVersion {
  const { etag, 'last-modified': date } = headers;
  const length =
    statusCode === 206
      ? /\/(\d+)$/.exec(headers['content-range'] ?? '')?.[1]
      : headers['content-length'];
  // A file can change again within the second that its date names.
  const isSettled = Date.parse(headers.date ?? '') - Date.parse(date ?? '') > 1000;
  return {
    etag,
    date,
    validator: etag && !etag.startsWith('W/') ? etag : isSettled ? date : undefined,
    length: length === undefined ? undefined : Number(length),
    encoding: headers['content-encoding'] ?? '',
  };
}

/** Adds what a response says of the content. Throws if the content has changed, or if truncation could go unnoticed. */
function continued(
  first: ContentVersion,
  response: IncomingMessage,
  options: DownloadOptions,
): ContentVersion {
  const next = versionOf(response);
  const isPart = response.statusCode === 206;
  const differs = (name: 'etag' | 'date' | 'length'): boolean =>
    first[name] !== undefined && next[name] !== undefined && first[name] !== next[name];
  // A partial response need not repeat what `If-Range` has vouched for.
  const isVouchedFor = isPart || first.validator === next.etag || first.validator === next.date;
  const isDated = first.validator !== undefined && first.validator === first.date;
  if (differs('etag') || differs('length') || (isDated && differs('date')))
    throw new PermanentError(changed);
  if (first.encoding !== next.encoding && (next.encoding || !isPart))
    throw new PermanentError(changed);
  if (first.validator !== undefined && !isVouchedFor) throw new PermanentError(changed);
  const length = first.length ?? next.length;
  const isFramed = !isPart && /chunked/i.test(response.headers['transfer-encoding'] ?? '');
  if (length === undefined && !isFramed && !options.isVerified && !options.endsItself)
    throw new PermanentError(
      'the server states no length, so a cut would go unnoticed; give a sha256',
    );
  return { ...first, length };
}

function startOf({ statusCode, headers }: IncomingMessage): number {
  if (statusCode !== 206) return 0;
  const start = /^bytes (\d+)-/.exec(headers['content-range'] ?? '')?.[1];
  if (start === undefined) throw new PermanentError('the server sent a part without saying which');
  return Number(start);
}

/** Silence counts only while the reader waits, so a slow disk is not taken for a stall. */
async function* chunksOf(response: IncomingMessage, timeout: number): AsyncGenerator<Buffer> {
  let isWaiting = true;
  const timer = setTimeout(() => isWaiting && response.destroy(stalled(timeout)), timeout);
  try {
    for await (const chunk of response) {
      isWaiting = false;
      yield chunk as Buffer;
      isWaiting = true;
      timer.refresh();
    }
  } finally {
    clearTimeout(timer);
  }
}

function causeOf(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException;
  return message === 'aborted' ? 'the connection broke' : message || code || 'no reason given';
}
