import { createHash, randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { packTar } from 'modern-tar';
import { describe, expect, test } from 'vitest';
import { fillFromS3 } from '../../src/operators/populator/transfer/fill.js';
import { unpack } from '../../src/operators/populator/transfer/archive.js';
import { PermanentError } from '../../src/operators/populator/transfer/request.js';
import { parseListing } from '../../src/operators/populator/transfer/s3.js';
import { Capacity } from '../../src/operators/populator/transfer/volume.js';
import { folder, kubeloop } from '../support/command.js';
import { filesIn, fill, optionsWith, serve, tar } from './rig.js';

const sha256Of = (bytes) => createHash('sha256').update(bytes).digest('hex');

describe('a broken connection', () => {
  const body = randomBytes(300_000);
  /** Sends at most 120,000 new bytes in each response. */
  function breaking({
    ranges = true,
    tags = ['"a"'] as (string | undefined)[],
    stall = false,
  } = {}) {
    const starts: number[] = [];
    const listener = ({ headers }, response) => {
      const etag = tags[starts.length] ?? tags[0];
      const asked = Number(/\d+/.exec(headers.range ?? '0')![0]);
      const start = ranges && (headers['if-range'] ?? etag) === etag ? asked : 0;
      starts.push(start);
      response.writeHead(start ? 206 : 200, {
        ...(etag && { etag }),
        'content-length': body.length - start,
        ...(start && { 'content-range': `bytes ${start}-${body.length - 1}/${body.length}` }),
      });
      if (asked + 120_000 >= body.length) response.end(body.subarray(start));
      else
        response.write(body.subarray(start, asked + 120_000), () => stall || response.socket.end());
    };
    return Object.assign(listener, { starts });
  }
  const fetched = async (listener, more?) =>
    sha256Of(readFileSync(join(await fill('f', listener, more), 'f')));

  test('is resumed where it broke', async () => {
    const server = breaking();
    expect(await fetched(server)).toBe(sha256Of(body));
    expect(server.starts[1]).toBeGreaterThan(0);
  });

  test('is resumed after silence, with no ranges, and by a checksum alone', async () => {
    const sha256 = sha256Of(body);
    const sums = await Promise.all([
      fetched(breaking({ stall: true }), { stallTimeout: 300, retries: 8 }),
      fetched(breaking({ ranges: false }), { retries: 4 }),
      fetched(breaking({ tags: [undefined] }), { sha256 }),
    ]);
    expect(sums).toEqual([sha256, sha256, sha256]);
  });

  test('never joins two versions', async () => {
    await expect(fetched(breaking({ tags: ['"a"', '"b"'] }))).rejects.toThrow('it changed while');
  });

  /** Breaks off the first text, and then serves the second, in part if that is asked for. */
  function rewritten([before, after]: string[], headersOf: (isFirst: boolean) => object) {
    let requests = 0;
    return ({ headers: { range } }, response) => {
      const headers = { ...headersOf(++requests === 1), 'content-length': 6 };
      if (requests === 1)
        response.writeHead(200, headers).write(before!.slice(0, 3), () => response.socket.end());
      else if (!range) response.writeHead(200, headers).end(after);
      else {
        const part = { ...headers, 'content-length': 3, 'content-range': 'bytes 3-5/6' };
        response.writeHead(206, part).end(after!.slice(3));
      }
    };
  }
  const now = new Date().toUTCString();
  const old = 'Mon, 01 Jan 2024 00:00:00 GMT';

  test.each([
    ['nothing', () => ({})],
    ['a date within the second', () => ({ date: now, 'last-modified': now })],
  ])('with %s to tell versions apart, is resumed only if the start is the same', async (_, of) => {
    await Promise.all([
      expect(fetched(rewritten(['abcdef', 'abcdef'], of))).resolves.toBe(sha256Of('abcdef')),
      expect(fetched(rewritten(['abcdef', 'ABCDEF'], of))).rejects.toThrow('it changed while'),
    ]);
  });

  test('heeds a weak ETag that changes under the same date', async () => {
    const of = (isFirst) => ({ etag: `W/"${isFirst}"`, 'last-modified': old });
    await expect(fetched(rewritten(['abcdef', 'ABCDEF'], of))).rejects.toThrow('it changed while');
  });

  test('goes on after a part that stops short of the end', async () => {
    const capped = ({ headers: { range } }, response) => {
      if (!range)
        return response.writeHead(200, { etag: '"a"' }).write('ab', () => response.socket.end());
      const start = Number(/\d+/.exec(range)![0]);
      response.writeHead(206, { etag: '"a"', 'content-range': `bytes ${start}-${start + 1}/6` });
      response.end('abcdef'.slice(start, start + 2));
    };
    expect(await fetched(capped)).toBe(sha256Of('abcdef'));
  });

  test('fails once tries bring nothing, or where a cut could not be seen', async () => {
    const short = (_, response) =>
      response
        .writeHead(200, { etag: '"a"', 'content-length': 9 })
        .write('abc', () => response.socket.end());
    await expect(fetched(short)).rejects.toThrow('cut off after 3 of 9 bytes');
    const unframed = ({ socket }) => socket.end('HTTP/1.0 200 OK\r\n\r\nabc');
    await expect(fetched(unframed)).rejects.toThrow('states no length');
  });
});

test('credentials follow a redirect within their origin, and not out of it or back', async () => {
  const got: unknown[] = [];
  let home = '';
  const redirect =
    (next) =>
    ({ url, headers }, response) => {
      got.push([url, headers.authorization, headers['x-key']]);
      home ||= `http://${headers.host}`;
      if (url === '/d') response.end('done');
      else response.writeHead(302, { location: next(url) }).end();
    };
  const away = await serve(redirect(() => `${home}/d`));
  const secretDir = folder({ Authorization: '\uFEFFBearer t\r\n', 'X-Key': 'k' });
  await fill(
    'a',
    redirect((url) => (url === '/a' ? '/b' : `${away}/c`)),
    { secretDir },
  );
  expect(got).toEqual([
    ['/a', 'Bearer t', 'k'],
    ['/b', 'Bearer t', 'k'],
    ['/c', undefined, undefined],
    ['/d', undefined, undefined],
  ]);
});

test('no message holds a credential', async () => {
  const echo = ({ headers }, response) => response.writeHead(403).end(JSON.stringify(headers));
  await expect(
    fill('f?sig=hunter2', echo, { secretDir: folder({ K: 'hunter2' }) }),
  ).rejects.toThrow(/\/f: HTTP 403$/);
  await expect(fill('f', '', { secretDir: folder({ K: 'hunter\n2' }) })).rejects.toThrow(
    /^the Secret's key K must hold one line of ASCII text$/,
  );
});

describe('an archive', () => {
  test('keeps modes and links, and replaces what an earlier try left', async () => {
    const archive = await tar(
      { name: './bin/', type: 'directory', mode: 0o555 },
      { name: './bin/run', mode: 0o755 },
      ['./a', 'text'],
      { name: './bin/soft', type: 'symlink', linkname: '../a' },
      { name: './hard', type: 'link', linkname: './a' },
    );
    const path = folder({ stale: 'x', 'lost+found/stale': 'y' });
    await expect(fill('a.tar', archive, { path })).rejects.toThrow('is not empty');
    await fill('download', archive, { path, clean: true, format: 'tar' });
    expect(filesIn(path)).toEqual({
      a: 'text',
      hard: 'text',
      'bin/soft': 'text',
      'bin/run': '',
    });
    expect(readdirSync(join(path, 'lost+found'))).toEqual([]);
    expect([
      statSync(join(path, 'bin/run')).mode & 0o100,
      readlinkSync(join(path, 'bin/soft')),
    ]).toEqual([0o100, '../a']);
  });

  test('leaves no link of an earlier try that is named lost+found', async () => {
    const path = folder();
    symlinkSync('..', join(path, 'lost+found'));
    expect(readdirSync(await fill('a.tar', await tar(['a', 'x']), { path, clean: true }))).toEqual([
      'a',
    ]);
  });

  test('keeps every name as it is, and links that lead nowhere or are linked to', async () => {
    const files = { 'a\\x2db.mount': '1', 'C:d': '2', ' ': '3' };
    expect(filesIn(await fill('a.tar', await tar(...Object.entries(files))))).toEqual(files);
    const links = [link('s', 'a/none'), link('h', 's', 'link'), link('loop', 'loop')];
    const path = await fill('a.tar', await tar(['a', 'x'], ...links));
    expect(links.map(({ name }) => readlinkSync(join(path, name)))).toEqual([
      'a/none',
      'a/none',
      'loop',
    ]);
  });

  const sparse = (map) => ({ name: 'a', pax: { 'GNU.sparse.size': '9', 'GNU.sparse.map': map } });
  const link = (name, linkname, type = 'symlink') => ({ name, linkname, type });
  test.each([
    ['leaves the volume', [['../out', 'x']]],
    ['leaves the volume', [link('a', '..'), ['a/out', 'x']]],
    ['leaves the volume', [link('a', '/a', 'link')]],
    ['is under a file or a link', [link('a', '/none'), ['a/out', 'x']]],
    ['leaves the volume', [link('a', '../out', 'link')]],
    ['is under a file or a link', [link('a', '.'), link('b', 'a/..'), ['b/out', 'x']]],
    ['is under a file or a link', [link('a', '.'), link('a/b', '..')]],
    ['leaves the volume', [link('d/s', '../out'), link('h', 'd/s', 'link')]],
    ['leaves the volume', [link('a', '.'), link('b', 'a/none/../../out')]],
    ['no earlier file', [link('a', '.'), link('b', 'a/..'), link('h', 'b/out', 'link')]],
    ['is a link to nothing', [link('a', '')]],
    ['is not UTF-8', [['caf\uFFFD', 'x']]],
    ['leaves the volume', [link('b', 'a/..'), link('a', '.')]],
    [
      'appears twice',
      [
        ['a', '1'],
        ['./a', '2'],
      ],
    ],
    ['is a fifo', [{ name: 'pipe', type: 'fifo' }]],
    ['no earlier file', [link('a', 'a', 'link')]],
    ['is a sparse file with a damaged map', [sparse('0,1')]],
    ['is a sparse file with a damaged map', [sparse('5,0,2,0')]],
    ['is a sparse file with a damaged map', [sparse('10,0')]],
    ['is a sparse file with a damaged map', [sparse('0')]],
  ])('is refused where an entry %s: %j', async (cause, entries) => {
    const around = folder();
    await expect(
      fill('a.tar', await tar(...entries), { path: join(around, 'volume') }),
    ).rejects.toThrow(cause);
    expect(existsSync(join(around, 'out'))).toBe(false);
  });

  test('with any links is either refused, or has none that leads out', async () => {
    const path = (...parts) =>
      fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 3 }).map((it) => it.join('/'));
    const entry = fc.oneof(
      fc.tuple(path('a', 'b', 'c'), fc.constant('x')),
      fc
        .tuple(
          path('a', 'b', 'c'),
          path('a', 'b', '.', '..'),
          fc.constantFrom('symlink', 'symlink', 'link'),
        )
        .map((it) => link(...it)),
    );
    const check = async (entries) => {
      const around = realpathSync(folder());
      const volume = join(around, 'volume');
      mkdirSync(volume);
      await unpack(volume, Readable.from([await tar(...entries)]), new Capacity()).catch(
        (error) => {
          if (!(error instanceof PermanentError)) throw error;
        },
      );
      expect(readdirSync(around)).toEqual(['volume']);
      for (const { name } of entries.filter((it) => it.name && existsSync(join(volume, it.name))))
        expect(realpathSync.native(join(volume, name)).slice(0, volume.length)).toBe(volume);
    };
    await fc.assert(fc.asyncProperty(fc.array(entry, { maxLength: 4 }), check));
  });

  test('is refused if it is cut short, corrupt or no archive', async () => {
    const archive = await tar(['a', 'x'.repeat(2000)], ['b', 'y']);
    const zipped = gzipSync(archive);
    for (const bytes of [
      archive.subarray(0, 1000),
      archive.subarray(0, 2560),
      Buffer.from(archive).fill('c', 2560, 2561),
      Buffer.concat([archive, archive]),
      zipped.subarray(0, -4),
      '<html>',
      '',
    ])
      await expect(fill('a.tgz', bytes)).rejects.toThrow(/cannot (unpack|decompress)/);
  });

  test("may state a file's size in a pax header alone, as for one of 8 GiB", async () => {
    const likeHeader = '\0'.repeat(156) + 'M'.padEnd(356, '\0');
    const header = { name: 'a', size: 512, pax: { size: '512' } };
    const archive = Buffer.from(await packTar([{ header, body: likeHeader }]));
    const own = archive.subarray(1024, 1536).fill('0', 124, 135).fill(' ', 148, 156);
    own.write(
      `${own
        .reduce((sum, byte) => sum + byte)
        .toString(8)
        .padStart(6, '0')}\0`,
      148,
    );
    expect(filesIn(await fill('a.tar', archive))).toEqual({ a: likeHeader });
  });

  test('has its checksum checked to the last byte', async () => {
    const padded = Buffer.concat([gzipSync(await tar(['a', 'x'])), Buffer.alloc(500_000)]);
    await expect(fill('a.tgz', padded, { sha256: '0'.repeat(64) })).rejects.toThrow('checksum');
    expect(
      filesIn(await fill('a.tgz', padded, { sha256: sha256Of(padded).toUpperCase() })),
    ).toEqual({ a: 'x' });
  });
});

test('content larger than the volume is refused, however it comes', async () => {
  const large = 'x'.repeat(5000);
  const chunked = (_, response) => response.write(large, () => response.end());
  const device = { block: true, path: join(folder({ disk: '' }), 'disk') };
  for (const [name, content, more] of [
    ['f', large],
    ['f', chunked],
    ['a.tgz', gzipSync(await tar(['a', large]))],
    ['disk.img.gz', gzipSync(large), device],
  ] as const) {
    await expect(fill(name, content, { maxBytes: 4999, ...more })).rejects.toThrow(
      'larger than the volume',
    );
    await fill(name, content, { maxBytes: 5000, ...more });
  }
  expect(readFileSync(device.path, 'utf8')).toBe(large);
});

test('a name or a format that does not suit the volume is refused', async () => {
  const device = { block: true, path: join(folder({ disk: '' }), 'disk') };
  await expect(fill('..%2Fout', 'x')).rejects.toThrow('leaves the volume');
  await expect(fill('', 'x')).rejects.toThrow('give a fileName');
  await expect(fill('a.tar', 'x', device)).rejects.toThrow('not the format tar');
  expect(readFileSync(device.path, 'utf8')).toBe('');
  await fill('download?id=3', gzipSync('boot sector'), device);
  expect(readFileSync(device.path, 'utf8')).toBe('boot sector');
});

test.runIf(process.platform === 'linux')(
  'the command fails if the files do not reach the disk',
  async () => {
    const [bin, volume] = [folder({ sync: '#!/bin/sh\necho "$* failed" >&2; exit 1' }), folder()];
    chmodSync(join(bin, 'sync'), 0o755);
    const url = `${await serve((_, response) => response.end('a'))}/f`;
    const command = kubeloop(['populate', 'http', `--url=${url}`, `--folder=${volume}`], {
      env: { PATH: bin },
    });
    expect(await command.exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`-f ${volume} failed`),
    });
  },
);

describe('an S3 listing', () => {
  const listing = (keys: string[], next?: string) =>
    `<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>${!!next}</IsTruncated>` +
    `<NextContinuationToken>${next}</NextContinuationToken>` +
    keys
      .map(
        (key) =>
          `<Contents><Key>${encodeURIComponent(key).replaceAll('%20', '+')}</Key></Contents>`,
      )
      .join('') +
    '</ListBucketResult>';
  async function copy(pages: string[]) {
    const endpoint = await serve(({ url }, response) =>
      response.end(url!.includes('?') ? pages[url!.includes('token=a%26b') ? 1 : 0] : url),
    );
    const options = optionsWith();
    await fillFromS3({ endpoint, bucket: 'b', prefix: 'p' }, options);
    return filesIn(options.path);
  }

  test('gives back any key', () => {
    fc.assert(
      fc.property(fc.array(fc.string({ unit: 'grapheme' })), (keys) => {
        expect(parseListing(listing(keys)).objects.map(({ key }) => key)).toEqual(keys);
      }),
    );
  });

  test('is followed through its pages', async () => {
    const pages = [listing(['p/', 'p/1'], 'a&amp;b'), listing(['p/d/2'])];
    expect(await copy(pages)).toEqual({ 1: '/b/p/1', 'd/2': '/b/p/d/2' });
  });

  test('is refused if it is empty, cut short or leaves the volume', async () => {
    await expect(copy([listing([])])).rejects.toThrow('no object');
    await expect(copy([listing(['p/1']).slice(0, -5)])).rejects.toThrow('not a listing');
    for (const key of ['p/%ff', 'p/&#x110000;'])
      await expect(copy([listing(['KEY']).replace('KEY', key)])).rejects.toThrow('not a listing');
    await expect(copy([listing(['p/../out'])])).rejects.toThrow('leaves the volume');
  });
});

test('the command fails when it is stopped, and on wrong usage', async () => {
  const message = join(folder(), 'message');
  const origin = await serve((_, response) =>
    response.write('a', () => command.child.kill('SIGTERM')),
  );
  const command = kubeloop([
    'populate',
    'http',
    `--url=${origin}/f`,
    `--folder=${folder()}`,
    `--message-file=${message}`,
  ]);
  expect((await command.exited).code).toBe(1);
  expect(readFileSync(message, 'utf8')).toBe('stopped before the volume was filled');
  expect(await kubeloop(['populate', 'http', `--url=${origin}/f`]).exited).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--folder'),
  });
});

test('the command loads neither the runtime, nor a controller, nor a heavy library', async () => {
  const hooks = folder({
    'register.mjs': `import { register } from 'node:module';
      register('./list.mjs', import.meta.url);`,
    'list.mjs': `import { appendFileSync } from 'node:fs';
      export function load(url, context, next) {
        appendFileSync(new URL('loaded', import.meta.url), url + '\\n');
        return next(url, context);
      }`,
  });
  const url = `${await serve((_, response) => response.end('a'))}/f`;
  const command = kubeloop(['populate', 'http', `--url=${url}`, `--folder=${folder()}`], {
    env: { NODE_OPTIONS: `--import=${join(hooks, 'register.mjs')}` },
  });
  expect((await command.exited).code).toBe(0);
  const loaded = readFileSync(join(hooks, 'loaded'), 'utf8').split('\n');
  expect(loaded).toContainEqual(expect.stringContaining('/populator/tools.js'));
  const ours =
    /\/dist\/(runtime\/runtime\.js|controller\/|operators\/populator\/(engine|sources)\/)/;
  const libraries = /\/node_modules\/(zod|yaml|modern-tar|aws4fetch|yauzl|zstddec)\//;
  expect(loaded.filter((it) => ours.test(it) || libraries.test(it))).toEqual([]);
});
