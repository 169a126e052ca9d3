import { isUtf8 } from 'node:buffer';

const replacement = '\uFFFD';

/** A string as the server's JSON has it. Go replaces each bad byte, where Node replaces a run of them. */
export function textOf(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString(undefined, start, end);
  if (!text.includes(replacement)) return text;
  const pieces: string[] = [];
  let copied = start;
  for (let at = start; at < end;) {
    const lead = bytes[at]!;
    const next = Math.min(end, at + (lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4));
    if (lead < 0x80 || isUtf8(bytes.subarray(at, next))) at = next;
    else {
      pieces.push(bytes.toString(undefined, copied, at), replacement);
      copied = ++at;
    }
  }
  return pieces.join('') + bytes.toString(undefined, copied, end);
}
