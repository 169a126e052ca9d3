import { appliedPrefix } from '../../cache/trim.js';
import type { Fields } from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { ApplyCall } from './apply-call.js';
import { markOf } from './child-mark.js';
import {
  appliedAnnotation,
  controllerLabel,
  controllerReferenceOf,
  labelledUidOf,
  linkOf,
  ownerUidLabel,
} from './ownership.js';

/** An earlier apply of this parent under another manager or annotation: before a rename, or with another `owner` option. */
export interface Predecessor {
  readonly manager: string;
  readonly annotation: string;
  /** Whether it applied the object as a child. */
  readonly owner: boolean;
}

export function predecessorsOf(call: ApplyCall, live: KubernetesObject): Predecessor[] {
  const { context, intent, link } = call;
  const { annotations = {} } = live.metadata;
  if (
    !Object.keys(annotations).some(
      (name) => name !== intent.annotation && name.startsWith(appliedPrefix),
    )
  )
    return [];
  // All the controller's parents share the manager of children, so its fields are ours only on our own child.
  const sorts = link || isOwnChild(call, live) ? [true, false] : [false];
  return context.ownership.all
    .flatMap((names) =>
      sorts.map((owner) => {
        const manager = context.manager(owner, names);
        return { manager, owner, annotation: appliedAnnotation(names, manager) };
      }),
    )
    .filter(({ annotation }) => annotation !== intent.annotation && annotation in annotations);
}

function isOwnChild({ childSet, target }: ApplyCall, live: KubernetesObject): boolean {
  if (!childSet) return false;
  const { parent, ownership } = childSet;
  const relation = childSet.relationOf(live, target.cluster, target.kind);
  if (relation === 'unmarked') return linkOf(live, parent.object, ownership) !== 'none';
  if (relation !== 'former') return relation === 'child';
  return childSet.succeeds(markOf(live.metadata, ownership)!.uid, target);
}

/**
 * The metadata patch that removes the links and marks which this apply no longer states. An apply
 * cannot remove one that a second manager holds, such as a restore tool or `ctx.create`.
 */
export function leftoversOf(call: ApplyCall, stored: KubernetesObject): Fields | undefined {
  const { childSet, link, intent } = call;
  const predecessors = predecessorsOf(call, stored);
  const wasChild = link !== undefined || predecessors.some(({ owner }) => owner);
  const { annotations: present = {}, ownerReferences, resourceVersion } = stored.metadata;
  const names = predecessors.map(({ annotation }) => annotation);
  let hasLabels = false;
  let hasReference = false;
  if (childSet && wasChild) {
    const { ownership, identity } = childSet;
    for (const { mark } of ownership.all)
      if (mark !== intent.mark?.annotation && mark in present) names.push(mark);
    hasLabels = link !== 'labels' && labelledUidOf(stored.metadata, ownership) !== undefined;
    const isStated = intent.whole.metadata.ownerReferences?.some(({ uid }) => uid === identity.uid);
    hasReference = !isStated && controllerReferenceOf(stored.metadata)?.uid === identity.uid;
  }
  if (names.length === 0 && !hasLabels && !hasReference) return undefined;
  return {
    resourceVersion,
    annotations: Object.fromEntries(names.map((name) => [name, null])),
    labels: hasLabels ? { [ownerUidLabel]: null, [controllerLabel]: null } : undefined,
    ownerReferences: hasReference
      ? ownerReferences!.filter(({ controller }) => !controller)
      : undefined,
  };
}
