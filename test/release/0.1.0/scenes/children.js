// A user's operator with every sort of child.
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { startOperator } from 'kubeloop/testing';

const names = { group: 'example.com', version: 'v1' };
export const Site = defineResource({
  ...names,
  kind: 'Site',
  plural: 'sites',
  scope: 'Namespaced',
});
export const Bundle = defineResource({
  ...names,
  kind: 'Bundle',
  plural: 'bundles',
  scope: 'Cluster',
});

function deployment(name, image) {
  const labels = { site: name };
  // The server stores 0.5 as 500m, so comparing values cannot show that this is applied.
  const containers = [{ name: 'web', image, resources: { requests: { cpu: '0.5' } } }];
  const template = { metadata: { labels }, spec: { containers } };
  return { metadata: { name }, spec: { replicas: 2, selector: { matchLabels: labels }, template } };
}

/** @param {(name: string) => void} cleanedUp */
export function hosting(cleanedUp = () => {}) {
  const sites = defineController({
    name: 'site',
    for: Site,
    uses: [ConfigMap, Secret, Deployment, ClusterRole],
    prune: true,
    finalizer: { name: 'example.com/dns', cleanup: ({ metadata }) => cleanedUp(metadata.name) },
    async reconcile({ metadata: { name: site }, spec: { pages, banner, image, login } }, ctx) {
      for (const page of pages) {
        const name = `${site}-${page}`;
        const data = { page, ...(banner && { banner }) };
        await ctx.apply(ConfigMap, { metadata: { name }, data });
        await ctx.apply(ConfigMap, { metadata: { namespace: 'edge', name }, data });
        await ctx.cluster('east').apply(ConfigMap, { metadata: { name }, data });
        const rules = [{ nonResourceURLs: [`/${name}`], verbs: ['get'] }];
        await ctx.apply(ClusterRole, { metadata: { name }, rules });
      }
      if (image) {
        await ctx.apply(Deployment, deployment(site, image), { initial: ['/spec/replicas'] });
      }
      const data = { [site]: 'listed', ...(banner && { [`${site}.banner`]: banner }) };
      await ctx.apply(ConfigMap, { metadata: { name: 'directory' }, data }, { owner: false });
      if (login) {
        await ctx.apply(Secret, { metadata: { name: site }, stringData: { login } });
        const adopted = { metadata: { name: `${site}-adopted` }, data: { login } };
        await ctx.apply(ConfigMap, adopted, { adopt: true, takeOver: ['manager'] });
        const name = `${site}-created`;
        if (!(await ctx.get(ConfigMap, name))) await ctx.create(ConfigMap, { metadata: { name } });
      }
      const conditions = [{ type: 'Published', status: 'True', reason: 'Applied' }];
      await ctx.status({ pages: pages.length, conditions });
    },
  });

  const bundles = defineController({
    // Too long for a label, so its stored names have a hash.
    name: 'bundles-of-kinds-that-are-known-only-at-run-time-and-are-pruned',
    fieldManager: 'bundler',
    for: Bundle,
    uses: 'dynamic',
    prune: true,
    async reconcile({ metadata: { name }, spec }, ctx) {
      for (const cluster of [ctx, ctx.cluster('east')]) {
        for (const kind of spec.kinds) {
          const object = { metadata: { namespace: 'sites', name } };
          await cluster.apply(await cluster.kind({ group: '', kind }), object);
        }
      }
    },
  });

  return defineOperator({ name: 'hosting', controllers: [sites, bundles] });
}

export const inSites = (name) => ({ namespace: 'sites', name });

export async function children({ hub, east, begin }) {
  const save = await begin({ hub, east });
  const { client } = hub;
  for (const name of ['sites', 'edge']) await client.create(Namespace, { metadata: { name } });
  await east.client.create(Namespace, { metadata: { name: 'sites' } });
  const adopted = { metadata: inSites('blog-adopted'), data: { login: 'root', stale: 'yes' } };
  await client.create(ConfigMap, adopted, { fieldManager: 'manager' });
  const sites = {
    blog: { pages: ['home', 'about'], banner: 'Sale', image: 'web:1', login: 'ada' },
    edited: { pages: ['home'], banner: 'New', image: 'web:1' },
    leaving: { pages: ['home'] },
  };
  for (const [name, spec] of Object.entries(sites)) {
    await client.create(Site, { metadata: inSites(name), spec });
  }
  const kinds = ['ServiceAccount', 'ConfigMap'];
  await client.create(Bundle, { metadata: { name: 'edited-bundle' }, spec: { kinds } });

  const operator = await startOperator(hosting(), hub, { members: { east } });
  await operator.settled();
  const scaled = { spec: { replicas: 5 } };
  await client.patch(Deployment, inSites('blog'), scaled, { fieldManager: 'autoscaler' });
  await operator.settled();
  operator.faults.disconnect('east');
  await client.delete(Site, inSites('leaving'));
  await operator.settled({ retry: false });
  await operator.stop();

  // Edits that the release never saw.
  await client.patch(Site, inSites('edited'), { spec: { pages: [], image: 'web:2' } });
  await client.patch(Bundle, 'edited-bundle', { spec: { kinds: ['ConfigMap'] } });
  await save();
}
