import { digestPattern } from './oci-reference.js';
import { PermanentError } from './request.js';

export interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
  readonly annotations?: Readonly<Record<string, unknown>>;
  readonly platform?: { os?: string; architecture?: string; variant?: string };
}

/** An index has `manifests`, and an image or an artifact has `layers`. */
export interface Manifest {
  readonly manifests?: readonly Descriptor[];
  readonly layers?: readonly Descriptor[];
  readonly artifactType?: string;
  readonly config?: { readonly mediaType?: string };
}

export const manifestTypes = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
];
const imageConfigTypes = [
  'application/vnd.oci.image.config.v1+json',
  'application/vnd.docker.container.image.v1+json',
];

export function parseManifest(text: string): Manifest {
  try {
    const manifest = JSON.parse(text) as Manifest;
    const isValid = ({ mediaType, digest, size }: Descriptor): boolean =>
      typeof mediaType === 'string' &&
      digestPattern.test(digest) &&
      Number.isSafeInteger(size) &&
      size >= 0;
    if ((manifest.manifests ?? manifest.layers)!.every(isValid)) return manifest;
  } catch {
    // Whatever is amiss, the cause below fits.
  }
  throw new PermanentError('the reply is not an OCI manifest, or a Docker one of schema 2');
}

/** The member of an index for `OS/ARCHITECTURE[/VARIANT]`, or else one that is for any platform. */
export function choosePlatform(manifests: readonly Descriptor[], wanted: string): Descriptor {
  const nameOf = ({ platform: { os, architecture, variant } = {} }: Descriptor): string =>
    [os, architecture, variant].filter(Boolean).join('/');
  const named = manifests.filter((it) => it.platform);
  const chosen =
    named.find((it) => nameOf(it) === wanted) ??
    named.find((it) => nameOf(it).startsWith(`${wanted}/`)) ??
    manifests.find((it) => !it.platform);
  if (chosen) return chosen;
  // Attestations are listed under an unknown platform.
  const known = named.map(nameOf).filter((it) => !it.startsWith('unknown'));
  throw new PermanentError(
    `the image is not built for ${wanted}; set platform to one of: ${known.join(', ').slice(0, 300)}`,
  );
}

/** A blob, and how it reaches the volume: as a layer of an image, as an archive, or as one file. */
export type Part = { readonly blob: Descriptor } & (
  { readonly as: 'layer' | 'archive' } | { readonly as: 'file'; readonly name: string }
);

/** An artifact follows ORAS: a blob with a title is a file of that name, unless it is marked as a packed folder. */
export function partsOf({ layers = [], config, artifactType }: Manifest): Part[] {
  const isImage = !artifactType && imageConfigTypes.includes(config?.mediaType ?? '');
  const parts = layers.flatMap((blob): Part[] => {
    const { mediaType, annotations, digest } = blob;
    if (mediaType.endsWith('+encrypted')) throw new PermanentError('the image is encrypted');
    const isTar = /\.tar([.+](gzip|zstd))?$/.test(mediaType);
    const title = annotations?.['org.opencontainers.image.title'];
    if (annotations?.['io.deis.oras.content.unpack'] === 'true') return [{ blob, as: 'archive' }];
    if (isImage && isTar) return [{ blob, as: 'layer' }];
    if (typeof title === 'string' && title) return [{ blob, as: 'file', name: title }];
    if (mediaType === 'application/vnd.oci.empty.v1+json') return [];
    return [isTar ? { blob, as: 'archive' } : { blob, as: 'file', name: digest.replace(':', '-') }];
  });
  if (parts.length === 0) throw new PermanentError('the image has no layers');
  return parts;
}
