import { createReadStream } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { peek, type Bytes } from './bytes.js';
import { compressionOf, decompress } from './compression.js';
import { diskHeaderOf, headerLength, type DiskFormat } from './disk-format.js';
import { convert, inspect } from './qemu-img.js';
import { PermanentError } from './request.js';
import { withScratchFile } from './scratch.js';
import type { Capacity } from './volume.js';

interface DiskOptions {
  /** The device. */
  readonly path: string;
  readonly capacity: Capacity;
  /** What the user says that it is. */
  readonly format?: DiskFormat;
  /** The length of the content, if it is known once its first bytes are there. */
  readonly length?: () => number | undefined;
  readonly signal: AbortSignal;
  readonly log: (line: string) => void;
}

/** Writes a disk image, which may be compressed, to a device. `content` may be the path of a file. */
export async function writeDisk(content: Bytes | string, options: DiskOptions): Promise<void> {
  const { capacity, signal } = options;
  const source = typeof content === 'string' ? createReadStream(content, { signal }) : content;
  const [first, stored] = await peek(source, headerLength);
  const compression = compressionOf(first);
  const [start, image] = compression
    ? await peek(decompress(stored, compression), headerLength)
    : [first, stored];
  const { format, size } = diskHeaderOf(start);
  if (options.format && options.format !== format)
    throw new PermanentError(`this is a ${format} image, but format says ${options.format}`);
  capacity.check(size ?? (format === 'raw' && !compression ? (options.length?.() ?? 0) : 0));

  const device = await open(options.path, 'r+');
  const convertFile = (path: string) => writeConverted(path, format, device, options);
  try {
    if (format === 'raw')
      for await (const chunk of capacity.taking(image)) await device.writeFile(chunk);
    else if (typeof content === 'string' && !compression) await convertFile(content);
    else await withScratchFile(image, capacity, convertFile);
    // Nothing is unmounted afterwards, so nothing else would report a failed write.
    await device.sync();
  } finally {
    await device.close();
  }
}

async function writeConverted(
  path: string,
  format: DiskFormat,
  device: FileHandle,
  { path: target, capacity, signal, log }: DiskOptions,
): Promise<void> {
  const image = { path, format, signal };
  const size = await inspect(image, capacity);
  // An empty file in place of a device grows, as it does for a raw image.
  const stats = await device.stat();
  if (stats.isFile() && stats.size === 0) await device.truncate(size);
  log(`converting the ${format} image`);
  await convert(image, target);
}
