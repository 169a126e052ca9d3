import type { Informer } from '../../cache/informer.js';
import { formatKey } from '../../objects/types.js';
import { cachedIn, conditionsOf, informerOf, verdictOf } from './cached.js';
import { fleetsOf, type InspectedOperator, type Scrub } from './inspected-operator.js';
import { membersReportOf, viewedIn, worstOf, type Viewed } from './members.js';
import type { ObjectId, ObjectState } from './reports.js';

/** What an explanation is made from, beside its key. */
export interface Setting {
  readonly operators: readonly InspectedOperator[];
  /** Raises the length of each list to this. */
  readonly limit: number;
}

/** As long as a server keeps an Event by default. */
const eventLifeMs = 3_600_000;

/** The watch, of any of the operators, that knows most of the object. */
export function bestInformerOf(
  operators: readonly InspectedOperator[],
  object: ObjectId,
): Informer | undefined {
  const clusters = fleetsOf(operators).map((fleet) => fleet.find(object.cluster));
  return informerOf(clusters, object, object);
}

/**
 * What `kubectl describe` would show at its end: the conditions, and the Warning Events. The members,
 * and then the conditions too, are those of `reporter` if another object reports on this one.
 */
export function objectStateOf(
  { operators, limit }: Setting,
  object: ObjectId,
  scrub: Scrub,
  reporter?: Viewed,
): ObjectState {
  const informer = bestInformerOf(operators, object);
  const cached = informer && cachedIn(informer, formatKey(object));
  const viewed =
    reporter ?? (informer && viewedIn(operators, object.cluster, informer, formatKey(object)));
  const stating = viewed?.object ?? (informer?.spec.transform ? undefined : cached);
  const conditions = stating ? conditionsOf(stating) : [];
  // The one Event that explains a lasting failure may be older than that.
  const verdict = reporter ? worstOf(reporter) : cached && verdictOf(informer, formatKey(object));
  const isWell = !verdict || verdict.health === 'Current';
  const since = isWell ? Date.now() - eventLifeMs : 0;
  return {
    members: viewed && membersReportOf(viewed, scrub, limit),
    conditions: conditions.map(({ reason, message, ...rest }) => ({
      ...rest,
      reason: reason && scrub(reason),
      message: message && scrub(message),
    })),
    events: operators
      .flatMap(({ events }) => events.of(object, cached?.metadata.uid))
      .filter(({ lastAt }) => Date.parse(lastAt) > since)
      .sort((a, b) => b.lastAt.localeCompare(a.lastAt))
      .map((event) => ({ ...event, message: scrub(event.message) })),
  };
}
