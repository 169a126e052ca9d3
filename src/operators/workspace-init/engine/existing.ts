/*
 * An object that is there before the template's.
 *
 * Guarantees: no value is overwritten. Fields are added only inside the tenant, and never to an RBAC
 * object. Any other difference fails the tenant, and names the fields.
 */
import { isDeepStrictEqual } from 'node:util';
import {
  isInvalid,
  KubeloopError,
  type BaseContext,
  type KubernetesObject,
} from '../../../index.js';
import {
  differencesOf,
  fieldsOf,
  isRbac,
  patchOf,
  valueAt,
  type Difference,
} from './differences.js';
import { describeObject, isInside, type Placement } from './plan.js';

/** Not the controller's own manager, so that an object which it only added to never looks like its creation. */
export const additionsManager = 'tenant-init/additions';

/** Adds the stated fields that the object lacks, or throws. */
export async function completeExisting(
  ctx: BaseContext,
  placement: Placement,
  live: KubernetesObject,
): Promise<void> {
  const missing = await missingFieldsOf(ctx, placement, live, true);
  if (missing.length === 0) return;
  const patch = patchOf(missing, live.metadata.resourceVersion);
  await ctx.patch(placement.kind, live, patch, { fieldManager: additionsManager });
}

/** The stated fields that the object lacks and may be given. It throws at any other difference. */
export async function missingFieldsOf(
  ctx: BaseContext,
  placement: Placement,
  live: KubernetesObject,
  appends = false,
): Promise<Difference[]> {
  const { step } = placement;
  const found = differencesOf(step, live, appends);
  const mayAdd = isInside(placement) && !isRbac(step);
  if (mayAdd && found.every(({ type }) => type === 'missing')) return found;
  const real = await confirmed(ctx, placement, live, found);
  const ofType = (type: Difference['type']): Difference[] => real.filter((it) => it.type === type);
  const [other, extra, missing] = [ofType('other'), ofType('extra'), ofType('missing')];
  const why = isRbac(step) ? 'to an RBAC object' : 'outside the tenant';
  const causes = [
    other.length > 0 && `has another value in ${fieldsOf(other)}`,
    extra.length > 0 && `has ${fieldsOf(extra)}, which the template does not state`,
    missing.length > 0 && !mayAdd && `lacks ${fieldsOf(missing)}, which is never added ${why}`,
  ].filter(Boolean);
  if (causes.length === 0) return missing;
  throw new KubeloopError(
    `${describeObject(step)} exists and ${causes.join(', and ')}; correct it or delete it`,
  );
}

/** Without the differences that are only the server's defaults, or its spelling of a value. */
export async function confirmed(
  ctx: BaseContext,
  { kind }: Placement,
  live: KubernetesObject,
  differences: readonly Difference[],
): Promise<readonly Difference[]> {
  if (differences.length === 0) return differences;
  try {
    const patch = patchOf(differences, live.metadata.resourceVersion);
    const after = await ctx.live.patch(kind, live, patch, { dryRun: true });
    return differences.filter(
      ({ path }) => !isDeepStrictEqual(valueAt(after, path), valueAt(live, path)),
    );
  } catch (error) {
    // An immutable field.
    if (isInvalid(error)) return differences;
    throw error;
  }
}
