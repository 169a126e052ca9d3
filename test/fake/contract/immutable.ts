import { StorageClass } from 'kubeloop/api/storage/v1';
import { beforeAll, expect, test } from 'vitest';
import { parseApiVersion } from '../../../src/objects/resource.js';
import { edits, storageClasses } from './immutable-cases.js';

/** A cause without the value that it quotes, which Go prints in a form of its own. */
function describeCause({ reason, field, message }) {
  const [text] = message.split('\n');
  return `${field} ${reason}: ${reason === 'FieldValueInvalid' ? text.split(': ').at(-1) : text}`;
}

async function answerOf({ client }, name, [, object, patch, status]) {
  const kind = await client.kind({ ...parseApiVersion(object.apiVersion), kind: object.kind });
  const stored = await client.create(kind, { ...object, metadata: { name } });
  if (status) await client.patch(kind, stored, { status }, { subresource: 'status' });
  return client.patch(kind, stored, patch).then(
    () => ({ code: 200 }),
    ({ code, reason, causes }) => ({
      code,
      reason,
      causes: new Set(causes.map(describeCause)),
    }),
  );
}

/** Each edit gets the same code and causes from both servers. */
export function immutableFields(clusters) {
  beforeAll(async () => {
    for (const { client } of Object.values(clusters)) {
      for (const [name, allowVolumeExpansion] of Object.entries(storageClasses)) {
        const provisioner = 'example.com/a';
        await client.create(StorageClass, {
          metadata: { name },
          provisioner,
          allowVolumeExpansion,
        });
      }
    }
  });

  test.for(edits.map((edit, i) => ({ title: edit[0], edit, name: `edit-${i}` })))(
    '$title',
    async ({ edit, name }) => {
      const real = await answerOf(clusters.real, name, edit);
      expect(await answerOf(clusters.fake, name, edit)).toEqual(real);
    },
  );
}
