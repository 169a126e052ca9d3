import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PermanentError } from './request.js';

/** The keys of a mounted Secret. Each value is fit for a header; none reaches a message. */
export async function readSecret(folder: string): Promise<Map<string, string>> {
  const secret = new Map<string, string>();
  // A kubelet keeps its own files under names that start with two dots.
  for (const key of (await readdir(folder)).filter((name) => !name.startsWith('..'))) {
    // A value made by `echo` or an editor has a line end, and perhaps a byte order mark.
    const value = (await readFile(join(folder, key), 'utf8')).trim();
    if (/[^\t -~]/.test(value))
      throw new PermanentError(`the Secret's key ${key} must hold one line of ASCII text`);
    secret.set(key, value);
  }
  return secret;
}
