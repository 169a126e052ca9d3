import { TerminalError } from '../../definition/errors.js';
import type { StatusOptions } from '../../definition/types.js';
import {
  canonicalJson,
  field,
  isRecord,
  jsonEqual,
  setField,
  toPlainJson,
  type Fields,
} from '../../objects/json.js';
import { createMergePatch, withoutNullFields } from '../../objects/merge-patch.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { Parent } from '../children/parent.js';
import { droppedPaths, equalButForZeros, nextStatus } from './status-plan.js';

/** The last status write that the server did not store as it was sent. Sending it again would change nothing. */
export interface LastStatusWrite {
  readonly request: string;
  readonly stored: unknown;
}

export interface StatusWriter {
  readonly parent: Parent;
  readonly generation: number | undefined;
  /** Kept between the runs of one object. */
  readonly objectState: { status?: LastStatusWrite };
}

export async function writeStatus(
  { parent, generation, objectState }: StatusWriter,
  fields: unknown,
  options: StatusOptions,
): Promise<KubernetesObject> {
  if (!isRecord(fields)) throw new KubeloopError('ctx.status takes an object of status fields');
  const { kind } = parent;
  const given: Record<string, unknown> = toPlainJson(fields);
  for (const name in given) setField(given, name, withoutNullFields(given[name]));
  const rules = { now: new Date(), generation, mergesConditions: options.conditions !== 'replace' };
  const request = (): string => canonicalJson([given, generation, rules.mergesConditions]);
  const isStored = (current: Fields): boolean =>
    (kind.builtIn ? equalButForZeros : jsonEqual)(current, nextStatus(current, given, rules));

  const change = (latest: KubernetesObject): Fields | undefined => {
    const current = statusOf(latest);
    if (isStored(current)) return undefined;
    const lastApplied = objectState.status;
    if (lastApplied && jsonEqual(lastApplied.stored, current) && lastApplied.request === request())
      return undefined;
    return { status: createMergePatch(current, nextStatus(current, given, rules)) };
  };
  const object = await parent.patch(change, {
    subresource: 'status',
    retryConflicts: options.retryConflicts,
  });

  const stored = statusOf(object);
  if (isStored(stored)) return object;
  const dropped = droppedPaths(given, stored, !kind.crd);
  if (dropped.length === 0) {
    objectState.status = { request: request(), stored };
    return object;
  }
  throw new TerminalError(
    `the server dropped ${dropped.slice(0, 5).join(', ')} of ${parent.label}, as its schema has no such field; add it to the schema, and install the CRD again`,
  );
}

function statusOf(object: KubernetesObject): Fields {
  const status = field(object, 'status');
  return isRecord(status) ? status : {};
}
