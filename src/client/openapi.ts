// What a server's OpenAPI v3 documents say of custom kinds. Unlike a CRD, any signed-in user may read them.
import { field, isRecord, parseJson, valueAt, type Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { Signal } from '../support/abort.js';
import type { Channel } from './channel.js';

const root = '/openapi/v3';
const action = { verb: 'get' };

/** Tells when the schemas of a group version change. Callers at the same time share one request. */
export class SchemaVersions {
  readonly #channel: Channel;
  #asking: Promise<unknown> | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** A text that changes with the kind's schema, or `undefined` if the server does not say. */
  async of({ apiVersion }: Resource): Promise<string | undefined> {
    this.#asking ??= this.#channel
      .send({ method: 'GET', path: root, action })
      // The server sends this JSON as `text/plain`.
      .then(({ body }) => (typeof body === 'string' ? parseJson(body) : body))
      .catch(() => undefined)
      .finally(() => (this.#asking = undefined));
    // The document's address ends in a hash of its contents.
    const address = valueAt(await this.#asking, [
      'paths',
      `apis/${apiVersion}`,
      'serverRelativeURL',
    ]);
    return typeof address === 'string' ? address : undefined;
  }
}

/** The schema that the server has for a custom kind. It throws a 404 for an unknown group version. */
export async function servedSchemaOf(
  channel: Channel,
  { apiVersion, group, kind }: Resource,
  signal: Signal,
): Promise<Fields | undefined> {
  const path = `${root}/apis/${apiVersion}`;
  const { body } = await channel.send({ method: 'GET', path, action, signal });
  const schemas = valueAt(body, ['components', 'schemas']);
  return Object.values(isRecord(schemas) ? schemas : {})
    .filter(isRecord)
    .find((schema) => {
      const names = valueAt(schema, ['x-kubernetes-group-version-kind', '0']);
      return field(names, 'group') === group && field(names, 'kind') === kind;
    });
}
