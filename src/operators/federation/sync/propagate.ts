import type { Context } from '../../../index.js';
import { computeStatus } from '../../../status.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { coded, messageOf, PropagationError } from '../rules/errors.js';
import { isRecord } from '../rules/json.js';
import { recipeOf } from '../rules/recipe.js';
import { stagesOf } from '../rules/rollout.js';
import type { Setup } from '../rules/setup.js';
import { codes, nextStatus, reasonOf } from '../rules/status.js';
import { versionStatus } from '../rules/versions.js';
import { recorderOf, reportDropped, reportOutcomes } from './report.js';
import { untilSuperseded } from './supersession.js';
import { askIfUnplaced, isUsable, survey, type Survey } from './survey.js';
import type { Sync } from './sync.js';
import { writeRecord } from './version-record.js';
import { deliver, failed, withdraw, type Hold, type Outcome, type Pass } from './visit.js';

type Ctx = Context<FederatedObject>;

/** One sync of a federated object: the members, then the versions, then the status. */
export async function propagate(setup: Sync, object: FederatedObject, ctx: Ctx): Promise<void> {
  const { type } = setup;
  const record = recorderOf(type, ctx);
  let known: Survey;
  try {
    known = await survey(setup, object, ctx);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    if (await writeStatus(object, error.code, [], ctx))
      record('Warning', error.code, error.message);
    return;
  }
  const { sites, limit, hostNamespace } = known;
  if (isNamespaceKind(type.target) && !hostNamespace) return;

  const outcomes = await untilSuperseded(setup, { object, limit }, ctx, async (wait) => {
    const pass = {
      setup,
      object,
      ctx,
      ...wait,
      isUnplaced: askIfUnplaced(setup, object, ctx),
      hostNamespaceUid: hostNamespace?.metadata.uid,
    };
    const leaving = sites.filter(({ isPlaced }) => !isPlaced).map((site) => withdraw(pass, site));
    return (await Promise.all([rollOut(pass, known), ...leaving])).flat();
  });
  ctx.signal.throwIfAborted();
  reportOutcomes(setup, object, outcomes, record);

  const versions = new Map(
    outcomes.flatMap(({ site, version }) => (version === undefined ? [] : [[site.name, version]])),
  );
  const entries = outcomes.flatMap((outcome) => entryOf(setup, outcome));
  const reason = limit === 'nowhere' ? 'NamespaceNotFederated' : reasonOf(entries);
  try {
    await writeRecord(ctx, type, object, known.record, versionStatus(known.hashes, versions));
  } finally {
    await writeStatus(object, reason, entries, ctx);
  }
}

/** Visits the placed members, a stage at a time. Without stages, all are in one. */
async function rollOut(pass: Pass, { sites, hostNamespace }: Survey): Promise<Outcome[]> {
  const { setup, object, ctx } = pass;
  const placed = sites.filter(({ isPlaced }) => isPlaced);
  let recipe, stages;
  try {
    recipe = recipeOf(setup.type, object, hostNamespace);
    stages = coded('ComputeResourceFailed', () => stagesOf(object.metadata, placed));
  } catch (error) {
    return placed.map((site) => failed(site, error));
  }
  reportDropped(object, recipe, recorderOf(setup.type, ctx));
  const outcomes: Outcome[] = [];
  let hold: Hold | undefined;
  for (const stage of stages) {
    const results = await Promise.all(
      stage.members.map((site) => deliver(pass, site, recipe, hold)),
    );
    outcomes.push(...results);
    if (stage === stages.at(-1)) break;
    const holds = [hold, ...results.map((result) => holdAfter(stage.name, result))];
    hold = holds.find((it) => it?.code === codes.halted) ?? holds.find(Boolean);
  }
  return outcomes;
}

/** What keeps later stages back, unless this copy is in sync and Current. */
function holdAfter(stage: string, { site, code, copy }: Outcome): Hold | undefined {
  const where = `stage ${stage}, cluster "${site.name}"`;
  const waiting = (cause: string): Hold => ({
    code: codes.waiting,
    message: `The rollout waits for ${where}: ${cause}`,
  });
  if (code || !copy) return waiting(code ?? codes.notReady);
  try {
    const { status, message } = computeStatus(copy);
    if (status === 'Current') return undefined;
    if (status !== 'Failed') return waiting(message);
    return { code: codes.halted, message: `The rollout has halted at ${where}: ${message}` };
  } catch (error) {
    return waiting(messageOf(error));
  }
}

function entryOf({ collects }: Setup, { site, code, copy }: Outcome): ClusterEntry[] {
  if (!site.isPlaced && !code) return [];
  const isUnread = site.state === 'connecting' || (isUsable(site) && code && !copy);
  const remote = isUnread ? site.entry?.remoteStatus : copy?.status;
  const remoteStatus = collects === 'raw' && isRecord(remote) ? remote : undefined;
  return [{ name: site.name, status: code, remoteStatus }];
}

/** Gives whether it was news. */
async function writeStatus(
  object: FederatedObject,
  reason: string | undefined,
  entries: readonly ClusterEntry[],
  ctx: Ctx,
): Promise<boolean> {
  const status = nextStatus(object, reason, entries, new Date());
  if (!status) return false;
  const clusters = status.clusters.length > 0 ? status.clusters : null;
  await ctx.status({ ...status, clusters }, { conditions: 'replace' });
  return true;
}
