import type { Informer } from '../../cache/informer.js';
import { HUB } from '../../definition/entries.js';
import { claimsParent } from '../../controller/children/child-mark.js';
import type { Fleet } from '../../fleet/fleet.js';
import { formatKey } from '../../objects/types.js';
import type { Dependency } from '../../tracking/dependencies.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import type { Topic } from '../../tracking/wake-reason.js';
import { byHealth, cacheProblemOf, informerOf, verdictOf } from './cached.js';
import { objectIdText, type Past } from './history.js';
import { mayWrite, objectOf, pastOf, type Entry } from './inspected-operator.js';
import { firstOf, mentionDependency, mentionObject, shownOf } from './mentions.js';
import type { Link, Mention, ObjectId, Verdict } from './reports.js';

/** What a key depends on now, and what its runs wrote that is still there. The least healthy come first. */
export function linksOf(entry: Entry, own: ObjectId, maxMatches: number): Link[] {
  const { runner, keyState } = entry;
  const written = new Map([...writesOf(pastOf(entry)), ...childrenOf(entry)]);
  written.delete(objectIdText(own));
  const tracked = shownOf(keyState.dependencies.list('all')).map((dependency): Link => {
    const mention = mentionDependency(dependency);
    return {
      ...mention,
      ...stateOf(dependency, runner.fleet, maxMatches),
      tracked: true,
      written: mention.object !== undefined && written.delete(objectIdText(mention.object)),
    };
  });
  const untracked = [...written.values()].map(({ text, object }): Link => {
    const informer = informerOf([runner.fleet.find(object!.cluster)], object!, object!);
    const verdict = informer && verdictOf(informer, formatKey(object!));
    return { text, object, ...verdict, tracked: isListed(entry, informer, object!), written: true };
  });
  return [...tracked, ...untracked.filter(({ health }) => health !== 'NotFound')].sort(byHealth);
}

/** What the runs created or lately wrote, unless they have deleted it. */
function writesOf(past: Past | undefined): Map<string, Mention> {
  const writes = new Map(past?.created);
  for (const write of past?.runs.toReversed().flatMap((run) => run.writes.items) ?? []) {
    if (!write.object) continue;
    if (write.result === 'deleted') writes.delete(objectIdText(write.object));
    else writes.set(objectIdText(write.object), write);
  }
  return writes;
}

/** From the caches, since a child may have been written before the history begins. */
function childrenOf(entry: Entry): Map<string, Mention> {
  const children = new Map<string, Mention>();
  const parent = objectOf(entry);
  if (!parent) return children;
  for (const { name, cache } of entry.runner.fleet.clusters) {
    for (const { spec, store } of cache.informers()) {
      if (!mayWrite(entry, spec.kind)) continue;
      for (const child of store.objects.values()) {
        if (!claimsParent(child, parent, entry.runner.spec.ownership)) continue;
        const mention = mentionObject(name, spec.kind, child.metadata);
        children.set(objectIdText(mention.object), mention);
      }
    }
  }
  return children;
}

/** Whether one of the key's lists selects the object. */
function isListed({ keyState }: Entry, informer: Informer | undefined, id: ObjectId): boolean {
  const object = informer?.store.objects.get(formatKey(id));
  const selects = (it: Dependency): boolean =>
    it instanceof ReadSubscription &&
    it.informer === informer &&
    typeof it.target !== 'string' &&
    it.target.matches(object!);
  return object !== undefined && keyState.dependencies.list('all').some(selects);
}

/** A selection is as healthy as the worst that it matches. */
function stateOf(
  dependency: Dependency,
  fleet: Fleet,
  maxMatches: number,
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
