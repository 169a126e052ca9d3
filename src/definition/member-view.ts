import type { Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';

/** What an object says of one member cluster. The inspector redacts every text but the name. */
export interface MemberSummary {
  readonly cluster: string;
  /** A few words, such as `Chosen`. */
  readonly role: string;
  /** Whether the member should hold nothing, and holds nothing. */
  readonly isUnused?: boolean;
  readonly health?: 'Current' | 'InProgress' | 'Failed' | 'Terminating' | 'NotFound' | 'Unknown';
  readonly replicas?: { readonly wanted: number; readonly ready?: number };
  /** More lines, by their labels. */
  readonly facts?: Readonly<Record<string, string | undefined>>;
  readonly message?: string;
}

/**
 * Lets the inspector and `kubeloop explain` show the members side by side, for a kind that records
 * how something is in each of them. The kind must be cached whole.
 */
export interface MemberView<T extends KubernetesObject = KubernetesObject> {
  readonly kind: Resource<T>;
  members(object: T): readonly MemberSummary[];
  /**
   * The UID of the object that this one reports on. If that object's runs read this one by name, its
   * page shows the members too, and its health is the worst of theirs and this object's.
   */
  subjectUid?(object: T): string;
}
