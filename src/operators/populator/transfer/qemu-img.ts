/*
 * Converts an image that someone else made. `qemu-img` is always told the format, and runs with
 * limits on its memory and, until it converts, its processor time. It reads the missing end of a
 * file as zeros, so the image is first checked to hold every byte that its tables point to.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { notWhole, type DiskFormat } from './disk-format.js';
import { endsWithinCluster } from './qcow2.js';
import { PermanentError } from './request.js';
import type { Capacity } from './volume.js';

interface Image {
  readonly path: string;
  readonly format: DiskFormat;
  readonly signal: AbortSignal;
}

interface ImageInfo {
  readonly 'virtual-size': number;
  readonly 'backing-filename'?: string;
  readonly 'format-specific'?: { readonly data?: { readonly 'parent-cid'?: number } };
}

const limits = { bytes: 2 ** 30, seconds: 60 };
const noParent = 0xffffffff;
/** Of `qemu-img check`: clusters that are only wasted, and a format that has no check. */
const harmlessCodes = [3, 63];
const notFound = 127;

/** Throws unless the image is whole, refers to no other file and fits. Gives the size of its disk. */
export async function inspect(image: Image, capacity: Capacity): Promise<number> {
  let json = '';
  await run(image, ['info', '--output=json'], { onLine: (line) => (json += line) });
  const info = JSON.parse(json) as ImageInfo;
  const { 'parent-cid': parent = noParent } = info['format-specific']?.data ?? {};
  if (info['backing-filename'] !== undefined || parent !== noParent)
    throw notWhole(image.format, 'a backing file');
  capacity.check(info['virtual-size']);

  await run(image, ['check', '-q'], { alsoFine: harmlessCodes });
  if (await isCutShort(image)) throw new PermanentError(`the ${image.format} image is cut short`);
  return info['virtual-size'];
}

async function isCutShort(image: Image): Promise<boolean> {
  const { size } = await stat(image.path);
  // qemu-img compares a VHDX's blocks with the file's size itself, but rounds that up to a sector.
  if (image.format === 'vhdx') return size % 512 !== 0;
  // A VHD ends with a copy of its header.
  if (image.format === 'vhd') {
    const footer = await text(createReadStream(image.path, { start: Math.max(size - 512, 1) }));
    if (!footer.startsWith('conectix')) return true;
  }
  let end = 0;
  await run(image, ['map', '--output=json'], {
    onLine(line) {
      const [, length, offset] = /"length": (\d+).*"data": true.*"offset": (\d+)/.exec(line) ?? [];
      if (offset) end = Math.max(end, Number(offset) + Number(length));
    },
  });
  return end > size || (image.format === 'qcow2' && (await endsWithinCluster(image.path)));
}

/** Writes the whole disk, with its zeros, over the start of a device. */
export function convert(image: Image, device: string): Promise<void> {
  return run(image, ['convert', '-n', '-O', 'raw', '-t', 'writeback'], { target: device });
}

function sourceArguments(format: DiskFormat, path: string): string[] {
  if (format !== 'vhd') return ['-f', format, path];
  // Otherwise it may go by the disk's cylinders and heads, and leave out its last sectors.
  const options = 'driver=vpc,force_size_calc=current_size,file.driver=file';
  return ['--image-opts', `${options},file.filename=${path.replaceAll(',', ',,')}`];
}

interface RunOptions {
  readonly target?: string;
  readonly alsoFine?: readonly number[];
  readonly onLine?: (line: string) => void;
}

async function run(
  { path, format, signal }: Image,
  command: readonly string[],
  { target, alsoFine = [], onLine = () => {} }: RunOptions,
): Promise<void> {
  const bounds = [
    `--data=${limits.bytes}`,
    '--core=0',
    ...(target ? [] : [`--cpu=${limits.seconds}`]),
  ];
  // An absolute path is never taken for an option or a protocol.
  const paths = [path, ...(target ? [target] : [])].map((it) => resolve(it));
  const operands = [...sourceArguments(format, paths[0]!), ...paths.slice(1)];
  const child = spawn('prlimit', [...bounds, 'qemu-img', ...command, ...operands], {
    signal,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let said = '';
  child.stderr.on('data', (chunk) => (said = (said + String(chunk)).slice(0, 400)));
  createInterface(child.stdout).on('line', onLine);
  const [code, killedBy] = (await once(child, 'close').catch((error: NodeJS.ErrnoException) =>
    error.code === 'ENOENT' ? [notFound] : Promise.reject(error),
  )) as [number | null, string?];
  if (code === 0 || alsoFine.includes(code!)) return;
  if (code === notFound) {
    throw new PermanentError(
      `converting a ${format} image needs qemu-img and prlimit, as in kubeloop's Dockerfile; install qemu-utils and util-linux`,
    );
  }
  const cause = killedBy
    ? `qemu-img was ended by ${killedBy}; it may use 1 GiB, and ${limits.seconds} s to read the tables`
    : said.split('\n')[0]!.replaceAll(paths[0]!, 'the image');
  throw new PermanentError(
    target
      ? `cannot convert the ${format} image: ${cause}`
      : `the ${format} image is damaged, cut short or unsupported: ${cause}`,
  );
}
