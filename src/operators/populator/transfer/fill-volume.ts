import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { KubeloopError } from '../../../index.js';
import { messageOf } from '../../shared.js';
import { fillFromImage, type ImageLocation } from './fill-from-image.js';
import { fillFromS3, fillFromUrl, type FillOptions } from './fill.js';

/** A URL, an image, or a key or a prefix in a bucket. */
export type ContentLocation = string | ImageLocation | Parameters<typeof fillFromS3>[0];

const tooLarge = 'the content is larger than the volume; create the claim again with more storage';
/** What the claim's owner can do about an error of the file system, by its code. */
const advice: Readonly<Record<string, string>> = {
  ENOSPC: tooLarge,
  EDQUOT: tooLarge,
  EACCES: "if the volume's driver ignores fsGroup, set runAsUser in the source",
  EEXIST: 'two parts of the content have this one path',
};

/** The work of a populator's Pod. It resolves only once the whole content is in the volume. */
export async function fillVolume(from: ContentLocation, options: FillOptions): Promise<void> {
  try {
    if (typeof from === 'string') await fillFromUrl(from, options);
    else await ('image' in from ? fillFromImage(from, options) : fillFromS3(from, options));
  } catch (error) {
    throw withAdvice(error);
  }
  if (!options.block) await flush(options.path, options.log);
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

/** An error of the file system or of zlib is not a bug, so it gets a message and no stack trace. */
function withAdvice(error: unknown): unknown {
  const code = codeOf(error);
  if (error instanceof KubeloopError || typeof code !== 'string') return error;
  const fix = advice[code] ? `; ${advice[code]}` : '';
  return new KubeloopError(`cannot fill the volume: ${messageOf(error)}${fix}`);
}

const codeOf = (error: unknown): unknown => (error as { code?: unknown } | undefined)?.code;
