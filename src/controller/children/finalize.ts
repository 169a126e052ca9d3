import { isNotInstalled } from '../../client/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { messageOf } from '../../support/errors.js';
import type { EventOptions } from '../context.js';
import type { Access } from '../tracking/access.js';
import { controllerLabel, ownerUidLabel } from './ownership.js';
import { kindAt, placesOf, type Place } from './places.js';
import { allSettled, deleteChild, type Grounds } from './prune.js';

/** Deletes the children that garbage collection cannot reach. Throws unless all are dealt with. */
export async function deleteLabelledChildren(
  grounds: Grounds,
  record: (event: EventOptions) => void,
): Promise<void> {
  const { parent, marks, home } = grounds.family;
  const labels = { [ownerUidLabel]: parent.object.metadata.uid, [controllerLabel]: marks.id };

  const clear = async (access: Access, kind: Resource, { namespace }: Place): Promise<void> => {
    // Live, since a child that a cache has not seen yet would be left for ever.
    const children = await access.client.list(kind, { namespace, labels, metadataOnly: true });
    await allSettled(
      children.filter((it) => !isTerminating(it)).map((it) => deleteChild(access, kind, it)),
    );
  };
  const clearInAnyVersion = async (access: Access, place: Place): Promise<void> => {
    try {
      await clear(access, kindAt(place), place);
    } catch (error) {
      if (!isNotInstalled(error)) throw error;
      const served = await access.client.kind({ group: place.group, kind: place.kind });
      if (served) await clear(access, served, place);
    }
  };
  const clearPlace = async (place: Place): Promise<void> => {
    const name = place.cluster ?? home;
    const access = grounds.access(name);
    try {
      await access.call(() => clearInAnyVersion(access, place));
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
    placesOf(parent.object, marks)
      .filter((it) => it.labelled)
      .map(clearPlace),
  );
}
