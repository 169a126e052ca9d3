import { createReadStream } from 'node:fs';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';
import { formatSize } from '../support/size.js';

/** The most bytes of a kubeconfig, or of a file that it names. */
export const maxFileBytes = 32 * 2 ** 20;

const reasons: Readonly<Record<string, string>> = {
  ENOENT: 'it does not exist; check the path',
  ENOTDIR: 'it does not exist; check the path',
  EISDIR: 'it is a directory; name a file',
  EACCES: 'permission is denied; let this user read it',
};

/** The text of a file or a pipe. `what` says in an error what the file is for. */
export async function readLocalFile(path: string, what: string): Promise<string> {
  let bytes: Buffer;
  try {
    bytes = await readBytes(path);
  } catch (cause) {
    const reason = reasons[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new KubeloopError(`cannot read the ${what} ${path}: ${reason}`, { cause });
  }
  // On demand, since a process that is given its connection reads no file.
  const { decodeText } = await import('../objects/text.js');
  return decodeText(bytes, `cannot read the ${what} ${path}`);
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
    if (size > maxFileBytes) throw new Error(`it is larger than ${formatSize(maxFileBytes)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
