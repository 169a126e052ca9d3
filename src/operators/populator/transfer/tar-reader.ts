/*
 * Reads tar as GNU tar does. The libraries take a sparse file for a plain one, and would write wrong
 * bytes for it.
 */
import { ByteReader } from './byte-reader.js';
import type { Bytes } from './bytes.js';
import { entryError, type Entry } from './entry.js';
import { PermanentError } from './request.js';
import {
  block,
  notTar,
  parseAttributes,
  parseHeader,
  textAt,
  withAttributes,
  type Attributes,
  type TarHeader,
} from './tar-header.js';
import { readLayout, type Layout } from './tar-sparse.js';

/** What an archive may hold beside its files' content: headers for each entry, a map of its holes, and padding. */
const overhead = { each: 2 ** 14, stretch: 64, once: 2 ** 25 };
const maxExtendedHeader = 2 ** 23;
const none: Attributes = new Map();
const zeros = Buffer.alloc(2 ** 16);
/** The types that have no data, by their flags. POSIX takes an unknown flag for a file. */
const withoutData: Readonly<Record<string, string>> = {
  1: 'link',
  2: 'symlink',
  3: 'character-device',
  4: 'block-device',
  5: 'directory',
  6: 'fifo',
};

export interface TarOptions {
  /** It may end after any whole entry, with no end marker. */
  readonly mayLackEnd?: boolean;
}

/** The entries of a plain tar stream, which is read to its end. A body can be read only until the next entry. */
export async function* entriesOf(bytes: Bytes, options: TarOptions = {}): AsyncGenerator<Entry> {
  const reader = new ByteReader(bytes);
  try {
    yield* new TarReader(reader, options).entries();
  } finally {
    reader.close();
  }
}

class TarReader {
  readonly #reader: ByteReader;
  readonly #mayLackEnd: boolean;
  #allowed = overhead.once;
  /** Of the present entry's data. */
  #unread = 0;

  constructor(reader: ByteReader, { mayLackEnd = false }: TarOptions) {
    this.#reader = reader;
    this.#mayLackEnd = mayLackEnd;
  }

  async *entries(): AsyncGenerator<Entry> {
    let [global, longNames, own] = [none, none, none];
    for (;;) {
      const raw = await this.#readOverhead(block);
      if (isZero(raw)) return await this.#readEnd(raw.length);
      if (raw.length < block) throw cutShort();
      const plain = parseHeader(raw);
      if ('gxXLK'.includes(plain.flag)) {
        const more = await this.#readAttributes(plain);
        if (plain.flag === 'g') global = new Map([...global, ...more]);
        else if ('LK'.includes(plain.flag)) longNames = new Map([...longNames, ...more]);
        else own = more;
        continue;
      }
      const attributes = new Map([...longNames, ...global, ...own]);
      longNames = own = none;
      yield* this.#entry(withAttributes(plain, attributes), raw, attributes);
    }
  }

  async *#entry(header: TarHeader, raw: Buffer, attributes: Attributes): AsyncGenerator<Entry> {
    const { flag, name, target, mode, mtime } = header;
    if (flag === 'M')
      throw entryError(
        name,
        'continues a file from another archive; pack it without --multi-volume',
      );
    const type = withoutData[flag] ?? (name.endsWith('/') ? 'directory' : 'file');
    const stored = flag in withoutData ? 0 : header.size;
    this.#unread = stored;
    // A volume's label is no file.
    if (flag !== 'V') {
      this.#allowed += overhead.each;
      const nextBlock = () => this.#readWhole(block);
      const layout =
        type === 'file' ? await readLayout({ header, raw, attributes, nextBlock }) : undefined;
      if (layout) {
        this.#unread = layout.map.reduce((sum, it, at) => sum + (at % 2) * it, 0);
        // No more than the data, which the volume's size bounds.
        this.#allowed += Math.min(this.#unread, (overhead.stretch * layout.map.length) / 2);
      }
      const body = layout ? this.#body(layout) : [];
      yield { name, type, target, size: layout?.size ?? 0, mode, mtime, body };
    }
    while (this.#unread > 0)
      this.#unread -= (await this.#readWhole(Math.min(this.#unread, zeros.length))).length;
    await this.#readOverhead(paddingOf(stored));
  }

  async *#body({ size, map }: Layout): AsyncGenerator<Buffer | number> {
    let end = 0;
    for (let at = 0; at < map.length; at += 2) {
      if (map[at]! > end) yield map[at]! - end;
      end = map[at]! + map[at + 1]!;
      for (let left = map[at + 1]!; left > 0;) {
        const chunk = await this.#reader.some(left);
        if (chunk.length === 0) throw cutShort();
        left -= chunk.length;
        this.#unread -= chunk.length;
        yield chunk;
      }
    }
    if (size > end) yield size - end;
  }

  async #readAttributes({ flag, size }: TarHeader): Promise<Attributes> {
    if (size > maxExtendedHeader) throw notTar('an extended header is larger than 8 MiB');
    const data = (await this.#readWhole(size + paddingOf(size))).subarray(0, size);
    if (flag !== 'L' && flag !== 'K') return parseAttributes(data);
    return new Map([[flag === 'L' ? 'path' : 'linkpath', textAt(data, 0, size)]]);
  }

  /** The end marker is two blocks of zeros. Anything but zeros after it would be left out unnoticed. */
  async #readEnd(seen: number): Promise<void> {
    for (let rest; (rest = await this.#readOverhead(zeros.length)).length > 0; seen += rest.length)
      if (!isZero(rest)) throw notTar('something follows its end');
    if (seen < 2 * block && !this.#mayLackEnd) throw cutShort();
  }

  async #readWhole(length: number): Promise<Buffer> {
    const data = await this.#readOverhead(length);
    if (data.length < length) throw cutShort();
    return data;
  }

  async #readOverhead(length: number): Promise<Buffer> {
    const data = await this.#reader.read(length);
    if ((this.#allowed -= data.length) >= 0) return data;
    throw new PermanentError(
      'the archive has over 32 MiB of headers or padding, and no files in them',
    );
  }
}

const cutShort = () => notTar('it is truncated');
const isZero = (data: Buffer) => data.equals(zeros.subarray(0, data.length));
const paddingOf = (size: number) => (block - (size % block)) % block;
