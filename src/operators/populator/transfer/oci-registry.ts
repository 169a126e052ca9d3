import { createHash } from 'node:crypto';
import { observed, readAll, type Bytes } from './bytes.js';
import { contentOf } from './content.js';
import {
  choosePlatform,
  manifestTypes,
  parseManifest,
  type Descriptor,
  type Manifest,
} from './oci-manifest.js';
import { digestPattern, dockerHub, type ImageReference } from './oci-reference.js';
import { parseUrl, PermanentError, type Network, type Refusal, type Remote } from './request.js';

interface RegistryOptions {
  readonly plainHttp: boolean;
  /** An `Authorization` header. It is sent only once the registry asks for it. */
  readonly login: string | undefined;
}

const maxIndexDepth = 4;

/** Pulls from one repository, by the OCI distribution specification. */
export class Repository {
  readonly #image: ImageReference;
  readonly #base: URL;
  readonly #login: string | undefined;
  readonly #network: Network;
  #authorization: string | undefined;

  constructor(image: ImageReference, { plainHttp, login }: RegistryOptions, network: Network) {
    const host = image.registry === dockerHub ? 'registry-1.docker.io' : image.registry;
    this.#image = image;
    this.#base = new URL(`${plainHttp ? 'http' : 'https'}://${host}/v2/${image.repository}/`);
    this.#login = login;
    this.#network = network;
  }

  /** The image's manifest for a platform, and its digest. */
  async resolve(platform: string): Promise<{ manifest: Manifest; digest: string }> {
    let { version } = this.#image;
    for (let depth = 0; depth <= maxIndexDepth; depth++) {
      const found = await this.#manifest(version);
      if (!found.manifest.manifests) return found;
      version = choosePlatform(found.manifest.manifests, platform).digest;
    }
    throw new PermanentError(`the image has more than ${maxIndexDepth} indexes within each other`);
  }

  /** Throws at its end unless it has the size and the digest that the manifest states. */
  async *blob({ digest, size }: Descriptor): Bytes {
    const hash = hashFor(digest);
    const wrongSize = () => new PermanentError(`the blob ${digest} does not have ${size} bytes`);
    let length = 0;
    const bytes = contentOf(this.#at(`blobs/${digest}`), { ...this.#network, isVerified: true });
    yield* observed(bytes, (chunk) => {
      if ((length += chunk.length) > size) throw wrongSize();
      hash.update(chunk);
    });
    if (length < size) throw wrongSize();
    checkDigest('blob', digest, hash.digest('hex'));
  }

  async #manifest(version: string): Promise<{ manifest: Manifest; digest: string }> {
    let stated = '';
    const bytes = contentOf(this.#at(`manifests/${version}`), {
      ...this.#network,
      endsItself: true,
      headers: { accept: manifestTypes.join(', ') },
      onStart: (_version, headers) => (stated = String(headers['docker-content-digest'])),
    });
    const body = await readAll(bytes, 4, 'the manifest');
    // For a tag, there is only the registry's word to go by.
    const expected = [version, stated].find((it) => digestPattern.test(it));
    const actual = hashFor(expected ?? 'sha256:')
      .update(body)
      .digest('hex');
    if (expected) checkDigest('manifest', expected, actual);
    return { manifest: parseManifest(body.toString()), digest: expected ?? `sha256:${actual}` };
  }

  #at(path: string): Remote {
    return {
      url: new URL(path, this.#base),
      credentials: () => authorizing(this.#authorization),
      recover: (refusal) => this.#authorize(refusal),
      advice: (refusal) => this.#advice(refusal),
    };
  }

  #advice({ status }: Refusal): string | undefined {
    if (status === 404) return "check the image's name and its tag or digest";
    if (status !== 401 && status !== 403) return undefined;
    return this.#login
      ? "check the Secret's login, and that it may pull this repository"
      : `if the image exists, it needs a pull Secret with a login for ${this.#image.registry}`;
  }

  /** Answers a challenge. That recurs whenever a token expires. */
  async #authorize({ status, headers }: Refusal): Promise<boolean> {
    const challenge = headers['www-authenticate'] ?? '';
    if (status !== 401) return false;
    this.#authorization = /^bearer\s/i.test(challenge) ? await this.#token(challenge) : this.#login;
    return this.#authorization !== undefined;
  }

  async #token(challenge: string): Promise<string> {
    const parameter = (name: string): string | undefined =>
      new RegExp(`[\\s,]${name}=(?:"([^"]*)"|([^\\s,]*))`, 'i').exec(challenge)?.slice(1).join('');
    const url = parseUrl(parameter('realm') ?? '', "the registry's token service");
    if (this.#base.protocol === 'https:' && url.protocol !== 'https:')
      throw new PermanentError(`the registry's token service ${url.origin} does not use HTTPS`);
    if (parameter('service')) url.searchParams.set('service', parameter('service')!);
    url.searchParams.set('scope', `repository:${this.#image.repository}:pull`);
    const service: Remote = {
      url,
      credentials: () => authorizing(this.#login),
      advice: (refusal) => this.#advice(refusal),
    };
    const bytes = contentOf(service, { ...this.#network, endsItself: true });
    const token = tokenIn(String(await readAll(bytes, 1, 'the token')));
    if (!token) throw new PermanentError(`the token service ${url.origin} gave no token`);
    return `Bearer ${token}`;
  }
}

function authorizing(authorization: string | undefined): Record<string, string> {
  return authorization ? { authorization } : {};
}

function tokenIn(reply: string): string | undefined {
  try {
    const { token, access_token: other } = JSON.parse(reply) as Record<string, string | undefined>;
    return /^[!-~]+$/.exec(token || other || '')?.[0];
  } catch {
    return undefined;
  }
}

const hashFor = (digest: string) => createHash(digest.split(':')[0]!);

function checkDigest(what: string, digest: string, actual: string): void {
  if (!digest.endsWith(`:${actual}`))
    throw new PermanentError(
      `the ${what} does not match its digest ${digest}; its checksum is ${actual}`,
    );
}
