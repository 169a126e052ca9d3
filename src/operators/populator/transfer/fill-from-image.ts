import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { addTar } from './archive.js';
import { observed, type Bytes } from './bytes.js';
import { writeDisk } from './disk.js';
import type { FillOptions } from './fill.js';
import { LayerWriter } from './layer-writer.js';
import { partsOf, type Part } from './oci-manifest.js';
import { parseReference } from './oci-reference.js';
import { Repository } from './oci-registry.js';
import { readLogin } from './pull-secret.js';
import { networkOf, PermanentError } from './request.js';
import { withScratch } from './scratch.js';
import { TreeWriter } from './tree-writer.js';
import { Capacity, prepareFolder } from './volume.js';

export interface ImageLocation {
  readonly image: string;
  /** Default: Linux on this machine's architecture. */
  readonly platform?: string;
  readonly plainHttp?: boolean;
}

type Fetch = (part: Part) => Bytes;

/** Where the names of Node and of OCI differ. */
const architectures: Readonly<Record<string, string>> = {
  x64: 'amd64',
  ia32: '386',
  ppc64: 'ppc64le',
};

/** Fills a volume from an image's files, from an artifact or from a container disk. */
export async function fillFromImage(location: ImageLocation, options: FillOptions): Promise<void> {
  const { plainHttp = false, platform = `linux/${architectures[process.arch] ?? process.arch}` } =
    location;
  const { path, secretDir, progress, log } = options;
  const image = parseReference(location.image);
  const login = secretDir ? await readLogin(secretDir, image) : undefined;
  const repository = new Repository(image, { plainHttp, login }, networkOf(options));
  const { manifest, digest } = await repository.resolve(platform);
  const parts = partsOf(manifest);
  log(`pulling ${image.registry}/${image.repository}@${digest}`);
  for (const { blob } of parts) progress.expect(blob.size);
  const fetch: Fetch = ({ blob }) =>
    observed(repository.blob(blob), ({ length }) => progress.received(length));
  const capacity = new Capacity(options.maxBytes);
  if (options.block) return fillDevice(parts, fetch, capacity, options);
  await prepareFolder(path, options.clean);
  await writeParts(path, parts, fetch, capacity);
}

async function writeParts(
  folder: string,
  parts: readonly Part[],
  fetch: Fetch,
  capacity: Capacity,
): Promise<void> {
  const layers = parts.some((it) => it.as === 'layer')
    ? new LayerWriter(folder, capacity)
    : undefined;
  const tree = layers ?? new TreeWriter(folder, capacity);
  for (const part of parts) {
    layers?.beginLayer();
    if (part.as === 'file') {
      const { name, blob } = part;
      const attributes = { target: '', mode: undefined, mtime: undefined };
      await tree.add({ ...attributes, type: 'file', name, size: blob.size, body: fetch(part) });
    } else {
      // Some builders leave tar's end marker out. The digest shows that no entry is missing.
      await addTar(tree, fetch(part), { mayLackEnd: true });
    }
  }
  tree.finish();
}

async function fillDevice(
  parts: readonly Part[],
  fetch: Fetch,
  capacity: Capacity,
  { path, signal, log }: FillOptions,
): Promise<void> {
  const target = { path, capacity, signal, log };
  if (parts.every((it) => it.as === 'file')) {
    const [only, ...more] = parts;
    if (more.length > 0)
      throw new PermanentError(
        `a block volume takes one disk, and the artifact has ${parts.length} files`,
      );
    return writeDisk(fetch(only!), { ...target, length: () => only!.blob.size });
  }
  await withScratch(
    (folder) => writeParts(folder, parts, fetch, capacity.forPacked()),
    async (folder) => writeDisk(await containerDiskIn(folder), target),
  );
}

/** KubeVirt's convention. Neither the folder nor the file may be a link, which could lead anywhere. */
async function containerDiskIn(root: string): Promise<string> {
  const folder = join(root, 'disk');
  const hasFolder = (await lstat(folder).catch(() => undefined))?.isDirectory();
  const entries = hasFolder ? await readdir(folder, { withFileTypes: true }) : [];
  const files = entries.filter((it) => it.isFile());
  if (files.length === 1) return join(folder, files[0]!.name);
  throw new PermanentError(
    `a block volume needs a container disk, with one file in /disk, and this image has ${files.length} there`,
  );
}
