import type { Informer } from '../../cache/informer.js';
import { claimsParent } from '../../controller/children/child-mark.js';
import { formatGroupKind, sameKind, type Resource } from '../../objects/resource.js';
import type { GroupKind, KubernetesObject, ObjectKey } from '../../objects/types.js';
import { within } from '../../support/deadline.js';
import type { Dependency } from '../../tracking/dependencies.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { explain, explainGone } from './explain.js';
import { objectIdText } from './history.js';
import {
  entriesOf,
  healthOf,
  objectOf,
  runnersOf,
  troubledFirst,
  type Entry,
  type InspectedOperator,
} from './inspected-operator.js';
import { firstOf, identityOf, parseKey, relationsOf } from './mentions.js';
import type { Answer, Explanation, Identity } from './reports.js';

/** What is left out matches anything. */
export interface Question {
  /** As kubectl takes it: a kind, a plural or a short name, perhaps with its group. */
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
  readonly cluster?: string;
  readonly controller?: string;
}

type ObjectTest = (cluster: string, kind: GroupKind, key: ObjectKey) => boolean;

const maxExplanations = 10;
const maxReaders = 50;
const discoveryTimeoutMs = 2000;

/** What every controller knows of an object: as one that it reconciles, reads or writes. */
export async function answer(
  operators: readonly InspectedOperator[],
  question: Question,
): Promise<Answer> {
  const kinds = await kindsNamed(operators, question.kind);
  const isAsked = (cluster: string, kind: GroupKind, { namespace, name }: ObjectKey): boolean =>
    name === question.name &&
    kinds.some((it) => sameKind(it, kind)) &&
    cluster === (question.cluster ?? cluster) &&
    (!namespace || namespace === (question.namespace ?? namespace));
  const isChosen = (controller: string): boolean =>
    controller === (question.controller ?? controller);
  const entries = operators.flatMap((operator) =>
    runnersOf(operator)
      .filter(({ spec }) => isChosen(spec.controller.name))
      .flatMap((runner) => entriesOf(operator, runner)),
  );
  const asked = new Set(
    entries.filter(({ runner, key }) => isAsked(key.cluster, runner.spec.kind, key)),
  );
  const present = new Set([...asked].map((it) => identityText(identityFor(it))));
  const gone = operators
    .flatMap(({ history }) => [...history.pasts])
    .filter(
      ({ identity: it }) =>
        isChosen(it.controller) && isAsked(it.object.cluster, it.object, it.object),
    )
    .filter(({ identity }) => !present.has(identityText(identity)));
  const explainers: (() => Explanation)[] = [
    ...[...asked].map((it) => () => explain(it)),
    ...gone.map((it) => () => explainGone(it)),
  ];
  const isOnAsked = dependencyTest(isAsked);
  const readers = entries.filter(
    (it) => !asked.has(it) && it.keyState.dependencies.list('all').some(isOnAsked),
  );
  const runners = operators.flatMap(runnersOf);
  return {
    explanations: firstOf(explainers, maxExplanations, (make) => make()),
    readers: relationsOf(
      troubledFirst(readers).map((entry) => ({ entry, written: hasWritten(entry, isAsked) })),
      maxReaders,
      ({ entry, written }) => ({ ...identityFor(entry), health: healthOf(entry).health, written }),
    ),
    kinds: [...new Set(runners.map(({ spec }) => formatGroupKind(spec.kind)))],
    standby: operators.every(({ runtime }) => !runtime.isActive),
  };
}

function identityFor({ operator, runner, key }: Entry): Identity {
  return identityOf(operator.name, runner.spec, key);
}

function hasWritten(entry: Entry, isAsked: ObjectTest): boolean {
  const { controller, object } = identityFor(entry);
  const parent = objectOf(entry);
  const isAskedChild = (it: Dependency): boolean =>
    it instanceof ReadSubscription &&
    typeof it.target === 'string' &&
    isAsked(it.cluster, it.informer.spec.kind, parseKey(it.target)) &&
    it.objects.some((child) => claimsParent(child, parent!, entry.runner.spec.ownership));
  // Children are checked directly, since a run's report lists only its first writes.
  if (parent && entry.keyState.dependencies.list('all').some(isAskedChild)) return true;
  return entry.operator.history
    .runsOf(controller, object)
    .some(({ writes }) => writes.items.some(({ object: it }) => it && isAsked(it.cluster, it, it)));
}

function identityText({ operator, controller, object }: Identity): string {
  return `${operator} ${controller} ${objectIdText(object)}`;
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
    return found.get(informer)!.some(target.matches);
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
