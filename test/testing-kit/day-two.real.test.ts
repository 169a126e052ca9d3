import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { checkConvergence, startCluster } from 'kubeloop/testing';
import { expect, test } from 'vitest';
import { Note, note, operatorOf } from './support.js';

test('a sound operator passes a restore and a replacement on a real server', async () => {
  const operator = operatorOf(
    async ({ metadata: { name }, spec: { text } }, ctx) => {
      for (const namespace of ['default', 'other'])
        await ctx.apply(ConfigMap, { metadata: { namespace, name }, data: { [text]: 'yes' } });
      await ctx.status({ text });
    },
    { prune: true },
  );
  const uids = [];
  const { runs } = await checkConvergence({
    operator,
    startCluster: () => startCluster(),
    skip: ['crash', 'lag', 'unseen', 'faults', 'restore-no-status', 'restore-2', 'replace-2'],
    setup: ({ client }) => client.create(Namespace, { metadata: { name: 'other' } }),
    async scenario({ client, settled }) {
      const created = await client.create(Note, note('a'));
      await settled();
      const edited = await client.patch(Note, 'a', { spec: { text: 'two' } });
      uids.push(edited.metadata.uid === created.metadata.uid ? 'same' : 'new');
    },
  });
  expect(runs).toMatchObject(
    ['clean', 'restore-1', 'replace-1'].map((id) => ({ id, outcome: 'converged' })),
  );
  expect(uids).toEqual(['same', 'new', 'same']);
  expect(runs[2].steps.join()).toContain('is replaced, and loses kubeloop.dev/children-kit.notes');
}, 180_000);
