import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { fake, frontOf, operate } from '../clusters/rig.js';

const put = ({ client }, name, text = '') =>
  client.apply(ConfigMap, { metadata: { name }, data: { text } });

/** An operator behind a proxy that can end its watches cleanly, as a load balancer does. */
async function mirrorOf(cluster) {
  const watches = new Set<() => void>();
  const front = await frontOf(cluster, ({ url }, response) => {
    if (url.includes('watch=true')) watches.add(() => response.end());
  });
  const seen: Record<string, string> = {};
  const controller = defineController({
    name: 'mirror',
    for: { kind: ConfigMap, readOnly: true },
    reconcile: ({ metadata, data }) => void (seen[metadata.name] = data.text),
    gone: ({ name }) => delete seen[name],
  });
  const { logs } = operate(front, { controllers: [controller] });
  const warnings = () => logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg);
  const endWatches = () => watches.forEach((end) => end());
  return { front, seen, warnings, endWatches };
}

test.each(['ends cleanly', 'breaks'])(
  'a server whose versions are lower is listed again when the watch %s',
  async (how) => {
    const [before, restored] = [await fake(), await fake()];
    for (let edit = 0; edit < 20; edit++) await put(before, 'lost', String(edit));
    await put(restored, 'old', 'from the backup');
    const { front, seen, warnings, endWatches } = await mirrorOf(before);
    await expect.poll(() => seen).toEqual({ lost: '19' });
    front.target = restored;
    if (how === 'breaks') front.hangUp();
    else endWatches();
    await expect.poll(() => seen).toEqual({ old: 'from the backup' });
    expect(warnings()).toEqual([
      expect.stringContaining('no longer has the history of configmaps'),
    ]);
  },
);

test.each(['has an older copy of', 'lacks'])(
  'a server that has passed the version, and %s the last changed object, is listed again',
  async (sort) => {
    const [before, other] = [await fake(), await fake()];
    for (const text of ['1', '2', '3']) await put(before, 'a', text);
    await put(other, sort === 'lacks' ? 'b' : 'a', 'other');
    for (let edit = 0; edit < 20; edit++) await put(other, 'busy', String(edit));
    const { front, seen, endWatches } = await mirrorOf(before);
    await expect.poll(() => seen).toEqual({ a: '3' });
    front.target = other;
    endWatches();
    await expect.poll(() => seen).toEqual({ [sort === 'lacks' ? 'b' : 'a']: 'other', busy: '19' });
  },
);

test.each(['was deleted', 'is another object there'])(
  'another cluster is noticed though the last changed object %s',
  async (sort) => {
    const [before, other] = [await fake(), await fake()];
    for (const name of ['old', 'busy']) await put(before, name);
    const busy = sort === 'was deleted' ? 'new' : 'busy';
    for (let edit = 0; edit < 20; edit++) await put(other, busy, String(edit));
    const { front, seen, endWatches } = await mirrorOf(before);
    await expect.poll(() => seen).toEqual({ old: '', busy: '' });
    if (sort === 'was deleted') await before.client.delete(ConfigMap, 'busy');
    await expect.poll(() => 'busy' in seen).toBe(sort !== 'was deleted');
    front.target = other;
    endWatches();
    await expect.poll(() => seen).toEqual({ [busy]: '19' });
  },
);

test('a server that fails the check is listed again', async () => {
  const [before, restored] = [await fake(), await fake()];
  for (let edit = 0; edit < 20; edit++) await put(before, 'lost', String(edit));
  const { front, seen, endWatches } = await mirrorOf(before);
  await expect.poll(() => seen).toEqual({ lost: '19' });
  front.target = restored;
  front.meddle = ({ url }, response) => url.endsWith('limit=1') && response.writeHead(503).end();
  endWatches();
  await expect.poll(() => seen).toEqual({});
});

test.each(['an edit', 'a deletion'])(
  'a resume in the same history after %s costs one list of one name',
  async (last) => {
    const cluster = await fake();
    await put(cluster, 'a');
    const { front, seen, warnings, endWatches } = await mirrorOf(cluster);
    await expect.poll(() => seen).toEqual({ a: '' });
    await (last === 'an edit' ? put(cluster, 'a', '2') : cluster.client.delete(ConfigMap, 'a'));
    await expect.poll(() => seen.a).not.toBe('');
    front.requests.length = 0;
    endWatches();
    await expect.poll(() => front.requests.length).toBe(2);
    await put(cluster, 'b');
    await expect.poll(() => seen.b).toBe('');
    expect([front.requests.slice(1), warnings()]).toEqual([
      ['GET /api/v1/namespaces/default/configmaps?fieldSelector=metadata.name%3Da&limit=1'],
      [],
    ]);
  },
);
