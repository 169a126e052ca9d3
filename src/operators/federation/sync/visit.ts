import {
  ApiError,
  isConflict,
  isNotFound,
  type BaseContext,
  type UnknownObject,
} from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { managedLabel } from '../api/names.js';
import { noneIfNotInstalled } from '../control/reads.js';
import { isManaged, obstacleOf } from '../rules/adoption.js';
import { PropagationError } from '../rules/errors.js';
import type { Recipe } from '../rules/recipe.js';
import { codes } from '../rules/status.js';
import { hasReceived, neededUpdate, unknownVersion, versionOf } from '../rules/versions.js';
import { Copy, mostAttempts, type Action } from './copy.js';
import type { Wait } from './supersession.js';
import { isUsable, type Site } from './survey.js';
import { mustWait, type Sync } from './sync.js';

export const recheckDelay = 10_000;

/** What one run has in common for all members. */
export interface Pass extends Wait {
  readonly setup: Sync;
  readonly object: FederatedObject;
  readonly ctx: BaseContext;
  readonly hostNamespaceUid: string | undefined;
  /** By what the host says now, and not by its caches. */
  isUnplaced(site: Site): Promise<boolean>;
}

interface Finding {
  /** Absent where all is as it should be. */
  readonly code?: string;
  readonly message?: string;
  /** Absent where the member holds no copy. */
  readonly version?: string;
  readonly copy?: UnknownObject;
  readonly isAdopted?: boolean;
}

export interface Outcome extends Finding {
  readonly site: Site;
  readonly done: readonly Action[];
}

/** Why a member must not get a change yet. */
export type Hold = Pick<Required<Finding>, 'code' | 'message'>;

/** Gives a placed member its copy. */
export function deliver(pass: Pass, site: Site, recipe: Recipe, hold?: Hold): Promise<Outcome> {
  return visit(pass, site, async (copy) => {
    const extras = recipe.extrasOf(site);
    const isRepair = hasReceived(site.version, extras);
    const inSync = (object: UnknownObject): Finding => ({
      version: versionOf(object, extras),
      copy: object,
    });
    let live = await copy.cached();
    // What was in the way last time is looked for first, to spare the member a refused write.
    if (!live && isObstacle(site.entry?.status)) live = await copy.live();
    for (let attempt = 1; ; attempt++) {
      const obstacle = live && obstruction(pass, site, live);
      if (obstacle) return obstacle;
      const seen = live;
      const build = () => recipe.build(site, seen);
      const wanted =
        seen && isManaged(seen) ? neededUpdate(seen, site.version, extras, build) : build();
      if (!wanted) return inSync(seen!);
      if (hold && !isRepair)
        return { ...hold, copy: seen, version: isManaged(seen) ? unknownVersion : undefined };
      if (isRepair && attempt === 1 && isTooSoon(pass, site))
        return { code: site.entry?.status, version: site.version, copy: seen };
      try {
        const written = await (seen ? copy.update(wanted) : copy.create(wanted));
        if (written) return { ...inSync(written), isAdopted: seen && !isManaged(seen) };
        if (attempt >= mostAttempts)
          throw new PropagationError('CreationFailed', 'the name is taken');
      } catch (error) {
        const isStale = seen && (isConflict(error) || isNotFound(error));
        if (!isStale || attempt >= mostAttempts) throw error;
      }
      live = await copy.live();
    }
  });
}

/** Takes the copy from a member that is not placed. */
export async function withdraw(pass: Pass, site: Site): Promise<Outcome> {
  const outcome = await visit(pass, site, async (copy) => {
    const seen = await copy.cached().catch(noneIfNotInstalled);
    if (!seen) return {};
    if (!seen.metadata.deletionTimestamp) {
      // A copy that is not on record may be one that something in the member keeps making.
      const mustStay = (!site.version && isTooSoon(pass, site)) || !(await mayDelete(pass, site));
      if (mustStay) return { code: codes.removing, version: site.version };
    }
    await copy.remove(seen);
    const left = await copy.cached();
    return left ? { code: codes.removing, version: unknownVersion, copy: left } : {};
  });
  // A member that cannot be read, and never had a copy, is none of this object's business.
  const isUnrelated = site.version === undefined && outcome.code === 'CachedRetrievalFailed';
  return isUnrelated ? { site, done: [] } : outcome;
}

async function mayDelete(pass: Pass, site: Site): Promise<boolean> {
  let isUnplaced = false;
  try {
    return (isUnplaced = await pass.isUnplaced(site));
  } catch (error) {
    throw new PropagationError('RetrievalFailed', error);
  } finally {
    if (!isUnplaced) pass.ctx.requeueAfter(recheckDelay);
  }
}

export function failed(site: Site, error: unknown, done: readonly Action[] = []): Outcome {
  if (!(error instanceof PropagationError)) throw error;
  const { code, message, cause } = error;
  // A write with no answer may have happened.
  const mayExist =
    /^(Update|Deletion)/.test(code) || (code.startsWith('Creation') && !isRefusal(cause));
  return {
    site,
    done,
    code,
    message,
    version: site.version ?? (mayExist ? unknownVersion : undefined),
  };
}

async function visit(
  { setup, object, ctx, signal, pending }: Pass,
  site: Site,
  work: (copy: Copy) => Promise<Finding>,
): Promise<Outcome> {
  if (!isUsable(site)) return { site, done: [], version: site.version, ...absence(object, site) };
  const copy = new Copy(setup, object.metadata, ctx, site.name, signal);
  pending.add(site.name);
  try {
    return { site, done: copy.done, ...(await work(copy)) };
  } catch (error) {
    return failed(site, error, copy.done);
  } finally {
    pending.delete(site.name);
  }
}

function absence({ metadata, status }: FederatedObject, site: Site): Finding {
  // A restart must not show every member as down until it has answered.
  if (
    site.state === 'connecting' &&
    site.entry &&
    status?.observedGeneration === metadata.generation
  )
    return { code: site.entry.status };
  if (!site.isPlaced) return {};
  const message = `Cluster "${site.name}" is not ready: ${site.reason ?? 'it has not answered yet'}`;
  return { code: codes.notReady, message };
}

function obstruction(pass: Pass, site: Site, live: UnknownObject): Finding | undefined {
  const code = obstacleOf(live, pass.setup.settings, pass.hostNamespaceUid);
  if (!code) return undefined;
  const subject = `${live.kind} ${live.metadata.name} exists in cluster "${site.name}"`;
  const message =
    code === codes.exists
      ? `${subject}, and adoptResources is Disabled; label it ${managedLabel}=true to hand it over`
      : `${subject} with the label ${managedLabel}=false`;
  return { code, message };
}

function isObstacle(code: string | undefined): boolean {
  return code === codes.exists || code === codes.optedOut;
}

function isRefusal(error: unknown): boolean {
  return error instanceof ApiError && error.code < 500;
}

function isTooSoon({ setup, object, ctx }: Pass, site: Site): boolean {
  return mustWait(setup, ctx, `${object.metadata.uid} ${site.name}`);
}
