import { createServer, request } from 'node:http';
import { once } from 'node:events';
import { defineController, defineOperator, TerminalError } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { kubeloop } from '../support/command.js';
import { background, freshNamespace, gate } from '../support/operators.js';

let cluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

/** Runs controllers over the ServiceAccounts of a new namespace, which has one named `main`. */
async function start(controllers, { inspect = { address: '127.0.0.1:0' }, ...rest } = {}) {
  const { client, kubeconfig } = cluster;
  const namespace = await freshNamespace(client);
  await client.create(ServiceAccount, { metadata: { namespace, name: 'main' } });
  const defined = [controllers].flat().map((it) =>
    defineController({
      name: 'one',
      for: { kind: ServiceAccount, namespaces: [namespace], fields: 'metadata.name=main' },
      uses: [ConfigMap, Secret, Deployment],
      ...it,
    }),
  );
  const operator = defineOperator({ name: 'test', controllers: defined, ...rest });
  const running = background(operator, { kubeconfig, inspect });
  onTestFinished(() => running.stop());
  const urlOf = () => running.lines.find((it) => it.url)?.url;
  if (inspect) await expect.poll(urlOf).toBeDefined();
  const ask = async (question = 'kind=serviceaccount&name=main') =>
    (await fetch(`${urlOf()}/api/explain?${question}`)).json();
  const explained = async () => (await ask()).explanations.items[0];
  return {
    namespace,
    url: urlOf(),
    ask,
    /** The explanation, once its last run passes the test and no other is due. */
    async after(passes = (_run) => true) {
      let last;
      const settled = async () => {
        last = await explained();
        return Boolean(
          last?.runs[0] && passes(last.runs[0]) && !['due', 'running'].includes(last.state),
        );
      };
      await expect.poll(settled).toBe(true);
      return last;
    },
    command: (...args) => kubeloop(['explain', ...args, '--address', urlOf()]).exited,
    lines: running.lines,
    warnings: () => running.lines.filter(({ level }) => level === 'warn').map(({ msg }) => msg),
    put: (kind, name, fields, fieldManager = 'tester') =>
      client.apply(
        kind,
        { ...fields, metadata: { namespace, name, ...fields.metadata } },
        { fieldManager, force: true },
      ),
  };
}

const deployment = (labels, annotations) => ({
  metadata: { labels },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' }, annotations },
      spec: { containers: [{ name: 'web', image: 'web' }] },
    },
  },
});

const byText = (a, b) => a.localeCompare(b);

const triggeredBy = (text) => (run) => run.triggers.some((it) => it.text.includes(text));

describe('explain', () => {
  test('gives each run its trigger, reads and writes, and what the object depends on now', async () => {
    const {
      namespace: ns,
      after,
      put,
      command,
    } = await start({
      async reconcile(_account, ctx) {
        const settings = await ctx.get(ConfigMap, 'settings');
        await ctx.list(Deployment, { namespace: _account.metadata.namespace, labels: 'app=web' });
        await ctx.live.get(ServiceAccount, 'other');
        await ctx.apply(ConfigMap, {
          metadata: { name: 'out' },
          data: { text: settings?.data?.text ?? '' },
        });
        ctx.requeueAfter(3_600_000);
      },
    });
    const first = await after();
    expect(first.runs[0].triggers).toMatchObject([{ type: 'start' }]);
    expect(first.runs[0].writes.items).toMatchObject([{ verb: 'apply', result: 'created' }]);
    expect(first.links.items).toMatchObject([
      { text: `ConfigMap ${ns}/settings`, health: 'NotFound', written: false },
      { text: `every Deployment with app=web in namespace ${ns}`, matches: { total: 0 } },
      { text: `ConfigMap ${ns}/out`, health: 'Current', written: true },
    ]);

    await put(ConfigMap, 'settings', { data: { text: 'a' } });
    await after(triggeredBy('settings appeared'));
    await put(ConfigMap, 'settings', { data: { text: 'b' } });
    await after(triggeredBy('settings changed'));
    await put(ConfigMap, 'settings', { data: { text: 'b', 'a.b': 'unused' } });
    const last = await after((run) => run.triggers[0].fields?.[0] === 'data["a.b"]');
    expect(Date.parse(last.next.at) - Date.now()).toBeGreaterThan(3_500_000);

    const { stdout, code } = await command('sa/main', '-n', ns, '--runs', '2');
    expect(code).toBe(0);
    const steady = stdout
      .replaceAll(ns, 'ns')
      .replace(/\d\d:\d\d:\d\d \(.*? ago\)(.*) in .*/g, 'TIME$1')
      .replace(/in \d\w+ \(requeue/, 'in DELAY (requeue');
    const reads = `    Read        ConfigMap ns/settings
                every Deployment with app=web in namespace ns
                ConfigMap ns/out
                ServiceAccount ns/other (live)`;
    expect(steady).toBe(`ServiceAccount ns/main (controller "one")
  Health      Current
  Next run    in DELAY (requeueAfter of 1h0m0s), or sooner if what it depends on changes
  Depends on  every Deployment with app=web in namespace ns (0 found)
              ConfigMap ns/settings (Current)
              ConfigMap ns/out (written, Current)

Last runs, newest first:
  TIME  success
    Trigger     ConfigMap ns/settings changed (data["a.b"])
${reads}
    Wrote       apply ConfigMap ns/out: unchanged
  TIME  success
    Trigger     ConfigMap ns/settings changed (data.text)
${reads}
    Wrote       apply ConfigMap ns/out: changed (data.text)
`);
    expect((await command('configmaps', 'out')).stdout).toContain(
      `ServiceAccount ${ns}/main (controller "one"), which writes it`,
    );
    const json = JSON.parse((await command('ServiceAccount/main', '-o', 'json')).stdout);
    expect(json.explanations.items[0].runs).toEqual(last.runs);
    // Scripts depend on these names.
    const [{ links, runs, next }] = json.explanations.items;
    const { writes, triggers } = runs[0];
    const parts = [
      json,
      json.readers,
      json.explanations.items[0],
      next,
      links.items[1],
      runs[0],
      triggers[0],
      writes.items[0],
    ];
    expect(parts.map((it) => Object.keys(it).sort().join(' '))).toEqual([
      'explanations objects readers stopping',
      'items total totalWritten',
      'conditions controller decidedBy events failures health links next object operator runs state text warnings',
      'at text',
      'decidedBy health object text tracked written',
      'duration reads result startedAt triggers writes',
      'fields object text type',
      'object result text verb',
    ]);
  });

  test('names the controller whose write woke another, a member, a retry and a deletion', async () => {
    let fails = true;
    const { namespace, after, put, ask } = await start(
      [
        {
          async reconcile(_account, ctx) {
            await ctx.clusters();
            await ctx.cluster('east').get(Deployment, 'web');
            if (!(await ctx.get(ConfigMap, 'made')) || !fails) return;
            fails = false;
            throw new Error('once');
          },
        },
        {
          name: 'two',
          async reconcile(_account, ctx) {
            if (await ctx.get(ConfigMap, 'go'))
              await ctx.apply(ConfigMap, { metadata: { name: 'made' } });
          },
        },
      ],
      { clusters: fixedClusters([{ name: 'east', connection: cluster.connection }]) },
    );
    await after((run) => run.result === 'success');
    await put(ConfigMap, 'go', {});
    const { runs, links } = await after(triggeredBy('a retry after'));
    expect(runs.find((it) => it.error === 'once').triggers[0].text).toBe(
      `ConfigMap ${namespace}/made appeared, through controller "two" for ServiceAccount ${namespace}/main`,
    );
    expect(links.items.map(({ text }) => text)).toEqual(
      expect.arrayContaining([
        'the member clusters',
        `Deployment ${namespace}/web in cluster "east"`,
      ]),
    );
    expect((await ask('kind=sa&name=main&controller=two')).explanations.total).toBe(1);
    expect((await ask('kind=sa&name=main&cluster=east')).explanations.total).toBe(0);

    await cluster.client.delete(ServiceAccount, { namespace, name: 'main' });
    expect(await after(triggeredBy('main went away'))).toMatchObject({ state: 'gone' });
  });

  test("shows no Secret's value, and shows control characters as text", async () => {
    const values = { read: 'hunter2-hunter2-x', live: 'pin!', sent: 'sent-Qz81' };
    const { namespace, url, after, put, command, lines } = await start({
      async reconcile(_account, ctx) {
        const secret = await ctx.get(Secret, 'read');
        if (!secret) return;
        const live = await ctx.live.get(Secret, 'live');
        await ctx.apply(Secret, { metadata: { name: 'sent' }, stringData: { key: values.sent } });
        const texts = [secret, live].map((it) => atob(it.data.key));
        const quoted = `"${texts[0].slice(0, 10)}"...`;
        throw new TerminalError(
          `\u001b[2J${[...texts, secret.data.key, values.sent, quoted].join(' ')}`,
        );
      },
    });
    await put(Secret, 'live', { stringData: { key: values.live } });
    await put(Secret, 'read', { stringData: { key: values.read } });
    const explanation = await after((run) => run.result === 'terminal');
    const hidden = '[redacted] [redacted] [redacted] [redacted] "[redacted]"...';
    expect(explanation.message).toBe(`\u001b[2J${hidden}`);
    const { stdout } = await command('sa/main', '-n', namespace);
    expect(stdout).toContain(`Error       \\u001b[2J${hidden}`);
    expect(stdout).toContain('a TerminalError is not retried');
    const logged = lines.find(({ level }) => level === 'error').error;
    expect(logged).toBe(`\u001b[2J${hidden}`);
    const all =
      stdout + JSON.stringify(explanation) + (await (await fetch(`${url}/api/overview`)).text());
    expect(
      Object.values(values)
        .flatMap((it) => [it, btoa(it)])
        .filter((it) => all.includes(it)),
    ).toEqual([]);
  });

  test("hides a Secret that a server's refusal or another object's status quotes", async () => {
    const value = 'not a label: Xq7!';
    const { after, put, lines, ask } = await start([
      {
        name: 'reader',
        reconcile: (_account, ctx) => ctx.get(Deployment, 'web'),
      },
      {
        name: 'owner',
        for: { kind: Deployment, labels: 'quotes=secret' },
        async reconcile(_deployment, ctx) {
          const text = atob((await ctx.live.get(Secret, 'login')).data.key);
          const reason = 'ProgressDeadlineExceeded';
          const stalled = { type: 'Stalled', status: 'True', reason, message: `bad ${text}` };
          await ctx.status({ observedGeneration: 1, conditions: [stalled] });
          await ctx.apply(ConfigMap, { metadata: { name: 'out', labels: { text } } });
        },
      },
    ]);
    await put(Secret, 'login', { stringData: { key: value } });
    await put(Deployment, 'web', deployment({ quotes: 'secret' }));
    const failure = () => lines.find(({ level }) => level === 'error')?.error;
    await expect.poll(failure).toContain('Invalid value: "[redacted]"');
    const messageOfLink = async () => (await after()).links.items[0].message;
    await expect.poll(messageOfLink).toBe('bad [redacted]');
    expect(JSON.stringify([lines, await ask('kind=deploy&name=web')])).not.toContain('Xq7');
  });

  test('says of a write no more than is known', async () => {
    const { after, put } = await start({
      async reconcile(_account, ctx) {
        if (!(await ctx.get(ConfigMap, 'go'))) return;
        await ctx.delete(ConfigMap, 'absent');
        await ctx.patch(Secret, 'unread', { metadata: { labels: { a: 'b' } } });
        await ctx.live.patch(ServiceAccount, 'other', {});
        await ctx.patch(ConfigMap, 'held', { metadata: { finalizers: null } });
      },
    });
    await put(Secret, 'unread', { stringData: { untouched: 'value' } });
    await put(ServiceAccount, 'other', {});
    await cluster.client.delete(
      ConfigMap,
      await put(ConfigMap, 'held', { metadata: { finalizers: ['example.com/hold'] } }),
    );
    await put(ConfigMap, 'go', {});
    const { runs } = await after((run) => run.writes.total > 0);
    const [deletion, unread, uncached, released] = runs.findLast((it) => it.writes.total > 0).writes
      .items;
    expect(released.result).toBe('deleted');
    expect([deletion.result, unread.fields, uncached.result]).toEqual([
      'unchanged',
      undefined,
      'accepted',
    ]);
  });

  test('lists what an object writes, however much it reads', async () => {
    const { after, command } = await start({
      async reconcile(_account, ctx) {
        for (let n = 0; n < 300; n++) await ctx.get(ConfigMap, `absent-${n}`);
        await ctx.apply(ConfigMap, { metadata: { name: 'out' } });
      },
    });
    const { links } = await after();
    expect([links.total, links.items.length, links.items.at(-1).written]).toEqual([301, 101, true]);
    const [brief, all] = await Promise.all([command('sa/main'), command('sa/main', '--all')]);
    expect(brief.stdout).toContain('and 281 more; see --all');
    expect(all.stdout).toMatch(/absent-299 \(NotFound\)[^]*absent-299\n/);
    expect(all.stdout).not.toContain(' more');
  });

  test('prints no stack trace and no control character, whatever the server answers', async () => {
    const readers = { items: [{ text: 'a\u009b2J\u202e', controller: 'c' }], total: 1 };
    const none = { items: [], total: 0 };
    const bodies = {
      half: '{"explanations": {"items": []}}',
      odd: JSON.stringify({
        explanations: { items: [{ runs: [7] }], total: 1 },
        objects: none,
        readers,
      }),
      page: '\u001b[2J<html>',
      fine: JSON.stringify({ explanations: none, objects: none, readers }),
    };
    const server = createServer(({ url }, reply) => reply.end(bodies[url.split('name=')[1]]));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const flags = ['--address', `127.0.0.1:${server.address().port}`, '-o', 'json'];
    const results = await Promise.all(
      Object.keys(bodies).map((name) => kubeloop(['explain', `pod/${name}`, ...flags]).exited),
    );
    const { stdout } = results.pop();
    expect(stdout).toContain(String.raw`a\u009b2J\u202e`);
    expect(JSON.parse(stdout).readers).toEqual(readers);
    for (const { code, stderr } of results)
      expect([code, stderr]).toEqual([1, expect.stringMatching(/^[ -~]*check --address\n$/)]);
  });

  test('says what is wrong with a question or an address', async () => {
    const { command, after } = await start({ reconcile() {} });
    await after();
    const [unknown, bare, closed] = await Promise.all([
      command('pod/none'),
      command('main'),
      kubeloop(['explain', 'sa/main', '--address', '127.0.0.1:1']).exited,
    ]);
    expect(unknown).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('reconcile ServiceAccount'),
    });
    expect(bare).toMatchObject({ code: 2, stderr: expect.stringContaining('KIND/NAME') });
    expect(closed).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('kubeloop run --inspect'),
    });
  });

  test('the server is read-only, and answers to no other name', async () => {
    const { url } = await start({ reconcile() {} });
    const statusOf = (options) =>
      new Promise((resolve, reject) => {
        request(url, { path: '/api/overview', ...options }, (reply) =>
          resolve(reply.resume().statusCode),
        )
          .on('error', reject)
          .end();
      });
    const withHost = (host) => statusOf({ headers: { host } });
    for (const host of ['localhost:9', '127.0.0.1', '[::1]:80'])
      expect(await withHost(host)).toBe(200);
    for (const host of [
      'example.com',
      '127.0.0.1.example.com',
      'localhost.example.com:80',
      '10.0.0.1',
    ])
      expect(await withHost(host)).toBe(403);
    expect(await statusOf({ method: 'POST' })).toBe(405);
    for (const path of ['/../server.js', '/%2e%2e/server.js', '/tsconfig.json'])
      expect(await statusOf({ path })).toBe(404);
  });
});

describe('the log, with the inspector off', { timeout: 180_000 }, () => {
  // A stall of a second starts a loop's count again.
  const patient = { timeout: 90_000 };
  const off = { inspect: false };
  const writes = (colour) => ({
    name: colour,
    reconcile: (_account, ctx) =>
      ctx.apply(ConfigMap, { metadata: { name: 'shared' }, data: { colour } }, { owner: false }),
  });

  test('names two controllers that fight over a field, once each', async () => {
    const { namespace, warnings } = await start([writes('red'), writes('blue')], off);
    const about = (word) => warnings().filter((it) => it.startsWith(word));
    await expect.poll(() => about('hot loop'), patient).toHaveLength(2);
    const [red, blue] = ['red', 'blue'].map(
      (it) => `controller "${it}" for ServiceAccount ${namespace}/main`,
    );
    const rest = `keep overwriting each other in data.colour of ConfigMap ${namespace}/shared`;
    expect(
      about('field fight')
        .map((it) => it.split(';')[0])
        .sort(byText),
    ).toEqual([
      `field fight: ${blue} and ${red} ${rest}`,
      `field fight: ${red} and ${blue} ${rest}`,
    ]);
  });

  test('names the field manager of a rival in another process', async () => {
    const { namespace, warnings, put } = await start(writes('red'), off);
    const colour = async () =>
      (await cluster.client.get(ConfigMap, { namespace, name: 'shared' }))?.data.colour;
    for (let round = 0; round < 5; round++) {
      await expect.poll(colour).toBe('red');
      expect(warnings()).toEqual([]);
      await put(ConfigMap, 'shared', { data: { colour: 'green' } }, 'gitops');
    }
    await expect
      .poll(warnings)
      .toEqual([expect.stringMatching(/field manager "gitops" .* data\.colour/)]);
  });

  test('names a loop through two objects and a spin, but not one who only reads along', async () => {
    const counts = (from, to) => ({
      name: to,
      async reconcile(_account, ctx) {
        const n = Number((await ctx.get(ConfigMap, from))?.data?.n ?? 0) + 1;
        await ctx.apply(ConfigMap, { metadata: { name: to }, data: { n: String(n) } });
      },
    });
    const spins = { name: 'spin', reconcile: (_account, ctx) => ctx.requeueAfter(1) };
    const loop = [counts('ping', 'pong'), counts('pong', 'ping')];
    const { namespace, lines, warnings } = await start(
      [...loop, counts('ping', 'copy'), spins],
      off,
    );
    const accused = () =>
      lines
        .filter(({ level }) => level === 'warn')
        .map((it) => it.controller)
        .sort(byText);
    await expect.poll(accused, patient).toEqual(['ping', 'pong', 'spin']);
    const copied = async () =>
      Number((await cluster.client.get(ConfigMap, { namespace, name: 'copy' })).data.n);
    const sofar = await copied();
    await expect.poll(copied).toBeGreaterThan(sofar + 20);
    expect(accused()).toEqual(['ping', 'pong', 'spin']);
    expect(warnings().join('\n')).toMatch(
      /^hot loop: .*ping changed, through controller "ping".*\(data\.n\)/m,
    );
    expect(warnings().join('\n')).toMatch(/^hot loop: .*requeueAfter of 1ms/m);
  });

  /** Plays another process, which answers each new object or generation of a kind. */
  function answerEach(kind, namespace, answer) {
    const stop = new AbortController();
    const done = (async () => {
      const seen = new Set();
      for await (const { object } of cluster.client.watch(kind, {
        namespace,
        signal: stop.signal,
      })) {
        const id = `${object.metadata.uid} ${object.metadata.generation}`;
        if (object.metadata.name && !seen.has(id) && seen.add(id)) await answer(object);
      }
    })().catch((error) => expect(stop.signal.aborted || error).toBe(true));
    onTestFinished(() => (stop.abort(), done));
  }

  test("names a time in a child's template, and a new name at each run", async () => {
    const { client } = cluster;
    const { namespace, warnings } = await start(
      [
        {
          name: 'stamps',
          reconcile: (_account, ctx) =>
            ctx.apply(Deployment, {
              ...deployment({}, { at: String(performance.now()) }),
              metadata: { name: 'web' },
            }),
        },
        {
          name: 'breeds',
          async reconcile({ metadata }, ctx) {
            await ctx.list(ConfigMap, { namespace: metadata.namespace });
            await ctx.create(ConfigMap, { metadata: { generateName: 'job-' } });
          },
        },
      ],
      off,
    );
    answerEach(Deployment, namespace, (it) =>
      client.patch(
        Deployment,
        it,
        { status: { observedGeneration: it.metadata.generation } },
        { subresource: 'status' },
      ),
    );
    answerEach(ConfigMap, namespace, (it) => client.patch(ConfigMap, it, { data: { done: '' } }));
    await expect
      .poll(
        () =>
          warnings()
            .map((it) => /^hot loop: .*last cause: (\w+)/.exec(it)?.[1])
            .sort(byText),
        patient,
      )
      .toEqual(['ConfigMap', 'Deployment']);
  });

  test("names a rival for a Secret's key, and a second copy of the operator", async () => {
    const { namespace, warnings, put } = await start(
      {
        async reconcile(_account, ctx) {
          const data = { key: btoa('mine') };
          const secret = await ctx.get(Secret, 'shared');
          if (secret && secret.data.key !== data.key) await ctx.patch(Secret, 'shared', { data });
          await ctx.apply(ConfigMap, { metadata: { name: 'shared' }, data });
        },
      },
      off,
    );
    const read = (kind) => cluster.client.get(kind, { namespace, name: 'shared' });
    const restored = (kind) =>
      expect.poll(async () => (await read(kind))?.data.key).toBe(btoa('mine'));
    const data = { key: btoa('theirs') };
    await restored(ConfigMap);
    const [{ manager }] = (await read(ConfigMap)).metadata.managedFields;
    for (let round = 0; round < 7; round++) {
      await put(Secret, 'shared', { data }, 'vault');
      await restored(Secret);
      await cluster.client.patch(
        ConfigMap,
        { namespace, name: 'shared' },
        { data },
        { fieldManager: manager },
      );
      await restored(ConfigMap);
    }
    await expect
      .poll(() => warnings().sort(byText))
      .toEqual([
        expect.stringMatching(/same field manager .* data\.key of ConfigMap/),
        expect.stringMatching(/field manager "vault" .* the contents of Secret/),
      ]);
  });

  test('says nothing of quick edits of what it writes, of requests, or of taking turns', async () => {
    const { namespace, warnings } = await start(
      {
        async reconcile({ metadata: { labels = {}, annotations = {} } }, ctx) {
          if (!annotations.refresh) return;
          const metadata = {
            labels: { turn: `${labels.turn}-done` },
            annotations: { refresh: null },
          };
          await ctx.patch(ServiceAccount, 'main', { metadata });
          answered.open();
        },
      },
      off,
    );
    let answered;
    for (let n = 0; n < 40; n++) {
      answered = gate();
      const metadata = { labels: { turn: String(n) }, annotations: { refresh: 'now' } };
      await cluster.client.patch(ServiceAccount, { namespace, name: 'main' }, { metadata });
      await answered.passed;
    }
    expect(warnings()).toEqual([]);
  });

  test('says nothing of an object that is merely busy', async () => {
    let ran = gate();
    const { warnings, put } = await start(
      {
        async reconcile(_account, ctx) {
          const input = await ctx.get(ConfigMap, 'in');
          await ctx.apply(ConfigMap, { metadata: { name: 'out' }, data: input?.data });
          ran.open();
        },
      },
      off,
    );
    for (let n = 0; n < 60; n++) {
      await ran.passed;
      ran = gate();
      await put(ConfigMap, 'in', { data: { n: String(n) } });
    }
    await ran.passed;
    expect(warnings()).toEqual([]);
  });
});
