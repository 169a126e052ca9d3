import { isChildOf } from '../../controller/children/ownership.js';
import type { Dependency } from '../../controller/tracking/dependencies.js';
import { Interest } from '../../controller/tracking/interest.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { byHealth, cachedIn, doubtOf, informerOf, verdictOf } from './cached.js';
import type { Entry } from './guest.js';
import { objectIdText } from './history.js';
import { firstOf, mentionDependency, mentionObject, shownOf } from './mentions.js';
import type { Link, ObjectId, RunReport, WriteReport } from './reports.js';
import { Secrets } from './secrets.js';

const mostMatches = 10;

/** What a key depends on now, and what its last runs wrote that is still there. The least healthy come first. */
export function linksOf(entry: Entry, own: ObjectId, runs: readonly RunReport[]): Link[] {
  const { loop, task } = entry;
  const written = writesOf(runs);
  written.delete(objectIdText(own));
  const parent = objectOf(entry);
  const tracked = shownOf(task.dependencies.list('all')).map((dependency): Link => {
    const mention = mentionDependency(dependency);
    const wasWritten = mention.object !== undefined && written.delete(objectIdText(mention.object));
    const [object] = mention.object ? objectsOf(dependency) : [];
    const isChild = Boolean(object && parent && isChildOf(object, parent, loop.blueprint.marks));
    return { ...mention, ...stateOf(dependency), tracked: true, written: wasWritten || isChild };
  });
  const untracked = [...written.values()].map(({ text, object }): Link => {
    const informer = informerOf(loop.fleet.find(object!.cluster), object!, object!);
    const verdict = informer && verdictOf(informer, formatKey(object!));
    return { text, object, ...verdict, tracked: false, written: true };
  });
  return [...tracked, ...untracked.filter(({ health }) => health !== 'NotFound')].sort(byHealth);
}

/** The Secrets that the key is or depends on, whose values its objects' messages may repeat. */
export function secretsOf(entry: Entry): Secrets {
  const secrets = new Secrets();
  secrets.addFrom(objectOf(entry));
  for (const dependency of entry.task.dependencies.list('all'))
    secrets.addFrom(objectsOf(dependency));
  return secrets;
}

/** The last write to each object, unless that deleted it. */
export function writesOf(runs: readonly RunReport[]): Map<string, WriteReport> {
  const writes = new Map<string, WriteReport>();
  for (const write of runs.toReversed().flatMap((run) => run.writes.items)) {
    if (!write.object) continue;
    if (write.result === 'deleted') writes.delete(objectIdText(write.object));
    else writes.set(objectIdText(write.object), write);
  }
  return writes;
}

function objectOf({ loop, key }: Entry): KubernetesObject | undefined {
  const informer = informerOf(loop.fleet.find(key.cluster), loop.blueprint.kind, key);
  return informer && cachedIn(informer, formatKey(key));
}

function objectsOf(dependency: Dependency): KubernetesObject[] {
  if (!(dependency instanceof Interest)) return [];
  const { informer, target } = dependency;
  const ids =
    typeof target === 'string' ? [target] : informer.store.select(target).map(informer.keyOf);
  return ids.flatMap((id) => cachedIn(informer, id) ?? []);
}

/** A selection is as healthy as the worst that it matches. */
function stateOf(dependency: Dependency): Pick<Link, 'health' | 'message' | 'matches'> {
  if (!(dependency instanceof Interest)) return {};
  const { cluster, informer, target } = dependency;
  if (typeof target === 'string') return verdictOf(informer, target);
  const doubt = doubtOf(informer);
  if (doubt) return doubt;
  const judged = informer.store
    .select(target)
    .map((object) => ({ key: object.metadata, ...verdictOf(informer, informer.keyOf(object)) }))
    .sort(byHealth);
  const matches = firstOf(judged, mostMatches, ({ key, health }) => ({
    ...mentionObject(cluster, informer.spec.kind, key),
    health,
  }));
  return { health: judged[0]?.health, matches };
}
