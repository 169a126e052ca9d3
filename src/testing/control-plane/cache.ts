import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, rm, stat, utimes } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { pause } from '../../support/abort.js';
import { codeOf } from '../../support/errors.js';
import { Supervisor } from './supervisor.js';

/** The environment in which programs are looked for and installed. */
export interface Host {
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly progress: (message: string) => void;
}

/** Puts programs in `bin` under a folder that does not exist yet, but whose parent does. */
export type Installer = (prefix: string, supervisor: Supervisor) => Promise<void>;

const heartbeat = 2000;
const staleAfter = 30_000;

export function cacheFolder(env: NodeJS.ProcessEnv): string {
  if (env.KUBELOOP_CACHE_DIR) return resolve(env.KUBELOOP_CACHE_DIR);
  if (env.XDG_CACHE_HOME) return resolve(env.XDG_CACHE_HOME, 'kubeloop');
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Caches', 'kubeloop');
  return join(env.LOCALAPPDATA || join(homedir(), '.cache'), 'kubeloop');
}

/**
 * Fills a folder of the cache, unless another process does so first. The folder appears by a
 * rename, so it is never seen half made; the lock only saves a second download.
 */
export async function installOnce(
  target: string,
  isComplete: () => boolean,
  install: Installer,
  host: Host,
): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const supervisor = await Supervisor.start(`${target}.partial-${randomUUID().slice(0, 8)}`);
  const lock = `${target}.lock`;
  let timer: NodeJS.Timeout | undefined;
  try {
    await acquire(lock, host);
    supervisor.alsoRemove(lock);
    timer = setInterval(() => void utimes(lock, new Date(), new Date()).catch(() => {}), heartbeat);
    if (isComplete()) return;
    const prefix = join(supervisor.folder, 'prefix');
    await install(prefix, supervisor);
    if (isComplete()) return;
    // The existing folder lacks a program, perhaps because a tool deleted old files.
    if (existsSync(target)) await rename(target, join(supervisor.folder, 'damaged'));
    await rename(prefix, target);
  } finally {
    clearInterval(timer);
    await supervisor.stop();
  }
}

async function acquire(lock: string, { signal, progress }: Host): Promise<void> {
  for (let attempt = 0; ; attempt++) {
    signal.throwIfAborted();
    try {
      return await mkdir(lock);
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    if (attempt === 0) progress('waiting for another installation of the control plane');
    const held = await stat(lock).catch(() => undefined);
    const stale = held && Math.abs(Date.now() - held.mtimeMs) > staleAfter;
    if (stale) await rm(lock, { recursive: true, force: true });
    else await pause(100, signal);
  }
}
