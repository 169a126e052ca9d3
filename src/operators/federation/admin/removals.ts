import type { Resource } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { isSameKind, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { templateKeyOf } from '../binding/record.js';
import { noneIfNotInstalled } from '../reads.js';
import { confirmedMembers } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import { annotate, readBindings, type Query, type Types } from './bound.js';
import { subjectOf, type Host } from './host.js';

/** Confirms the removals from a member that are held now, and returns how many those are. */
export async function confirmRemovals(
  host: Host,
  member: string,
  types: Types,
  query: Query,
): Promise<number> {
  let confirmed = 0;
  const confirm = async (
    kind: Resource,
    holder: Omit<FederatedObject, 'spec'>,
    title: string,
  ): Promise<void> => {
    const code = holder.status?.clusters?.find((it) => it.name === member)?.status;
    if (code !== codes.held && code !== codes.massHeld) return;
    const names = new Set([...confirmedMembers(holder.metadata), member]);
    const annotations = { [kubeloopAnnotations.confirmRemoval]: [...names].join(',') };
    await host.change({ subject: `removal of ${title} from "${member}"`, verb: 'confirmed' }, () =>
      annotate(host, kind, holder, annotations),
    );
    confirmed++;
  };
  const { namespace, name } = query;
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  for (const { federated } of types.federated) {
    const objects = await host.client
      .list(federated, { namespace, fields })
      .catch(noneIfNotInstalled);
    for (const object of objects ?? [])
      await confirm(federated, object, subjectOf(federated, object.metadata));
  }
  for (const binding of await readBindings(host, types.plain, query)) {
    const kind = types.plain.find((it) => isSameKind(it, binding.spec.resource))!;
    await confirm(PolicyBinding, binding, subjectOf(kind, templateKeyOf(binding, kind)));
  }
  return confirmed;
}
