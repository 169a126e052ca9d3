import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { createHash, randomFillSync } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, readFileSync, statSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const description =
  "the memory that a populator's Pod needs for 1 GiB in each format; needs Linux, qemu-img, zstd, xz and zip";

const main = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const peak = new URL('populator-unpack/peak.js', import.meta.url).href;
const pieceMiB = 64;

// To spare minutes of compression, one piece is compressed and its stream is repeated.
const repeated = (tool) => `${tool} < piece > once; for i in $(seq $PIECES); do cat once; done`;
const tarIn = (tool) =>
  `(tar c data | head -c 512 | ${tool}; ${repeated(tool)}; head -c 1024 /dev/zero | ${tool}) > source`;
const image = (format) => `qemu-img convert -O ${format} data source`;

/** Each script makes `source` from `data`. */
const rows = [
  {
    name: 'a file with Content-Encoding',
    script: `(${repeated('gzip -1')}) > source`,
    encoding: 'gzip',
  },
  { name: 'tar.zst', script: tarIn('zstd'), format: 'tar' },
  { name: 'tar.xz', script: tarIn('xz --lzma2=preset=0,dict=8MiB'), format: 'tar' },
  {
    name: "tar.xz with -9's dictionary",
    script: tarIn('xz --lzma2=preset=0,dict=64MiB'),
    format: 'tar',
  },
  { name: 'zip', script: 'zip -q1 - data > source', format: 'zip' },
  { name: 'an image', script: tarIn('gzip -1'), isImage: true },
  { name: 'raw', script: 'ln data source', block: true },
  { name: 'raw in zstd', script: `(${repeated('zstd')}) > source`, block: true },
  {
    name: 'raw in xz',
    script: `(${repeated('xz --lzma2=preset=0,dict=8MiB')}) > source`,
    block: true,
  },
  ...['qcow2', 'vmdk', 'vhdx', 'vdi'].map((name) => ({ name, script: image(name), block: true })),
  { name: 'vhd', script: image('vpc -o force_size=on'), block: true },
  {
    name: 'a container disk',
    script: `${image('qcow2')}; mkdir disk; mv source disk; tar c --remove-files disk | zstd -1 > source`,
    block: true,
    isImage: true,
  },
];

export default async function (bench) {
  const cwd = await mkdtemp(join(tmpdir(), 'kubeloop-formats-'));
  bench.defer(() => rm(cwd, { recursive: true, force: true }));
  const env = { ...process.env, PIECES: String(bench.size(1024 / pieceMiB)) };
  const sh = (script) => promisify(execFile)('sh', ['-ec', script], { cwd, env });
  // A quarter of it is random, and it has no zeros for an image to leave out.
  const piece = Buffer.alloc(pieceMiB * 2 ** 20, 'text ');
  for (let at = 0; at < piece.length; at += 2 ** 14) randomFillSync(piece, at, 2 ** 12);
  await writeFile(join(cwd, 'piece'), piece);
  await sh(`(${repeated('cat')}) > data`);

  for (const row of rows) {
    await sh(`${row.script}; ${row.block ? 'touch' : 'mkdir'} volume`);
    const server = await serve(join(cwd, 'source'), row);
    const host = `127.0.0.1:${server.address().port}`;
    const started = performance.now();
    const kilobytes = await populate(
      [
        ...(row.isImage
          ? ['oci', `--image=${host}/a`, '--plain-http']
          : ['http', `--url=http://${host}/data`]),
        `--${row.block ? 'device' : 'folder'}=${join(cwd, 'volume')}`,
        ...(row.format ? [`--format=${row.format}`] : []),
      ],
      row.name.includes('xz'),
    ).finally(() => server.close().closeAllConnections());
    const ms = performance.now() - started;
    await sh(`cmp data ${row.block ? 'volume' : 'volume/data'}; rm -r source volume`);
    bench.report(`peak memory for ${row.name}`, (kilobytes * 1024) / 1e6, 'MB', { under: 200 });
    bench.report(`time for ${row.name}`, ms, 'ms');
  }
}

async function serve(path, { encoding, isImage }) {
  const [hash, { size }] = [createHash('sha256'), statSync(path)];
  if (isImage) for await (const chunk of createReadStream(path)) hash.update(chunk);
  const mediaType = 'application/vnd.oci.image.layer.v1.tar';
  const manifest = JSON.stringify({
    config: { mediaType: 'application/vnd.oci.image.config.v1+json' },
    layers: [{ mediaType, size, digest: `sha256:${hash.digest('hex')}` }],
  });
  const server = createServer(({ url }, response) => {
    if (url.includes('/manifests/')) return void response.end(manifest);
    response.writeHead(200, {
      'content-length': size,
      ...(encoding && { 'content-encoding': encoding }),
    });
    pipeline(createReadStream(path), response).catch(() => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** The command's peak memory plus that of its largest child, in kilobytes. A child's is read every 20 ms. */
async function populate(args, isXz) {
  const running = promisify(execFile)(process.execPath, [
    '--import',
    peak,
    main,
    'populate',
    ...args,
  ]);
  const { pid } = running.child;
  let largest = 0;
  const timer = setInterval(() => {
    try {
      const child = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim();
      const status = child ? readFileSync(`/proc/${child}/status`, 'utf8') : '';
      // Until it has started its program, a child shows its parent's memory.
      if (/^Name:\s*(qemu-img|xz)$/m.test(status))
        largest = Math.max(largest, Number(/VmHWM:\s*(\d+)/.exec(status)[1]));
    } catch {
      // The process has just ended.
    }
  }, 20);
  const { stdout, stderr } = await running.finally(() => clearInterval(timer));
  assert.ok(Number(stdout) > 0);
  assert.equal(largest > 0, isXz || stderr.includes('converting'), "a child's memory was not read");
  return Number(stdout) + largest;
}
