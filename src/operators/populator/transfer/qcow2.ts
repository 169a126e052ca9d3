import { open } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { readAll } from './bytes.js';
import { decompress } from './compression.js';

const tableOffset = 0x00fffffffffffe00n;
const sector = 512;

/**
 * Whether a qcow2 file ends within a compressed cluster. `qemu-img` does not tell where those are,
 * and may decode the zeros that it reads past the end. It must have checked the tables already.
 */
export async function endsWithinCluster(path: string): Promise<boolean> {
  const file = await open(path);
  const read = async (position: number, length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, position)).buffer;
  try {
    const { size } = await file.stat();
    const header = await read(0, 112);
    const clusterBits = header.readUInt32BE(20);
    const features = header.readUInt32BE(4) >= 3 ? header[79]! : 0;
    const [isZstd, entryLength] = [features & 8, features & 16 ? 16 : 8];
    // An entry has the cluster's offset, and above it how many more sectors it reaches into.
    const offsetBits = 70 - clusterBits;
    let last = { start: 0, end: 0 };
    const l1 = await read(Number(header.readBigUInt64BE(40)), header.readUInt32BE(36) * 8);
    for (let i = 0; i < l1.length; i += 8) {
      const offset = Number(l1.readBigUInt64BE(i) & tableOffset);
      const l2 = offset ? await read(offset, 2 ** clusterBits) : Buffer.alloc(0);
      for (let j = 0; j < l2.length; j += entryLength) {
        if (!(l2[j]! & 0x40)) continue;
        const entry = BigInt.asUintN(62, l2.readBigUInt64BE(j));
        const start = Number(BigInt.asUintN(offsetBits, entry));
        const end = start - (start % sector) + (Number(entry >> BigInt(offsetBits)) + 1) * sector;
        if (start > last.start) last = { start, end };
      }
    }
    if (last.end <= size) return false;
    if (last.start >= size) return true;
    // A whole file need not fill its last sector.
    const rest = Readable.from([await read(last.start, size - last.start)]);
    return await readAll(decompress(rest, isZstd ? 'zstd' : 'deflate'), 2, 'a cluster').then(
      () => false,
      () => true,
    );
  } finally {
    await file.close();
  }
}
