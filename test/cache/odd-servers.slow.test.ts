import { defineController } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { fake, frontOf, member, observer, operate, roster } from '../clusters/rig.js';

/** Keeps what the last run for each ConfigMap was given. */
function follower(options = {}) {
  const seen = new Map();
  const controller = defineController({
    name: 'follow',
    for: { kind: ConfigMap, readOnly: true, ...options },
    reconcile: (object) => seen.set(object.metadata.name, object),
    gone: ({ name }) => seen.delete(name),
  });
  return { seen, controller };
}

const isList = (request: string) =>
  /^GET \S+configmaps\?/.test(request) &&
  (!request.includes('watch=true') || request.includes('sendInitialEvents'));

const json = { 'content-type': 'application/json' };
const bare = (name, value) => ({ metadata: { namespace: 'default', name }, data: { value } });

test.each(['ends its watches', 'cannot watch'])(
  'objects without versions are followed on a server that %s',
  async (sort) => {
    let items = [bare('edited', '1'), bare('same', '1'), bare('removed', '1')];
    const hub = await frontOf(await fake(), ({ url }, response) => {
      if (!url.includes('/configmaps')) return false;
      if (url.includes('sendInitialEvents')) return response.writeHead(422, json).end('{}');
      if (!url.includes('watch=true'))
        return response.writeHead(200, json).end(JSON.stringify({ items }));
      return sort === 'cannot watch'
        ? response.writeHead(405, json).end('{}')
        : response.writeHead(200, json).end();
    });
    const { seen, controller } = follower();
    const { errors } = operate(hub, { controllers: [controller] });
    await expect.poll(() => seen.size).toBe(3);
    const same = seen.get('same');
    items = [bare('edited', '2'), bare('same', '1')];
    await expect
      .poll(() => [seen.size, seen.get('edited').data.value], { timeout: 30_000 })
      .toEqual([2, '2']);
    expect(seen.get('same')).toBe(same);
    expect(errors()).toEqual([]);
  },
);

test('a member that answers 429 stays ready, and its watch resumes without a list', async () => {
  const [hub, east] = [await fake(), await fake()];
  let refusals = 0;
  const open = new Set<() => void>();
  const front = await frontOf(east);
  const passThrough = ({ url }, response) => {
    if (url.includes('watch=true')) open.add(() => response.end());
  };
  front.meddle = passThrough;
  const { seen, controller } = follower({ clusters: 'members' });
  const members = observer();
  const { errors } = operate(hub, {
    controllers: [controller, members.controller],
    clusters: roster([member('east', front)]).provider,
  });
  await east.client.create(ConfigMap, { metadata: { name: 'before' } });
  await expect.poll(() => seen.has('before')).toBe(true);

  // Longer than both a probe and a resume may otherwise take.
  front.requests.length = 0;
  front.meddle = (request, response) => {
    if (request.url.includes('watch=true') && ++refusals > 5) return false;
    return response.writeHead(429, { 'retry-after': '1' }).end('busy');
  };
  for (const end of open) end();
  await expect.poll(() => refusals).toBeGreaterThan(0);
  await east.client.create(ConfigMap, { metadata: { name: 'during' } });
  await expect.poll(() => seen.has('during')).toBe(true);
  expect(front.requests.filter(isList)).toEqual([]);
  expect([errors(), members.states()]).toEqual([[], { east: 'ready' }]);
});

test("one kind's failed streamed list leaves the others streamed", async () => {
  const cluster = await fake();
  const hub = await frontOf(
    cluster,
    ({ url }, response) =>
      /configmaps\?.*sendInitialEvents/.test(url) && response.writeHead(500, json).end('{}'),
  );
  let runs = 0;
  const controller = defineController({
    name: 'reader',
    for: { kind: ConfigMap, readOnly: true },
    uses: 'dynamic',
    reconcile: async (_, ctx) => (await ctx.list(Secret), runs++),
  });
  await cluster.client.create(ConfigMap, { metadata: { name: 'a' } });
  operate(hub, { controllers: [controller] });
  await expect.poll(() => runs).toBeGreaterThan(0);
  expect(hub.requests.filter((it) => it.includes('/secrets'))).toEqual([
    expect.stringContaining('sendInitialEvents'),
  ]);
});

test("pages shrink until they fit a member's sizeLimit", async () => {
  const [hub, east] = [await fake(), await fake()];
  const data = { text: 'x'.repeat(100_000) };
  for (let n = 0; n < 12; n++)
    await east.client.create(ConfigMap, { metadata: { name: `n${n}` }, data });
  const front = await frontOf(
    east,
    ({ url }, response) =>
      url.includes('sendInitialEvents') && response.writeHead(422, json).end('{}'),
  );
  const { seen, controller } = follower({ clusters: 'members' });
  const { errors } = operate(hub, {
    controllers: [controller],
    clusters: roster([member('east', front, { sizeLimit: 4e6 })]).provider,
  });
  await expect.poll(() => seen.size).toBe(12);
  const limits = front.requests.flatMap((it) => /limit=(\d+)/.exec(it)?.[1] ?? []);
  expect([limits, errors()]).toEqual([['500', '63', '8', '8'], []]);
});
