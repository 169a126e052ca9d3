import type { Fields } from '../../../objects/json.js';
import type { Doc } from '../model/document.js';
import type { Kind } from '../model/kind.js';
import { StatusError } from '../model/status.js';
import type { Listing } from '../verbs/read.js';
import type { Request } from './request.js';
import { tableOf } from './table.js';

const meta = 'meta.k8s.io/v1';
const forms = ['PartialObjectMetadata', 'PartialObjectMetadataList', 'Table'];

/** The parameters of each JSON media type that a request accepts, from the most wanted. */
export function acceptedJson({ headers }: Request): Record<string, string | undefined>[] {
  return (headers.accept || '*/*')
    .split(',')
    .map((entry) => entry.split(';').map((part) => part.trim()))
    .filter(([type]) => ['application/json', 'application/*', '*/*'].includes(type!))
    .map(
      ([, ...pairs]) =>
        Object.fromEntries(pairs.map((pair) => pair.split('='))) as Record<string, string>,
    )
    .sort((a, b) => Number(b.q ?? 1) - Number(a.q ?? 1));
}

/** Puts objects into the form that a request asks for: whole, metadata only, or a Table. */
export class Representation {
  readonly #kind: Kind;
  readonly #form: string | undefined;
  readonly #inRows: string;

  constructor(request: Request, kind: Kind) {
    const choice = acceptedJson(request).find(
      ({ as, g, v }) => !as || (forms.includes(as) && `${g}/${v}` === meta),
    );
    if (!choice) throw new StatusError(406, 'NotAcceptable', 'only application/json is served');
    this.#kind = kind;
    this.#form = choice.as;
    this.#inRows = request.query.get('includeObject') ?? 'Metadata';
  }

  one(object: Doc): Fields {
    if (!this.#form || object.kind === 'Status') return object;
    if (this.#form === 'PartialObjectMetadata') return partial(object);
    if (this.#form !== 'Table') throw this.#mismatch('not a list');
    return this.many({
      metadata: { resourceVersion: object.metadata.resourceVersion! },
      items: [object],
    });
  }

  many({ metadata, items }: Listing): Fields {
    const { apiVersion, listKind: kind, custom } = this.#kind;
    if (this.#form === 'PartialObjectMetadata') throw this.#mismatch('a list');
    if (this.#form === 'Table') {
      const embed =
        { Object: (object: Doc) => object, None: () => undefined }[this.#inRows] ?? partial;
      return { kind: 'Table', apiVersion: meta, metadata, ...tableOf(this.#kind, items, embed) };
    }
    if (this.#form)
      return { kind: this.#form, apiVersion: meta, metadata, items: items.map(partial) };
    if (custom)
      return {
        apiVersion,
        items,
        kind,
        metadata: { ...metadata, continue: metadata.continue ?? '' },
      };
    const bare = items.map((item) => ({ ...item, apiVersion: undefined, kind: undefined }));
    return { kind, apiVersion, metadata, items: bare };
  }

  #mismatch(what: string): StatusError {
    const message = `you requested ${this.#form}, but the requested object is ${what}`;
    return new StatusError(406, 'NotAcceptable', message);
  }
}

function partial({ metadata }: Doc): Fields {
  return { kind: 'PartialObjectMetadata', apiVersion: meta, metadata };
}
