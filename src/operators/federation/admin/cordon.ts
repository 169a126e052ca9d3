import { isConflict, KubeloopError } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { cordonTaint, drainTaint, splitTaints, taintsAnnotation } from '../schedule/taints.js';
import { subjectOf, type Host } from './host.js';

const edits = {
  cordoned: (taints: string[]) => [...taints, cordonTaint],
  'marked for draining': (taints: string[]) => [...taints, cordonTaint, drainTaint],
  uncordoned: (taints: string[]) => taints.filter((it) => it !== cordonTaint && it !== drainTaint),
};

/** Adds or removes the taints for maintenance. A member's other taints stay. */
export async function markMember(
  host: Host,
  name: string,
  verb: keyof typeof edits,
): Promise<void> {
  const subject = subjectOf(KubeFedCluster, host.own(name));
  for (let attempt = 1; ; attempt++) {
    const { metadata } = await requireMember(host, name);
    const before = splitTaints(metadata.annotations?.[taintsAnnotation]);
    const after = [...new Set(edits[verb](before))];
    if (after.join() === before.join())
      return host.progress.skipped(`${subject} is already ${verb}`);
    const { resourceVersion } = metadata;
    const annotations = { [taintsAnnotation]: after.join() || null };
    try {
      await host.change({ subject, verb }, () =>
        host.client.patch(KubeFedCluster, metadata, { metadata: { resourceVersion, annotations } }),
      );
      return;
    } catch (error) {
      // Each probe writes the status.
      if (!isConflict(error) || attempt === 10) throw error;
    }
  }
}

async function requireMember(host: Host, name: string): Promise<KubeFedCluster> {
  const members = await host.client.list(KubeFedCluster, { namespace: host.namespace });
  const found = members.find(({ metadata }) => metadata.name === name);
  if (found) return found;
  const known = members.map(({ metadata }) => metadata.name).join(', ');
  throw new KubeloopError(
    `"${name}" is no member; ${known ? `the members are ${known}` : 'there is none, so check --host-cluster-context and --kubefed-namespace'}`,
  );
}
