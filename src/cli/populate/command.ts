import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import {
  fillFromS3,
  fillFromUrl,
  type FillOptions,
} from '../../operators/populator/transfer/fill.js';
import { onAbort, AbortScope } from '../../support/abort.js';
import { parseDuration } from '../../support/duration.js';
import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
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
  readonly secretDir?: string;
  readonly sha256?: string;
  readonly format?: string;
  readonly fileName?: string;
  readonly maxBytes?: string;
  readonly retries: string;
  readonly stallTimeout: string;
  readonly messageFile?: string;
}

const progressInterval = 5000;

const tooLarge = 'the content is larger than the volume; create the claim again with more storage';
const advice: Readonly<Record<string, string>> = {
  ENOSPC: tooLarge,
  EDQUOT: tooLarge,
  EACCES: "if the volume's driver ignores fsGroup, set runAsUser in the source",
  EEXIST: 'two parts of the content have this one path',
};

/** `kubeloop populate`: the work of the Pod of an HttpSource or an S3Source. */
export async function populateCommand(protocol: string, flags: PopulateFlags): Promise<void> {
  const [fill, settings] = [fillerOf(protocol, flags), settingsOf(flags)];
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
  const timer = setInterval(() => log(describe()), progressInterval);
  try {
    await fill({ ...settings, open: openerFor(process.env), signal: scope.signal, log, progress });
    if (!settings.block) await flush(settings.path, log);
    log(`${describe()}; ${settings.path} is filled`);
  } catch (thrown) {
    const error = scope.signal.aborted ? (scope.signal.reason as Error) : explained(thrown);
    // Without the file, a kubelet falls back on the log.
    if (flags.messageFile)
      await writeFile(flags.messageFile, printable(messageOf(error))).catch(() => {});
    throw error;
  } finally {
    clearInterval(timer);
    scope.abort();
  }
}

/** The claim binds before the volume is unmounted, so a node that fails then must lose nothing. */
async function flush(folder: string, log: (line: string) => void): Promise<void> {
  if (process.platform !== 'linux') return;
  try {
    // Node has no syncfs, and a flush of each file would take minutes for a large tree.
    await promisify(execFile)('sync', ['-f', resolve(folder)]);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return log('no sync program; the files may not be on disk yet');
    throw new KubeloopError(`cannot write the volume to its disk: ${messageOf(error).trim()}`);
  }
}

function fillerOf(protocol: string, flags: PopulateFlags): (options: FillOptions) => Promise<void> {
  const { url = process.env.KUBELOOP_POPULATE_URL, bucket, key, prefix } = flags;
  if (protocol === 'http') {
    if (!url) throw new UsageError('say what to fetch, with --url or KUBELOOP_POPULATE_URL');
    return (options) => fillFromUrl(url, options);
  }
  if (protocol !== 's3') throw new UsageError(`the protocol is http or s3, not "${protocol}"`);
  if (!bucket || (key === undefined) === (prefix === undefined))
    throw new UsageError('say what to fetch, with --bucket and either --key or --prefix');
  if (key === undefined && (flags.sha256 ?? flags.format ?? flags.fileName) !== undefined)
    throw new UsageError('--sha256, --format and --file-name need --key');
  return (options) => fillFromS3({ ...flags, bucket }, options);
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
  if (format !== undefined && format !== 'file' && format !== 'tar' && format !== 'raw')
    throw new UsageError('--format must be file, tar or raw');
  return {
    path,
    block: device !== undefined,
    clean: flags.clean ?? false,
    sha256,
    format,
    fileName,
    secretDir,
    maxBytes: maxBytes === undefined ? undefined : wholeNumber('--max-bytes', maxBytes),
    retries: wholeNumber('--retries', flags.retries),
    stallTimeout: stallTimeoutOf(flags.stallTimeout),
  };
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

/** An error of the file system or of zlib is no fault of this program. */
function explained(error: unknown): unknown {
  const code = codeOf(error);
  if (error instanceof KubeloopError || !code) return error;
  const fix = advice[code] ? `; ${advice[code]}` : '';
  return new KubeloopError(`cannot fill the volume: ${messageOf(error)}${fix}`);
}

function mebibytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
