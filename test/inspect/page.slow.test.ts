import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { kubeloop, project } from '../support/command.js';
import { useBrowser } from './browser.js';

const openPage = useBrowser();

const operator = `
import { defineController, defineOperator, TerminalError } from 'kubeloop';
import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
const accounts = defineController({
  name: 'accounts',
  for: ServiceAccount,
  uses: [ConfigMap, Secret],
  async reconcile({ metadata: { name, annotations } }, ctx) {
    const settings = await ctx.get(ConfigMap, 'settings');
    if (name !== 'app-0') return;
    const login = await ctx.get(Secret, 'login');
    await ctx.apply(ConfigMap, { metadata: { name }, data: settings?.data });
    if (annotations?.fail) throw new TerminalError(annotations.fail + atob(login.data.password));
  },
});
export default defineOperator({ name: 'shop', controllers: [accounts] });
`;
const markup = '<img src=x onerror="document.title=1"><b id="injected">';
const namespace = 'default';

async function open(count, pageOptions = {}) {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const { client, kubeconfig } = cluster;
  await client.create(Secret, {
    metadata: { namespace, name: 'login' },
    stringData: { password: 'hunter2' },
  });
  const names = Array.from({ length: count }, (_, n) => `app-${n}`);
  const create = (name) => client.create(ServiceAccount, { metadata: { namespace, name } });
  while (names.length > 0) await Promise.all(names.splice(0, 50).map(create));

  const cwd = project({ 'operator.js': operator });
  const flags = ['--kubeconfig', kubeconfig, '--health-probe-bind-address=0'];
  const run = (address) =>
    kubeloop(['run', 'operator.js', ...flags, '--inspect-address', address], { cwd });
  const running = run('127.0.0.1:0');
  const urlOf = () => /"url":"(.*?)"/.exec(running.output.stderr)?.[1];
  await expect.poll(urlOf).toBeDefined();

  const { page, textOf } = await openPage(urlOf(), pageOptions);
  return { client, page, textOf, running, restart: () => run(new URL(urlOf()).host) };
}

test(
  'draws an object live, by health, with what users wrote as text',
  { timeout: 180_000 },
  async () => {
    const { client, page, textOf, running, restart } = await open(5);
    await textOf('#objects b').toBe(
      'default/app-0\ndefault/app-1\ndefault/app-2\ndefault/app-3\ndefault/app-4',
    );
    await textOf('#clusters').toMatch(/^hubready/);
    await page.locator('#objects a', { hasText: 'app-0' }).click();
    await textOf('.node.absent').toBe('ConfigMapNotFounddefault/settings');
    await textOf('.node.good b').toBe('default/login\ndefault/app-0\ndefault/app-0');
    expect(await page.locator('.edge').count()).toBe(3);
    const [read, centre, written] = await Promise.all(
      ['.in', '.centre', '.out'].map((it) => page.locator(`${it} .node`).first().boundingBox()),
    );
    expect(read.x + read.width).toBeLessThan(centre.x);
    expect(centre.x + centre.width).toBeLessThan(written.x);

    await client.patch(
      ServiceAccount,
      { namespace, name: 'app-0' },
      { metadata: { annotations: { fail: markup } } },
    );
    await textOf('.alert.bad').toBe(`${markup}[redacted]`);
    await textOf('.centre .node.bad').toContain('Failed');
    await textOf('#runs tbody tr:first-child').toContain('metadata.annotations.fail');
    await textOf('#controllers td.bad').toBe('1');
    expect(await page.locator('.timeline rect.bad').count()).toBeGreaterThan(0);
    expect(await page.content()).not.toMatch(/hunter2|aHVudGVyMg/);

    const touch = async (n) => {
      await client.patch(
        ServiceAccount,
        { namespace, name: 'app-0' },
        { metadata: { labels: { [`n${n}`]: '' } } },
      );
      await textOf('.history').toContain(`metadata.labels.n${n}`);
    };
    await page.setViewportSize({ width: 420, height: 800 });
    await touch(1);
    await page.evaluate(() => (document.querySelector('.history').scrollTop = 20));
    await touch(2);
    expect(await page.evaluate(() => document.querySelector('.history').scrollTop)).toBeGreaterThan(
      0,
    );
    expect(
      await page.evaluate(() => document.querySelector('.edge .node').offsetWidth),
    ).toBeGreaterThan(300);

    await page.locator('.node.absent').click();
    await textOf('.graph .nodes:last-child .node').toMatch(/(.*\n){4}/);
    await page.evaluate(
      (name) => (location.hash = String(new URLSearchParams({ kind: 'pod', name }))),
      markup,
    );
    await textOf('#detail h2').toBe(`pod ${markup}`);
    expect(await page.locator('#injected, main img').count()).toBe(0);

    running.child.kill('SIGTERM');
    await textOf('#connection').toContain('no answer');
    expect((await running.exited).code).toBe(0);
    restart();
    await textOf('#connection').toBe('live');
  },
);

test(
  'stays small with 5,000 objects, and follows the dark theme',
  { timeout: 180_000 },
  async () => {
    const { client, page, textOf } = await open(5000, { colorScheme: 'dark' });
    await expect
      .poll(() => page.locator('#objects .note').allTextContents(), { timeout: 120_000 })
      .toEqual([expect.stringContaining('4,900 more')]);
    await client.create(ConfigMap, { metadata: { namespace, name: 'settings' } });
    await page.locator('#filter').fill('accounts APP-4321');
    await textOf('#objects b').toBe('default/app-4321');
    await page.locator('#objects a').click();
    await textOf('#detail h2').toContain('ServiceAccount default/app-4321');
    await textOf('#detail .node.good b').toContain('default/settings');
    await page.locator('#filter').fill('');
    await textOf('#objects .note').toContain('4,900 more');
    expect(await page.locator('*').count()).toBeLessThan(2000);
    const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    expect(Math.max(...background.match(/\d+/g).map(Number))).toBeLessThan(60);
  },
);
