import { defineResource, type KubernetesObject } from '../../../index.js';
import type { ClusterOverrides } from './federated.js';
import type { OverrideRule } from './policy.js';
import { anyObject, flag, int64, listOf, mapOf, record, text, time } from './schema.js';

/** All that shapes a federated object's copies, except their numbers of replicas. */
export interface RevisionContent {
  readonly template?: Readonly<Record<string, unknown>>;
  readonly overrides?: readonly ClusterOverrides[];
  readonly overrideRules?: readonly OverrideRule[];
  readonly annotations?: Readonly<Record<string, string>>;
}

/** Why a revision has not passed a stage. */
export interface Hold {
  readonly stage: string;
  /** The status code of the members that it keeps on another revision. */
  readonly code: string;
  readonly message: string;
}

export interface Holder {
  readonly name: string;
  /** The copy's version after the last write, in a PropagatedVersion's format. */
  readonly version: string;
  /** Why the copy was Failed when it was last seen. */
  readonly failure?: string;
  /** A hash of a custom resource without its metadata and status, or of a ReplicaSet's template. */
  readonly contentHash?: string;
  /**
   * Set while the status may describe earlier content: a hash of that status or, for a ReplicaSet, of
   * the template that its Pods were made from.
   */
  readonly staleStatus?: string;
}

export interface RevisionProgress {
  /** A hash of the content. */
  readonly id: string;
  /** The highest is the present revision. One that comes back gets a new number. */
  readonly number: number;
  /** The members that run it. */
  readonly clusters: readonly Holder[];
  /** It has passed every stage. */
  readonly good?: boolean;
  /** Every member ran it before there was a history, so it needs no soak or approval. */
  readonly predatesHistory?: boolean;
  /** Since when the members of a stage with a soak time have all been healthy. */
  readonly soaks?: readonly { readonly clusters: readonly string[]; readonly since: string }[];
  /** Members that owe it evidence. Their stage waits for them even if they are no longer placed. */
  readonly awaited?: readonly string[];
  readonly hold?: Hold;
  /** The hashes of the PropagatedVersion that was written along with this. */
  readonly hashes?: string;
}

export interface RolloutRevision extends KubernetesObject {
  readonly content: RevisionContent;
  readonly progress: RevisionProgress;
}

/** The label that holds the UID of a revision's federated object. */
export const revisionLabel = 'kubeloop.dev/revision-of';

// A ControllerRevision would not do: the role `view` reads those, and a template may be a Secret's.
export const RolloutRevision = defineResource<RolloutRevision>({
  group: 'kubeloop.dev',
  version: 'v1alpha1',
  kind: 'RolloutRevision',
  plural: 'rolloutrevisions',
  scope: 'Namespaced',
  description: 'One revision of a federated object that is rolled out in stages.',
  fields: {
    content: record({
      template: anyObject,
      overrides: listOf(anyObject),
      overrideRules: listOf(anyObject),
      annotations: mapOf(text),
    }),
    progress: record(
      {
        id: text,
        number: int64,
        clusters: listOf(
          record(
            { name: text, version: text, failure: text, contentHash: text, staleStatus: text },
            'name',
            'version',
          ),
        ),
        good: flag,
        predatesHistory: flag,
        soaks: listOf(record({ clusters: listOf(text), since: time }, 'clusters', 'since')),
        awaited: listOf(text),
        hold: record({ stage: text, code: text, message: text }, 'stage', 'code', 'message'),
        hashes: text,
      },
      'id',
      'number',
      'clusters',
    ),
  },
  status: false,
});
