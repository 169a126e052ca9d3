/* Where the data of a sparse file belongs: GNU's own format, and its three within pax. */
import { entryError } from './entry.js';
import { checkedSize, decimal, numberAt, type Attributes, type TarHeader } from './tar-header.js';

export interface Layout {
  /** Of the file, with its holes. */
  readonly size: number;
  /** The offset and the length of each stretch of data, in turn. */
  readonly map: readonly number[];
}

interface Source {
  readonly header: TarHeader;
  readonly raw: Buffer;
  readonly attributes: Attributes;
  readonly nextBlock: () => Promise<Buffer>;
}

const maxStretches = 2 ** 20;

/** Reads a file's map, if it has one. What follows in the archive is then exactly the data that it lists. */
export async function readLayout(source: Source): Promise<Layout> {
  const { header, raw, attributes } = source;
  const size = attributes.get('GNU.sparse.realsize') ?? attributes.get('GNU.sparse.size');
  if (header.flag === 'S') {
    const layout = { size: checkedSize(numberAt(raw, 483, 12)), map: await mapInHeaders(source) };
    return checked(layout, header.size, header);
  }
  if (![...attributes.keys()].some((key) => key.startsWith('GNU.sparse.')))
    return { size: header.size, map: [0, header.size] };
  const { map, length } =
    attributes.get('GNU.sparse.major') === '1'
      ? await mapInData(source)
      : { map: attributes.get('GNU.sparse.map')?.split(',').map(decimal) ?? [], length: 0 };
  return checked({ size: decimal(size ?? ''), map }, header.size - length, header);
}

/** The header has room for 4 stretches and each further block for 21. The byte after them says whether more follow. */
async function mapInHeaders({ header, raw, nextBlock }: Source): Promise<number[]> {
  const map: number[] = [];
  for (let part = raw.subarray(386, 483); ; part = (await nextBlock()).subarray(0, 505)) {
    for (let at = 0; at < part.length - 1 && part[at] !== 0; at += 12)
      map.push(checkedSize(numberAt(part, at, 12)));
    checkCount(map.length / 2, header);
    if (part.at(-1) === 0) return map;
  }
}

/** The data starts with the count of stretches and then the map, a number to a line, padded to a block. */
async function mapInData({
  header,
  nextBlock,
}: Source): Promise<{ map: number[]; length: number }> {
  const map: number[] = [];
  let [count, length, rest]: [number | undefined, number, string] = [undefined, 0, ''];
  while (map.length / 2 !== count) {
    const next = await nextBlock();
    if ((length += next.length) > header.size || rest.length > 20) throw damaged(header);
    const lines = (rest + next.toString('latin1')).split('\n');
    rest = lines.pop()!;
    for (const line of lines) {
      if (count === undefined) checkCount((count = decimal(line)), header);
      else if (map.length / 2 < count) map.push(decimal(line));
    }
  }
  return { map, length };
}

function checked(layout: Layout, stored: number, header: TarHeader): Layout {
  const { map, size } = layout;
  let [end, total] = [0, 0];
  for (let at = 0; at < map.length; at += 2) {
    if (map[at]! < end) throw damaged(header);
    end = map[at]! + map[at + 1]!;
    total += map[at + 1]!;
  }
  if (end > size || total !== stored) throw damaged(header);
  return layout;
}

function checkCount(count: number, { name }: TarHeader): void {
  if (count > maxStretches)
    throw entryError(name, `has over ${maxStretches} holes; pack it without --sparse`);
}

const damaged = ({ name }: TarHeader) => entryError(name, 'is a sparse file with a damaged map');
