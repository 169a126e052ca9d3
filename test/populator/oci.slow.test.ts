import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openerFor } from '../../src/cli/populate/network.js';
import { fillVolume } from '../../src/operators/populator/tools.js';
import { parseReference } from '../../src/operators/populator/transfer/oci-reference.js';
import { readLogin } from '../../src/operators/populator/transfer/pull-secret.js';
import { folder, kubeloop } from '../support/command.js';
import { hasPrograms, sh } from './programs.js';
import { digestOf, pullSecretFor, startRegistries } from './registry.js';
import { filesIn, optionsWith, serve, serveSecurely, tar } from './rig.js';
import { createAuthority } from '../../src/support/certificates.js';

async function pull(image: string, more: object = {}, location: object = {}) {
  const options = optionsWith(more);
  await fillVolume({ image, plainHttp: true, ...location }, options);
  return options.path;
}
const directory = (name, mode = 0o755) => ({ name, type: 'directory', mode });
const symlink = (name, linkname) => ({ name, type: 'symlink', linkname });
const titled = (title, bytes, more = {}) => ({
  bytes: Buffer.from(bytes),
  annotations: { 'org.opencontainers.image.title': title, ...more },
});
const artifact = { configType: 'application/vnd.oci.empty.v1+json' };
const device = () => ({ block: true, path: join(folder({ disk: '' }), 'disk') });

describe.runIf(hasPrograms('OciSource', 'docker-registry', 'zstd', 'qemu-img'))(
  'a real registry',
  () => {
    let registry: Awaited<ReturnType<typeof startRegistries>>;
    let count = 0;
    beforeAll(async () => void (registry = await startRegistries()));
    afterAll(() => registry?.stop());
    /** Pushes to a new repository, and gives its name. */
    async function pushed(layers, options?) {
      const repository = `team/image-${count++}`;
      await registry.push(repository, await Promise.all(layers), options);
      return `${registry.open}/${repository}`;
    }

    test('layers replace each other, and whiteouts hide only what is below them', async () => {
      const lower = await tar(
        ...[
          'gone',
          'kept',
          'edited',
          'tree/a/b',
          'opaque/old',
          'opaque/sub/old',
          'to-file/x',
          'to-folder',
          'again',
        ].map((it) => [it, 'lower']),
        directory('tree/a/', 0o500),
        directory('opaque/', 0o500),
        symlink('link', '/etc'),
        symlink('tree/link', 'a'),
      );
      const upper = await tar(
        ['opaque/sub/new', 'upper'],
        ['opaque/.wh..wh..opq', ''],
        directory('opaque/', 0o770),
        ['again', 'upper'],
        ...['.wh.again', '.wh.gone', '.wh.tree', '.wh.never', 'link/.wh.passwd'].map((it) => [
          it,
          '',
        ]),
        ['/edited', 'upper'],
        ['to-file', 'upper'],
        directory('to-folder/'),
        directory('link/'),
        ['link/own', 'upper'],
        { name: 'hard', type: 'link', linkname: 'kept' },
      );
      const cwd = folder();
      writeFileSync(join(cwd, 'upper'), upper);
      const zstd = {
        bytes: await sh('zstd -c upper', cwd),
        mediaType: 'application/vnd.oci.image.layer.v1.tar+zstd',
      };
      const withoutEnd = (await tar(symlink('absolute', '/opaque/none'))).subarray(0, 512);
      const path = await pull(await pushed([gzipSync(lower), zstd, withoutEnd]));
      expect(readlinkSync(join(path, 'absolute'))).toBe('/opaque/none');
      expect(filesIn(path)).toEqual({
        kept: 'lower',
        hard: 'lower',
        ...Object.fromEntries(
          ['again', 'edited', 'to-file', 'link/own', 'opaque/sub/new'].map((it) => [it, 'upper']),
        ),
      });
      expect(readdirSync(path)).not.toContain('tree');
      expect(statSync(join(path, 'opaque')).mode & 0o777).toBe(0o770);
    });

    test.each([
      ['leaves the volume', [['../.wh.out', '']]],
      ['leaves the volume', [['../out', '']]],
      ['names no file', [['d/.wh...', '']]],
      ['is under a file or a link', [['link/out', 'x']]],
      [
        'appears twice',
        [
          ['a', '1'],
          ['a', '2'],
        ],
      ],
      ['is a fifo', [{ name: 'pipe', type: 'fifo' }]],
    ])('an upper layer is refused where an entry %s: %j', async (cause, entries) => {
      const around = folder({ out: 'untouched' });
      const image = await pushed([tar(['a', 'x'], symlink('link', around)), tar(...entries)]);
      await expect(pull(image, { path: join(around, 'volume') })).rejects.toThrow(cause);
      expect(readFileSync(join(around, 'out'), 'utf8')).toBe('untouched');
    });

    test('a layer may end after a whole file, but not within one', async () => {
      const layer = await tar(['a', 'whole']);
      expect(filesIn(await pull(await pushed([layer.subarray(0, 517)])))).toEqual({ a: 'whole' });
      await expect(pull(await pushed([layer.subarray(0, 516)]))).rejects.toThrow('truncated');
    });

    test('whiteouts cannot be a bomb', async () => {
      for (const entries of [[['.wh.a', 'x'.repeat(2000)]], Array(200).fill(['.wh.a', ''])])
        await expect(pull(await pushed([tar(...entries)]), { maxBytes: 1000 })).rejects.toThrow(
          'larger than the volume',
        );
    });

    test('the size that counts is that of the files that remain', async () => {
      const image = await pushed([tar(['a', 'x'.repeat(5000)]), tar(['a', 'y'.repeat(5000)])]);
      expect(filesIn(await pull(image, { maxBytes: 5000 })).a).toBe('y'.repeat(5000));
      await expect(pull(image, { maxBytes: 4999 })).rejects.toThrow('larger than the volume');
    });

    test("an artifact's blobs are files by their titles, or packed folders", async () => {
      const packed = gzipSync(await tar(['docs/a', 'in a folder'], ['docs/.wh.a', 'no whiteout']));
      const layers = [
        titled('models/small.bin', 'weights'),
        titled('docs', packed, { 'io.deis.oras.content.unpack': 'true' }),
        {
          bytes: gzipSync(await tar(['app.yaml', 'flux'])),
          mediaType: 'application/vnd.cncf.flux.content.v1.tar+gzip',
        },
      ];
      expect(filesIn(await pull(await pushed(layers, artifact)))).toEqual({
        'models/small.bin': 'weights',
        'docs/a': 'in a folder',
        'docs/.wh.a': 'no whiteout',
        'app.yaml': 'flux',
      });
      await expect(pull(await pushed([titled('../out', 'x')], artifact))).rejects.toThrow(
        'leaves the volume',
      );
    });

    test('a block volume gets a container disk, or an artifact of one file', async () => {
      const [cwd, disk] = [folder(), randomBytes(2 ** 18)];
      writeFileSync(join(cwd, 'raw'), disk);
      const layer = await sh(
        'mkdir disk; qemu-img convert -O qcow2 raw disk/new; touch disk/.wh.old; tar cz disk',
        cwd,
      );
      for (const image of [
        await pushed([tar(['disk/old', 'x']), layer]),
        await pushed([titled('disk.img.gz', gzipSync(disk))], artifact),
      ])
        expect(readFileSync(await pull(image, device())).equals(disk)).toBe(true);
      const outside = folder({ private: 'x' });
      for (const entries of [
        [['etc/a', 'x']],
        [symlink('disk', outside)],
        [symlink('disk/a', join(outside, 'private'))],
      ])
        await expect(pull(await pushed([tar(...entries)]), device())).rejects.toThrow(
          'one file in /disk',
        );
    });

    test('an index gives the image of a platform, by tag or by digest', async () => {
      const manifests: object[] = [];
      for (const architecture of ['s390x', 'riscv64']) {
        const image = await registry.push('multi', [await tar(['arch', architecture])], {
          tag: architecture,
        });
        manifests.push({ ...image, platform: { os: 'linux', architecture } });
      }
      const mediaType = 'application/vnd.oci.image.index.v1+json';
      const { digest } = await registry.pushManifest('multi', '1.0', { mediaType, manifests });
      for (const version of [':1.0', `@${digest}`, `:moved@${digest}`]) {
        const path = await pull(
          `${registry.open}/multi${version}`,
          {},
          { platform: 'linux/riscv64' },
        );
        expect(filesIn(path)).toEqual({ arch: 'riscv64' });
      }
      await expect(pull(`${registry.open}/multi:1.0`)).rejects.toThrow(
        'one of: linux/s390x, linux/riscv64',
      );
      await expect(pull(`${registry.open}/multi:2.0`)).rejects.toThrow(
        'HTTP 404 (MANIFEST_UNKNOWN)',
      );
    });

    test('a blob or a manifest that was changed in the store is refused', async () => {
      const layer = await tar(['a', 'genuine']);
      const { digest } = await registry.push('changed', [layer]);
      const change = (it: string, from: string, to: string) =>
        writeFileSync(
          registry.storedAt(it),
          readFileSync(registry.storedAt(it), 'latin1').replace(from, to),
          'latin1',
        );
      change(digestOf(layer), 'genuine', 'changed');
      await expect(pull(`${registry.open}/changed`)).rejects.toThrow(
        'the blob does not match its digest',
      );
      change(digest, 'layer.v1', 'layer.v2');
      await expect(pull(`${registry.open}/changed@${digest}`)).rejects.toThrow(
        'the manifest does not match its digest',
      );
    });

    test.each(['basic', 'bearer'] as const)(
      'a pull Secret answers a %s challenge',
      async (scheme) => {
        await registry.push('private', [await tar(['a', 'private'])]);
        const open = openerFor({ KUBELOOP_POPULATE_CA: registry.caBundle });
        const pullWith = (secret?) =>
          pull(
            `${registry[scheme]}/private`,
            { open, secretDir: secret && folder(secret) },
            { plainHttp: scheme === 'bearer' },
          );
        expect(filesIn(await pullWith(pullSecretFor(registry[scheme])))).toEqual({ a: 'private' });
        await expect(pullWith(pullSecretFor(registry[scheme], 'wrong'))).rejects.toThrow(
          /HTTP 401.*check the Secret's login/,
        );
        for (const secret of [undefined, pullSecretFor('other.example')])
          await expect(pullWith(secret)).rejects.toThrow(`a login for ${registry[scheme]}`);
      },
    );

    test('the command says when a registry has no TLS', async () => {
      const args = [
        'populate',
        'oci',
        `--image=${await pushed([tar(['a', 'x'])])}`,
        `--folder=${folder()}`,
      ];
      expect(await kubeloop(args).exited).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('plainHttp'),
      });
      expect((await kubeloop([...args, '--plain-http']).exited).code).toBe(0);
    });
  },
);

test('an expired token is renewed, and does not follow a blob to another origin', async () => {
  const layer = await tar(['a', 'x']);
  const got: unknown[] = [];
  const store = await serve(
    ({ headers }, response) => (got.push(headers.authorization), response.end(layer)),
  );
  let issued = 0;
  const origin = await serve(({ url, headers }, response) => {
    const isBlob = url!.includes('/blobs/');
    const layers = [{ mediaType: 'a.tar', digest: digestOf(layer), size: layer.length }];
    if (url!.startsWith('/token')) response.end(`{"access_token":"t${++issued}"}`);
    else if (headers.authorization !== `Bearer t${isBlob ? 2 : 1}`)
      response.writeHead(401, { 'www-authenticate': `Bearer realm="${origin}/token"` }).end();
    else if (isBlob) response.writeHead(307, { location: store }).end();
    else response.end(JSON.stringify({ layers }));
  });
  expect(filesIn(await pull(`${new URL(origin).host}/a`))).toEqual({ a: 'x' });
  expect([issued, got]).toEqual([2, [undefined]]);
});

test('a login for a registry with TLS is not sent to a token service without', async () => {
  let asked = 0;
  const realm = await serve((_, response) => response.end(String(++asked)));
  const authority = await createAuthority({ commonName: 'ours' });
  const origin = await serveSecurely(authority, (_, response) =>
    response.writeHead(401, { 'www-authenticate': `Bearer realm="${realm}"` }).end(),
  );
  const open = openerFor({ KUBELOOP_POPULATE_CA: authority.certificate });
  await expect(pull(`${new URL(origin).host}/a`, { open }, { plainHttp: false })).rejects.toThrow(
    'does not use HTTPS',
  );
  expect(asked).toBe(0);
});

test('a reference is read as a kubelet reads it, and no text leaves its repository', () => {
  const read = (text) => Object.values(parseReference(text)).join(' ');
  expect(
    ['alpine', 'index.docker.io/a/b:1', 'localhost/a', 'oci://r.example:5000/a/b:v1.0'].map(read),
  ).toEqual([
    'docker.io library/alpine latest',
    'docker.io a/b 1',
    'localhost a latest',
    'r.example:5000 a/b v1.0',
  ]);
  for (const text of ['', 'Upper', 'a@sha256:0', 'me:pw@r.example/a', 'https://r.example/a'])
    expect(() => parseReference(text)).toThrow('the image must be');
  const texts = fc.array(
    fc.constantFrom('a', 'r.example/', '/', '.', '..', ':', '?', '#', '@', '%2e'),
    { maxLength: 6 },
  );
  fc.assert(
    fc.property(texts, (parts) => {
      let parsed;
      try {
        parsed = parseReference(parts.join(''));
      } catch (error) {
        expect(String(error)).toContain('the image must be');
        return;
      }
      const path = `/v2/${parsed.repository}/manifests/${parsed.version}`;
      expect(new URL(`https://${parsed.registry}${path}`).pathname).toBe(path);
    }),
  );
});

test('the login is the one that best matches the image, and a broken Secret is not quoted', async () => {
  const names = ['https://index.docker.io/v1/', '*.example', 'r.example/team', 'r.example:5000'];
  const auths = Object.fromEntries(names.map((name, at) => [name, { auth: btoa(`user:${at}`) }]));
  const secret = folder({ '.dockerconfigjson': `\uFEFF${JSON.stringify({ auths })}\r\n` });
  const images = [
    'alpine',
    'r.example/teams/a',
    'r.example/team/a',
    'r.example:5000/a',
    'a.b.example/a',
  ];
  expect(await Promise.all(images.map((it) => readLogin(secret, parseReference(it))))).toEqual([
    ...names.map((_, at) => `Basic ${btoa(`user:${at}`)}`),
    undefined,
  ]);
  const broken = (files) => readLogin(folder(files), parseReference('a'));
  await expect(broken({ '.dockercfg': 'hunter2' })).rejects.toThrow(
    /^the Secret's key .dockercfg is not a Docker configuration in JSON$/,
  );
  await expect(broken({ password: 'x' })).rejects.toThrow('no key .dockerconfigjson');
});
