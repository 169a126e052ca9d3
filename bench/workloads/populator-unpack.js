import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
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
  // Stored, so that the server keeps ahead of the command.
  await unpack(bench, { count: bench.size(128), kibibytes: 8192, level: 0 });
  // Each chunk that arrives grows a hundredfold, and whatever is kept for an entry adds up.
  await unpack(bench, { count: bench.size(131_072), kibibytes: 8, level: 1 });
}

async function unpack(bench, { count, kibibytes, level }) {
  const body = randomBytes(kibibytes * 1024);
  const nameOf = (index) => `project/modules/module-${Math.floor(index / 100)}/file-${index}`;
  async function* archive() {
    for (let index = 0; index < count; index++) {
      const alone = await packTar([{ header: { name: nameOf(index), size: body.length }, body }]);
      // Without its end marker, one archive runs on into the next.
      yield index < count - 1 ? alone.subarray(0, 512 + body.length) : alone;
    }
  }
  const server = createServer((_request, response) => {
    pipeline(archive, createGzip({ level, chunkSize: 2 ** 20 }), response).catch(() => {});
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
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  assert.equal(entries.filter((entry) => entry.isFile()).length, count);
  for (let index = 0; index < count; index++)
    assert.ok(body.equals(readFileSync(join(folder, nameOf(index)))));
  assert.ok(Number(stdout) > 0);
  const what = `${Math.round((count * kibibytes) / 1024)} MiB in ${count} files`;
  bench.report(`peak memory for ${what}`, (stdout * 1024) / 1e6, 'MB', { under: 150 });
  bench.report(`time for ${what}`, ms, 'ms');
}
