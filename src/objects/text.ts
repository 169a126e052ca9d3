import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { KubeloopError } from '../support/errors.js';

/**
 * The text of a file, without its byte order mark: UTF-8, or UTF-16 if the mark says so. Anything
 * else throws an error that names `source` and the line.
 */
export function decodeText(bytes: Uint8Array, source: string): string {
  const text = legacyHookDecode(bytes);
  const refuse = (offset: number, cause: string): never => {
    throw new KubeloopError(
      `${source}, line ${lineAt(text, offset)}: ${cause}; save the file as UTF-8`,
    );
  };
  const nul = text.indexOf('\0');
  if (nul >= 0) refuse(nul, 'it holds a NUL character, as UTF-16 without a byte order mark does');
  // The decoder puts U+FFFD in place of invalid bytes. Valid UTF-8 may hold that character itself.
  const replaced = text.indexOf('\ufffd');
  if (replaced >= 0 && !isUtf8(bytes)) refuse(replaced, 'it holds bytes that are not valid text');
  return text;
}

/** The line, counted from 1, that holds an offset. */
export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return line;
}
