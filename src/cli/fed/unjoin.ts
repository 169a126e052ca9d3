import { unjoinCluster } from '../../operators/federation/tools.js';
import { defineCommand, expectWords } from './command.js';
import { accountOf, membershipFlags } from './membership.js';

export const unjoin = defineCommand({
  summary: 'remove a member, and what join created; propagated objects stay',
  usage: 'NAME',
  example: 'east --cluster-context prod-east',
  flags: {
    ...membershipFlags,
    force: { type: 'boolean', default: false, help: 'Go on if the member cannot be cleaned up' },
  },
  async run(connections, words, flags) {
    const [name] = expectWords(words, 'NAME');
    await unjoinCluster(connections.host, {
      name,
      account: await accountOf(connections, name, flags),
      force: flags.force,
      loadConnection: () => connections.loadContext(flags['cluster-context'] || name),
    });
  },
});
