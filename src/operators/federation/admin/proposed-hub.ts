// The hub as it would be with some manifests applied. A preview runs the controller's own reads and
// decisions on it, so it has the members of a run's context that those use, and none that writes.

import {
  KubeloopError,
  type BaseContext,
  type Client,
  type ClusterInfo,
  type KubernetesObject,
  type ObjectKey,
  type Resource,
  type State,
} from '../../../index.js';
import { keyOf } from '../../shared.js';
import type { MemberAgent } from '../api/work.js';
import { bindingUse, policyUses } from '../binding/claims.js';
import { kindKeyOf } from '../rules/kinds.js';
import type { Host, MemberAccess } from './host.js';

interface Selection {
  readonly namespace?: string;
  readonly fields?: { readonly 'metadata.name': string };
  readonly index?: Readonly<Record<string, string | readonly string[]>>;
}

type Index = ReadonlyMap<string, readonly KubernetesObject[]>;
type Indexer = (object: never) => readonly string[];

const indexers = Object.assign(
  {},
  ...[bindingUse, ...policyUses].map((it) => it.indexes),
) as Record<string, Indexer>;

/** A run that asks to be repeated within this time is waiting out a grace period. */
const graceMs = 10_000;

/** What the hub has been asked of one kind, and what is put over it. */
class KindView {
  readonly proposed = new Map<string, KubernetesObject>();
  readonly lists = new Map<string | undefined, Promise<Map<string, KubernetesObject>>>();
  readonly gets = new Map<string, Promise<KubernetesObject | undefined>>();
  readonly indexes = new Map<string, Promise<Index>>();
}

function memoized<K, V>(known: Map<K, V>, key: K, make: () => V): V {
  if (!known.has(key)) known.set(key, make());
  return known.get(key)!;
}

export class ProposedHub {
  readonly host: Host;
  readonly #members: readonly MemberAccess[];
  readonly #views = new Map<string, KindView>();
  readonly #states = new Map<State<unknown>, unknown>();

  constructor(host: Host, members: readonly MemberAccess[]) {
    this.host = host;
    this.#members = members;
  }

  /** Lets an object take the place of the stored one. */
  put(kind: Resource, object: KubernetesObject): void {
    const view = this.#viewOf(kind);
    view.proposed.set(keyOf(object.metadata), object);
    view.indexes.clear();
  }

  async get<T extends KubernetesObject>(
    kind: Resource<T>,
    named: ObjectKey | string,
  ): Promise<T | undefined> {
    const key = typeof named === 'string' ? { name: named } : named;
    const { proposed, lists, gets } = this.#viewOf(kind);
    const [id, list] = [keyOf(key), lists.get(undefined) ?? lists.get(key.namespace)];
    if (proposed.has(id) || list)
      return (proposed.get(id) ?? (await list!).get(id)) as T | undefined;
    return memoized(gets, id, () => this.host.client.get(kind, key)) as Promise<T | undefined>;
  }

  async list<T extends KubernetesObject>(
    kind: Resource<T>,
    { namespace, fields, index = {} }: Selection = {},
  ): Promise<T[]> {
    if (fields) {
      const object = await this.get(kind, { namespace, name: fields['metadata.name'] });
      return object ? [object] : [];
    }
    const { proposed, lists, indexes } = this.#viewOf(kind);
    const isIn = ({ metadata }: KubernetesObject) => !namespace || metadata.namespace === namespace;
    const [name, value = ''] = Object.entries(index)[0] ?? [];
    if (name !== undefined) {
      const byValue = await memoized(indexes, name, () => this.#index(kind, indexers[name]!));
      const found = new Set([value].flat().flatMap((it) => byValue.get(it) ?? []));
      return [...found].filter(isIn) as T[];
    }
    const stored = await memoized(lists, namespace, async () => {
      const objects = await this.host.client.list(kind, { namespace });
      return new Map(objects.map((it) => [keyOf(it.metadata), it]));
    });
    return [...new Map([...stored, ...proposed]).values()].filter(isIn) as T[];
  }

  /** What a run for one object reads, once its grace periods are over. */
  async run<T>(read: (ctx: BaseContext) => Promise<T>): Promise<T> {
    const clients = new Map<string, Client | Error>();
    for (const member of this.#members.filter((it) => !it.workNamespace))
      clients.set(member.name, await member.client().catch((error: Error) => error));
    const own = new Map<State<unknown>, unknown>();
    let [ahead, asked] = [0, 0];
    const ctx = {
      get: this.get.bind(this),
      list: this.list.bind(this),
      live: { get: this.get.bind(this), patch: this.#askAgent.bind(this) },
      clusters: async (): Promise<ClusterInfo[]> =>
        this.#members.map(({ name, labels }) => ({ name, labels, state: 'ready' })),
      cluster(name: string) {
        const client = clients.get(name)!;
        if (client instanceof Error) throw client;
        const live = { pages: client.pages.bind(client), request: client.request.bind(client) };
        return { list: client.list.bind(client), live };
      },
      state: (state: State<unknown>) =>
        memoized(state.scope === 'object' ? own : this.#states, state, state.make),
      now: () => new Date(Date.now() + ahead),
      requeueAfter(delay: number) {
        if (delay <= graceMs) asked = Math.max(asked, delay);
      },
      signal: new AbortController().signal,
    } as unknown as BaseContext;
    const first = await read(ctx);
    ahead = asked;
    return asked > 0 ? read(ctx) : first;
  }

  /** To ask an agent is to write its MemberAgent, so its last report stands for the answer. */
  async #askAgent(
    kind: Resource<MemberAgent>,
    key: ObjectKey,
    { spec }: MemberAgent,
  ): Promise<void> {
    const agent = await this.get(kind, key);
    if (!agent || (spec.roomRequest && !agent.status?.room))
      throw new KubeloopError('its agent has not reported that yet, and a preview does not ask it');
    this.put(kind, { ...agent, status: { ...agent.status, ...spec } } as MemberAgent);
  }

  async #index(kind: Resource, valuesOf: Indexer): Promise<Index> {
    const index = new Map<string, KubernetesObject[]>();
    for (const object of await this.list(kind))
      for (const value of new Set(valuesOf(object as never)))
        memoized(index, value, () => []).push(object);
    return index;
  }

  #viewOf(kind: Resource): KindView {
    return memoized(this.#views, kindKeyOf(kind), () => new KindView());
  }
}
