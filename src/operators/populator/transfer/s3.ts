import { isIP } from 'node:net';
import { readAll } from './bytes.js';
import { contentOf } from './content.js';
import { parseUrl, PermanentError, type Network, type Refusal, type Remote } from './request.js';

export interface BucketOptions {
  readonly endpoint?: string;
  readonly region?: string;
  readonly bucket: string;
  /** Where the bucket's name goes. Default: the host for Amazon with no endpoint, and otherwise the path. */
  readonly addressing?: 'host' | 'path';
}

export interface ListedObject {
  readonly key: string;
  readonly size: number;
}

type Sign = (url: URL, region: string) => Promise<Record<string, string>>;

const regionPattern = /^[-\w]{1,63}$/;
/** Amazon's public endpoints, each of which serves one region. */
const amazonHost =
  /^(s3(?:-fips)?(?:\.dualstack)?)(?:[.-](?:[a-z]+-)+\d+)?\.amazonaws\.com(?:\.cn)?$/;

/** A bucket in an S3-compatible store, followed to its region. With no Secret its requests are anonymous. */
export class Bucket {
  readonly #options: BucketOptions;
  readonly #sign: Sign | undefined;
  #region: string;
  #base: string;

  constructor(options: BucketOptions, secret: ReadonlyMap<string, string> | undefined) {
    const { region = 'us-east-1', bucket } = options;
    if (!regionPattern.test(region) || !/^[a-z0-9][-\w.]*$/i.test(bucket))
      throw new PermanentError('the region or the bucket has characters that a name cannot have');
    this.#options = options;
    this.#region = region;
    this.#base = baseOf(options, options.endpoint === undefined ? region : undefined);
    this.#sign = secret && signer(secret);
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
      const page = contentOf(remote, { ...network, endsItself: true });
      const { objects, next } = parseListing(
        String(await readAll(page, 16, 'a page of the listing')),
      );
      yield objects;
      if (next === undefined) return;
      if (!next || next === token)
        throw new PermanentError('the store cut the listing short, and gave no way to go on');
      token = next;
    }
  }

  #at(path: string): Remote {
    const url = (): URL => new URL(`${this.#base}/${path}`);
    return {
      get url() {
        return url();
      },
      credentials: (target) => this.#sign?.(target, this.#region) ?? {},
      recover: (refusal) => this.#follow(regionIn(refusal)),
      advice(refusal) {
        const region = [301, 400].includes(refusal.status) && regionIn(refusal);
        return region
          ? `the bucket is in the region ${region}; give an endpoint that serves it`
          : undefined;
      },
    };
  }

  /** True if a request would now differ. */
  #follow(region: string | undefined): boolean {
    if (!region) return false;
    const base = baseOf(this.#options, region);
    const differs = region !== this.#region || base !== this.#base;
    [this.#region, this.#base] = [region, base];
    return differs;
  }
}

/** The bucket's URL. A `region` moves an endpoint of Amazon's there; any other stays as the user gave it. */
function baseOf(
  { endpoint, bucket, addressing }: BucketOptions,
  region: string | undefined,
): string {
  const url = parseUrl(endpoint ?? 'https://s3.amazonaws.com', 'the endpoint');
  const service = amazonHost.exec(url.hostname)?.[1];
  if (service && region)
    url.hostname = `${service}.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
  const path = url.pathname.replace(/\/+$/, '');
  // Amazon wants the bucket in the host name, where its certificate allows that.
  const isByHost = addressing
    ? addressing === 'host'
    : endpoint === undefined && /^[-a-z0-9]+$/.test(bucket);
  if (!isByHost) return `${url.origin}${path}/${bucket}`;
  if (isIP(url.hostname) || url.hostname.startsWith('[') || !/^[-a-z0-9.]+$/.test(bucket))
    throw new PermanentError(
      'addressing by host needs an endpoint with a DNS name, and a bucket that can be part of one',
    );
  return `${url.protocol}//${bucket}.${url.host}${path}`;
}

function regionIn({ headers, body }: Refusal): string | undefined {
  const region = String(headers['x-amz-bucket-region'] ?? /<Region>([^<]*)</.exec(body)?.[1] ?? '');
  return regionPattern.test(region) ? region : undefined;
}

function signer(secret: ReadonlyMap<string, string>): Sign {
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
  return async (url, region) => {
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
