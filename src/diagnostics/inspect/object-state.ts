import type { Informer } from '../../cache/informer.js';
import { formatKey } from '../../objects/types.js';
import { cachedIn, conditionsOf, informerOf, verdictOf } from './cached.js';
import { fleetsOf, type InspectedOperator, type Scrub } from './inspected-operator.js';
import type { ObjectId, ObjectState } from './reports.js';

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

/** What `kubectl describe` would show at its end: the conditions, and the Warning Events. */
export function objectStateOf(
  operators: readonly InspectedOperator[],
  object: ObjectId,
  scrub: Scrub,
): ObjectState {
  const informer = bestInformerOf(operators, object);
  const cached = informer && cachedIn(informer, formatKey(object));
  const conditions = cached && !informer.spec.transform ? conditionsOf(cached) : [];
  // The one Event that explains a lasting failure may be older than that.
  const isWell = !cached || verdictOf(informer, formatKey(object)).health === 'Current';
  const since = isWell ? Date.now() - eventLifeMs : 0;
  return {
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
