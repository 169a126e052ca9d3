import { fileURLToPath } from 'node:url';

const ownFolder = fileURLToPath(new URL('..', import.meta.url));
const frame = /^ +at (?:async )?(?:.*? \()?((?:file:|\/|[A-Z]:[\\/]).*):(\d+):\d+\)?$/;
// For an import that cannot be resolved to an export, Node puts `file:line` above the message.
const heading = /^(file:.*):(\d+)$/;

/** Whether a file is the user's own: neither kubeloop's nor an installed package's. */
export function isUsersFile(path: string): boolean {
  return !path.startsWith(ownFolder) && !/[\\/]node_modules[\\/]/.test(path);
}

/** The innermost `file:line` of the user's code in an error's stack. */
export function sourceLocationOf(error: unknown): string | undefined {
  const stack = error instanceof Error ? (error.stack ?? '') : '';
  return stack.split('\n').map(usersLocationIn).find(Boolean);
}

/** The text without the stack frames of Node, kubeloop and other packages. */
export function withUsersFramesOnly(text: string): string {
  return text.replace(/\n +at .*/g, (line) => (usersLocationIn(line.slice(1)) ? line : ''));
}

function usersLocationIn(line: string): string | undefined {
  const [, file, number] = frame.exec(line) ?? heading.exec(line) ?? [];
  // A message may look like a frame, and hold a URL that names no file.
  const path = file?.startsWith('file:') ? pathOf(file) : file;
  return path && isUsersFile(path) ? `${path}:${number}` : undefined;
}

function pathOf(url: string): string | undefined {
  try {
    return fileURLToPath(url);
  } catch {
    return undefined;
  }
}
