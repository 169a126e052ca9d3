import { TerminalError } from '../../definition/errors.js';
import type { StatusOptions } from '../../definition/types.js';
import {
  canonicalJson,
  isRecord,
  jsonEqual,
  setField,
  toPlainJson,
  type Fields,
} from '../../objects/json.js';
import { createMergePatch, withoutNullFields } from '../../objects/merge-patch.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { Clock } from '../../support/clock.js';
import type { Parent } from '../children/parent.js';
import {
  droppedPaths,
  equalButForZeros,
  hasConditionGeneration,
  nextStatus,
  statusOf,
  type StatusRules,
} from './status-plan.js';

/** The last status write that the server did not store as it was sent. Sending it again would change nothing. */
export interface LastStatusWrite {
  readonly request: string;
  readonly stored: unknown;
}

/** The runtime's own part of a status, which goes along with a write of `ctx.status`. */
export interface StatusCompanion {
  /** The given fields, less that part. */
  take(given: Fields): Fields;
  /** The next status with that part as it is in the current one. */
  keep(current: Fields, next: Fields): Fields;
  /** A status that is about to be written, with that part brought up to date. */
  add(next: Fields, rules: Pick<StatusRules, 'now' | 'generation'>): Fields;
  /** The call has succeeded, with or without a write. */
  written(): void;
}

export interface StatusWriter {
  readonly companion?: StatusCompanion;
  readonly clock: Clock;
  readonly parent: Parent;
  readonly generation: number | undefined;
  /** Kept between the runs of one object. */
  readonly objectState: { status?: LastStatusWrite };
}

export async function writeStatus(
  { parent, generation, objectState, companion, clock }: StatusWriter,
  fields: unknown,
  options: StatusOptions,
): Promise<KubernetesObject> {
  if (!isRecord(fields)) throw new KubeloopError('ctx.status takes an object of status fields');
  const { kind } = parent;
  const plain: Record<string, unknown> = toPlainJson(fields);
  for (const name in plain) setField(plain, name, withoutNullFields(plain[name]));
  const given = companion?.take(plain) ?? plain;
  const rules = {
    now: clock.date(),
    generation: hasConditionGeneration(kind) ? generation : undefined,
    mergesConditions: options.conditions !== 'replace',
  };
  const request = (): string => canonicalJson([given, generation, rules.mergesConditions]);
  const nextOf = (current: Fields): Fields => {
    const next = nextStatus(current, given, rules);
    return companion?.keep(current, next) ?? next;
  };
  const isStored = (current: Fields): boolean =>
    (kind.builtIn ? equalButForZeros : jsonEqual)(current, nextOf(current));

  const change = (latest: KubernetesObject): Fields | undefined => {
    const current = statusOf(latest);
    if (isStored(current)) return undefined;
    const lastApplied = objectState.status;
    if (lastApplied && jsonEqual(lastApplied.stored, current) && lastApplied.request === request())
      return undefined;
    const next = nextOf(current);
    return { status: createMergePatch(current, companion?.add(next, rules) ?? next) };
  };
  const object = await parent.patch(change, {
    subresource: 'status',
    retryConflicts: options.retryConflicts,
  });

  companion?.written();
  const stored = statusOf(object);
  if (isStored(stored)) return object;
  const dropped = droppedPaths(given, stored, !kind.crd);
  if (dropped.length === 0) {
    objectState.status = { request: request(), stored };
    return object;
  }
  throw droppedError(dropped, parent);
}

/** Writes the status that `change` computes from the latest object, if it gives one. */
export async function replaceStatus(
  parent: Parent,
  change: (latest: KubernetesObject) => Fields | undefined,
): Promise<void> {
  let sent: Fields | undefined;
  const patchOf = (latest: KubernetesObject): Fields | undefined => {
    sent = change(latest);
    return sent && { status: createMergePatch(statusOf(latest), sent) };
  };
  const object = await parent.patch(patchOf, { subresource: 'status' });
  const dropped = sent ? droppedPaths(toPlainJson(sent), statusOf(object), false) : [];
  if (dropped.length > 0) throw droppedError(dropped, parent);
}

function droppedError(dropped: readonly string[], { label }: Parent): Error {
  return new TerminalError(
    `the server dropped ${dropped.slice(0, 5).join(', ')} of ${label}, as its schema has no such field; add it to the schema, and install the CRD again`,
  );
}
