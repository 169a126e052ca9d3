import { Secret } from '../../api/core/v1.js';
import { formatKey } from '../../objects/types.js';
import { KubeFedCluster } from '../../operators/federation/api/core.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { defineCommand, expectWords, note } from './command.js';
import {
  accountObjects,
  accountOf,
  grantsOf,
  memberConnection,
  membershipFlags,
} from './membership.js';

export const unjoin = defineCommand({
  summary: 'remove a member, and what join created; propagated objects stay',
  usage: 'NAME',
  example: 'east --cluster-context prod-east',
  flags: {
    ...membershipFlags,
    force: { type: 'boolean', default: false, help: 'Go on if the member cannot be cleaned up' },
  },
  async run(host, words, flags) {
    const [name] = expectWords(words, 'NAME');
    const account = await accountOf(host, name, flags);
    const clusters = await host.client.list(KubeFedCluster, { namespace: host.namespace });
    const cluster = clusters.find(({ metadata }) => metadata.name === name);
    if (!cluster && !flags.force) {
      throw new KubeloopError(
        `there is no KubeFedCluster ${host.namespace}/${name}; pass --force to clean up the member all the same`,
      );
    }
    try {
      const connection = await memberConnection(host, flags['cluster-context'] || name);
      const member = { client: host.connect({ connection }), where: ` in cluster "${name}"` };
      // Of both scopes, since the KubeFedConfig may be gone.
      const grants = [false, true].flatMap((isLimited) => grantsOf(account, { isLimited }));
      const planned = [...accountObjects(account), ...grants];
      const found = [];
      for (const { kind, object } of planned.reverse())
        found.push(await host.remove(kind, object.metadata, member));
      if (!found.includes(true)) {
        note(
          `warning: cluster "${name}" has no ServiceAccount ${formatKey(account)}, so no token was revoked; if it was joined with another --cluster-context or --host-cluster-name, unjoin it again with those and --force`,
        );
      }
    } catch (error) {
      if (!flags.force)
        throw new KubeloopError(
          `${messageOf(error)}; pass --force to unjoin "${name}" all the same`,
        );
      note(`warning: cluster "${name}" was not cleaned up: ${messageOf(error)}`);
    }
    if (!cluster) return;
    const secret = cluster.spec.secretRef.name;
    const isShared = clusters.some((it) => it !== cluster && it.spec.secretRef.name === secret);
    if (secret && !isShared) await host.remove(Secret, host.own(secret));
    await host.remove(KubeFedCluster, host.own(name));
  },
});
