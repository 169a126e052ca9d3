import type { Informer } from '../../cache/informer.js';
import { formatGroupKind, sameKind, type Resource } from '../../objects/resource.js';
import {
  formatKey,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
} from '../../objects/types.js';
import { within } from '../../support/deadline.js';
import type { Dependency } from '../../tracking/dependencies.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { verdictOf } from './cached.js';
import { explain, explainGone } from './explain.js';
import { judged, troubledFirst } from './health.js';
import { identityText, objectIdText } from './history.js';
import {
  entriesOf,
  fleetsOf,
  identityFor,
  isChildOf,
  runnersOf,
  scrubberOf,
  type Entry,
  type InspectedOperator,
  type Scrub,
} from './inspected-operator.js';
import { firstOf, mentionObject, parseKey, relationsOf } from './mentions.js';
import { bestInformerOf, objectStateOf, type Setting } from './object-state.js';
import type { Answer, Explanation, Mention, ObjectId, ObjectReport } from './reports.js';

/** What is left out matches anything. */
export interface Question {
  /** As kubectl takes it: a kind, a plural or a short name, perhaps with its group. */
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
  readonly cluster?: string;
  readonly controller?: string;
  /** Whether the readers of all controllers are wanted, whichever `controller` is explained. */
  readonly allReaders: boolean;
  /** Raises the length of each list to this. */
  readonly limit: number;
}

type ObjectTest = (cluster: string, kind: GroupKind, key: ObjectKey) => boolean;

interface Cached extends Mention {
  readonly object: ObjectId;
  readonly body: KubernetesObject;
}

const maxExplanations = 10;
const maxReaders = 50;
const discoveryTimeoutMs = 2000;

/** What every controller knows of an object: as one that it reconciles, reads or writes. */
export async function answer(
  operators: readonly InspectedOperator[],
  question: Question,
): Promise<Answer> {
  const { limit } = question;
  const kinds = await kindsNamed(operators, question.kind);
  const isAsked = (cluster: string, kind: GroupKind, { namespace, name }: ObjectKey): boolean =>
    name === question.name &&
    kinds.some((it) => sameKind(it, kind)) &&
    cluster === (question.cluster ?? cluster) &&
    (!namespace || namespace === (question.namespace ?? namespace));
  const isChosen = (controller: string): boolean =>
    controller === (question.controller ?? controller);
  const entries = operators.flatMap((operator) =>
    runnersOf(operator).flatMap((runner) => entriesOf(operator, runner)),
  );
  const own = new Set(
    entries.filter(({ runner, key }) => isAsked(key.cluster, runner.spec.kind, key)),
  );
  const asked = [...own].filter(({ runner }) => isChosen(runner.spec.controller.name));
  const present = new Set(asked.map((it) => identityText(identityFor(it))));
  const gone = operators.flatMap((operator) =>
    [...operator.history.pasts]
      .filter(
        ({ identity: it }) =>
          isAsked(it.object.cluster, it.object, it.object) &&
          isChosen(it.controller) &&
          !present.has(identityText(it)),
      )
      .map((past) => ({ operator, past })),
  );
  const setting = { operators, limit };
  const explainers: (() => Explanation)[] = [
    ...troubledFirst(asked.map(judged)).map((it) => () => explain(it.entry, setting)),
    ...gone.map((it) => () => explainGone(it.operator, it.past, setting)),
  ];

  const cached = cachedObjectsOf(operators, kinds, isAsked);
  const isOnAsked = dependencyTest(isAsked);
  const writes = writerTest(operators, cached, isAsked);
  const isReader = ({ keyState }: Entry): boolean =>
    keyState.dependencies.list('all').some(isOnAsked);
  const readers = entries
    .filter((it) => question.allReaders || isChosen(it.runner.spec.controller.name))
    .filter((it) => !own.has(it) && (isReader(it) || writes(it)));
  const scrub = scrubberOf([...own, ...readers.slice(0, maxReaders)], operators);
  const runners = operators.flatMap(runnersOf);
  return {
    explanations: firstOf(explainers, Math.max(maxExplanations, limit), (make) => make()),
    objects: firstOf(explainers.length > 0 ? [] : cached, Math.max(maxExplanations, limit), (it) =>
      objectReportOf(setting, it, scrub),
    ),
    readers: relationsOf(
      troubledFirst(readers.map(judged)).map((it) => ({ ...it, written: writes(it.entry) })),
      Math.max(maxReaders, limit),
      ({ entry, health, written }) => ({
        ...identityFor(entry),
        health,
        written,
        tracked: isReader(entry),
      }),
    ),
    kinds: [...new Set(runners.map(({ spec }) => formatGroupKind(spec.kind)))],
    standby: operators.every(({ runtime }) => !runtime.isActive),
    stopping: operators.some(({ runtime }) => runtime.isStopping),
  };
}

function cachedObjectsOf(
  operators: readonly InspectedOperator[],
  kinds: readonly Resource[],
  isAsked: ObjectTest,
): Cached[] {
  const found = new Map<string, Cached>();
  for (const { name, cache } of fleetsOf(operators).flatMap(({ clusters }) => clusters)) {
    for (const { spec, store } of cache.informers()) {
      if (!kinds.some((it) => sameKind(it, spec.kind))) continue;
      for (const body of store.objects.values()) {
        if (!isAsked(name, spec.kind, body.metadata)) continue;
        const mention = mentionObject(name, spec.kind, body.metadata);
        const id = objectIdText(mention.object);
        if (!spec.transform || !found.has(id)) found.set(id, { ...mention, body });
      }
    }
  }
  return [...found.values()];
}

function objectReportOf(setting: Setting, { text, object }: Cached, scrub: Scrub): ObjectReport {
  const verdict = verdictOf(bestInformerOf(setting.operators, object)!, formatKey(object));
  const message = verdict.message && scrub(verdict.message);
  return { text, object, ...verdict, message, ...objectStateOf(setting, object, scrub) };
}

/** Tells whether a key has written an asked object, by its history or by the object's owner. */
function writerTest(
  operators: readonly InspectedOperator[],
  cached: readonly Cached[],
  isAsked: ObjectTest,
): (entry: Entry) => boolean {
  const isOnAsked = ({ object: it }: Mention): boolean =>
    Boolean(it && isAsked(it.cluster, it, it));
  const writers = operators
    .flatMap(({ history }) => [...history.pasts])
    .filter(
      ({ runs, created }) =>
        [...created.values()].some(isOnAsked) ||
        runs.some(({ writes }) =>
          writes.items.some((it) => it.result !== 'failed' && isOnAsked(it)),
        ),
    );
  const known = new Set(writers.map(({ identity }) => identityText(identity)));
  const names = new Set(writers.map(({ identity }) => identity.object.name));
  return (entry) =>
    (names.has(entry.key.name) && known.has(identityText(identityFor(entry)))) ||
    cached.some(({ object, body }) => isChildOf(entry, object, body));
}

/** Tells whether a dependency is on an asked object, by its name or by a selector. */
function dependencyTest(isAsked: ObjectTest): (dependency: Dependency) => boolean {
  // Thousands of keys may select from one informer, which is then searched once.
  const found = new Map<Informer, KubernetesObject[]>();
  return (dependency) => {
    if (!(dependency instanceof ReadSubscription)) return false;
    const { cluster, informer, target } = dependency;
    const { kind } = informer.spec;
    if (typeof target === 'string') return isAsked(cluster, kind, parseKey(target));
    if (!found.has(informer)) {
      const objects = [...informer.store.objects.values()];
      found.set(
        informer,
        objects.filter(({ metadata }) => isAsked(cluster, kind, metadata)),
      );
    }
    return found.get(informer)!.some((it) => target.matches(it));
  };
}

/** The watched kinds that go by this name. Only the server knows short names. */
async function kindsNamed(
  operators: readonly InspectedOperator[],
  given: string,
): Promise<readonly Resource[]> {
  const isNamed = (kind: Resource & { shortNames?: readonly string[] }): boolean =>
    [kind.kind, kind.plural, ...(kind.shortNames ?? [])]
      .flatMap((it) => [it, `${it}.${kind.group}`, `${it}.${kind.version}.${kind.group}`])
      .some((it) => it.toLowerCase() === given.toLowerCase());
  const fleets = new Set(operators.flatMap(runnersOf).map(({ fleet }) => fleet));
  const watched = [...fleets]
    .flatMap(({ clusters }) => clusters)
    .flatMap(({ cache }) => [...cache.informers()].map(({ spec }) => spec.kind));
  const known = [...new Set(watched)].filter(isNamed);
  const [fleet] = fleets;
  if (known.length > 0 || !fleet) return known;
  const { client } = fleet.env.hub;
  const served = await within(discoveryTimeoutMs, undefined, (signal) =>
    client.kinds({ signal }),
  ).catch(() => []);
  return served.filter(isNamed);
}
