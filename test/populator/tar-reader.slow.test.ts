import {
  chmodSync,
  closeSync,
  ftruncateSync,
  linkSync,
  mkdirSync,
  openSync,
  readFileSync,
  symlinkSync,
  utimesSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { packTar } from 'modern-tar';
import { describe, expect, test } from 'vitest';
import { PermanentError } from '../../src/operators/populator/transfer/request.js';
import { entriesOf } from '../../src/operators/populator/transfer/tar-reader.js';
import { folder } from '../support/command.js';
import { hasPrograms, sh } from './programs.js';
import { tar } from './rig.js';

/** The entries of an archive that arrives in chunks of one size. Each body must have its stated size. */
async function read(archive: Buffer, chunkSize = 2 ** 16) {
  const chunks = Array.from({ length: Math.ceil(archive.length / chunkSize) }, (_, at) =>
    archive.subarray(at * chunkSize, (at + 1) * chunkSize),
  );
  const entries: Record<string, unknown>[] = [];
  for await (const { body, size, mtime, ...entry } of entriesOf(Readable.from(chunks))) {
    const parts: (Uint8Array | number)[] = [];
    for await (const part of body) parts.push(part);
    const lengths = parts.map((it) => (typeof it === 'number' ? it : it.length));
    expect(lengths.reduce((sum, it) => sum + it, 0)).toBe(size);
    // A damaged header may claim a hole of any size.
    const filled =
      size > 2 ** 20 ? [] : parts.map((it) => (typeof it === 'number' ? Buffer.alloc(it) : it));
    const content = Buffer.concat(filled).toString('latin1');
    entries.push({ ...entry, seconds: Number(mtime) / 1000, content });
  }
  return entries;
}

function fixChecksum(header: Buffer) {
  const sum = header.fill(' ', 148, 156).reduce((all, byte) => all + byte);
  header.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
}

const formats = [
  '--format=ustar',
  '--format=gnu -S',
  '--format=oldgnu -S --label=label',
  '--format=pax -S --sparse-version=0.0',
  '--format=pax -S --sparse-version=0.1',
  '--format=pax -S --sparse-version=1.0 --label=label',
];
const letters = (maxLength: number) =>
  fc.string({
    unit: fc.constantFrom('a', 'b', ' ', '=', 'é', '\n'),
    minLength: 1,
    maxLength,
    size: 'max',
  });
const member = fc.record({
  type: fc.constantFrom('file', 'file', 'file', 'directory', 'symlink', 'link'),
  parent: letters(70),
  base: letters(120),
  target: letters(120),
  mode: fc.constantFrom(0o700, 0o755, 0o1777),
  seconds: fc.integer({ min: -(2 ** 30), max: 2 ** 33 + 2 ** 30 }),
  /** The pages that hold data. GNU's header has room for 4 stretches, and its next block for 21. */
  pages: fc.uniqueArray(fc.nat(120), { maxLength: 50, size: 'max' }),
  tail: fc.constantFrom(0, 1, 511, 512, 513, 20_000),
});

/** Makes the members on disk, and gives GNU tar's archive of them with the entries that it must hold. */
async function packed(format: string, members) {
  const cwd = folder();
  const isUstar = format.endsWith('ustar');
  const fit = (text: string) => (isUstar ? text.slice(0, 45) : text);
  const expected: { name: string; type: string; target: string; content?: string }[] = [];
  for (const [at, it] of members.entries()) {
    const name = `${at}${it.parent}/${fit(it.base)}`;
    const path = join(cwd, name);
    const seconds = isUstar ? Math.abs(it.seconds) % 2 ** 33 : it.seconds;
    const entry = { name, type: it.type, target: '', mode: it.mode, seconds, content: '' };
    const first = expected.find(({ type }) => type === 'file');
    mkdirSync(dirname(path));
    if (it.type === 'symlink') {
      symlinkSync(fit(it.target), path);
      expected.push({ name, type: 'symlink', target: fit(it.target) });
    } else if (it.type === 'link' && first && !isUstar) {
      linkSync(join(cwd, first.name), path);
      expected.push({ name, type: 'link', target: first.name });
    } else {
      if (it.type === 'directory') {
        mkdirSync(path);
        expected.push({ ...entry, name: `${name}/` });
      } else {
        const file = openSync(path, 'w');
        for (const page of it.pages) writeSync(file, `page ${page}`, page * 4096);
        ftruncateSync(file, Math.max(0, ...it.pages) * 4096 + it.tail);
        closeSync(file);
        expected.push({ ...entry, type: 'file', content: readFileSync(path, 'latin1') });
      }
      chmodSync(path, it.mode);
      utimesSync(path, new Date(), new Date(seconds * 1000));
    }
  }
  const names = expected.map(({ name }) => `'${name}'`).join(' ');
  return { expected, archive: await sh(`tar c -b1 ${format} ${names}`, cwd) };
}

describe.runIf(hasPrograms('reading tar', 'tar'))('an archive by GNU tar', () => {
  const members = fc.array(member, { minLength: 1, maxLength: 4 });

  test.each(formats)('with %s is read whole in any chunks, and never if cut', async (format) => {
    const cuts = fc.array(fc.nat(), { minLength: 3, maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(
        members,
        fc.integer({ min: 300, max: 9000 }),
        cuts,
        async (made, chunkSize, at) => {
          const { archive, expected } = await packed(format, made);
          expect(await read(archive, chunkSize)).toMatchObject(expected);
          for (const cut of at.map((it) => it % archive.length))
            for (const end of [cut, cut - (cut % 512), archive.length - 1024])
              await expect(read(archive.subarray(0, end))).rejects.toThrow('truncated');
        },
      ),
      { numRuns: 12 },
    );
  });

  test.each(formats)('with %s and a changed byte is read or clearly refused', async (format) => {
    const [one] = fc.sample(member, 1);
    const pages = [0, 2, 4, 6, 8, 10];
    const { archive } = await packed(format, [
      { ...one, type: 'file', base: 'b'.repeat(120), pages, tail: 9 },
      { ...one, type: 'symlink' },
    ]);
    // Zeros are mostly padding or content.
    const places = [...archive.keys()].filter((at) => archive[at] !== 0);
    const byte = fc.oneof(
      fc.nat(255),
      fc.constantFrom(...Buffer.from('079 ,=\n\0SLxg'), 0x80, 0xff),
    );
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(...places), byte, async (at, value) => {
        fc.pre(archive[at] !== value);
        const changed = Buffer.from(archive).fill(value, at, at + 1);
        const header = changed.subarray(at - (at % 512)).subarray(0, 512);
        const isChecksum = at % 512 >= 148 && at % 512 < 156;
        if (header.includes('ustar', 257) && !isChecksum) {
          await expect(read(changed)).rejects.toThrow('wrong checksum');
          fixChecksum(header);
        }
        await read(changed).catch((error) => expect(error).toBeInstanceOf(PermanentError));
      }),
      { numRuns: 300 },
    );
  });
});

test('only the last pax header before an entry counts, and it beats a long name', async () => {
  const paxHeader = async (pax) => (await tar({ name: 'a', pax })).subarray(0, 1024);
  const longName = (await tar(['././@LongLink', 'long'])).subarray(0, 1024).fill('L', 156, 157);
  fixChecksum(longName.subarray(0, 512));
  const [path, other] = [await paxHeader({ path: 'pax' }), await paxHeader({ comment: 'x' })];
  const file = await tar(['plain', '']);
  const nameAfter = async (...headers) => (await read(Buffer.concat([...headers, file])))[0]!.name;
  expect(await nameAfter(path, other)).toBe('plain');
  expect(await nameAfter(path, longName)).toBe('pax');
  expect(await nameAfter(longName, other)).toBe('long');
});

test("the map of a file's holes does not use up the limit on headers and padding", async () => {
  const map = Array.from({ length: 4000 }, (_, at) => `${at * 128},64`).join();
  const pax = { 'GNU.sparse.size': String(4000 * 128), 'GNU.sparse.map': map };
  const body = 'x'.repeat(4000 * 64);
  const archive = await packTar([{ header: { name: 'a', size: body.length, pax }, body }]);
  expect(await read(Buffer.concat([archive, Buffer.alloc(2 ** 25)]))).toHaveLength(1);
});
