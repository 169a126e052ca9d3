import type { Selection, WatchEvent } from '../client/types.js';
import { formatFields, type FieldRequirement } from '../objects/field-selectors.js';
import type { Resource } from '../objects/resource.js';
import { formatLabels, type LabelRequirement } from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';

/** What one list and watch covers. */
export interface WatchSpec {
  readonly kind: Resource;
  readonly namespace?: string;
  readonly labels: readonly LabelRequirement[];
  readonly fields: readonly FieldRequirement[];
  readonly metadataOnly: boolean;
}

export function selectionOf({ namespace, labels, fields }: WatchSpec): Selection {
  return { namespace, labels: formatLabels(labels), fields: formatFields(fields) };
}

/** Equal for specs that one watch can serve. */
export function watchId({ kind, namespace = '', labels, fields, metadataOnly }: WatchSpec): string {
  return [
    kind.apiVersion,
    kind.plural,
    namespace,
    formatLabels(labels),
    formatFields(fields),
    metadataOnly,
  ].join('|');
}

export type FeedState =
  /** What is held may have gaps. Readers wait. */
  | { readonly name: 'syncing' }
  | { readonly name: 'ready' }
  /** `missing`: the kind is not installed. Readers get the error. */
  | { readonly name: 'failed' | 'missing'; readonly error: Error };

export interface Listing {
  readonly items: readonly KubernetesObject[];
  readonly resourceVersion: string;
  /** When the list was asked for, by `performance.now()`. It holds every write that ended earlier. */
  readonly askedAt: number;
  /** Whether the items have been through the sink's `reduce`. */
  readonly isReduced?: boolean;
  /** Whether the kind's schema has changed, so that an object may read differently at the same version. */
  readonly isSchemaNew?: boolean;
}

export type ObjectEvent = Exclude<WatchEvent<KubernetesObject>, { type: 'BOOKMARK' }>;

export function versionOf(event: WatchEvent<KubernetesObject>): string {
  return event.type === 'BOOKMARK' ? event.resourceVersion : event.object.metadata.resourceVersion;
}

interface Versioned {
  readonly metadata: { readonly uid: string; readonly resourceVersion: string };
}

/** Whether two copies are one version of one object. Without versions, that cannot be told so cheaply. */
export function isSameVersion({ metadata: a }: Versioned, { metadata: b }: Versioned): boolean {
  return Boolean(a.resourceVersion) && a.resourceVersion === b.resourceVersion && a.uid === b.uid;
}

/** Receives a server's objects from a feed. An informer is one. */
export interface Sink {
  /**
   * The part of an object that it keeps. A feed may apply it to each item as it arrives, to save
   * memory.
   */
  reduce?(this: void, object: KubernetesObject): KubernetesObject;
  /**
   * Whether its next list may be slightly out of date. That is safe only for a first list, and only
   * if this process has never written the kind.
   */
  acceptsLag?(): boolean;
  /** Its own copy of this very version, if it has one. A feed lists that in place of an equal one, so that a relist does not hold every object twice. */
  unchanged?(object: KubernetesObject): KubernetesObject | undefined;
  objects?(): Iterable<KubernetesObject>;
  setState(state: FeedState): void;
  replace(listing: Listing): void;
  apply(event: WatchEvent<KubernetesObject>): void;
}

/** Keeps a sink up to date. */
export interface Feed {
  /** Starts over with a list. */
  relist(): void;
  /** Cuts short the wait before the next try. */
  retryNow(): void;
  stop(): void;
}
