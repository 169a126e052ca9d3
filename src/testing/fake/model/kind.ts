import type { PrinterColumn } from '../../../objects/resource.js';
import type { Shape } from './shape.js';
import type { Doc } from './document.js';
import type { FieldError } from './field-errors.js';
import type { Store } from './store.js';

/** The feature gates that an in-memory cluster knows. Their defaults are those of Kubernetes. */
export interface FakeFeatureGates {
  /** Default true. */
  readonly AnyVolumeDataSource?: boolean;
  /** Default false. */
  readonly CrossNamespaceVolumeDataSource?: boolean;
  /** Streaming lists. Default true. */
  readonly WatchList?: boolean;
}

/** What the body of a request holds. */
export interface Format {
  readonly apiVersion: string;
  readonly kind: string;
  readonly shape: Shape;
  /** A new object as the server reads it. Adds the paths of dropped fields to `unknown`. */
  decode(value: Record<string, unknown>, options?: DecodeOptions): Doc;
}

export interface DecodeOptions {
  readonly unknown?: string[];
  /** The value is the result of an apply, in which a custom kind's nulls are not dropped. */
  readonly applied?: boolean;
}

export interface Subresource {
  readonly name: string;
  /** Set when the body is of another group. */
  readonly group?: string;
  readonly version?: string;
  readonly kind: string;
  readonly verbs: readonly string[];
}

export interface ScalePaths {
  readonly specReplicasPath: string;
  readonly statusReplicasPath: string;
  readonly labelSelectorPath?: string;
}

export interface WebhookClientConfig {
  readonly url?: string;
  readonly caBundle?: string;
  readonly service?: { readonly namespace: string; readonly name: string };
}

/** One version of a resource, as it is served. */
export interface Kind extends Format {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly singular: string;
  readonly listKind: string;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
  readonly shortNames: readonly string[];
  readonly categories: readonly string[];
  readonly subresources: readonly Subresource[];
  /** The name of the collection that holds the objects, and their `apiVersion` in it. */
  readonly collection: string;
  readonly storageVersion: string;
  readonly rules: KindRules;
  readonly scale?: ScalePaths;
  readonly custom?: CustomDetails;
}

export interface CustomDetails {
  readonly schema: object;
  readonly columns?: readonly PrinterColumn[];
  readonly converter?: WebhookClientConfig;
  readonly warning?: string;
  readonly terminating: boolean;
  /** Every version of the resource, served or not, by `apiVersion`. */
  readonly versions: ReadonlyMap<string, Kind>;
  /** Prunes and defaults an object that was checked before. */
  refresh(object: Doc): Doc;
}

export interface RuleContext {
  readonly gates: FakeFeatureGates;
  readonly store: Store;
  readonly subresource: string;
  readonly warnings: string[];
}

/** Where a kind departs from the common behaviour. */
export interface KindRules {
  /** Default `subdomain`. */
  readonly names?: 'subdomain' | 'label' | 'service' | 'segment';
  /** The fields whose change raises `generation`. Absent if the kind has none. */
  readonly generation?: (object: Doc) => unknown;
  /** A PUT needs a resourceVersion. */
  readonly versionRequired?: boolean;
  readonly createOnUpdate?: boolean;
  /** A DELETE answers with the object instead of a Status. */
  readonly returnsDeleted?: boolean;
  readonly orphansByDefault?: boolean;
  /** A create keeps the status that it was sent. */
  readonly createsStatus?: boolean;
  /** Paths beside `spec` that a write to `/status` leaves as they are. */
  readonly keptByStatus?: readonly (readonly string[])[];
  /** Names for field selectors beside those of metadata. */
  readonly selectable?: readonly string[];
  /** Built-in admission of a new object, which comes before webhooks. */
  admit?(object: Doc, context: RuleContext): void;
  /** Changes a draft before it is validated. */
  prepare?(object: Doc, old: Doc | undefined, context: RuleContext): void;
  validate?(object: Doc, old: Doc | undefined, context: RuleContext): FieldError[];
  /** A stored object as a read shows it. */
  show?(object: Doc, gates: FakeFeatureGates): Doc;
  /** Changes a draft on the first DELETE, which then removes nothing. */
  beginDeletion?(object: Doc): void;
  /** Whether something other than `metadata.finalizers` delays the removal. */
  isHeld?(object: Doc): boolean;
  gracePeriod?(object: Doc, requested: number | undefined): number;
}
