import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { createGzip } from 'node:zlib';
import { packTar } from 'modern-tar';

export const description = "the memory that a populator's Pod needs to unpack a large tar.gz";

const main = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const peak = new URL('populator-unpack/peak.js', import.meta.url).href;

export default async function (bench) {
  const count = bench.size(128);
  const body = randomBytes(8 * 2 ** 20);
  async function* archive() {
    for (let index = 0; index < count; index++) {
      const alone = await packTar([{ header: { name: `part-${index}`, size: body.length }, body }]);
      // Without its end marker, one archive runs on into the next.
      yield index < count - 1 ? alone.subarray(0, 512 + body.length) : alone;
    }
  }
  const server = createServer((_request, response) => {
    // Stored, not compressed, so that the server keeps ahead of the command.
    pipeline(archive, createGzip({ level: 0, chunkSize: 2 ** 20 }), response).catch(() => {});
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  bench.defer(() => server.close().closeAllConnections());
  const folder = await mkdtemp(join(tmpdir(), 'kubeloop-unpack-'));
  bench.defer(() => rm(folder, { recursive: true, force: true }));

  const url = `http://127.0.0.1:${server.address().port}/data.tar.gz`;
  const args = ['--import', peak, main, 'populate', 'http', '--url', url, '--folder', folder];
  const started = performance.now();
  const { stdout } = await promisify(execFile)(process.execPath, args);
  const ms = performance.now() - started;
  const names = await readdir(folder);
  assert.equal(names.length, count);
  for (const name of names) assert.ok(body.equals(await readFile(join(folder, name))));
  assert.ok(Number(stdout) > 0);
  bench.report(`peak memory for ${count * 8} MiB`, (stdout * 1024) / 1e6, 'MB', { under: 150 });
  bench.report('time', ms, 'ms');
}
