import type {
  Container,
  PersistentVolume,
  PersistentVolumeClaim,
  PodSpec,
} from '../../../api/core/v1.js';
import type { StorageClass } from '../../../api/storage/v1.js';
import type {
  BaseContext,
  Controller,
  Draft,
  KubernetesObject,
  ObjectMeta,
  Resource,
} from '../../../index.js';

/** What is to be filled, and from what. */
export interface PopulateRequest<Source> {
  readonly source: Source;
  /** The user's claim. */
  readonly claim: PersistentVolumeClaim;
  readonly storageClass: StorageClass | undefined;
  /** True for a block volume. */
  readonly block: boolean;
}

export interface PodRequest<Source> extends PopulateRequest<Source> {
  /** The claim that holds the volume while it is filled. The Pod runs in its namespace. */
  readonly prime: PersistentVolumeClaim;
  /** Where the container finds the volume: a folder, or for a block volume a device. */
  readonly path: string;
}

export interface ProviderRequest<Source> extends PopulateRequest<Source> {
  /** The claim that holds the volume while it is filled. */
  readonly prime: PersistentVolumeClaim;
  readonly volume: PersistentVolume;
}

export interface CleanupRequest {
  readonly claim: PersistentVolumeClaim;
  /** Absent if it was never made, or is gone already. */
  readonly prime: PersistentVolumeClaim | undefined;
}

/** The container that fills the volume. It exits with 0 only once the volume is complete. */
export interface PopulatorPod extends Omit<Container, 'name' | 'image' | 'restartPolicy'> {
  readonly image: string;
  /** The rest of the Pod. Its `containers` are added after this one. */
  readonly pod?: {
    readonly metadata?: Pick<ObjectMeta, 'labels' | 'annotations'>;
    readonly spec?: Partial<Omit<PodSpec, 'restartPolicy' | 'nodeName'>>;
  };
}

/** Fills a volume through a storage system. Each function may run many times for one claim. */
export interface PopulatorProvider<Source> {
  /** Starts the work, or with no `isComplete` does all of it. */
  populate(request: ProviderRequest<Source>, ctx: BaseContext): unknown;
  isComplete?(request: ProviderRequest<Source>, ctx: BaseContext): boolean | Promise<boolean>;
  /** Milliseconds between two calls of `isComplete`. Default 2 s. */
  readonly pollInterval?: number;
}

export interface PopulatorOptions<Source extends KubernetesObject> {
  /** The kind that claims name in `dataSourceRef`. */
  readonly source: Resource<Source>;
  /** Gives the Pod that fills a volume. Give this or `provider`. */
  pod?(request: PodRequest<Source>, ctx: BaseContext): PopulatorPod | Promise<PopulatorPod>;
  readonly provider?: PopulatorProvider<Source>;
  /** Changes the prime claim before it is created. */
  prime?(
    prime: Draft<PersistentVolumeClaim>,
    request: PopulateRequest<Source>,
    ctx: BaseContext,
  ): Draft<PersistentVolumeClaim> | Promise<Draft<PersistentVolumeClaim>>;
  /** Runs, perhaps many times, once the claim is bound or deleted. A throw holds up the clean-up. */
  cleanup?(request: CleanupRequest, ctx: BaseContext): unknown;
  /** The controller's name. Default: the kind in lower case. */
  readonly name?: string;
  /** The domain of the finalizer and the annotations. Default: the source's group. */
  readonly prefix?: string;
  /** Where prime claims and Pods live. Default: in the namespace of each claim. */
  readonly namespace?: string;
  /** Allows a source in another namespace, given a ReferenceGrant. Default false. */
  readonly crossNamespace?: boolean;
  /** Default `/mnt`. */
  readonly mountPath?: string;
  /** Default `/dev/block`. */
  readonly devicePath?: string;
  /** A failed Pod is replaced after a delay that doubles from `first` (default 10 s) to `max` (default 5 minutes). */
  readonly retry?: { readonly first?: number; readonly max?: number };
  /** Keeps a failed Pod until someone deletes it or changes the source. Default false. */
  readonly keepFailedPods?: boolean;
  /** More kinds that the functions above read or write. */
  readonly uses?: Exclude<Controller['uses'], 'dynamic'>;
}
