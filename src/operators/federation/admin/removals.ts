import { kubeloopAnnotations } from '../api/names.js';
import { noneIfNotInstalled } from '../reads.js';
import { confirmedMembers } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { subjectOf, type Host } from './host.js';

/** Confirms the removals from a member that are held now, and returns how many those are. */
export async function confirmRemovals(
  host: Host,
  member: string,
  types: readonly FederatedType[],
  { namespace, name }: { readonly namespace?: string; readonly name?: string },
): Promise<number> {
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  let confirmed = 0;
  for (const { federated } of types) {
    const objects = await host.client
      .list(federated, { namespace, fields })
      .catch(noneIfNotInstalled);
    for (const object of objects ?? []) {
      const code = object.status?.clusters?.find((it) => it.name === member)?.status;
      if (code !== codes.held && code !== codes.massHeld) continue;
      const names = new Set([...confirmedMembers(object.metadata), member]);
      const annotations = { [kubeloopAnnotations.confirmRemoval]: [...names].join(',') };
      const subject = `removal of ${subjectOf(federated, object.metadata)} from "${member}"`;
      await host.change({ subject, verb: 'confirmed' }, () =>
        host.client.patch(federated, object, { metadata: { annotations } }),
      );
      confirmed++;
    }
  }
  return confirmed;
}
