import { isDeepStrictEqual } from 'node:util';
import { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type BaseContext, type ObjectKey } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { workLabels, type Work, type WorkSpec } from '../api/work.js';
import { manifestIn } from '../pull/works.js';
import { packed, unpacked } from '../rules/work.js';
import { hubName } from './hub.js';

/** What the agent keeps of one Work, in a Secret of the same name in its member. */
export interface OrderRecord {
  readonly spec: WorkSpec;
  /** Those of the Work. */
  readonly uid: string;
  readonly generation: number;
  /** The Work may come from a backup, so nothing is written until the hub has confirmed it. */
  readonly isDoubted?: boolean;
  /** The manifest of a Secret, which the Work only refers to. */
  readonly secret?: Manifest;
  /** What is known of a Job's run here. It is empty if there is none. */
  readonly jobRun?: string;
}

export function recordIn({ data }: Secret): OrderRecord | undefined {
  const record = unpacked(data?.record);
  return record?.spec ? (record as unknown as OrderRecord) : undefined;
}

export function isRecordOf(record: OrderRecord, { metadata, spec }: Work): boolean {
  const isSame = record.uid === metadata.uid && record.generation === metadata.generation;
  return isSame && isDeepStrictEqual(record.spec, spec);
}

/** Whether a Work's order does not follow from the one that the agent had before. */
function mayBeRestored({ metadata, spec, status }: Work, before: OrderRecord | undefined): boolean {
  // A Work with a report and no record was deleted, and has come back. Or the record was lost.
  if (!before) return status !== undefined;
  if (before.isDoubted) return true;
  const isNext = before.uid === metadata.uid && before.generation < metadata.generation!;
  return !isNext && !isDeepStrictEqual(before.spec, spec);
}

/** Gives `undefined` if a Secret's manifest is newer than its Work, which the hub is about to write. */
export async function recordFor(
  ctx: BaseContext,
  work: Work,
  before: OrderRecord | undefined,
): Promise<OrderRecord | undefined> {
  const { metadata, spec } = work;
  const isDoubted = mayBeRestored(work, before);
  const record = { spec, uid: metadata.uid, generation: metadata.generation!, isDoubted };
  const jobRun = before?.spec.source?.uid === spec.source?.uid ? before?.jobRun : undefined;
  if (spec.order !== 'Apply' || !spec.manifestId || spec.paused) return { ...record, jobRun };
  const stored = manifestIn(await ctx.cluster(hubName).live.get(Secret, metadata));
  if (!stored)
    throw new KubeloopError(
      `the hub has no manifest in Secret ${metadata.namespace}/${metadata.name}`,
    );
  return stored.id === spec.manifestId ? { ...record, secret: stored.manifest } : undefined;
}

export async function storeRecord(
  ctx: BaseContext,
  key: Required<ObjectKey>,
  record: OrderRecord,
  exists: boolean,
): Promise<void> {
  const data = { record: packed(record) };
  const metadata = { ...key, labels: { [workLabels.order]: 'true' } };
  await (exists
    ? ctx.patch(Secret, key, { data })
    : ctx.create(Secret, { metadata, data }, { owner: false }));
}
