// What the hub and a pulled member's agent tell each other. Both kinds are in that member's own
// namespace in the hub. The hub writes their spec, and the agent may write only their status.

import {
  defineResource,
  type KubernetesObject,
  type NamespacedMeta,
  type UnknownObject,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { anyObject, flag, int64, listOf, mapOf, record, text } from './schema.js';

/** A kind, with all that is needed to call it. */
export interface WorkKind {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
}

/** What the agent found in and under a copy that is to be deleted. */
export interface Findings {
  /** Why the copy must stay for what it holds or owns. It has no code if nothing keeps it. */
  readonly contents?: { readonly code?: string; readonly message?: string };
  /** For a Namespace: the first of the copies in it that are orphaned, and have no Work. */
  readonly orphans?: readonly { readonly kind: string; readonly name: string }[];
}

/** Create the copy, and keep it as stated. */
export interface ApplyOrder {
  readonly order: 'Apply';
  /** Absent for a Secret, whose manifest is in the Secret that has the Work's name. */
  readonly manifest?: Manifest;
  /** The ID that this Secret must have. It is random, so it tells nothing of the values. */
  readonly manifestId?: string;
  /** Patterns of the fields that are the member's, and pointers to those that overrides set. */
  readonly retained: readonly string[];
  readonly overridden: readonly string[];
  readonly adopts: boolean;
  readonly overwrites: boolean;
  readonly hostNamespaceUid?: string;
  /** What the hub knew of a Job's run when it gave the order. */
  readonly jobRun?: string;
}

/** Report on the copy, and change nothing but its replicas, if they are given. */
export interface KeepOrder {
  readonly order: 'Keep';
  readonly replicas?: number;
}

/** Report what would be lost with the copy. */
export interface InspectOrder {
  readonly order: 'Inspect';
  /** The kinds among which to look for orphans. */
  readonly kinds?: readonly WorkKind[];
  /** The hub has counted the change that this removal is part of, and does not hold it. */
  readonly isCounted?: boolean;
}

/** Delete the copy, if it has this UID and the findings that the hub decided on still hold. */
export interface DeleteOrder {
  readonly order: 'Delete';
  readonly uid: string;
  readonly findings: Findings;
  readonly kinds?: readonly WorkKind[];
  readonly options?: Readonly<Record<string, unknown>>;
}

/** Take the managed label off the copy. */
export interface ReleaseOrder {
  readonly order: 'Release';
  readonly annotations?: Readonly<Record<string, string>>;
}

export type Order = ApplyOrder | KeepOrder | InspectOrder | DeleteOrder | ReleaseOrder;

export type WorkSpec = Order & {
  readonly target: WorkKind & { readonly namespace?: string; readonly name: string };
  /** The federated object or the binding that the copy is made for. */
  readonly source?: { readonly kind: string; readonly uid: string };
  /** The agent only reports. */
  readonly paused?: boolean;
  /** The agent's last `challenge`. The hub repeats it whenever it gives an order. */
  readonly confirmation?: string;
};

export interface WorkStatus {
  readonly observedGeneration?: number;
  /** The member's status code. Absent where the order was carried out. */
  readonly code?: string;
  readonly message?: string;
  /** The managed object in the member, without the data of a Secret or a ConfigMap. */
  readonly copy?: UnknownObject;
  /** The copy has drifted, and its repair is put off. */
  readonly hasDrifted?: boolean;
  /** The last write that this order took. */
  readonly wrote?: string;
  /** Whether the kind has a status subresource. It is given for a copy that awaits its first status. */
  readonly kindHasStatus?: boolean;
  readonly findings?: Findings;
  /** A random ID. The order waits until the hub repeats it, and so shows that it still wants that order. */
  readonly challenge?: string;
  /** What the agent knows of a Job's run, in case it loses its own record. */
  readonly jobRun?: string;
}

export interface Work extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: WorkSpec;
  readonly status?: WorkStatus;
}

const api = { group: 'kubeloop.dev', version: 'v1alpha1', scope: 'Namespaced' } as const;
/** One entry of `managedFields` stands for the whole object. */
const embedded = { ...anyObject, 'x-kubernetes-map-type': 'atomic' };
const short = { ...text, maxLength: 128 };
const kindFields = { group: text, version: text, kind: text, plural: text };
const findings = record({
  contents: record({ code: text, message: text }),
  orphans: listOf(record({ kind: text, name: text }, 'kind', 'name')),
});

/** The hub stores some of these in objects that all members share, so their form is checked. */
const reportedMetadata = record({
  uid: short,
  generation: int64,
  resourceVersion: short,
  creationTimestamp: short,
  deletionTimestamp: short,
  labels: mapOf(text),
  annotations: mapOf(text),
});

export const Work = defineResource<Work>({
  ...api,
  kind: 'Work',
  plural: 'works',
  description: "The hub's order for one copy in a pulled member, and the agent's report on it.",
  spec: record(
    {
      order: { ...text, enum: ['Apply', 'Keep', 'Inspect', 'Delete', 'Release'] },
      target: record({ ...kindFields, namespace: text, name: text }, 'version', 'kind', 'name'),
      source: record({ kind: text, uid: text }),
      paused: flag,
      confirmation: text,
      manifest: embedded,
      manifestId: text,
      retained: listOf(text),
      overridden: listOf(text),
      adopts: flag,
      overwrites: flag,
      hostNamespaceUid: text,
      jobRun: text,
      replicas: int64,
      kinds: listOf(record(kindFields)),
      isCounted: flag,
      uid: text,
      findings,
      options: embedded,
      annotations: mapOf(text),
    },
    'order',
    'target',
  ),
  status: record({
    observedGeneration: int64,
    code: text,
    message: text,
    copy: { ...embedded, properties: { metadata: reportedMetadata } },
    hasDrifted: flag,
    wrote: text,
    kindHasStatus: flag,
    jobRun: text,
    findings,
    challenge: short,
  }),
  printerColumns: [
    { name: 'order', type: 'string', jsonPath: '.spec.order' },
    { name: 'paused', type: 'boolean', jsonPath: '.spec.paused' },
    { name: 'code', type: 'string', jsonPath: '.status.code' },
    { name: 'age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
});

/** The hub asks by putting a new ID into the spec, and the agent repeats it in the status with its answer. */
interface Questions {
  readonly probe?: string;
  readonly roomRequest?: string;
}

const questions = { probe: text, roomRequest: text };

export interface MemberAgent extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: Questions & { readonly heartbeatMilliseconds: number };
  readonly status?: Questions & {
    /** The agent's time. The hub looks only at whether it changes. */
    readonly heartbeat?: string;
    readonly kubernetesVersion?: string;
    /** What the member's nodes have free. */
    readonly room?: Readonly<Record<string, number>>;
    /** The names of the member's CRDs. */
    readonly crds?: readonly string[];
  };
}

export const MemberAgent = defineResource<MemberAgent>({
  ...api,
  kind: 'MemberAgent',
  plural: 'memberagents',
  description: "The heartbeat of a pulled member's agent.",
  spec: record({ ...questions, heartbeatMilliseconds: int64 }, 'heartbeatMilliseconds'),
  status: record({
    ...questions,
    heartbeat: text,
    kubernetesVersion: text,
    room: mapOf({ type: 'number' }),
    crds: listOf(text),
  }),
  printerColumns: [{ name: 'heartbeat', type: 'string', jsonPath: '.status.heartbeat' }],
});

/** Names the agent's account, role and MemberAgent in the hub, and its credential in the member. */
export const agentName = 'federation-agent';

/** The `apiEndpoint` of a pulled member. KubeFed finds it malformed, and so leaves the member alone. */
export const pulledEndpoint = 'pull://agent';

export const workLabels = {
  /** On a Work: a hash of its target's group and kind. */
  kind: 'kubeloop.dev/work-kind',
  /** On a Work: its target's namespace. */
  namespace: 'kubeloop.dev/work-namespace',
  /** On the Secrets in which an agent keeps its orders. */
  order: 'kubeloop.dev/agent-order',
} as const;
