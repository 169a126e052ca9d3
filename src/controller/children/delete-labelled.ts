import type { EventOptions } from '../../definition/cluster-context.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { messageOf } from '../../support/errors.js';
import { locationsOf, type ChildLocation } from './child-location.js';
import {
  allSettled,
  deleteChildren,
  labelledChildren,
  type PruneContext,
} from './prune-context.js';

/** Deletes the children that garbage collection cannot reach. Throws unless all are dealt with. */
export async function deleteLabelledChildren(
  context: PruneContext,
  record: (event: EventOptions) => void,
): Promise<void> {
  const { parent, ownership, home } = context.childSet;

  const clearLocation = async (location: ChildLocation): Promise<void> => {
    const name = location.cluster ?? home;
    const tracked = context.trackedClient(name);
    try {
      await tracked.call(async () => {
        const { kind, children } = await labelledChildren(context, tracked, location);
        await deleteChildren(
          tracked,
          kind,
          children.filter((it) => !isTerminating(it)),
        );
      });
    } catch (error) {
      if (!context.hasLeft(name)) {
        record({ type: 'Warning', reason: 'DeletionBlocked', message: messageOf(error) });
        throw error;
      }
      tracked.options.callScope.failedClusters.delete(name);
      const message = `cluster "${name}" is no longer a member, so any ${location.kind} there is left behind`;
      record({ type: 'Warning', reason: 'ChildrenAbandoned', message });
    }
  };
  await allSettled(
    locationsOf(parent.object, ownership)
      .filter((it) => it.labelled)
      .map(clearLocation),
  );
}
