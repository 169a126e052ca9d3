import { compressionOf } from './compression.js';
import { PermanentError } from './request.js';

/** The formats that `qemu-img` converts. */
export const imageFormats = ['qcow2', 'vmdk', 'vhd', 'vhdx', 'vdi'] as const;

export type DiskFormat = 'raw' | (typeof imageFormats)[number];

export interface DiskHeader {
  readonly format: DiskFormat;
  /** The size of the disk within an image, where the header has it. */
  readonly size?: number;
}

/** How many bytes {@link diskHeaderOf} needs. */
export const headerLength = 1024;

const convert = 'convert it with: qemu-img convert -O qcow2';
const extract = 'serve the disk image within it';
const recompress = 'serve the image plain, or in gzip, zstd or xz';

/* oxlint-disable no-control-regex */
/** What is no disk, by its first bytes as Latin-1. */
const notDisks: readonly (readonly [RegExp, string])[] = [
  [/^$/, 'empty'],
  [/^[^]{257}ustar[\0 ]/, `a tar archive, such as an OVA; ${extract}`],
  // Before POSIX, tar had no magic bytes: this is a name, then a mode, a user and a group in octal.
  [/^[^\0][^]{99}([ 0-7]{6,7}[\0 ]{1,2}){3}/, `a tar archive; ${extract}`],
  [/^PK(\x03\x04|\x05\x06|\x07\x08)/, `a zip archive; ${extract}`],
  [/^(7z\xbc\xaf|Rar!\x1a|!<arch>\n|07070[127]|MSCF\0)/, `an archive; ${extract}`],
  [/^BZh\d1AY/, `bzip2 data; ${recompress}`],
  [/^(\x04\x22\x4d\x18|LZIP\x01|\x5d\0\0[^]\0|\x89LZO)/, `compressed data; ${recompress}`],
  [/^(QED\0|COWD|Without(FreeSpace|FreSpacExt))/, `an image of another format; ${convert}`],
  [
    /^\s*# Disk DescriptorFile|^\s*createType\s*=/im,
    `a VMDK descriptor, whose extents are in other files; ${convert}`,
  ],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer; give the URL of the file itself'],
  [
    /^(\xef\xbb\xbf)?\s*(<[!?a-z]|\[?\s*\{\s*")[^\0]*$|^\xff\xfe(\s\0)*<\0/i,
    'an HTML page, or XML or JSON; check the URL and the credentials',
  ],
];
/* oxlint-enable no-control-regex */

/**
 * Tells the format from the first bytes. It refuses what is no disk, and an image that refers to
 * other files, since `qemu-img` would open those even to describe it.
 */
export function diskHeaderOf(start: Buffer): DiskHeader {
  const header = Buffer.concat([start], headerLength);
  const text = start.toString('latin1');
  if (text.startsWith('QFI\xfb')) return qcow2(header);
  if (text.startsWith('KDMV')) return vmdk(header);
  if (text.startsWith('conectix')) return vhd(header);
  if (text.startsWith('vhdxfile')) return { format: 'vhdx' };
  if (header.readUInt32LE(0x40) === 0xbeda107f)
    return { format: 'vdi', size: Number(header.readBigUInt64LE(0x170)) };
  const other = compressionOf(start)
    ? `compressed twice; ${recompress}`
    : notDisks.find(([pattern]) => pattern.test(text))?.[1];
  if (other) throw new PermanentError(`a block volume needs a disk image, and this is ${other}`);
  return { format: 'raw' };
}

function qcow2(header: Buffer): DiskHeader {
  if (header.readBigUInt64BE(8) !== 0n) throw notWhole('qcow2', 'a backing file');
  const hasDataFile = header.readUInt32BE(4) >= 3 && (header.readBigUInt64BE(72) & 4n) !== 0n;
  if (hasDataFile) throw notWhole('qcow2', 'an external data file');
  if (header.readUInt32BE(32) !== 0) throw new PermanentError('the qcow2 image is encrypted');
  return { format: 'qcow2', size: Number(header.readBigUInt64BE(24)) };
}

function vmdk(header: Buffer): DiskHeader {
  const size = Number(header.readBigUInt64LE(12)) * 512;
  // With no capacity of its own, the file is read as a descriptor of others.
  if (size === 0) throw notWhole('vmdk', 'extents in other files');
  // One part of a split disk has no descriptor.
  if (header.readBigUInt64LE(28) === 0n || (header.readBigUInt64LE(28) === 1n && header[512] === 0))
    throw notWhole('vmdk', 'its descriptor in another file');
  return { format: 'vmdk', size };
}

/** A fixed VHD has no header, and counts as raw. */
function vhd(header: Buffer): DiskHeader {
  const [dynamic, differencing] = [3, 4];
  const type = header.readUInt32BE(60);
  // qemu-img ignores the parent, and would write zeros for its blocks.
  if (type === differencing)
    throw new PermanentError('the vhd image has a backing file; merge it with its parent');
  if (type !== dynamic) throw new PermanentError('the vhd image is damaged or cut short');
  return { format: 'vhd', size: Number(header.readBigUInt64BE(48)) };
}

export function notWhole(format: DiskFormat, what: string): PermanentError {
  return new PermanentError(`the ${format} image has ${what}; to make it one file, ${convert}`);
}
