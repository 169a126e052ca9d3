// What the page says must be so, and must stay readable while it changes.
import { createClient } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import {
  ConfigMap,
  PersistentVolumeClaim,
  Pod,
  Secret,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { federatedKind } from 'kubeloop/federation';
import { HttpSource } from 'kubeloop/populator';
import { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folder, kubeloop, project } from '../support/command.js';
import { useBrowser } from './browser.js';

vi.setConfig({ testTimeout: 180_000 });
const openPage = useBrowser();
const namespace = 'default';
const phone = { viewport: { width: 390, height: 800 } };

const linkTo = (kind, name, space = namespace) =>
  `#${new URLSearchParams({ kind, name, namespace: space }).toString()}`;

/** Runs controllers, given as source text, over ServiceAccounts of these names. */
async function start(controllers, names = ['main'], { what = 'operator.js', operator } = {}) {
  const cluster = await startFakeCluster({ operator });
  onTestFinished(() => cluster.stop());
  const { client, kubeconfig } = cluster;
  for (const name of names) await client.create(ServiceAccount, { metadata: { namespace, name } });
  const cwd = project({
    'operator.js': `
      import { defineController, defineOperator, TerminalError } from 'kubeloop';
      import { Deployment } from 'kubeloop/api/apps/v1';
      import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
      const controllers = [${controllers}].flat().map((it) =>
        defineController({ name: 'accounts', for: ServiceAccount, uses: [ConfigMap, Secret], ...it }),
      );
      export default defineOperator({ name: 'shop', controllers });`,
  });
  const run = async (address) => {
    const flags = [
      '--kubeconfig',
      kubeconfig,
      '--health-probe-bind-address=0',
      '--metrics-bind-address=0',
    ];
    const running = kubeloop(['run', what, ...flags, '--inspect-address', address], { cwd });
    const urlOf = () => /"url":"(.*?)"/.exec(running.output.stderr)?.[1] ?? running.output.stderr;
    await expect.poll(urlOf, { timeout: 60_000 }).toMatch(/^http/);
    return { ...running, url: urlOf() };
  };
  const running = await run('127.0.0.1:0');
  const { url } = running;
  return {
    client,
    running,
    open: (hash = '', options = {}) => openPage(`${url}/${hash}`, options),
    explain: async (...args) =>
      (await kubeloop(['explain', ...args, '--address', url]).exited).stdout,
    label: (name, labels) =>
      client.patch(ServiceAccount, { namespace, name }, { metadata: { labels } }),
    async restart() {
      running.child.kill('SIGTERM');
      await running.exited;
      await run(new URL(url).host);
    },
  };
}

/** Resolves once the first of a list of runs is another one. */
async function redrawn(page, row = '#runs tbody tr') {
  const first = () => page.locator(row).first().getAttribute('data-key');
  const before = await first();
  await expect.poll(first).not.toBe(before);
}

/** The texts that are cut off, or that stand outside the screen's width. */
const clipped = (page) =>
  page.evaluate(() =>
    [...document.querySelectorAll('main :is(a, b, td, dd, h2, .node span)')]
      .filter((it) => it.checkVisibility())
      .filter(
        (it) =>
          it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth,
      )
      .map((it) => it.textContent),
  );

test(
  'a failed propagation and a failed download are red, counted and first, with their causes',
  { timeout: 300_000 },
  async () => {
    const demo = kubeloop(['demo', '--in-memory', '--keep'], { env: { TMPDIR: folder() } });
    await expect
      .poll(() => demo.output.stdout + demo.output.stderr, { timeout: 200_000 })
      .toContain(' explain ');
    const [, kubeconfig] = /^ +hub .*--kubeconfig[ =](\S+)/m.exec(demo.output.stdout);
    const [, url] = /^ +inspector +(\S+)/m.exec(demo.output.stdout);
    const hub = createClient({ kubeconfig });
    onTestFinished(() => hub.close());
    const { page, textOf } = await openPage(url);
    const first = page.locator('#objects a').first();
    await textOf('#totals').toBe('none failing');

    const acme = (name) => ({ namespace: 'acme', name });
    const override = (overrides) =>
      hub.patch(federatedKind(Deployment), acme('web'), { spec: { overrides } });
    await override([
      { clusterName: 'east', clusterOverrides: [{ path: '/spec/no/parent', value: 1 }] },
    ]);
    await textOf('#objects a:first-child').toMatch(/^acme\/(web|shop)Failed/);
    await page
      .locator('#objects a', {
        hasText: /^acme\/webFailed.*east: ApplyOverridesFailed.*no\/parent/,
      })
      .first()
      .click();
    await textOf('#totals .bad').toMatch(/^[12] failing$/);
    await textOf('#detail h2 .badge.bad').toBe('Failed');
    await textOf('#detail .state').toMatch(
      /Propagation=False[^]*Warning Events.*\/spec\/no\/parent/,
    );
    const explained = await kubeloop(['explain', 'federateddeployment/web', '--address', url])
      .exited;
    expect(explained.stdout).toMatch(
      /Health +Failed[^]*Propagation=False[^]*Events .*\/spec\/no\/parent/,
    );
    await override(null);
    await textOf('#totals').toBe('none failing');

    const { spec } = await hub.get(HttpSource, acme('catalog'));
    const metadata = {
      ...acme('wrong'),
      annotations: { 'volume.kubernetes.io/selected-node': 'stand-in' },
    };
    await hub.create(HttpSource, { metadata, spec: { ...spec, sha256: '0'.repeat(64) } });
    const claim = (await hub.get(PersistentVolumeClaim, acme('catalog'))).spec;
    const dataSourceRef = { ...claim.dataSourceRef, name: 'wrong' };
    const { accessModes, resources, storageClassName } = claim;
    await hub.create(PersistentVolumeClaim, {
      metadata,
      spec: { accessModes, resources, storageClassName, dataSourceRef },
    });
    await expect
      .poll(() => first.textContent(), { timeout: 60_000 })
      .toMatch(/^acme\/wrongFailed.*sha-?256/i);
    await page
      .locator('#objects a', { hasText: /^acme\/wrongFailedPersistentVolumeClaim · httpsource/ })
      .click();
    await textOf('#totals .bad').toMatch(/^[12] failing$/);
    await textOf('#detail .state').toMatch(/PopulatorFailed.*sha-?256/i);
    await textOf('#detail .out .node.bad').toMatch(/^PodFailed/);
    await page.locator('#detail .out .node.bad').first().click();
    await textOf('#detail .alert.bad').toMatch(/^container \S+ exited with 1$/);
    demo.child.kill('SIGINT');
    await demo.exited;
  },
);

test("conditions and Warning Events are shown as text, without a Secret's value", async () => {
  const { client, open, explain } = await start(
    `{ for: Deployment, async reconcile(_it, ctx) {
      const message = '<b id="injected"> ' + atob((await ctx.live.get(Secret, 'login')).data.key);
      await ctx.status({ conditions: [{ type: 'Note', status: 'True', reason: 'Said', message }] });
      ctx.event('Normal', 'Routine', 'not shown');
      ctx.event('Warning', 'Odd', message);
    } }`,
    [],
  );
  // A plain word, which only the run that read it knows to hide.
  await client.create(Secret, {
    metadata: { namespace, name: 'login' },
    stringData: { key: 'marmalade' },
  });
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  await client.create(Deployment, {
    metadata: { namespace, name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  });
  const { page, textOf } = await open();
  await textOf('#detail .state dd').toMatch(
    /^Note=True Said <b id="injected"> \[redacted\]\nOdd [\d:]+.* <b id="injected"> \[redacted\]$/,
  );
  expect(await page.locator('#injected').count()).toBe(0);
  expect((await page.content()) + (await explain('deploy/web', '-o', 'json'))).not.toContain(
    'marmalade',
  );
});

test('a run that hangs is not Current, and is Failed once it is past its timeout', async () => {
  const hang = 'reconcile: () => new Promise(() => {})';
  const { open, explain } = await start(`{ timeout: 200, ${hang} }, { name: 'patient', ${hang} }`);
  const { textOf } = await open();
  await textOf('#objects a').toMatch(
    /^default\/mainFailed.*timed out after 200ms.*\ndefault\/mainInProgress/,
  );
  await textOf('#totals').toBe('1 failing');
  expect(await explain('sa/main', '--controller', 'accounts')).toMatch(
    /Failed: the run timed out.*\(1 failed run\)[^]*Next run +not before the run that timed out has returned/,
  );
});

test('a stopping operator says so, and calls nothing NotFound that exists', async () => {
  const { open, explain, label, running } = await start(
    `{ reconcile: ({ metadata }) => metadata.labels?.hang && new Promise(() => {}) }`,
    ['main', 'slow'],
  );
  await label('slow', { hang: 'yes' });
  const { page, textOf } = await open(linkTo('sa', 'main'));
  await textOf('#objects').toMatch(/slow.*running/);
  await textOf('#detail h2').toContain('Current');
  running.child.kill('SIGTERM');
  await textOf('#connection').toBe('stopping');
  await textOf('#notice').toMatch(/^The operator is stopping .*: 1\.$/);
  await textOf('#detail').toContain('Next runnone: the operator is stopping');
  expect(await page.locator('body').textContent()).not.toMatch(/NotFound|deleted|none failing/);
  expect(await explain('sa/main')).toMatch(/^The operator is stopping[^]*Health +Current/);
});

test('an object that its controller no longer selects is NotFound only once it is deleted', async () => {
  const { client, open, label } = await start(
    `{ for: { kind: ServiceAccount, where: ({ metadata }) => !metadata.labels?.out }, reconcile() {} }`,
  );
  const { textOf } = await open();
  await textOf('#detail h2').toContain('Current');
  await label('main', { out: 'yes' });
  await textOf('#detail').toMatch(/^\S+ default\/mainCurrent.*no longer has it/);
  await client.delete(ServiceAccount, { namespace, name: 'main' });
  await textOf('#detail').toMatch(/^\S+ default\/mainNotFound.*it was deleted/);
});

const retrying = `{ backoff: { first: 150, max: 150 }, async reconcile({ metadata }, ctx) {
  await ctx.get(ConfigMap, 'settings');
  if (metadata.name !== 'quiet') throw new Error('not today');
} }`;

test('focus, scrolling and clicks survive redraws', async () => {
  const { open } = await start(retrying, ['a', 'b', 'c', 'd', 'quiet']);
  const { page, textOf } = await open(linkTo('sa', 'a'));
  await expect.poll(() => page.locator('.history article').count()).toBe(10);
  for (const [list, row] of [
    ['.history', 'article'],
    ['#runs', 'tbody tr'],
  ]) {
    await page.locator(`${list} a`).first().focus();
    // Tab must still find the rows below, though the operator forgets them meanwhile.
    for (let n = 0; n < 2; n++) await redrawn(page, `${list} ${row}`);
    for (let tabs = 0; tabs < 2; tabs++) {
      await page.keyboard.press('Tab');
      const focused = await page.evaluateHandle(() => document.activeElement);
      // By the third, the operator has forgotten the run that has the focus.
      for (let n = 0; n < (tabs ? 3 : 0); n++) await redrawn(page, `${list} ${row}`);
      const state = await focused.evaluate((it, selector) => {
        const [own, view] = [it, it.closest(selector)].map((one) => one?.getBoundingClientRect());
        return [
          it === document.activeElement,
          own.top >= view?.top && own.bottom <= view.bottom + 1,
        ];
      }, list);
      expect(state).toEqual([true, true]);
    }
  }

  // The row that was kept for its focus has not sunk below older ones.
  await textOf('#runs tbody tr:last-child a').toContain('quiet');

  await page.locator('#filter').focus();
  const read = await page.evaluateHandle(() => {
    const row = document.querySelector('#runs tbody tr:nth-child(8)');
    document.querySelector('#runs').scrollTop = row.offsetTop - 60;
    return row;
  });
  const offset = () =>
    read.evaluate((it) => it.isConnected && it.offsetTop - it.closest('#runs').scrollTop);
  for (let n = 0; n < 3; n++) await redrawn(page);
  expect(Math.abs((await offset()) - 60)).toBeLessThan(3);

  await page.evaluate(() => (document.querySelector('#runs').scrollTop = 0));
  await page.locator('#runs').scrollIntoViewIfNeeded();
  await redrawn(page);
  const { x, y } = await page.locator('#runs tbody a').first().boundingBox();
  await page.mouse.move(x + 5, y + 5);
  await page.mouse.down();
  const pressed = await page.evaluate(() => document.activeElement.hash);
  await page.waitForResponse(/api\/explain/);
  await page.mouse.up();
  await expect.poll(() => page.evaluate(() => location.hash)).toBe(pressed);
  await textOf('#connection').toBe('live');
});

test('it goes on while text is selected, and says so when it is paused', async () => {
  const { open } = await start(retrying);
  const { page, textOf } = await open();
  const selected = () => page.evaluate(() => String(getSelection()));
  for (const text of ['#detail .alert', '.history dd .bad']) {
    await page.locator(text).first().selectText();
    for (let n = 0; n < 3; n++) await redrawn(page, '.history article');
    expect(await selected()).toBe('not today');
  }
  await page.getByRole('button', { name: 'Pause' }).press('Enter');
  await textOf('#connection').toBe('paused');
  await page.keyboard.press('Enter');
  await textOf('#connection').toBe('live');
  await redrawn(page, '.history article');
});

test('a child that create made names its writer, after many runs and after a restart', async () => {
  const { open, label, restart, explain } = await start(`{ async reconcile({ metadata }, ctx) {
    if (metadata.labels?.n !== '0') return;
    await ctx.create(ConfigMap, { metadata: { name: 'child' } });
    await ctx.create(ConfigMap, { metadata: { name: 'free' } }, { owner: false });
  } }`);
  const { page, textOf } = await open();
  const writerOf = async (name) => {
    await page.evaluate((hash) => (location.hash = hash), linkTo('configmap', name));
    await textOf('#detail h2').toContain(`ConfigMap default/${name}`);
    await textOf('#detail .in .node b').toBe('default/main');
  };
  await label('main', { n: '0' });
  await textOf('#detail .out .node b').toBe('default/child\ndefault/free');
  for (let n = 1; n <= 10; n++) {
    await label('main', { n: String(n), [`step${n}`]: '' });
    await page.locator('#filter').dispatchEvent('input');
    await textOf('.history').toContain(`step${n}`);
  }
  await textOf('.history').not.toContain('created');
  await writerOf('free');
  await restart();
  await writerOf('child');
  expect(await explain('cm/child')).toContain(
    'default/main (controller "accounts"), which writes it and is not woken',
  );
});

test("a ResourceGroup's trigger names no field that its member lacks", async () => {
  const { client, open } = await start('', [], {
    what: 'resource-group',
    operator: resourceGroupOperator(),
  });
  const pod = await client.create(Pod, {
    metadata: { namespace, name: 'job' },
    spec: { containers: [{ name: 'job', image: 'job' }] },
  });
  const resources = [{ group: '', kind: 'Pod', namespace, name: 'job' }];
  await client.create(ResourceGroup, {
    metadata: { namespace, name: 'shop' },
    spec: { resources },
  });
  const { page, textOf } = await open();
  await textOf('#detail .in .node b').toContain('default/job');
  await textOf('.history').toContain('status: changed');
  await client.patch(Pod, pod, { status: { phase: 'Succeeded' } }, { subresource: 'status' });
  await textOf('.history').toContain('Pod default/job changed');
  expect(await page.locator('main').textContent()).not.toContain('summary');
});

test("the filter finds an object's runs, however many runs others have had since", async () => {
  const { open } = await start(
    `{ reconcile({ metadata }, ctx) {
      if (metadata.name !== 'probe') return;
      globalThis.runs = (globalThis.runs ?? 0) + 1;
      if (globalThis.runs < 500) ctx.requeueAfter(1);
      else throw new TerminalError('500 runs');
    } }`,
    ['main', 'probe'],
  );
  const { page, textOf } = await open();
  await textOf('#runs').toContain('500 runs');
  await page.locator('#filter').fill('main');
  await textOf('#runs tbody tr').toMatch(/^[^\n]*default\/main.*first run.*success$/);
});

test('long lists, long names, a caught failed write and the causes of an error can all be read', async () => {
  const long = 'tenant-'.repeat(20);
  const names = ['main', `${long}one`, ...Array.from({ length: 110 }, (_, n) => `other-${n}`)];
  const { client, open, explain } = await start(
    `{ async reconcile({ metadata }, ctx) {
      if (metadata.name !== 'main' || !(await ctx.get(ConfigMap, 'theirs'))) return;
      for (let n = 0; n < 120; n++) await ctx.get(ConfigMap, '${long}' + n);
      for (let n = 0; n < 8; n++) await ctx.apply(ConfigMap, { metadata: { name: 'out-' + n } });
      await ctx.patch(ConfigMap, 'absent', { data: { a: 'b' } }).catch(() => {});
      await ctx.apply(ConfigMap, { metadata: { name: 'theirs' } }).catch(() => {});
      const request = { code: 'ECONNRESET', headers: { authorization: 'Bearer private' } };
      const cause = new AggregateError([new Error('no route', { cause: request })], 'every try failed');
      throw new TerminalError('cannot bill', { cause });
    } }`,
    names,
  );
  await client.create(ConfigMap, { metadata: { namespace, name: 'theirs' } });
  const { page, textOf } = await open(linkTo('sa', 'main'));
  const causes =
    'cannot bill; caused by: every try failed; caused by: no route; caused by: ECONNRESET';
  await textOf('#detail .alert').toBe(causes);
  const run = '.history article:first-child';
  await textOf(`${run} dd .bad`).toMatch(
    /patch: failed: .*"absent" not found.*\n apply: failed: .*theirs/,
  );
  await page.locator('#filter').fill('main');
  await textOf('#runs tbody').toContain('2 failed');
  await page.locator('#filter').fill('');
  expect(await explain('sa/main')).toMatch(
    /absent: failed: .*not found[^]*Error +cannot bill; caused by/,
  );

  for (const [list, last] of [
    ['#detail .in', `${long}119`],
    [run, `${long}119`],
    ['#objects', 'other-99'],
  ]) {
    await textOf(list).not.toContain(last);
    await page.locator(`${list} button.more`).first().press('Enter');
    await textOf(list).toContain(last);
    expect(await page.evaluate(() => document.activeElement.textContent)).toBe('show fewer');
  }
  expect(await clipped(page)).toEqual([]);
  await page.setViewportSize(phone.viewport);
  expect(await clipped(page)).toEqual([]);
  expect(await page.content()).not.toContain('Bearer');
});

test('with 16 controllers on a phone, a shared object is in view, and failures are one key away', async () => {
  const { open } = await start(
    `Array.from({ length: 16 }, (_, n) => ({ name: 'controller-' + n, reconcile({ metadata }) {
      if (n === 15 && metadata.name.startsWith('bad')) throw new TerminalError('broken');
    } }))`,
    ['bad-1', 'bad-2', 'main'],
  );
  const { page, textOf } = await open(`${linkTo('sa', 'main')}&controller=controller-3`, phone);
  const isInView = (selector) =>
    page
      .locator(selector)
      .first()
      .evaluate((it) => {
        const { left, top, width, height } = it.getBoundingClientRect();
        return it.contains(document.elementFromPoint(left + width / 2, top + height / 2));
      });
  await expect
    .poll(() => page.title())
    .toBe('ServiceAccount default/main · Current · 2 failing · kubeloop inspector');
  expect([await isInView('#detail h2'), await isInView('#totals button')]).toEqual([true, true]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
  await textOf('#controllers tbody tr:first-child b').toBe('controller-15');

  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('Tab', 'Enter');
  await textOf('#objects b').toBe('default/bad-1\ndefault/bad-2');
  await textOf('#runs tbody a').toMatch(/^\S+ default\/bad-\d\n\S+ default\/bad-\d$/);
  await press('Tab', 'Tab', 'Tab', 'Tab', 'Enter');
  await textOf('#detail h2').toContain('default/bad-2Failed');
  expect(await isInView('#detail .alert')).toBe(true);
  await press('Escape');
  await expect
    .poll(() => page.evaluate(() => document.activeElement.textContent))
    .toMatch(/^default\/bad-2/);
});

test('a waiting run is in progress and not failed, and says what it waits for', async () => {
  const { open, explain } = await start(`{
    reconcile: async (_account, ctx) => ctx.ready(await ctx.get(ConfigMap, 'settings')),
  }`);
  const text = 'Waiting for ConfigMap default/settings to be ready: it does not exist';
  await expect.poll(() => explain('serviceaccount', 'main')).toContain(text);
  expect(await explain('serviceaccount', 'main')).toMatch(/InProgress[^]*waiting in \d/);
  const { page } = await open(linkTo('ServiceAccount', 'main'));
  await expect.poll(() => page.locator('article').first().innerText()).toContain(text);
});
