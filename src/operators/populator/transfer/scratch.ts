import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Bytes } from './bytes.js';
import { PermanentError } from './request.js';
import { removeTree, writeFile, type Capacity } from './volume.js';

/** Has `write` fill a temporary folder, has `read` use it, and removes it. */
export async function withScratch(
  write: (folder: string) => Promise<void>,
  read: (folder: string) => Promise<void>,
): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), 'kubeloop-populate-'));
  try {
    await write(folder).catch((error: unknown) => {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
      throw new PermanentError(
        `${tmpdir()} is full; the content is stored there first, so the node needs room for it`,
      );
    });
    await read(folder);
  } finally {
    await removeTree(folder);
  }
}

/** For content that cannot be read as a stream. `capacity` is that of the volume that it is for. */
export function withScratchFile(
  bytes: Bytes,
  capacity: Capacity,
  read: (path: string) => Promise<void>,
): Promise<void> {
  return withScratch(
    (folder) => writeFile(folder, 'content', capacity.forPacked().taking(bytes)),
    (folder) => read(join(folder, 'content')),
  );
}
