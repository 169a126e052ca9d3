import { field, isRecord, jsonEqual } from '../../../objects/json.js';
import { applyMergePatch } from '../../../objects/merge-patch.js';
import { applyFields } from '../fields/apply.js';
import { shapeErrors } from '../fields/merge.js';
import { trackUpdate, withoutOwners } from '../fields/update.js';
import type { Call } from '../kinds/call.js';
import type { Doc } from '../model/document.js';
import { fieldError } from '../model/field-errors.js';
import type { Format } from '../model/kind.js';
import {
  badRequest,
  conflict,
  invalid,
  StatusError,
  tooLarge,
  unclassified,
} from '../model/status.js';
import { applyJsonPatch, PatchError } from '../patch/json-patch.js';
import { applyStrategicPatch } from '../patch/strategic.js';
import { DecodeError } from '../schema/decode.js';
import { endpointOf } from './endpoint.js';
import { decodeChecked, takeIdentityFromUrl } from './input.js';
import { write, type Written } from './update.js';

export type PatchType = 'json' | 'merge' | 'strategic';

const maxOperations = 10_000;

export function patch(call: Call, type: PatchType, body: unknown): Promise<Written> {
  const endpoint = endpointOf(call);
  return write(call, {
    endpoint,
    mayCreate: false,
    async draft(current) {
      const draft = decodePatched(
        call,
        endpoint.format,
        patched(endpoint.format, current!, type, body),
      );
      await trackUpdate(endpoint.writer, current, draft);
      takeIdentityFromUrl(call, draft);
      return draft;
    },
  });
}

function patched(format: Format, current: Doc, type: PatchType, body: unknown): unknown {
  if (type !== 'json') {
    if (!isRecord(body)) throw badRequest('error decoding patch: it must be an object');
    return type === 'merge'
      ? applyMergePatch(current, body)
      : applyStrategicPatch(format.shape, current, body);
  }
  if (!Array.isArray(body) || !body.every(isRecord)) {
    throw badRequest('error decoding patch: it must be an array of operations');
  }
  if (body.length > maxOperations)
    throw tooLarge(`a JSON patch may have ${maxOperations} operations`);
  try {
    return applyJsonPatch(current, body);
  } catch (error) {
    if (!(error instanceof PatchError)) throw error;
    // The real server gives no cause either, and a client must not come to rely on one.
    throw new StatusError(
      422,
      'Invalid',
      'the server rejected our request due to an error in our request',
      {},
    );
  }
}

function decodePatched(call: Call, format: Format, value: unknown): Doc {
  try {
    if (format.shape.name && (field(value, 'kind') ?? format.kind) !== format.kind) {
      throw new DecodeError(`the kind must stay ${format.kind}`);
    }
    return decodeChecked(call, format, value);
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw invalid({ group: '', kind: '' }, '', [fieldError('Invalid', 'patch', error.message)]);
  }
}

/** A server-side apply. */
export function apply(call: Call, body: unknown, force: boolean): Promise<Written> {
  const endpoint = endpointOf(call);
  return write(call, {
    endpoint,
    mayCreate: !call.subresource,
    async draft(current) {
      const applied = checkApplied(call, endpoint.format, body);
      const merged = await applyFields(endpoint.writer, current, applied, force);
      const scalesCustom = call.subresource === 'scale' && call.kind.custom;
      if (scalesCustom && !jsonEqual(withoutOwners(merged), withoutOwners(current!))) {
        throw unclassified(
          'a real server cannot apply a change to the scale of a custom kind; patch it',
        );
      }
      const draft = decodeMerged(endpoint.format, merged);
      const { uid } = draft.metadata;
      if (uid && !current) {
        const cause = `uid mismatch: the provided object specified uid ${uid}, and no existing object was found`;
        throw conflict(call.kind, call.name, cause);
      }
      takeIdentityFromUrl(call, draft);
      if (call.cluster.appliesInProxy) await trackUpdate(endpoint.writer, current, draft);
      return draft;
    },
  });
}

function checkApplied(
  { namespace, name }: Call,
  { apiVersion, kind, shape }: Format,
  body: unknown,
): Doc {
  if (!isRecord(body)) throw badRequest('error decoding YAML: the patch must be an object');
  if (body.apiVersion !== apiVersion || body.kind !== kind) {
    throw badRequest(
      `invalid object type: the patch must have apiVersion ${apiVersion} and kind ${kind}`,
    );
  }
  if (field(body.metadata, 'managedFields')) throw badRequest('metadata.managedFields must be nil');
  const problems = [...shapeErrors(shape, body)];
  if (problems.length === 0) return body as Doc;
  throw unclassified(
    `failed to create typed patch object (${namespace}/${name}; ${apiVersion}, Kind=${kind}): ${problems.join('; ')}`,
  );
}

function decodeMerged(format: Format, merged: Doc): Doc {
  try {
    return format.decode(merged, { applied: true });
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw unclassified(`failed to convert new object to proper version: ${error.message}`);
  }
}
