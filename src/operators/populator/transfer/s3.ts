import { download } from './download.js';
import { parseUrl, PermanentError, type Network, type Remote } from './request.js';

export interface BucketOptions {
  readonly endpoint?: string;
  readonly region?: string;
  readonly bucket: string;
}

export interface ListedObject {
  readonly key: string;
  readonly size: number;
}

const maxPageBytes = 2 ** 24;

/** A bucket in an S3-compatible store. With no Secret its requests are anonymous. */
export class Bucket {
  readonly #base: string;
  readonly #credentials: Remote['credentials'];

  constructor(options: BucketOptions, secret: ReadonlyMap<string, string> | undefined) {
    const { endpoint, region = 'us-east-1', bucket } = options;
    if (!/^[-\w]+$/.test(region) || !/^[a-z0-9][-\w.]*$/i.test(bucket))
      throw new PermanentError('the region or the bucket has characters that a name cannot have');
    const amazon = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
    const { origin, pathname } = parseUrl(endpoint ?? `https://${amazon}`, 'the endpoint');
    // Amazon wants the bucket in the host name, where its certificate allows that.
    this.#base =
      endpoint === undefined && /^[-a-z0-9]+$/.test(bucket)
        ? `https://${bucket}.${amazon}`
        : `${origin}${pathname.replace(/\/+$/, '')}/${bucket}`;
    this.#credentials = secret ? signer(secret, region) : () => ({});
  }

  object(key: string): Remote {
    const parts = key.split('/');
    // A URL would resolve these, and so name another object.
    if (parts.includes('.') || parts.includes('..'))
      throw new PermanentError(`the key ${JSON.stringify(key)} has a "." or ".." part`);
    return this.#at(parts.map(encode).join('/'));
  }

  /** The objects under a prefix, a page at a time. */
  async *list(prefix: string, network: Network): AsyncGenerator<ListedObject[]> {
    for (let token: string | undefined; ;) {
      const from = token ? `continuation-token=${encode(token)}&` : '';
      const remote = this.#at(`?${from}encoding-type=url&list-type=2&prefix=${encode(prefix)}`);
      const chunks: Buffer[] = [];
      let length = 0;
      for await (const chunk of download(remote, { ...network, endsItself: true })) {
        if ((length += chunk.length) > maxPageBytes)
          throw new PermanentError('a page of the listing is larger than 16 MiB');
        chunks.push(chunk);
      }
      const { objects, next } = parseListing(Buffer.concat(chunks).toString());
      yield objects;
      if (next === undefined) return;
      if (!next || next === token)
        throw new PermanentError('the store cut the listing short, and gave no way to go on');
      token = next;
    }
  }

  #at(path: string): Remote {
    return { url: new URL(`${this.#base}/${path}`), credentials: this.#credentials };
  }
}

function signer(secret: ReadonlyMap<string, string>, region: string): Remote['credentials'] {
  const required = (key: string): string => {
    if (secret.get(key)) return secret.get(key)!;
    throw new PermanentError(`the Secret has no key ${key}`);
  };
  const identity = {
    accessKeyId: required('AWS_ACCESS_KEY_ID'),
    secretAccessKey: required('AWS_SECRET_ACCESS_KEY'),
    sessionToken: secret.get('AWS_SESSION_TOKEN'),
    cache: new Map<string, ArrayBuffer>(),
  };
  return async (url) => {
    const { AwsV4Signer } = await import('aws4fetch');
    const signing = new AwsV4Signer({ ...identity, url: url.href, service: 's3', region });
    return Object.fromEntries((await signing.sign()).headers);
  };
}

function encode(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (it) => `%${it.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

const entities: Readonly<Record<string, string>> = {
  amp: '&',
  lt: '<',
  gt: '>',
  quot: '"',
  apos: "'",
};

function textOf(xml: string, element: string): string | undefined {
  return new RegExp(`<${element}>([^<]*)</${element}>`)
    .exec(xml)?.[1]
    ?.replace(/&(?:#(x?[\da-f]+)|(\w+));/gi, (whole, code?: string, name?: string) =>
      code ? String.fromCodePoint(Number(`0${code}`)) : (entities[name!] ?? whole),
    );
}

/** `next` is absent on the last page. */
export function parseListing(xml: string): { objects: ListedObject[]; next?: string } {
  const malformed = (): never => {
    throw new PermanentError('the reply is not a listing of a bucket; check the endpoint');
  };
  if (!xml.includes('</ListBucketResult>')) malformed();
  try {
    const isEncoded = textOf(xml, 'EncodingType') === 'url';
    const objects = xml
      .split('<Contents>')
      .slice(1)
      .map((entry) => {
        const key = textOf(entry, 'Key') ?? malformed();
        return {
          key: isEncoded ? decodeURIComponent(key.replaceAll('+', ' ')) : key,
          size: Number(textOf(entry, 'Size')) || 0,
        };
      });
    if (textOf(xml, 'IsTruncated') !== 'true') return { objects };
    return { objects, next: textOf(xml, 'NextContinuationToken') ?? '' };
  } catch (error) {
    // A percent escape or a character reference that stands for no character.
    if (error instanceof URIError || error instanceof RangeError) return malformed();
    throw error;
  }
}
