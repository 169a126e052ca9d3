import { HUB } from '../../definition/entries.js';
import { claimsParent } from '../../controller/children/child-mark.js';
import type { Fleet } from '../../fleet/fleet.js';
import { formatKey } from '../../objects/types.js';
import type { Dependency } from '../../tracking/dependencies.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import type { Topic } from '../../tracking/wake-reason.js';
import { byHealth, cacheProblemOf, informerOf, verdictOf } from './cached.js';
import { objectIdText } from './history.js';
import { objectOf, type Entry } from './inspected-operator.js';
import { firstOf, mentionDependency, mentionObject, shownOf } from './mentions.js';
import type { Link, ObjectId, RunReport, Verdict, WriteReport } from './reports.js';

const maxMatches = 10;

/** What a key depends on now, and what its last runs wrote that is still there. The least healthy come first. */
export function linksOf(entry: Entry, own: ObjectId, runs: readonly RunReport[]): Link[] {
  const { runner, keyState } = entry;
  const written = writesOf(runs);
  written.delete(objectIdText(own));
  const parent = objectOf(entry);
  const tracked = shownOf(keyState.dependencies.list('all')).map((dependency): Link => {
    const mention = mentionDependency(dependency);
    const wasWritten = mention.object !== undefined && written.delete(objectIdText(mention.object));
    const [object] = mention.object ? (dependency as ReadSubscription).objects : [];
    const isChild = Boolean(
      object && parent && claimsParent(object, parent, runner.spec.ownership),
    );
    return {
      ...mention,
      ...stateOf(dependency, runner.fleet),
      tracked: true,
      written: wasWritten || isChild,
    };
  });
  const untracked = [...written.values()].map(({ text, object }): Link => {
    const informer = informerOf(runner.fleet.find(object!.cluster), object!, object!);
    const verdict = informer && verdictOf(informer, formatKey(object!));
    return { text, object, ...verdict, tracked: false, written: true };
  });
  return [...tracked, ...untracked.filter(({ health }) => health !== 'NotFound')].sort(byHealth);
}

/** The last write to each object, unless that deleted it. */
function writesOf(runs: readonly RunReport[]): Map<string, WriteReport> {
  const writes = new Map<string, WriteReport>();
  for (const write of runs.toReversed().flatMap((run) => run.writes.items)) {
    if (!write.object) continue;
    if (write.result === 'deleted') writes.delete(objectIdText(write.object));
    else writes.set(objectIdText(write.object), write);
  }
  return writes;
}

/** A selection is as healthy as the worst that it matches. */
function stateOf(
  dependency: Dependency,
  fleet: Fleet,
): Pick<Link, 'health' | 'message' | 'matches'> {
  if (!(dependency instanceof ReadSubscription)) return topicVerdict(dependency.topic!, fleet);
  const { cluster, informer, target } = dependency;
  if (typeof target === 'string') return verdictOf(informer, target);
  const problem = cacheProblemOf(informer);
  if (problem) return problem;
  const judged = informer.store
    .select(target)
    .map((object) => ({ key: object.metadata, ...verdictOf(informer, informer.keyOf(object)) }))
    .sort(byHealth);
  const matches = firstOf(judged, maxMatches, ({ key, health }) => ({
    ...mentionObject(cluster, informer.spec.kind, key),
    health,
  }));
  return { health: judged[0]?.health, matches };
}

function topicVerdict({ type, cluster }: Topic, fleet: Fleet): Partial<Verdict> {
  if (type === 'kind' || cluster === undefined) return {};
  const status = cluster === HUB ? fleet.env.hub.status : fleet.infoOf(cluster);
  if (!status) return { health: 'NotFound' };
  if (status.state === 'ready') return { health: 'Current' };
  const health = ['connecting', 'slow'].includes(status.state) ? 'InProgress' : 'Failed';
  return { health, message: status.reason ?? status.state };
}
