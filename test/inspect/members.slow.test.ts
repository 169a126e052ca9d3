import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { defineOperator } from 'kubeloop';
import { KubeFedCluster, PropagationPolicy } from 'kubeloop/federation';
import { startOperator, workloadStandIns } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { expect, onTestFinished, test } from 'vitest';
import { onlyIn, selecting } from '../federation/policy-rig.js';
import {
  deployment,
  fakeCluster,
  federateNamespace,
  inShop,
  install,
  join,
  own,
  ownCrds,
} from '../federation/rig.js';
import { kubeloop } from '../support/command.js';
import { useBrowser } from './browser.js';

const openPage = useBrowser();
const markup = '<img src=x onerror="document.title=1"><b id="injected">';
const password = 'correct-horse-9-battery';

/** A member's own admission webhook, which quotes what it refuses. */
const refusing = defineOperator({
  name: 'refusing',
  controllers: [],
  webhooks: [
    defineValidatingWebhook({
      for: Secret,
      validate({ data }) {
        throw new Error(`${markup} ${atob(data.password)} is too weak`);
      },
    }),
    defineValidatingWebhook({
      for: ConfigMap,
      validate({ data }) {
        if (data?.text) throw new Error(`${data.text} is no text`);
      },
    }),
  ],
});

test(
  "shows a binding's members on its page and on its template's",
  { timeout: 180_000 },
  async () => {
    const [hub, east, north, west] = await Promise.all([
      fakeCluster({ crds: ownCrds([], { policies: true }) }),
      fakeCluster(),
      fakeCluster(),
      fakeCluster(),
    ]);
    const host = hub.client;
    await install(host, { types: [] });
    for (const [name, { connection }] of Object.entries({ east, north, west }))
      await join(host, name, connection);
    await federateNamespace(host, 'shop');
    const inWest = workloadStandIns();
    for (const [operator, cluster] of [
      [workloadStandIns().operator, east],
      [inWest.operator, west],
      [refusing, west],
    ]) {
      const started = await startOperator(operator, cluster, { clock: 'real' });
      onTestFinished(() => started.stop());
    }
    const replicaScheduling = {
      replicaSchedulingType: 'Divided',
      replicaDivisionPreference: 'Weighted',
    };
    await host.create(PropagationPolicy, {
      metadata: inShop('p'),
      spec: {
        resourceSelectors: [selecting(Deployment), selecting(Secret), selecting(ConfigMap)],
        placement: { ...onlyIn('east', 'west'), replicaScheduling },
      },
    });
    await host.create(Deployment, {
      metadata: inShop('web'),
      spec: { ...deployment().spec, replicas: 4 },
    });
    await host.create(Secret, { metadata: inShop('login'), stringData: { password } });
    await host.create(ConfigMap, { metadata: inShop('page'), data: { text: markup } });

    const { output } = kubeloop([
      'run',
      'federation',
      '--policies',
      '--kubeconfig',
      hub.kubeconfig,
      '--leader-elect=false',
      '--health-probe-bind-address=0',
      '--metrics-bind-address=0',
      '--webhook-bind-address=0',
      '--inspect-address=127.0.0.1:0',
    ]);
    const urlOf = () => /"url":"(.*?)"/.exec(output.stderr)?.[1];
    await expect.poll(() => urlOf() ?? output.stderr).toMatch(/^http/);
    const { page, textOf } = await openPage(`${urlOf()}/#kind=Deployment.apps&name=web&cluster=`);
    const cards = () =>
      expect.poll(async () =>
        (await page.locator('.member').allInnerTexts()).map((it) => it.replace(/\s+/g, ' ').trim()),
      );
    const unused = 'north Role Not chosen (NotInAffinity)';

    await cards().toEqual([
      'east Current Role Chosen Replicas 2 of 2 ready',
      'west Current Role Chosen Replicas 2 of 2 ready',
      unused,
    ]);
    // The hub runs no Pods, so the template's own status would say InProgress.
    await textOf('#detail h2 .badge').toBe('Current');
    const [first, second] = await Promise.all(
      [0, 1].map((at) => page.locator('.member').nth(at).boundingBox()),
    );
    expect(second.y).toBe(first.y);

    inWest.set(Deployment, inShop('web'), 'running');
    await host.patch(KubeFedCluster, own('east'), {
      metadata: { annotations: { 'kubeloop.dev/taints': 'upgrade:NoExecute' } },
    });
    await cards().toEqual([
      'east Current Role Leaving (Tainted) Replicas 2 of 2 ready Move goes once the others are healthy Failback 2 of the replicas',
      expect.stringMatching(/^west InProgress Role Chosen Replicas [0-2] of 4 ready$/),
      unused,
    ]);
    await textOf('#detail h2 .badge').toBe('InProgress');
    await textOf('.alert').toMatch(/^what runs in east stays until the rest is healthy/);
    const question = ['Deployment/web', '--cluster=', '--address', new URL(urlOf()).host];
    expect((await kubeloop(['explain', ...question]).exited).stdout).toMatch(
      /Members +east: Leaving \(Tainted\); 2 of 2 ready; Current; Move: .*\n +west: Chosen/,
    );

    await page.locator('.members h3 a').click();
    await textOf('#detail h2').toContain('PolicyBinding shop/web-deployment');
    await textOf('.member h4').toMatch(/^east.*\nwest.*\nnorth$/);

    for (const [hash, message] of [
      ['kind=Secret&name=login', "The cause is in the Secret's Events"],
      ['kind=ConfigMap&name=page', `${markup} is no text`],
      ['kind=PolicyBinding&name=page-configmap', `${markup} is no text`],
    ]) {
      await page.evaluate((it) => (location.hash = `${it}&cluster=`), hash);
      await textOf('#detail h2').toContain(hash.split('=')[1].split('&')[0]);
      await textOf('.member p').toContain(message);
      await textOf('.member dl').toContain('CreationFailed');
      expect(await page.content()).not.toContain(password);
      expect(await page.locator('#injected, main img').count()).toBe(0);
    }
  },
);

test('a view with no members function is refused', () => {
  const memberViews = [{ kind: Secret }];
  expect(() => defineOperator({ name: 'a', controllers: [], memberViews })).toThrow(
    'memberViews must be an array of {kind, members}',
  );
});
