import { Namespace } from '../../api/core/v1.js';
import { catalog } from './catalog.js';
import { verify } from './check.js';
import { sightsOf, type Sight } from './sights.js';
import type { Stage } from './stage.js';
import { FederatedDeployment, images, tenantLabels } from './tenant.js';

export const tenant = 'acme';

export interface StoryOptions {
  /** Milliseconds for each check. */
  readonly timeout: number;
  readonly signal: AbortSignal;
  readonly say: (line: string) => void;
}

/** Creates one namespace, edits one image and breaks one link. The controllers do the rest. */
export async function tellStory(stage: Stage, options: StoryOptions): Promise<void> {
  const { timeout, signal, say } = options;
  const hub = stage.clusters.hub.client;
  const sights = sightsOf(stage, tenant);
  let steps = 0;
  const step = (text: string): void => say(`\n${++steps}. ${text}`);
  const see = async (sight: Sight, expected: string): Promise<void> => {
    await verify({ ...sight, expected }, timeout, signal);
    say(`   ✓ ${sight.cluster.padEnd('west'.length)}  ${sight.subject}: ${expected}`);
  };
  const allCurrent = 'Current, with all 3 objects';

  step('The bundled controllers start on the hub.');
  await see(sights.member('east'), 'Ready');
  await see(sights.member('west'), 'Ready');
  await see(sights.registration, 'registered');

  step(`A tenant arrives. namespace-init fills its namespace from two targets' templates.`);
  await hub.create(Namespace, { metadata: { name: tenant, labels: tenantLabels } }, { signal });
  await see(sights.namespace, 'initialized by platform and shop');

  step('The templates made an application. federation takes it to both members.');
  await see(sights.copy('east'), `${images.web}, Current`);
  await see(sights.copy('west'), `${images.web}, Current`);

  step(`They made a claim too. The populator fills it from ${stage.catalogUrl}.`);
  await see(sights.volume, `Bound, ${catalog.fileName} as served`);
  await see(sights.importer, 'Succeeded');

  step('And they made a ResourceGroup, in which resource-group sums it all up.');
  await see(sights.group, allCurrent);

  step('The link to west is cut, and the application gets a new image.');
  stage.linkToWest.cut();
  await see(sights.member('west'), 'Offline');
  const path = '/spec/template/spec/template/spec/containers/0/image';
  await hub.patch(
    FederatedDeployment,
    { namespace: tenant, name: 'web' },
    [{ op: 'replace', path, value: images.nextWeb }],
    { signal },
  );
  await see(sights.copy('east'), `${images.nextWeb}, Current`);
  await see(sights.application, 'east in sync, west ClusterNotReady');
  await see(sights.copy('west'), `${images.web}, Current`);
  await see(sights.group, 'InProgress, waiting for FederatedDeployment web');

  step('The link heals, and west catches up.');
  stage.linkToWest.heal();
  await see(sights.member('west'), 'Ready');
  await see(sights.copy('west'), `${images.nextWeb}, Current`);
  await see(sights.group, allCurrent);
}
