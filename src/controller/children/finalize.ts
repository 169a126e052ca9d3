import { isTerminating } from '../../objects/lifecycle.js';
import { messageOf } from '../../support/errors.js';
import type { EventOptions } from '../../definition/context.js';
import { allSettled, deleteChildren, labelledChildren, type PruneContext } from './prune-context.js';
import { locationsOf, type ChildLocation } from './child-location.js';

/** Deletes the children that garbage collection cannot reach. Throws unless all are dealt with. */
export async function deleteLabelledChildren(
  grounds: PruneContext,
  record: (event: EventOptions) => void,
): Promise<void> {
  const { parent, marks, home } = grounds.family;

  const clearPlace = async (place: ChildLocation): Promise<void> => {
    const name = place.cluster ?? home;
    const access = grounds.access(name);
    try {
      await access.call(async () => {
        const { kind, children } = await labelledChildren(grounds, access, place);
        await deleteChildren(
          access,
          kind,
          children.filter((it) => !isTerminating(it)),
        );
      });
    } catch (error) {
      if (!grounds.hasLeft(name)) {
        record({ type: 'Warning', reason: 'DeletionBlocked', message: messageOf(error) });
        throw error;
      }
      access.options.run.failedClusters.delete(name);
      const message = `cluster "${name}" is no longer a member, so any ${place.kind} there is left behind`;
      record({ type: 'Warning', reason: 'ChildrenAbandoned', message });
    }
  };
  await allSettled(
    locationsOf(parent.object, marks)
      .filter((it) => it.labelled)
      .map(clearPlace),
  );
}
