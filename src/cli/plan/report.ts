import { appliedPrefix } from '../../cache/trim.js';
import {
  controllerLabel,
  inventoryLabel,
  markPrefix,
  ownerUidLabel,
  parentUidsAnnotation,
} from '../../controller/children/ownership.js';
import { formatPointer } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import { changesBetween, type FieldChange } from '../changes.js';
import { contentOf } from './planned-writes.js';

export interface ObjectName {
  /** A member's name. Absent for the hub. */
  readonly cluster?: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

export interface Change extends ObjectName {
  readonly action: 'create' | 'update' | 'recreate' | 'delete';
  /** Whether a workload's Pod template changes. */
  readonly restarts: boolean;
  /** Set for the runtime's own record of a parent's children, whose fields are left out. */
  readonly inventory?: true;
  /** If the control plane deletes it: the kind of what it goes with, or `replica` for a StatefulSet's claim. */
  readonly deletedWith?: string;
  readonly fields: readonly FieldChange[];
}

/** Something that the plan cannot tell. */
export interface Gap {
  /** `unknown` lies beyond a wait, or needs a CRD. `notPreviewed` failed, or was stopped. */
  readonly type: 'unknown' | 'notPreviewed';
  readonly controller?: string;
  /** The reconciled object. Absent if it concerns a whole kind or cluster. */
  readonly object?: ObjectName;
  readonly cause: string;
}

export interface Plan {
  /** How many objects were reconciled. */
  readonly objects: number;
  readonly changes: readonly Change[];
  readonly gaps: readonly Gap[];
}

/** These differ for each object, and would keep equal diffs apart. */
const bookkeeping = [
  ...[appliedPrefix, markPrefix, parentUidsAnnotation].map((it) =>
    formatPointer(['metadata', 'annotations', it]),
  ),
  ...[ownerUidLabel, controllerLabel].map((it) => formatPointer(['metadata', 'labels', it])),
];
const conditionTime = /^\/status\/.*\/lastTransitionTime$/;
/** What a new object has from its name, its parent or the server. */
const implied = /^\/(apiVersion|kind|metadata\/(name|namespace|ownerReferences))(\/|$)/;
const workloads = ['Deployment', 'StatefulSet', 'DaemonSet'];

/** How an object would change, if at all. */
export function changeOf(
  cluster: string,
  before: KubernetesObject | undefined,
  after: KubernetesObject | undefined,
): Change | undefined {
  const object = after ?? before;
  if (!object) return undefined;
  const { apiVersion, kind, metadata } = object;
  const { namespace, name, uid } = metadata;
  const inventory =
    (kind === 'PodTemplate' && inventoryLabel in (metadata.labels ?? {})) || undefined;
  const about = { cluster: cluster || undefined, apiVersion, kind, namespace, name, inventory };
  if (!after || (isTerminating(after) && !(before && isTerminating(before))))
    return before && { action: 'delete', ...about, restarts: false, fields: [] };
  const action = !before ? 'create' : before.metadata.uid === uid ? 'update' : 'recreate';
  const all = changesBetween(before ? contentOf(before) : {}, contentOf(after));
  if (action === 'update' && all.length === 0) return undefined;
  const fields = all.filter(
    ({ path, before: was, after: is }) =>
      !inventory &&
      !bookkeeping.some((it) => path.startsWith(it)) &&
      !conditionTime.test(path) &&
      !(action === 'recreate' && path.startsWith('/status')) &&
      !(action === 'create' && (implied.test(path) || (was === undefined && isEmpty(is)))),
  );
  const restarts =
    action === 'update' &&
    apiVersion.startsWith('apps/') &&
    workloads.includes(kind) &&
    fields.some(({ path }) => path.startsWith('/spec/template/'));
  return { action, ...about, restarts, fields };
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}
