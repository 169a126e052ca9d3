import { Deployment } from '../../api/apps/v1.js';
import { Namespace } from '../../api/core/v1.js';
import { PropagationPolicy } from '../../operators/federation/index.js';
import { catalog } from './catalog.js';
import { verify } from './check.js';
import { probesOf, type Probe } from './probes.js';
import type { DemoFleet } from './demo-fleet.js';
import {
  FederatedDeployment,
  images,
  plainDeploymentIn,
  policyIn,
  tenantLabels,
} from './tenant.js';

export const tenant = 'acme';

export interface ScenarioOptions {
  /** Milliseconds for each check. */
  readonly timeout: number;
  readonly signal: AbortSignal;
  readonly say: (line: string) => void;
}

/** Creates a namespace, a Deployment and a policy, edits one image and breaks one link. The controllers do the rest. */
export async function runScenario(fleet: DemoFleet, options: ScenarioOptions): Promise<void> {
  const { timeout, signal, say } = options;
  const hub = fleet.clusters.hub.client;
  const probes = probesOf(fleet, tenant);
  let steps = 0;
  const step = (text: string): void => say(`\n${++steps}. ${text}`);
  const check = async (probe: Probe, expected: string): Promise<void> => {
    await verify({ ...probe, expected }, timeout, signal);
    say(`   ✓ ${probe.cluster.padEnd('west'.length)}  ${probe.subject}: ${expected}`);
  };
  const allCurrent = 'Current, with all 3 objects';
  const checkEvenShares = async (): Promise<void> => {
    await check(probes.binding, '2 in east, 2 in west');
    await check(probes.share('east'), '2 of 2 ready');
    await check(probes.share('west'), '2 of 2 ready');
  };

  step('The bundled controllers start on the hub.');
  await check(probes.member('east'), 'Ready');
  await check(probes.member('west'), 'Ready');
  await check(probes.registration, 'registered');

  step(`A tenant arrives. namespace-init fills its namespace from two targets' templates.`);
  await hub.create(Namespace, { metadata: { name: tenant, labels: tenantLabels } }, { signal });
  await check(probes.namespace, 'initialized by platform and shop');

  step('The templates made an application. federation takes it to both members.');
  await check(probes.copy('east'), `${images.web}, Current`);
  await check(probes.copy('west'), `${images.web}, Current`);

  step(`They made a claim too. The populator fills it from ${fleet.catalogUrl}.`);
  await check(probes.volume, `Bound, ${catalog.fileName} as served`);
  await check(probes.importer, 'Succeeded');

  step('And they made a ResourceGroup, in which resource-group sums it all up.');
  await check(probes.group, allCurrent);

  step('The tenant adds a plain Deployment of 4 replicas, and a policy that divides them.');
  await hub.create(PropagationPolicy, policyIn(tenant), { signal });
  await hub.create(Deployment, plainDeploymentIn(tenant), { signal });
  await checkEvenShares();

  step('The link to west is cut, and the application gets a new image.');
  fleet.linkToWest.cut();
  await check(probes.member('west'), 'Offline');
  const path = '/spec/template/spec/template/spec/containers/0/image';
  await hub.patch(
    FederatedDeployment,
    { namespace: tenant, name: 'web' },
    [{ op: 'replace', path, value: images.nextWeb }],
    { signal },
  );
  await check(probes.copy('east'), `${images.nextWeb}, Current`);
  await check(probes.application, 'east in sync, west ClusterNotReady');
  await check(probes.copy('west'), `${images.web}, Current`);
  await check(probes.group, 'InProgress, waiting for FederatedDeployment web');

  step("Failover: west's replicas of the plain Deployment move to east.");
  await check(probes.share('east'), '4 of 4 ready');
  await check(probes.binding, '4 in east');

  step('The link heals, and west catches up.');
  fleet.linkToWest.heal();
  await check(probes.member('west'), 'Ready');
  await check(probes.copy('west'), `${images.nextWeb}, Current`);
  await check(probes.group, allCurrent);

  step('Failback: after a quiet period, west gets its replicas back.');
  await checkEvenShares();
}
