import { formatPlural, type Resource } from '../objects/resource.js';
import type { Logger } from '../support/log.js';
import { ConnectionError } from './errors.js';
import type { DecodeOptions } from './protobuf/decoder.js';
import type { ListReader } from './protobuf/list.js';
import { Undecodable } from './protobuf/wire.js';
import { SharedParts } from './shared-parts.js';

export const protobufType = 'application/vnd.kubernetes.protobuf';

/** Whether a `Content-Type` is protobuf. That of a watch ends in `;stream=watch`. */
export function isProtobufType(contentType: string | undefined): boolean {
  return contentType?.startsWith(protobufType) ?? false;
}

/** Kept, since each `import()` would go through the module loader again. */
let loading: Promise<typeof import('./protobuf/index.js')> | undefined;

export interface FormatOptions extends Pick<DecodeOptions, 'wantsManagedFields'> {
  readonly metadataOnly?: boolean;
}

/** Reads one kind's replies. */
export interface Protobuf {
  list(): ListReader;
  event(bytes: Buffer): { type: string; object: unknown };
  /** A refusal's Status, if it can be read. */
  status(this: void, bytes: Buffer): unknown;
  /**
   * Makes later requests for this kind use JSON, after its bytes could not be decoded. It returns
   * if the server is merely newer than our tables, so that the caller can ask again. It throws if
   * the bytes were corrupt, or if the error is not a decoding error.
   */
  fallBackToJson(error: unknown, errorPrefix: string): void;
}

/** Which formats and ways of listing one server has been found to support. */
export class Formats {
  readonly parts: SharedParts;
  /** Whether caches list in pages and in no other way. */
  pagesOnly = false;
  /**
   * Whether to try a streaming list (`sendInitialEvents`). True until the server has failed at one.
   */
  streamsLists = true;
  /** The kinds whose streamed list has failed, though others may work. As `plural.group`. */
  readonly unstreamed = new Set<string>();
  readonly #log: Logger;
  readonly #inJson = new Set<string>();

  constructor(log: Logger, parts = new SharedParts()) {
    this.#log = log;
    this.parts = parts;
  }

  /** The decoders for a kind, or `undefined` if it must be requested in JSON. */
  async protobufFor(kind: Resource, options: FormatOptions): Promise<Protobuf | undefined> {
    const { metadataOnly = false, wantsManagedFields } = options;
    const id = `${kind.apiVersion}/${kind.plural}/${metadataOnly}`;
    const mayBeBuiltIn = /^[^.]*$|\.k8s\.io$/.test(kind.group);
    if (this.#inJson.has(id) || !(metadataOnly || mayBeBuiltIn)) return undefined;
    const { decodeEvent, decodeObject, layoutOfKind, ListReader } = await (loading ??=
      import('./protobuf/index.js'));
    if (!metadataOnly && !layoutOfKind(kind.apiVersion, kind.kind)) return undefined;
    const decoding = (): DecodeOptions => ({ memo: this.parts.memo, wantsManagedFields });
    return {
      list: () => new ListReader(decoding()),
      event: (bytes) => decodeEvent(bytes, decoding()),
      status(bytes) {
        try {
          return decodeObject(bytes);
        } catch {
          return undefined;
        }
      },
      fallBackToJson: (error, errorPrefix) => {
        if (!(error instanceof Undecodable)) throw error;
        if (!this.#inJson.has(id))
          this.#log.info(`reading ${formatPlural(kind)} as JSON from now on: ${error.message}`);
        this.#inJson.add(id);
        if (error.mayBeNewer) return;
        throw new ConnectionError(
          errorPrefix,
          `the server sent corrupt protobuf: ${error.message}`,
        );
      },
    };
  }
}

/** The request's headers. `metadataKind` is what the server calls the metadata-only form. */
export function acceptFor(
  protobuf: Protobuf | undefined,
  metadataKind: string | undefined,
): Record<string, string> | undefined {
  if (!protobuf && !metadataKind) return undefined;
  const types = protobuf ? [protobufType, 'application/json'] : ['application/json'];
  if (!metadataKind) return { accept: types.join(',') };
  const partial = types.map((type) => `${type};as=${metadataKind};g=meta.k8s.io;v=v1`);
  return { accept: [...partial, 'application/json'].join(',') };
}
