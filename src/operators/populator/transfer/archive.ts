import type { Bytes } from './bytes.js';
import { decompressed } from './compression.js';
import { entriesOf, type TarOptions } from './tar-reader.js';
import { TreeWriter } from './tree-writer.js';
import type { Capacity } from './volume.js';

/** Unpacks a tar stream, which may be compressed, into an empty folder. */
export async function unpack(folder: string, bytes: Bytes, capacity: Capacity): Promise<void> {
  const tree = new TreeWriter(folder, capacity);
  await addTar(tree, bytes);
  tree.finish();
}

/** Adds the entries of a tar stream, which may be compressed. */
export async function addTar(tree: TreeWriter, bytes: Bytes, options?: TarOptions): Promise<void> {
  for await (const entry of entriesOf(decompressed(bytes), options)) await tree.add(entry);
}
