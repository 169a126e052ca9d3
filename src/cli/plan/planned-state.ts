import type { ApiRequest } from '../../client/channel.js';
import type { ResourcePath } from '../../client/paths.js';
import { meetsFields, parseFields } from '../../objects/field-selectors.js';
import { meetsLabels, parseLabels } from '../../objects/selectors.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';

/** One object that the plan has written. */
export interface PlannedObject {
  readonly group: string;
  /** As the server has it. */
  readonly stored: KubernetesObject | undefined;
  /** As it would be. Absent if it would be gone. */
  planned: KubernetesObject | undefined;
  /** The object as it was at its deletion, if what depends on it goes too. It stays set if the object is made again. */
  deleted?: KubernetesObject;
}

type Collection = Pick<ResourcePath, 'group' | 'plural'>;

/** Above any version of etcd's, so that caches take a planned object for the latest. */
const firstVersion = 9n * 10n ** 18n;

/** What the plan has written in one server so far. */
export class PlannedState {
  readonly #collections = new Map<string, Map<string, PlannedObject>>();
  readonly #turns = new Map<string, Promise<unknown>>();
  #version = firstVersion;

  get({ namespace, name = '', ...collection }: ResourcePath): PlannedObject | undefined {
    return this.in(collection)?.get(formatKey({ namespace, name }));
  }

  /** By key. Absent if nothing of the kind has been written. */
  in({ group, plural }: Collection): ReadonlyMap<string, PlannedObject> | undefined {
    return this.#collections.get(`${plural}.${group}`);
  }

  /** The planned objects that a list selects. */
  select(target: ResourcePath, query: ApiRequest['query']): KubernetesObject[] {
    const labels = parseLabels(query?.labelSelector as string | undefined);
    const fields = parseFields(query?.fieldSelector as string | undefined);
    return [...(this.in(target)?.values() ?? [])]
      .flatMap(({ planned }) => planned ?? [])
      .filter(({ metadata }) => !target.namespace || metadata.namespace === target.namespace)
      .filter((it) => meetsLabels(labels, it.metadata.labels) && meetsFields(fields, it));
  }

  /** Gives the object a new version. `stored` counts only at the first write. */
  set(
    target: ResourcePath,
    stored: KubernetesObject | undefined,
    planned: KubernetesObject | undefined,
  ): PlannedObject {
    const { group, plural, namespace, name = '' } = target;
    const entry = this.get(target) ?? { group, stored, planned };
    const resourceVersion = String(++this.#version);
    entry.planned = planned && { ...planned, metadata: { ...planned.metadata, resourceVersion } };
    const id = `${plural}.${group}`;
    const collection = this.#collections.get(id) ?? new Map<string, PlannedObject>();
    this.#collections.set(id, collection.set(formatKey({ namespace, name }), entry));
    return entry;
  }

  /** Runs the writes of one object one after another, as a server would. */
  inTurn<T>({ group, plural, namespace, name }: ResourcePath, write: () => Promise<T>): Promise<T> {
    if (!name) return write();
    const id = [group, plural, namespace, name].join('/');
    const result = (this.#turns.get(id) ?? Promise.resolve()).then(write);
    this.#turns.set(
      id,
      result.then(
        () => {},
        () => {},
      ),
    );
    return result;
  }
}
