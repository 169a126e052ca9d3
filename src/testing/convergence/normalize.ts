import { isUtf8 } from 'node:buffer';
import { withoutBookkeeping } from '../../controller/children/ownership.js';
import { canonicalJson, field, isRecord, valueAt, type Fields } from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import { MultiMap } from '../../support/multimap.js';
import { without, type Exemptions } from './exemptions.js';
import { nameOf, type Found, type Snapshot } from './snapshot.js';

/** What two runs must agree on, by the name of each object. */
export type State = ReadonlyMap<string, unknown>;

export interface Rules {
  readonly exemptions: Exemptions;
  /**
   * Whether an object is compared. The others are used only to replace their UIDs by their names.
   */
  isCompared(found: Found): boolean;
  /** For two snapshots of one run: times and versions count. */
  readonly isExact?: boolean;
  rewrite?(this: void, text: string): string;
}

interface Namesake {
  readonly content: unknown;
  readonly isLeftover?: boolean;
}

const uids = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;
const times = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)/g;
const loopbackHosts = /127\.0\.0\.1:\d+/g;
const addresses = /(?<![\d.])\d+(?:\.\d+){3}/g;
const counters = ['resourceVersion', 'generation', 'observedGeneration'];

/** Leaves out or renames all that differs between two runs by chance. */
export function stateOf(snapshot: Snapshot, rules: Rules, expected?: State): State {
  const rewrite = rewriterOf(snapshot, rules);
  const services = servicesByAddress(snapshot);
  const namesakes = new MultiMap<string, Namesake>();
  for (const found of snapshot.objects.filter((it) => rules.isCompared(it))) {
    const { object } = found;
    const paths = rules.exemptions.pathsOf({ ...found, ...object.metadata });
    const kept = paths.reduce(without, object) as KubernetesObject | undefined;
    if (!kept) continue;
    const withServices = (text: string): string =>
      text.replace(addresses, (it) => services.get(`${found.cluster} ${it}`) ?? it);
    const content = rewritten(comparablePartOf(kept, object.metadata.generation), (text) =>
      rewrite(withServices(text)),
    ) as Fields;
    // Only the resourceVersion shows a write that a second write undid.
    const version = rules.isExact && paths.length === 0 && object.metadata.resourceVersion;
    namesakes.add(rewrite(nameOf(found)), {
      content: version ? { ...content, version } : content,
      isLeftover: found.isLeftover,
    });
  }
  const state = new Map<string, unknown>();
  for (const name of new Set([...namesakes.entries()].map(([key]) => key))) {
    const contents = sortedBy(
      withoutExtraLeftovers(name, [...namesakes.get(name)], expected),
      (it) => canonicalJson(it.content),
    );
    contents.forEach(({ content }, at) => state.set(numbered(name, at), content));
  }
  return state.set('the state outside', rewritten(snapshot.outside ?? null, rewrite, false));
}

/** Of several objects with one name, leftovers count only as far as the expected state has room for them. */
function withoutExtraLeftovers(
  name: string,
  all: readonly Namesake[],
  expected?: State,
): Namesake[] {
  const required = all.filter((it) => !it.isLeftover);
  return [...required, ...all.filter((it) => it.isLeftover)].filter(
    (it, at) => !it.isLeftover || expected?.has(numbered(name, at)),
  );
}

function numbered(name: string, at: number): string {
  return at ? `${name} (${at + 1})` : name;
}

/** What stands for a copy of a Service's address, by cluster and address. Which it gets depends on the order of creation. */
function servicesByAddress({ objects }: Snapshot): Map<string, string> {
  return new Map(
    objects
      .filter(({ kind }) => kind === 'Service')
      .map((it) => [
        `${it.cluster} ${valueAt(it.object, ['spec', 'clusterIP']) as string}`,
        `<address of ${nameOf(it)}>`,
      ]),
  );
}

function rewriterOf(snapshot: Snapshot, rules: Rules): (text: string) => string {
  const { objects, hosts } = snapshot;
  const owners = new Map(objects.map((found) => [found.object.metadata.uid, nameOf(found)]));
  for (const [former, present] of snapshot.formerUids ?? [])
    if (owners.has(present)) owners.set(former, owners.get(present)!);
  const generated = new Map(snapshot.generated);
  for (const { name, generateName } of objects.map(({ object }) => object.metadata))
    if (generateName && name.startsWith(generateName.slice(0, 58)))
      generated.set(name, generateName);
  const longestFirst = [...generated].sort(([a], [b]) => b.length - a.length);
  // A name may hold the UID of another object, whose name may hold one too.
  const withOwners = (text: string, depth: number): string =>
    longestFirst
      .reduce((result, [name, prefix]) => result.replaceAll(name, `${prefix}*`), text)
      .replace(uids, (uid) =>
        owners.has(uid) && depth < 4
          ? `<uid of ${withOwners(owners.get(uid)!, depth + 1)}>`
          : '<uid>',
      );
  return (text) => {
    const withHosts = withOwners(text, 0).replace(loopbackHosts, (host) =>
      hosts.has(host) ? `<address of ${hosts.get(host) || 'the hub'}>` : '<address>',
    );
    const timeless = rules.isExact ? withHosts : withHosts.replace(times, '<time>');
    return rules.rewrite?.(timeless) ?? timeless;
  };
}

/** The object without its history: what servers count and allocate, and the order of unordered lists. */
function comparablePartOf(object: KubernetesObject, generation: number | undefined): unknown {
  const { labels, deletionTimestamp, ownerReferences } = object.metadata ?? {};
  const own = withoutBookkeeping(object.metadata ?? {});
  const metadata = {
    ...own,
    labels,
    deletionTimestamp,
    finalizers: own.finalizers?.toSorted(),
    ownerReferences: ownerReferences && sortedBy(ownerReferences, (it) => it.kind + it.name),
  };
  const status = statusOf(field(object, 'status'), generation);
  const comparable = { ...object, metadata, status };
  if (object.kind === 'Secret') return { ...comparable, data: decoded(field(object, 'data')) };
  if (object.kind === 'Node') return without(comparable, ['status', 'daemonEndpoints']);
  const isAllocated =
    object.kind === 'Service' && valueAt(object, ['spec', 'clusterIP']) !== 'None';
  const allocated = [['clusterIP'], ['clusterIPs'], ['ports', '*', 'nodePort']];
  return (isAllocated ? allocated : []).reduce<unknown>(
    (rest, path) => without(rest, ['spec', ...path]),
    comparable,
  );
}

/** Runs count generations differently, but must agree on whether the latest was observed. */
function statusOf(status: unknown, generation: number | undefined): unknown {
  const marked = (part: unknown): unknown => {
    if (!isRecord(part) || part.observedGeneration === undefined) return part;
    return {
      ...part,
      observedGeneration: part.observedGeneration === generation ? '<latest>' : '<earlier>',
    };
  };
  const conditions = field(status, 'conditions');
  if (!Array.isArray(conditions)) return marked(status);
  const byType = sortedBy(conditions, (it) => canonicalJson(field(it, 'type')));
  return marked({ ...(status as Fields), conditions: byType.map(marked) });
}

/** Decodes a Secret's data, so that addresses and UIDs in it are normalized too. */
function decoded(data: unknown): Fields {
  const entries = Object.entries(isRecord(data) ? data : {}).map(([name, value]) => {
    const bytes = Buffer.from(String(value), 'base64');
    return [name, isUtf8(bytes) ? bytes.toString() : value];
  });
  return Object.fromEntries(entries) as Fields;
}

/** In objects, an empty list or map is the same as none: which is left depends on the order of writes. */
function rewritten(value: unknown, rewrite: (text: string) => string, isObject = true): unknown {
  if (typeof value === 'string') return rewrite(value);
  if (Array.isArray(value)) return value.map((item) => rewritten(item, rewrite, isObject));
  if (!isRecord(value)) return value;
  const namesakes = new Map<string, unknown[]>();
  for (const [key, item] of Object.entries(value)) {
    const result = rewritten(item, rewrite, isObject);
    if (result === undefined || (isObject && (isCounter(key, item) || isEmpty(result)))) continue;
    const name = rewrite(key);
    namesakes.set(name, [...(namesakes.get(name) ?? []), result]);
  }
  // Two keys that normalize to the same text must stay two entries.
  return Object.fromEntries(
    [...namesakes].flatMap(([name, items]) =>
      sortedBy(items, canonicalJson).map((item, at) => [numbered(name, at), item]),
    ),
  );
}

function isCounter(key: string, value: unknown): boolean {
  return counters.includes(key) && typeof value !== 'object' && /^\d+$/.test(`${value as string}`);
}

function isEmpty(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Object.keys(value).length === 0;
}

function sortedBy<T>(items: readonly T[], keyOf: (item: T) => string): readonly T[] {
  if (items.length < 2) return items;
  return items
    .map((item) => ({ item, key: keyOf(item) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ item }) => item);
}
