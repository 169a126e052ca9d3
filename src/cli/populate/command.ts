import { writeFile } from 'node:fs/promises';
import {
  fillVolume,
  formats,
  type ContentLocation,
  type FillOptions,
} from '../../operators/populator/tools.js';
import { onAbort, AbortScope } from '../../support/abort.js';
import { parseDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import { readFlag } from '../flag-value.js';
import { stopSignal } from '../stop-signal.js';
import { openerFor } from './network.js';

export interface PopulateFlags {
  readonly folder?: string;
  readonly device?: string;
  readonly clean?: boolean;
  readonly url?: string;
  readonly endpoint?: string;
  readonly region?: string;
  readonly bucket?: string;
  readonly key?: string;
  readonly prefix?: string;
  readonly addressing?: string;
  readonly image?: string;
  readonly platform?: string;
  readonly plainHttp?: boolean;
  readonly secretDir?: string;
  readonly sha256?: string;
  readonly format?: string;
  readonly fileName?: string;
  readonly maxBytes?: string;
  readonly retries: string;
  readonly stallTimeout: string;
  readonly messageFile?: string;
}

const progressIntervalMs = 5000;

/** `kubeloop populate`: the work of the Pod of an HttpSource, an S3Source or an OciSource. */
export async function populateCommand(protocol: string, flags: PopulateFlags): Promise<void> {
  const [from, settings] = [locationOf(protocol, flags), settingsOf(flags)];
  // What has no mode of its own gets the same one on any machine.
  process.umask(0o022);
  const scope = new AbortScope();
  // As a container's first process it would otherwise ignore SIGTERM.
  const stop = (): void => scope.abort(new KubeloopError('stopped before the volume was filled'));
  onAbort(stopSignal(), stop);
  const log = (line: string): void => void process.stderr.write(`${printable(line)}\n`);
  let [received, expected] = [0, 0];
  const progress = {
    received: (bytes: number) => void (received += bytes),
    expect: (bytes: number) => void (expected += bytes),
  };
  const describe = (): string =>
    `received ${mebibytes(received)}` +
    (expected ? ` of ${mebibytes(expected)} (${Math.floor((100 * received) / expected)}%)` : '');
  const timer = setInterval(() => log(describe()), progressIntervalMs);
  try {
    const open = openerFor(process.env);
    await fillVolume(from, { ...settings, open, signal: scope.signal, log, progress });
    log(`${describe()}; ${settings.path} is filled`);
  } catch (thrown) {
    const error = scope.signal.aborted ? (scope.signal.reason as Error) : thrown;
    // If the file cannot be written, the kubelet takes the end of the log as the Pod's message.
    if (flags.messageFile)
      await writeFile(flags.messageFile, printable(messageOf(error))).catch(() => {});
    throw error;
  } finally {
    clearInterval(timer);
    scope.abort();
  }
}

function locationOf(protocol: string, flags: PopulateFlags): ContentLocation {
  const { url = process.env.KUBELOOP_POPULATE_URL, endpoint, region, bucket, key, prefix } = flags;
  if (protocol === 'http') {
    if (!url) throw new UsageError('say what to fetch, with --url or KUBELOOP_POPULATE_URL');
    return url;
  }
  const isForOneFile = (flags.sha256 ?? flags.format ?? flags.fileName) !== undefined;
  if (protocol === 'oci') {
    const { image, platform, plainHttp } = flags;
    if (!image) throw new UsageError('say what to fetch, with --image');
    if (isForOneFile)
      throw new UsageError(
        '--sha256, --format and --file-name are not for an image; to pin it, add @DIGEST',
      );
    return { image, platform, plainHttp };
  }
  if (protocol !== 's3') throw new UsageError(`the protocol is http, s3 or oci, not "${protocol}"`);
  if (!bucket || (key === undefined) === (prefix === undefined))
    throw new UsageError('say what to fetch, with --bucket and either --key or --prefix');
  if (key === undefined && isForOneFile)
    throw new UsageError('--sha256, --format and --file-name need --key');
  const addressing = oneOf('--addressing', ['host', 'path'], flags.addressing);
  return { endpoint, region, bucket, key, prefix, addressing };
}

function settingsOf(
  flags: PopulateFlags,
): Omit<FillOptions, 'open' | 'signal' | 'log' | 'progress'> {
  const { folder, device, sha256, format, fileName, secretDir, maxBytes } = flags;
  const path = folder ?? device;
  if (!path || (folder !== undefined && device !== undefined))
    throw new UsageError('say what to fill, with either --folder or --device');
  if (sha256 !== undefined && !/^[\da-f]{64}$/i.test(sha256))
    throw new UsageError('--sha256 must be 64 hexadecimal digits');
  return {
    path,
    block: device !== undefined,
    clean: flags.clean ?? false,
    sha256,
    format: oneOf('--format', formats, format),
    fileName,
    secretDir,
    maxBytes: maxBytes === undefined ? undefined : wholeNumber('--max-bytes', maxBytes),
    retries: wholeNumber('--retries', flags.retries),
    stallTimeout: stallTimeoutOf(flags.stallTimeout),
  };
}

function oneOf<T extends string>(
  flag: string,
  choices: readonly T[],
  text: string | undefined,
): T | undefined {
  if (text === undefined || choices.includes(text as T)) return text as T | undefined;
  throw new UsageError(`${flag} must be one of ${choices.join(', ')}`);
}

function wholeNumber(flag: string, text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new UsageError(`${flag} must be a whole number, not "${text}"`);
}

function stallTimeoutOf(text: string): number {
  const ms = readFlag('--stall-timeout', () => parseDuration(text));
  if (ms > 0 && ms <= 86_400_000) return ms;
  throw new UsageError('--stall-timeout must be above 0 and at most 24h');
}

function mebibytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
