import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import type { Bytes } from './bytes.js';

/** A little more than the dictionary of `xz -9`. */
const memoryLimit = '70MiB';

/** Decodes with the `xz` program, since the libraries lack SHA-256 checks and filters such as `--x86`. */
export async function* unxz(bytes: Bytes): Bytes {
  const flags = ['--format=xz', '--threads=1', `--memlimit-decompress=${memoryLimit}`];
  // Other variables could change its options, or the language of its messages.
  const child = spawn('xz', ['--decompress', ...flags], { env: { PATH: process.env.PATH } });
  await once(child, 'spawn').catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT'
      ? new Error("it needs the program xz, as in kubeloop's Dockerfile; install xz-utils")
      : error;
  });
  let said = '';
  child.stderr.on('data', (chunk) => (said = (said + String(chunk)).slice(0, 400)));
  const closed = once(child, 'close');
  const fed = pipeline(bytes, child.stdin);
  fed.catch(() => {});
  try {
    yield* child.stdout as Bytes;
    const [code, killedBy] = (await closed) as [number | null, string | null];
    if (code !== 0) throw new Error(killedBy ? `xz was ended by ${killedBy}` : causeIn(said));
    // A download's checksum fails only after its last byte, when xz has nothing to object to.
    await fed;
  } finally {
    child.kill();
  }
}

function causeIn(said: string): string {
  if (said.includes('Memory usage limit'))
    return 'it needs a dictionary of more than 64 MiB; compress it with xz -9 at most';
  if (said.includes('Unexpected end')) return 'it is cut short';
  if (said.includes('corrupt')) return 'it is corrupt, or its checksum is wrong';
  return said.split('\n')[0]!.replace('xz: (stdin): ', '');
}
