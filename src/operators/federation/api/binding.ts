import { defineResource, type KubernetesObject, type NamespacedMeta } from '../../../index.js';
import { scheduleSchema, type Schedule } from './schedule.js';
import { conditionField, flag, int64, listOf, record, text, time } from './schema.js';

/** The object that a binding is for. It is in the binding's namespace, or cluster-scoped. */
export interface BoundResource {
  readonly group: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  /** The UID of the CRD of its kind, if that has one. */
  readonly crdUid?: string;
}

export interface PolicyReference {
  readonly kind: string;
  readonly name: string;
}

export interface BindingSpec {
  readonly resource: BoundResource;
  /** The policy that claims the object. Absent for one that only follows the workloads that need it. */
  readonly policy?: PolicyReference;
  /** The policy that claimed it before, or this one before an edit, while copies that it placed are left. */
  readonly formerPolicy?: PolicyReference;
  readonly schedule: Schedule;
  /** The members in which a workload needs it, whatever the schedule says. */
  readonly neededIn?: readonly string[];
  /** The record that allows a removal: the members that may hold a copy, with their KubeFedClusters' UIDs. */
  readonly placedOn?: readonly { readonly name: string; readonly uid: string }[];
  /** The objects that follow this one, as `group/Kind/name`. */
  readonly dependencies?: readonly string[];
  /** Those that it still names, and that stopped following it when `propagateDeps` was turned off. */
  readonly formerDependencies?: readonly string[];
  /** The copies outlive the object. */
  readonly preserve?: boolean;
  /** A member's own object of this name is taken over. */
  readonly overwrite?: boolean;
}

/** One member's copy. */
export interface BindingEntry {
  readonly name: string;
  /** A status code, as a federated object has them. Absent when the copy is in sync. */
  readonly status?: string;
  readonly message?: string;
  /** `Current`, `InProgress`, `Failed`, `Terminating` or `Unknown`. */
  readonly health?: string;
  readonly readyReplicas?: number;
  /** The copy's version after the last write, in a PropagatedVersion's format. */
  readonly version?: string;
}

export interface BindingCondition {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string;
}

export interface BindingStatus {
  readonly observedGeneration?: number;
  /** The binding's own UID. A binding that was restored from a backup does not have it here. */
  readonly uid?: string;
  /** Which template and overrides the entries' versions are of. */
  readonly templateVersion?: string;
  readonly overridesVersion?: string;
  /** `Scheduled`, `Propagation` and `Healthy`. */
  readonly conditions?: readonly BindingCondition[];
  readonly clusters?: readonly BindingEntry[];
  readonly notChosen?: readonly { readonly reason: string; readonly clusters: readonly string[] }[];
}

export interface PolicyBinding extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: BindingSpec;
  readonly status?: BindingStatus;
}

const policy = record({ kind: text, name: text }, 'kind', 'name');

export const PolicyBinding = defineResource<PolicyBinding>({
  group: 'kubeloop.dev',
  version: 'v1alpha1',
  kind: 'PolicyBinding',
  plural: 'policybindings',
  shortNames: ['pb'],
  scope: 'Namespaced',
  description: 'Where one object that a policy selects is placed, why, and how its copies are.',
  spec: record(
    {
      resource: record(
        { group: text, kind: text, name: text, uid: text, crdUid: text },
        'group',
        'kind',
        'name',
        'uid',
      ),
      policy,
      formerPolicy: policy,
      schedule: scheduleSchema,
      neededIn: listOf(text),
      placedOn: listOf(record({ name: text, uid: text }, 'name', 'uid')),
      dependencies: listOf(text),
      formerDependencies: listOf(text),
      preserve: flag,
      overwrite: flag,
    },
    'resource',
    'schedule',
  ),
  status: record({
    observedGeneration: int64,
    uid: text,
    templateVersion: text,
    overridesVersion: text,
    conditions: listOf(
      record(
        { type: text, status: text, reason: text, message: text, lastTransitionTime: time },
        'type',
        'status',
      ),
    ),
    clusters: listOf(
      record(
        {
          name: text,
          status: text,
          message: text,
          health: text,
          readyReplicas: int64,
          version: text,
        },
        'name',
      ),
    ),
    notChosen: listOf(record({ reason: text, clusters: listOf(text) }, 'reason', 'clusters')),
  }),
  printerColumns: [
    { name: 'Policy', type: 'string', jsonPath: '.spec.policy.name' },
    { name: 'Scheduled', type: 'string', jsonPath: conditionField('Scheduled', 'status') },
    { name: 'Propagated', type: 'string', jsonPath: conditionField('Propagation', 'status') },
    { name: 'Healthy', type: 'string', jsonPath: conditionField('Healthy', 'status') },
    { name: 'Reason', type: 'string', jsonPath: conditionField('Propagation', 'reason') },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
});
