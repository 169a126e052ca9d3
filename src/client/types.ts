import type { FieldQuery } from '../objects/field-selectors.js';
import type { Fields } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { LabelQuery } from '../objects/selectors.js';
import type { Capture, CheckedPatch, KindFields } from '../objects/type-marks.js';
import type {
  Draft,
  GroupKind,
  KubernetesObject,
  ObjectRef,
  UnknownObject,
} from '../objects/types.js';
import type { PodCalls } from './pod-types.js';

export interface CallOptions {
  readonly signal?: AbortSignal;
}

export interface Selection {
  /** Default: all namespaces. */
  readonly namespace?: string;
  readonly labels?: LabelQuery;
  readonly fields?: FieldQuery;
}

export interface ListOptions extends Selection, CallOptions {
  /** Objects for each request, or 0 for all in one. Default 500. */
  readonly pageSize?: number;
  /** Asks for `apiVersion`, `kind` and `metadata` alone. */
  readonly metadataOnly?: boolean;
}

export interface Page<T> {
  readonly items: readonly T[];
  /** Where a watch that follows this list starts. */
  readonly resourceVersion: string;
}

export interface WatchOptions extends Selection, CallOptions {
  /** Changes after this version are sent. Default: every object as `ADDED`, then the changes. */
  readonly resourceVersion?: string;
  readonly metadataOnly?: boolean;
}

export type WatchEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly object: T }
  | { readonly type: 'BOOKMARK'; readonly resourceVersion: string };

export interface WriteOptions extends CallOptions {
  /** The server checks the write and stores nothing. */
  readonly dryRun?: boolean;
  readonly fieldManager?: string;
  /** What the server does about unknown fields. Its default is `Warn`. */
  readonly fieldValidation?: 'Ignore' | 'Warn' | 'Strict';
}

export interface UpdateOptions extends WriteOptions {
  readonly subresource?: 'status';
}

export interface JsonPatchOperation {
  readonly op: 'add' | 'remove' | 'replace' | 'move' | 'copy' | 'test';
  readonly path: string;
  readonly from?: string;
  readonly value?: unknown;
}

/** An array is a JSON patch; an object is a merge patch, unless `type` says otherwise. */
export type Patch = readonly JsonPatchOperation[] | Fields;

/** The argument `P` of a call of `patch`, checked against the fields of its kind where those are known. */
export type PatchOf<P, Known> = unknown extends Known
  ? Patch
  : Capture<P> & NoInfer<readonly JsonPatchOperation[] | (Fields & CheckedPatch<P, Known>)>;

export interface PatchOptions extends UpdateOptions {
  readonly type?: 'json' | 'merge' | 'strategic' | 'apply';
  /** For the type `apply`: take fields that another manager owns. Default true. */
  readonly force?: boolean;
}

export interface DeleteOptions extends CallOptions {
  readonly dryRun?: boolean;
  /** Default `Background`. */
  readonly propagationPolicy?: 'Background' | 'Foreground' | 'Orphan';
  readonly gracePeriodSeconds?: number;
  /** Default: the UID of the object, when the object itself was passed. */
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string };
}

export interface SubresourceOptions extends WriteOptions {
  /** Default `GET`, or `POST` with a body. A `PATCH` body is a JSON or merge patch. */
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH';
  readonly body?: unknown;
  readonly query?: Readonly<Record<string, string>>;
}

export interface RequestOptions extends CallOptions {
  /** Default `GET`. */
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly query?: Readonly<Record<string, string>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: unknown;
}

/** A kind as a server describes it. */
export interface DiscoveredResource extends Resource<UnknownObject> {
  readonly singular: string;
  readonly shortNames: readonly string[];
  readonly verbs: readonly string[];
  readonly subresources: readonly string[];
}

export interface KindQuery extends GroupKind {
  /** Default: the version that the server prefers. */
  readonly version?: string;
}

/** Calls to one API server, with no cache. Results are frozen. */
export interface Client extends PodCalls {
  /** The object, or `undefined` if it does not exist. A kind that is not installed throws. */
  get<T extends KubernetesObject>(
    kind: Resource<T>,
    ref: ObjectRef,
    options?: CallOptions,
  ): Promise<T | undefined>;
  /** Every selected object, as of one moment. */
  list<T extends KubernetesObject>(kind: Resource<T>, options?: ListOptions): Promise<T[]>;
  /** The same, a page at a time. Throws a 410 if the continue token expires. */
  pages<T extends KubernetesObject>(
    kind: Resource<T>,
    options?: ListOptions,
  ): AsyncIterable<Page<T>>;
  /** One watch request. It ends after some minutes, and throws if it breaks. */
  watch<T extends KubernetesObject>(
    kind: Resource<T>,
    options?: WatchOptions,
  ): AsyncIterable<WatchEvent<T>>;
  create<T extends KubernetesObject>(
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: WriteOptions,
  ): Promise<T>;
  /** Replaces the object. Its `resourceVersion` is a precondition. */
  update<T extends KubernetesObject>(
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: UpdateOptions,
  ): Promise<T>;
  patch<T extends KubernetesObject, Known = unknown, P = unknown>(
    kind: Resource<T> & KindFields<Known>,
    ref: ObjectRef,
    patch: PatchOf<P, Known>,
    options?: PatchOptions,
  ): Promise<T>;
  /** A plain server-side apply, always sent. */
  apply<T extends KubernetesObject>(
    kind: Resource<T>,
    object: NoInfer<Draft<T>>,
    options?: Omit<PatchOptions, 'type'>,
  ): Promise<T>;
  /** Resolves to false if there was no such object. */
  delete(kind: Resource, ref: ObjectRef, options?: DeleteOptions): Promise<boolean>;
  /** Deletes every selected object. A namespaced kind needs a namespace. */
  deleteAll(
    kind: Resource,
    options: Selection & Omit<DeleteOptions, 'preconditions'>,
  ): Promise<void>;
  /** Calls a subresource such as `scale`, `eviction`, `token` or `log`. Gives JSON or text. */
  subresource<T = unknown>(
    kind: Resource,
    ref: ObjectRef,
    name: string,
    options?: SubresourceOptions,
  ): Promise<T>;
  /** Calls any path, such as `/version`. Gives JSON or text. */
  request<T = unknown>(path: string, options?: RequestOptions): Promise<T>;
  /** The descriptor of a kind, or `undefined` if it is not installed. Throws if that cannot be told. */
  kind(query: KindQuery, options?: CallOptions): Promise<DiscoveredResource | undefined>;
  /** Every kind that is served, in its preferred version. Groups that are down are left out. */
  kinds(options?: CallOptions): Promise<DiscoveredResource[]>;
}

/** A client with connections of its own. They do not keep an idle process alive. */
export interface ClosableClient extends Client {
  /** Ends every call and closes every connection. */
  close(): void;
}
