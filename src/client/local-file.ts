import { createReadStream } from 'node:fs';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';

/** The most bytes of a kubeconfig, or of a file that it names. */
export const largestFile = 32 * 2 ** 20;

const reasons: Readonly<Record<string, string>> = {
  ENOENT: 'it does not exist; check the path',
  ENOTDIR: 'it does not exist; check the path',
  EISDIR: 'it is a directory; name a file',
  EACCES: 'permission is denied; let this user read it',
};

/** The text of a file or a pipe. `what` says in an error what the file is for. */
export async function readLocalFile(path: string, what: string): Promise<string> {
  try {
    return decode(await readBytes(path));
  } catch (cause) {
    const reason = reasons[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new KubeloopError(`Cannot read the ${what} ${path}: ${reason}`, { cause });
  }
}

export function isMissingFile(error: unknown): boolean {
  return error instanceof Error && ['ENOENT', 'ENOTDIR'].includes(codeOf(error.cause) ?? '');
}

async function readBytes(path: string): Promise<Buffer> {
  // Standard input cannot be opened by name when it is a socket, as under a Node.js parent.
  const stream: AsyncIterable<Buffer> =
    path === '/dev/stdin' ? process.stdin : createReadStream(path);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > largestFile) throw new Error(`it is larger than ${largestFile / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Windows PowerShell saves redirected output as UTF-16. */
export function decode(bytes: Buffer): string {
  const mark = bytes.toString('hex', 0, 2);
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  return new TextDecoder(encoding).decode(bytes);
}
