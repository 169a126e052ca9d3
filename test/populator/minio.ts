import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { AwsClient } from 'aws4fetch';
import { vi } from 'vitest';
import { cacheFolder, installOnce } from '../../src/testing/control-plane/cache.js';

const runs = (program: string) => spawnSync(program, ['--version']).status === 0;

/** MinIO from PATH, the cache or conda-forge. `undefined` if there is no way to get it. */
export async function findMinio() {
  if (runs('minio')) return 'minio';
  const target = join(cacheFolder(process.env), `minio-${process.platform}-${process.arch}`);
  const program = join(target, 'bin/minio');
  if (existsSync(program)) return program;
  const tool = ['micromamba', 'mamba', 'conda'].find(runs);
  if (!tool) return undefined;
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await installOnce(
    target,
    () => existsSync(program),
    async (prefix) => {
      await promisify(execFile)(tool, [
        'create',
        '--yes',
        '--prefix',
        prefix,
        ...channel,
        'minio-server',
      ]);
    },
    { env: process.env, signal: AbortSignal.timeout(170_000), progress: console.error },
  );
  return program;
}

export async function startMinio(program: string) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const address = `127.0.0.1:${(probe.address() as { port: number }).port}`;
  await once(probe.close(), 'close');
  const home = mkdtempSync(join(tmpdir(), 'kubeloop-minio-'));
  const [accessKeyId, secretAccessKey] = ['tester', randomUUID()];
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    MINIO_ROOT_USER: accessKeyId,
    MINIO_ROOT_PASSWORD: secretAccessKey,
    MINIO_BROWSER: 'off',
    // It would otherwise ask its makers for a newer version.
    MINIO_UPDATE: 'off',
  };
  const args = ['server', join(home, 'data'), '--quiet', '--address', address];
  const child = spawn(program, args, { env, stdio: 'ignore' });
  const closed = once(child, 'close');
  const stop = async () => {
    child.kill('SIGKILL');
    await closed;
    rmSync(home, { recursive: true, force: true });
  };
  const endpoint = `http://${address}`;
  const client = new AwsClient({ accessKeyId, secretAccessKey, service: 's3', retries: 0 });
  const put = async (key: string, body?: string | Buffer) => {
    const path = key.split('/').map(encodeURIComponent).join('/');
    const response = await client.fetch(`${endpoint}/data/${path}`, { method: 'PUT', body });
    if (!response.ok) throw new Error(`PUT ${key}: ${await response.text()}`);
  };
  await vi
    .waitFor(() => put(''), { timeout: 90_000, interval: 200 })
    .catch(async (error) => {
      await stop();
      throw error;
    });
  const secret = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };
  return { endpoint, bucket: 'data', secret, put, stop };
}
