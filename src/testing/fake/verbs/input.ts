import { isRecord } from '../../../objects/json.js';
import type { Call } from '../kinds/call.js';
import type { Doc } from '../model/document.js';
import type { Format } from '../model/kind.js';
import { badRequest } from '../model/status.js';
import { DecodeError } from '../schema/decode.js';

/** Decodes a value, and treats unknown fields as the call asks. Throws a {@link DecodeError}. */
export function decodeChecked(call: Call, format: Format, value: unknown): Doc {
  if (!isRecord(value)) throw new DecodeError('it is not an object');
  const unknown: string[] = [];
  const object = format.decode(value, { unknown });
  const complaints = unknown.map((path) => `unknown field "${path}"`);
  if (call.fieldValidation === 'Strict' && complaints.length > 0) {
    throw new DecodeError(`strict decoding error: ${complaints.join(', ')}`);
  }
  if (call.fieldValidation !== 'Ignore') call.warnings.push(...complaints);
  return object;
}

/** The object in the body of a POST or a PUT. */
export function decodeBody(call: Call, format: Format, body: unknown): Doc {
  const { apiVersion, kind } = format;
  const isCustom = format === call.kind && call.kind.custom;
  if (isRecord(body) && (isCustom || body.apiVersion) && body.apiVersion !== apiVersion) {
    throw badRequest(
      `the API version in the data (${(body.apiVersion as string) ?? ''}) does not match the expected API version (${apiVersion})`,
    );
  }
  try {
    if (isRecord(body) && (isCustom ? !body.kind : body.kind && body.kind !== kind)) {
      throw new DecodeError(`its kind must be ${kind}`);
    }
    return decodeChecked(call, format, body);
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw badRequest(`the body cannot be handled as a ${kind}: ${error.message}`);
  }
}

/** Gives a draft the namespace of the URL, and refuses one that names another object. */
export function takeIdentityFromUrl({ kind, namespace, name }: Call, { metadata }: Doc): void {
  if (!kind.namespaced) delete metadata.namespace;
  else if ((metadata.namespace ??= namespace) !== namespace) {
    throw badRequest(
      'the namespace of the provided object does not match the namespace sent on the request',
    );
  }
  if (!name || metadata.name === name) return;
  throw badRequest(
    metadata.name
      ? `the name of the object (${metadata.name}) does not match the name on the URL (${name})`
      : `the name of the object (${name} based on URL) was undeterminable: name must be provided`,
  );
}
