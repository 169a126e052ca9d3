import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { folder, kubeloop } from '../support/command.js';
import { hasPrograms, sh } from './programs.js';
import { fill, serve, tar } from './rig.js';

const size = 3 * 2 ** 20;
const used = Buffer.alloc(size, 'an earlier try');

/** A folder with `raw`, a disk that has a hole, and `device`, which is not blank. */
function workshop() {
  const cwd = folder();
  const disk = Buffer.concat([
    randomBytes(2 ** 17),
    Buffer.alloc(size - 2 ** 18),
    Buffer.from(randomBytes(2 ** 16).toString('hex')),
  ]);
  writeFileSync(join(cwd, 'raw'), disk);
  writeFileSync(join(cwd, 'device'), used);
  const path = join(cwd, 'device');
  return {
    cwd,
    write: (image, more = {}) =>
      fill('download', image, { block: true, path, maxBytes: size, ...more }),
    isUntouched: () => readFileSync(path).equals(used),
  };
}

describe.runIf(hasPrograms('converting disks', 'qemu-img', 'prlimit', 'zstd', 'xz'))(
  'with qemu-img',
  () => {
    const images = [
      'qcow2',
      'qcow2 -c',
      'qcow2 -c -o compression_type=zstd,extended_l2=on',
      'qcow2 -o compat=0.10,preallocation=full',
      'vmdk',
      'vmdk -o subformat=streamOptimized',
      'vhdx -o block_size=1M',
      'vdi',
      'vpc -o force_size=on',
    ];

    test.each([
      ...images.map((it) => [it, 'cat']),
      ['qcow2', 'xz -0'],
      ['vmdk', 'gzip'],
      ['raw', 'zstd'],
      ['raw', 'xz -0'],
    ])('%s through %s passes qemu-img compare', async (format, filter) => {
      const { cwd, write } = workshop();
      await write(await sh(`qemu-img convert -O ${format} raw image; ${filter} < image`, cwd));
      const verdict = await sh(
        `qemu-img compare -f ${format.split(' ')[0]} -F raw image device`,
        cwd,
      );
      expect(String(verdict)).toBe('Images are identical.\n');
    });

    test.each(images)('%s that is cut short or too large is refused', async (format) => {
      const { cwd, write, isUntouched } = workshop();
      const image = await sh(`qemu-img convert -O ${format} raw image; cat image`, cwd);
      await expect(write(image, { maxBytes: size - 1 })).rejects.toThrow('larger than the volume');
      expect(isUntouched()).toBe(true);
      const end = image.findLastIndex((byte) => byte !== 0);
      for (const length of [100, 2000, 70_000, 200_000, end - 70_000, end - 100])
        await expect(write(image.subarray(0, length)), `${length}`).rejects.toThrow(
          /^(the|cannot convert the) \w+ image/,
        );
    });

    test('a VHD keeps the sectors beyond its last cylinder', async () => {
      const { cwd, write } = workshop();
      const image = await sh('qemu-img convert -O vpc -o force_size=on raw image; cat image', cwd);
      for (const header of [image.subarray(0, 512), image.subarray(-512)]) {
        header.write('vbox', 28);
        // 90 cylinders, 4 heads and 17 sectors are a little less than the disk.
        header.set([0, 90, 4, 17], 56);
        header.writeInt32BE(~header.fill(0, 64, 68).reduce((sum, byte) => sum + byte), 64);
      }
      await write(image, { format: 'vhd' });
      expect(String(await sh('cmp raw device', cwd))).toBe('');
    });

    test('a compressed qcow2 need not fill its last sector', async () => {
      const { cwd, write } = workshop();
      const image = await sh('qemu-img convert -cO qcow2 raw image; cat image', cwd);
      await write(image.subarray(0, image.findLastIndex((byte) => byte !== 0) + 2));
      expect(String(await sh('cmp raw device', cwd))).toBe('');
    });

    test.each([
      ['qemu-img create -qf qcow2 -F raw -b $PWD/raw image', 'a backing file'],
      ['qemu-img create -qf qcow2 -o data_file=$PWD/data image 1M', 'an external data file'],
      [
        'qemu-img convert -O vmdk raw base; qemu-img create -qf vmdk -F vmdk -b $PWD/base image',
        'a backing file',
      ],
      [
        'qemu-img create -qf vmdk -o subformat=monolithicFlat image 1M',
        'extents are in other files',
      ],
      [
        'qemu-img create -qf vmdk image 1M; dd if=/dev/zero of=image bs=1 seek=12 count=8 conv=notrunc',
        'extents in other files',
      ],
      [
        'qemu-img create -qf vmdk -o subformat=twoGbMaxExtentSparse a 1M; mv a-s001 image',
        'its descriptor in another file',
      ],
      [
        "qemu-img create -qf vpc image 1M; printf '\\4' | dd of=image bs=1 seek=63 conv=notrunc",
        'a backing file',
      ],
      ['tar c --format=v7 -f image raw', 'a tar archive'],
    ])('`%s` is refused for %s', async (script, cause) => {
      const { cwd, write, isUntouched } = workshop();
      await expect(write(await sh(`${script}; cat image`, cwd))).rejects.toThrow(cause);
      expect(isUntouched()).toBe(true);
    });

    test('a stated format must be right, and the command names a missing qemu-img', async () => {
      const { cwd, write } = workshop();
      const image = await sh('qemu-img convert -O qcow2 raw image; cat image', cwd);
      await write(image, { format: 'qcow2' });
      await expect(write(image, { format: 'raw' })).rejects.toThrow(
        'a qcow2 image, but format says raw',
      );
      const [url, TMPDIR] = [await serve((_, response) => response.end(image)), folder()];
      const args = ['populate', 'http', `--url=${url}`, `--device=${cwd}/device`];
      expect(await kubeloop(args, { env: { PATH: TMPDIR, TMPDIR } }).exited).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/^kubeloop: [^\n]*install qemu-utils[^\n]*\n$/),
      });
      expect(readdirSync(TMPDIR)).toEqual([]);
    });
  },
);

test('what is no disk never reaches a device', async () => {
  const { write, isUntouched } = workshop();
  const ova = await tar(['disk.vmdk', 'KDMV']);
  for (const [content, cause] of [
    [ova, 'a tar archive'],
    [gzipSync(ova), 'a tar archive'],
    [gzipSync(gzipSync('disk')), 'compressed twice'],
    ['PK\x03\x04', 'a zip archive'],
    ['BZh61AY&SY', 'bzip2 data'],
    ['\uFEFF\r\n <!DOCTYPE html><title>Sign in</title>', 'an HTML page'],
    [Buffer.from('\uFEFF<html>', 'utf16le'), 'an HTML page'],
    ['{"error": "expired"}', 'or JSON'],
    ['version https://git-lfs.github.com/spec/v1', 'Git LFS'],
    ['', 'empty'],
  ] as const)
    await expect(write(content)).rejects.toThrow(cause);
  expect(isUntouched()).toBe(true);
});
