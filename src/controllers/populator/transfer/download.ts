import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { get, Refusal, shown, stalled, type Patience, type Remote } from './request.js';

export interface DownloadOptions extends Patience {
  readonly sha256?: string;
  /** The content shows by itself where it ends, as an archive does. */
  readonly endsItself?: boolean;
  /** Told the length before the first byte, if the server states it. */
  readonly onLength?: (length: number) => void;
}

/** What must be the same in two responses for one to continue the other. */
interface Edition {
  readonly validator: string | undefined;
  readonly length: number | undefined;
}

/** The bytes of a URL, resumed after a broken connection. It throws unless they are whole. */
export async function* download(remote: Remote, options: DownloadOptions): AsyncGenerator<Buffer> {
  const { sha256, retries, signal } = options;
  const hash = sha256 ? createHash('sha256') : undefined;
  const refuse = (cause: string): Refusal =>
    new Refusal(`cannot fetch ${shown(remote.url)}: ${cause}`);
  let edition: Edition | undefined;
  let received = 0;
  for (let failures = 0; ;) {
    let response: IncomingMessage | undefined;
    try {
      const { validator } = edition ?? {};
      const range = { range: `bytes=${received}-`, ...(validator && { 'if-range': validator }) };
      response = await get(remote, received > 0 ? range : {}, options);
      let position = startOf(response);
      if (received === 0) edition = begin(response, options);
      if (position > received || !continues(response, edition!))
        throw new Refusal('it changed while it was being fetched');
      for await (const chunk of chunksOf(response, options.stallTimeout)) {
        // A server that knows no ranges starts again from the first byte.
        const fresh = chunk.subarray(Math.max(received - position, 0));
        position += chunk.length;
        if (fresh.length === 0) continue;
        received += fresh.length;
        failures = 0;
        hash?.update(fresh);
        yield fresh;
      }
      if (position < (edition!.length ?? received)) throw new Error('the response ended early');
      break;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Refusal) throw refuse(error.message);
      const of = edition?.length === undefined ? '' : ` of ${edition.length}`;
      const cause = `${received > 0 ? `cut off after ${received}${of} bytes: ` : ''}${causeOf(error)}`;
      if (received > 0 && !edition?.validator && !sha256)
        throw refuse(`${cause}; with no ETag, Last-Modified or sha256 it cannot be resumed safely`);
      if (++failures > retries) throw refuse(cause);
      options.log(`${shown(remote.url)}: ${cause}; trying again`);
      await delay(Math.min(125 * 2 ** failures, 10_000), undefined, { signal });
    } finally {
      response?.destroy();
    }
  }
  const actual = hash?.digest('hex');
  if (actual !== sha256?.toLowerCase())
    throw new Refusal(`${shown(remote.url)} has the sha256 checksum ${actual}, not ${sha256}`);
}

function begin(response: IncomingMessage, options: DownloadOptions): Edition {
  const edition = editionOf(response);
  const isFramed = /chunked/i.test(response.headers['transfer-encoding'] ?? '');
  if (edition.length !== undefined) options.onLength?.(edition.length);
  else if (!isFramed && !options.sha256 && !options.endsItself) {
    throw new Refusal('the server states no length, so a cut would go unnoticed; give a sha256');
  }
  return edition;
}

function editionOf({ headers, statusCode }: IncomingMessage): Edition {
  const length =
    statusCode === 206
      ? /\/(\d+)$/.exec(headers['content-range'] ?? '')?.[1]
      : headers['content-length'];
  const strongTag = headers.etag?.startsWith('W/') ? undefined : headers.etag;
  return {
    validator: strongTag ?? headers['last-modified'],
    length: length === undefined ? undefined : Number(length),
  };
}

function continues(response: IncomingMessage, first: Edition): boolean {
  const { validator, length } = editionOf(response);
  // A partial response need not repeat the date that `If-Range` has vouched for.
  const isVouchedFor = response.statusCode === 206 && validator === undefined;
  return (
    (isVouchedFor || validator === first.validator) &&
    (length === undefined || length === (first.length ?? length))
  );
}

function startOf({ statusCode, headers }: IncomingMessage): number {
  if (statusCode !== 206) return 0;
  const start = /^bytes (\d+)-/.exec(headers['content-range'] ?? '')?.[1];
  if (start === undefined) throw new Refusal('the server sent a part without saying which');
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
