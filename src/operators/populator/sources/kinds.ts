import type { ResourceRequirements } from '../../../api/core/v1.js';
import {
  defineResource,
  type Condition,
  type KubernetesObject,
  type NamespacedMeta,
} from '../../../index.js';
import { conditionsSchema } from '../../shared.js';

interface Source<Spec> extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: Spec;
  readonly status?: { readonly conditions?: readonly Condition[] };
}

/** What the sources that kubeloop fetches have in common. */
interface AccessSpec {
  readonly secretRef?: { readonly name: string };
  readonly caBundle?: string;
  readonly runAsUser?: number;
}

/** What HttpSource and S3Source have in common. */
interface DownloadSpec extends AccessSpec {
  readonly sha256?: string;
  readonly format?: 'file' | 'tar' | 'zip' | 'raw' | 'qcow2' | 'vmdk' | 'vhd' | 'vhdx' | 'vdi';
  readonly fileName?: string;
}

export type HttpSource = Source<DownloadSpec & { readonly url: string }>;

export type S3Source = Source<
  DownloadSpec & {
    readonly endpoint?: string;
    readonly region?: string;
    readonly bucket: string;
    readonly addressing?: 'host' | 'path';
    readonly key?: string;
    readonly prefix?: string;
  }
>;

export type OciSource = Source<
  AccessSpec & { readonly image: string; readonly platform?: string; readonly plainHttp?: boolean }
>;

export type PodSource = Source<{
  readonly image: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly env?: readonly {
    readonly name: string;
    readonly value?: string;
    readonly valueFrom?: { readonly secretKeyRef?: KeyRef; readonly configMapKeyRef?: KeyRef };
  }[];
  readonly resources?: Pick<ResourceRequirements, 'requests' | 'limits'>;
  readonly imagePullSecrets?: readonly { readonly name: string }[];
  readonly runAsUser?: number;
}>;

interface KeyRef {
  readonly name: string;
  readonly key: string;
}

// Raw JSON Schema, since zod is only an optional peer of this package.
const text = (description?: string, more: object = {}) => ({
  type: 'string',
  description,
  ...more,
});
const record = (properties: object, required?: readonly string[], description?: string) => ({
  type: 'object',
  description,
  properties,
  required,
});
const list = (items: object, description?: string) => ({ type: 'array', description, items });
const filled = { minLength: 1 };
const keyRef = record({ name: text(), key: text() }, ['name', 'key']);
const quantities = {
  type: 'object',
  additionalProperties: { anyOf: [{ type: 'integer' }, { type: 'string' }] },
};
const user = (description: string) => ({
  type: 'integer',
  minimum: 0,
  maximum: 2 ** 31 - 1,
  description,
});
const address = (description: string) =>
  text(`${description} It may not hold a user or a password.`, {
    pattern: '^https?://[^/?#@\\s]+([/?#]\\S*)?$',
    maxLength: 8192,
  });

const access = (secret: string) => ({
  secretRef: record(
    { name: text(undefined, filled) },
    ['name'],
    `A Secret in this namespace, labelled kubeloop.dev/source-credentials=true. ${secret}`,
  ),
  caBundle: text('More certificate authorities to trust: PEM, or PEM in base64.', {
    maxLength: 100_000,
  }),
  runAsUser: user('The user and group that own the files. Default 1000, or 0 for a block volume.'),
});

const download = (secret: string) => ({
  sha256: text(
    'The checksum of the bytes as they are served, or with their Content-Encoding undone.',
    { pattern: '^[0-9a-fA-F]{64}$' },
  ),
  format: text(
    "Default: the disk image's own for a block volume, tar for a name such as a.tar, a.tgz or a.tar.zst, or else file.",
    { enum: ['file', 'tar', 'zip', 'raw', 'qcow2', 'vmdk', 'vhd', 'vhdx', 'vdi'] },
  ),
  fileName: text('For a file: its path in the volume. Default: the last part of its name.', filled),
  ...access(secret),
});

const common = {
  group: 'kubeloop.dev',
  version: 'v1alpha1',
  scope: 'Namespaced',
  status: record({ conditions: conditionsSchema }),
} as const;
const column = (name: string, field: string) =>
  ({ name, type: 'string', jsonPath: `.spec.${field}` }) as const;

export const HttpSource = defineResource<HttpSource>({
  ...common,
  kind: 'HttpSource',
  plural: 'httpsources',
  description: 'Fills a volume with a file, an archive or a disk image from a URL.',
  spec: record({ url: address('What to fetch.'), ...download('Each key is a header.') }, ['url']),
});

export const S3Source = defineResource<S3Source>({
  ...common,
  kind: 'S3Source',
  plural: 's3sources',
  description: 'Fills a volume with an object, or all under a prefix, from an S3-compatible store.',
  printerColumns: [column('Bucket', 'bucket'), column('Key', 'key'), column('Prefix', 'prefix')],
  spec: {
    ...record(
      {
        endpoint: address('The store. Default: Amazon S3 in the region.'),
        region: text('Default us-east-1.', { pattern: '^[-a-zA-Z0-9_]{1,63}$' }),
        bucket: text(undefined, { pattern: '^[a-zA-Z0-9][-a-zA-Z0-9._]{1,254}$' }),
        addressing: text("Where the bucket's name goes. Default: path if there is an endpoint.", {
          enum: ['host', 'path'],
        }),
        key: text('One object.', filled),
        prefix: text('A folder of objects; "" is the whole bucket.'),
        ...download(
          'It has AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN.',
        ),
      },
      ['bucket'],
    ),
    'x-kubernetes-validations': [
      { rule: 'has(self.key) != has(self.prefix)', message: 'give either key or prefix' },
      {
        rule: 'has(self.key) || !(has(self.sha256) || has(self.format) || has(self.fileName))',
        message: 'sha256, format and fileName need a key',
      },
    ],
  },
});

export const OciSource = defineResource<OciSource>({
  ...common,
  kind: 'OciSource',
  plural: 'ocisources',
  description:
    "Fills a volume with an image's files, an artifact or a container disk from a registry.",
  printerColumns: [column('Image', 'image')],
  spec: record(
    {
      image: text('[REGISTRY/]REPOSITORY[:TAG][@DIGEST], as for a container.', {
        pattern: '^[^@\\s]+(@(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?$',
        maxLength: 1024,
      }),
      platform: text(
        "Which image of an index, such as linux/arm64. Default: that of the Pod's node.",
        {
          pattern: '^[a-z0-9]+/[a-z0-9]+(/[a-z0-9.]+)?$',
        },
      ),
      plainHttp: { type: 'boolean', description: 'The registry has no TLS. Default false.' },
      ...access('It is a pull Secret, with .dockerconfigjson.'),
    },
    ['image'],
  ),
});

export const PodSource = defineResource<PodSource>({
  ...common,
  kind: 'PodSource',
  plural: 'podsources',
  description: 'Fills a volume by running a container, with the volume at /mnt or /dev/block.',
  printerColumns: [column('Image', 'image')],
  spec: record(
    {
      image: text(undefined, filled),
      command: list(text()),
      args: list(text()),
      env: list(
        record(
          {
            name: text(),
            value: text(),
            valueFrom: record({ secretKeyRef: keyRef, configMapKeyRef: keyRef }),
          },
          ['name'],
        ),
      ),
      resources: record({ requests: quantities, limits: quantities }),
      imagePullSecrets: list(record({ name: text() }, ['name'])),
      runAsUser: user("The user and group to run as. Default: the image's."),
    },
    ['image'],
  ),
});
