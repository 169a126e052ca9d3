import { createHash, randomBytes } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { decompressed } from '../../src/operators/populator/transfer/compression.js';
import { folder, kubeloop } from '../support/command.js';
import { hasPrograms, sh } from './programs.js';
import { filesIn, fill, serve, tar } from './rig.js';

const sha256Of = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** All that an archive can say of each entry. */
function treeOf(root: string, under = '') {
  return readdirSync(join(root, under)).flatMap((base) => {
    const [name, path] = [join(under, base), join(root, under, base)];
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return [`${name} -> ${readlinkSync(path)}`];
    const line = `${name} ${stats.mode.toString(8)} ${Math.floor(stats.mtimeMs / 1000)}`;
    return stats.isFile()
      ? [`${line} ${stats.nlink} ${sha256Of(readFileSync(path))}`]
      : [line, ...treeOf(root, name)];
  });
}

async function sampleTree() {
  const cwd = folder();
  writeFileSync(join(cwd, 'noise'), randomBytes(200_000));
  const long = 'long-name-'.repeat(12);
  await sh(
    `mkdir -p in; cd in; mkdir -p shared/deep read-only empty sticky bin ${long}
     cp ../noise shared/deep/noise; seq 100000 > read-only/numbers; : > 'é ü'; echo a > ${long}/${long}
     echo run > bin/run; ln bin/run bin/hard; ln -s /usr/bin/python3 bin/python3; ln -s python3 bin/python
     ln -s ../shared bin/up
     chmod 775 bin/run; chmod 660 shared/deep/noise; chmod 2770 shared; chmod 1777 sticky; chmod 555 read-only
     find . ! -type l -exec touch -d 2020-02-03T04:05:06Z {} +`,
    cwd,
  );
  onTestFinished(() => sh('chmod -R u+w .', cwd).then(() => {}));
  return cwd;
}

describe.runIf(hasPrograms('unpacking', 'tar', 'zstd', 'xz', 'zip', 'unzip'))(
  'beside the real tools',
  () => {
    test.each([
      ['a.tar', 'tar c .'],
      ['a.tar', 'find . | sort -r | tar c --no-recursion --format=pax -T -'],
      ['a.tgz', 'tar cz --label=backup .'],
      ['a.tar.zst', 'tar c --zstd .'],
      ['a.tzst', 'tar c . | zstd --long=27 --no-check'],
      ['a.tar.zst', 'tar c . | split -b 99999 --filter=zstd'],
      ['a.tar.xz', 'tar cJ .'],
      ['a.txz', 'tar c . | xz -9 -C crc32 -T2 --block-size=200000'],
      ['a.tar.xz', 'tar c . | xz -C sha256 --x86 --lzma2'],
      ['a.tar.xz', 'tar c . | split -b 99999 --filter=xz'],
      ['a.zip', 'zip -qry ../made.zip .; cat ../made.zip'],
      ['a.zip', 'zip -qry0 -fz ../made.zip .; cat ../made.zip'],
      ['a.zip', 'zip -qry - . | cat'],
    ])('%s from `%s` unpacks as they unpack it', async (name, script) => {
      const cwd = await sampleTree();
      const archive = await sh(script, join(cwd, 'in'));
      writeFileSync(join(cwd, name), archive);
      const isZip = name.endsWith('.zip');
      await sh(
        `mkdir theirs; cd theirs; ${isZip ? 'LC_ALL=C.UTF-8 unzip -qK' : 'tar --delay-directory-restore -xpf'} ../${name}`,
        cwd,
      );
      const ours = await fill(name, archive, {
        path: join(cwd, 'ours'),
        format: isZip ? 'zip' : undefined,
      });
      expect(treeOf(ours)).toEqual(treeOf(join(cwd, 'theirs')));
      expect(treeOf(ours)).toHaveLength(16);
    });

    test.each([
      '--format=gnu',
      ...['0.0', '0.1', '1.0'].map((it) => `--format=pax --sparse-version=${it}`),
    ])('sparse files from `tar -S %s` land whole, with their holes', async (flags) => {
      const cwd = folder();
      const archive = await sh(
        `mkdir in; cd in; truncate -s 1M empty ends-in-hole; echo a 1<> ends-in-hole; echo z > z
         for i in $(seq 70); do echo $i | dd of=${'long-'.repeat(25)} bs=64K seek=$i; done
         tar cS --sort=name ${flags} .`,
        cwd,
      );
      expect(archive.length).toBeLessThan(2 ** 20);
      const ours = await fill('a.tar', archive);
      expect(treeOf(ours)).toEqual(treeOf(join(cwd, 'in')));
      expect(lstatSync(join(ours, 'ends-in-hole')).blocks).toBeLessThan(1024);
      const end = archive.findLastIndex((byte) => byte !== 0);
      await fc.assert(
        fc.asyncProperty(fc.nat(end), async (at) => {
          await expect(fill('a.tar', archive.subarray(0, at))).rejects.toThrow('truncated');
        }),
        { numRuns: 15 },
      );
    });

    test('xz has its download checked to the last byte, and the command names a missing xz', async () => {
      const archive = await sh('tar cJ a', folder({ a: 'text' }));
      await expect(fill('a.txz', archive, { sha256: '0'.repeat(64) })).rejects.toThrow('sha256');
      const url = `${await serve((_, response) => response.end(archive))}/a.txz`;
      const args = ['populate', 'http', `--url=${url}`, `--folder=${folder()}`];
      expect(await kubeloop(args, { env: { PATH: folder() } }).exited).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/^kubeloop: [^\n]*install xz-utils\n$/),
      });
    });

    test.each(['gzip', 'zstd', 'xz'])(
      '%s is read in any chunks, and any cut or changed bit is noticed',
      async (tool) => {
        const cwd = folder();
        const [one, plain] = [await sh(`seq 3000 | ${tool}`, cwd), await sh('seq 3000', cwd)];
        const read = (...chunks: Buffer[]) => buffer(decompressed(Readable.from(chunks)));
        expect(String(await read(one, one))).toBe(String(plain).repeat(2));
        const place = fc.integer({ min: 6, max: one.length - 1 });
        await fc.assert(
          fc.asyncProperty(place, fc.nat(7), async (at, bit) => {
            expect((await read(one.subarray(0, at), one.subarray(at))).equals(plain)).toBe(true);
            await expect(read(one.subarray(0, at))).rejects.toThrow(
              `cannot decompress the ${tool} data`,
            );
            const changed = Buffer.from(one).fill(one[at]! ^ (1 << bit), at, at + 1);
            // A few bits mean nothing.
            expect((await read(changed).catch(() => plain)).equals(plain)).toBe(true);
          }),
        );
      },
    );

    test.each([
      ['a.tar.zst', 'tar c noise | zstd | head -c -4; printf abcd', 'its checksum is wrong'],
      ['a.tar', 'seq 4000 > n; tar cM -L 10 -f 1 -f 2 -f 3 n; cat 2', 'without --multi-volume'],
      ['a.tar.zst', 'tar c noise | zstd --long=30', 'a window of more than 128 MiB'],
      ['a.tar.xz', 'tar c noise | xz --lzma2=preset=0,dict=96MiB', 'more than 64 MiB'],
      ['a.tar', 'truncate -s 1T holes; tar cS holes', 'larger than the volume'],
      ['a.tar.xz', 'truncate -s 20M zeros; tar c zeros | xz -0', 'larger than the volume'],
      ['a.tar.zst', 'truncate -s 200M zeros; tar c --zstd zeros', 'larger than the volume'],
      ['a.tar.zst', '(tar c noise; head -c 200M /dev/zero) | zstd', 'headers or padding'],
      ['a.zip', 'head -c 5M /dev/zero > zeros; zip -q - zeros', 'larger than the volume'],
      ['a.zip', 'echo genuine > a; zip -q0 a.zip a; sed s/genuine/changed/ a.zip', 'wrong CRC-32'],
      ['a.zip', 'zip -q - noise | head -c -30', 'cannot unpack the archive as zip'],
      ['a.zip', 'zip -q -P secret - noise', 'is encrypted'],
      ['a.zip', 'mkdir d; cd d; zip -q - ../noise', 'leaves the volume'],
      ['a.zip', 'ln -s ../out a; zip -qy a.zip a; cat a.zip', 'leaves the volume'],
      ['a.zip', 'touch one-1 one-2; zip -q - one-? | sed s/one-2/one-1/g', 'appears twice'],
    ])('%s from `%s` is refused: %s', async (name, script, cause) => {
      const cwd = folder();
      writeFileSync(join(cwd, 'noise'), randomBytes(5000));
      const format = name.endsWith('.zip') ? 'zip' : undefined;
      await expect(
        fill(name, await sh(script, cwd), { format, maxBytes: 2 ** 20 }),
      ).rejects.toThrow(cause);
    });

    test('a zip is a file unless its format is stated, and Content-Encoding may be zstd', async () => {
      const cwd = folder({ a: 'text' });
      expect(readdirSync(await fill('a.zip', await sh('zip -q - a', cwd)))).toEqual(['a.zip']);
      expect(filesIn(await fill('a', encoded('zstd', await sh('zstd -c a', cwd))))).toEqual({
        a: 'text',
      });
    });
  },
);

const encoded = (encoding: string, body: Buffer) => (_, response) =>
  response.writeHead(200, { 'content-encoding': encoding }).end(body);

describe('a Content-Encoding', () => {
  const text = 'published\n'.repeat(500);
  const zipped = gzipSync(text);

  test.each([
    ['gzip', zipped],
    ['X-Gzip, aws-chunked', zipped],
    ['deflate', deflateSync(text)],
    ['deflate', deflateRawSync(text)],
    ['gzip, br', brotliCompressSync(zipped)],
    ['UTF-8', Buffer.from(text)],
  ])('of %s is undone, and a checksum may be of either form', async (encoding, body) => {
    for (const sha256 of [sha256Of(body), sha256Of(text)])
      expect(filesIn(await fill('f', encoded(encoding, body), { sha256 }))).toEqual({ f: text });
    await expect(fill('f', encoded(encoding, body), { sha256: '0'.repeat(64) })).rejects.toThrow(
      sha256Of(text),
    );
  });

  test('leaves a .gz file compressed once, and an archive whole', async () => {
    for (const body of [zipped, gzipSync(zipped)])
      expect(readFileSync(join(await fill('f.gz', encoded('gzip', body)), 'f.gz'))).toEqual(zipped);
    const archive = gzipSync(await tar(['a', 'x']));
    for (const body of [archive, gzipSync(archive)])
      expect(filesIn(await fill('a.tgz', encoded('gzip', body)))).toEqual({ a: 'x' });
  });

  test('is refused if it is unknown, cut short, a bomb, or changes at a resume', async () => {
    await expect(fill('f', encoded('compress', zipped))).rejects.toThrow(
      'Content-Encoding "compress"',
    );
    await expect(fill('f', encoded('gzip', zipped.subarray(0, -9)))).rejects.toThrow(
      'cannot decompress',
    );
    await expect(fill('f', encoded('gzip', zipped), { maxBytes: 4999 })).rejects.toThrow(
      'larger than',
    );
    const changing = ({ headers }, response) => {
      if (!headers.range)
        response.writeHead(200, { etag: '"a"' }).write('ab', () => response.socket.end());
      else
        response
          .writeHead(206, { 'content-encoding': 'gzip', 'content-range': 'bytes 2-3/4' })
          .end('cd');
    };
    await expect(fill('f', changing)).rejects.toThrow('it changed while');
  });
});

test('the command keeps modes under any umask, but for the set-ID bits of a file', async () => {
  const archive = await tar(
    { name: 'a/b/file', mode: 0o6775 },
    { name: 'a/b', type: 'directory', mode: 0o770 },
  );
  const url = `${await serve((_, response) => response.end(archive))}/a.tar`;
  const [path, before] = [folder(), process.umask(0o077)];
  const command = kubeloop(['populate', 'http', `--url=${url}`, `--folder=${path}`]);
  process.umask(before);
  expect((await command.exited).code).toBe(0);
  expect(treeOf(path).map((it) => it.split(' ')[1])).toEqual(['40755', '40770', '100775']);
});

test('a refusal ends the command with one line, however much of the response is unread', async () => {
  const twice = await tar(['a', ''], ['a', '']);
  for (const padding of [0, 9216, 2 ** 22]) {
    const url = `${await serve((_, response) => response.end(Buffer.concat([twice, Buffer.alloc(padding)])))}/a.tar`;
    expect(
      await kubeloop(['populate', 'http', `--url=${url}`, `--folder=${folder()}`]).exited,
    ).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^kubeloop: [^\n]*appears twice[^\n]*\n$/),
    });
  }
});
