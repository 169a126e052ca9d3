import { byPreference } from '../../../objects/resource.js';
import { compareText } from '../model/document.js';
import type { Kind } from '../model/kind.js';
import { builtInKinds } from './built-in.js';

class KindIndex {
  readonly byPlural = new Map<string, Kind>();
  readonly byKind = new Map<string, Kind>();
  readonly byCollection = new Map<string, Kind[]>();

  add(kind: Kind): this {
    this.byPlural.set(`${kind.apiVersion}/${kind.plural}`, kind);
    this.byKind.set(`${kind.apiVersion}/${kind.kind}`, kind);
    this.byCollection.set(kind.collection, [
      ...(this.byCollection.get(kind.collection) ?? []),
      kind,
    ]);
    return this;
  }

  remove(collection: string): void {
    for (const { apiVersion, plural, kind } of this.byCollection.get(collection) ?? []) {
      this.byPlural.delete(`${apiVersion}/${plural}`);
      this.byKind.delete(`${apiVersion}/${kind}`);
    }
    this.byCollection.delete(collection);
  }
}

const builtIn = builtInKinds.reduce((index, kind) => index.add(kind), new KindIndex());

export function isBuiltInGroup(group: string): boolean {
  return builtInKinds.some((kind) => kind.group === group);
}

/** The kinds that one cluster serves. */
export class Catalog {
  readonly #custom = new KindIndex();

  byPlural(apiVersion: string, plural: string): Kind | undefined {
    const key = `${apiVersion}/${plural}`;
    return builtIn.byPlural.get(key) ?? this.#custom.byPlural.get(key);
  }

  byKind(apiVersion: string, kind: string): Kind | undefined {
    const key = `${apiVersion}/${kind}`;
    return builtIn.byKind.get(key) ?? this.#custom.byKind.get(key);
  }

  /** The served kinds whose objects a collection holds. */
  versionsOf(collection: string): readonly Kind[] {
    return builtIn.byCollection.get(collection) ?? this.#custom.byCollection.get(collection) ?? [];
  }

  /** Another version of a kind, served or not. */
  sibling(kind: Kind, apiVersion: string): Kind | undefined {
    if (kind.custom) return kind.custom.versions.get(apiVersion);
    return this.versionsOf(kind.collection).find((other) => other.apiVersion === apiVersion);
  }

  /** The version in which the cluster's own controllers reach a collection. */
  main(collection: string): Kind | undefined {
    const [first] = this.versionsOf(collection);
    return first && this.sibling(first, first.storageVersion);
  }

  /** Built-in groups first, and the versions of a group from the most preferred. */
  all(): Kind[] {
    const custom = [...this.#custom.byPlural.values()].sort(
      (a, b) =>
        compareText(a.group, b.group) ||
        byPreference(a.version, b.version) ||
        compareText(a.plural, b.plural),
    );
    return [...builtInKinds, ...custom];
  }

  /** Replaces the custom kinds of a collection. */
  define(collection: string, kinds: readonly Kind[]): void {
    this.#custom.remove(collection);
    for (const kind of kinds) this.#custom.add(kind);
  }
}
