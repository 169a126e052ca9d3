import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineController, defineOperator, defineResource, defineState } from 'kubeloop';
import { parseObjects, type Manifest } from 'kubeloop/yaml';
import { z } from 'zod';

export const Installation = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Installation',
  plural: 'installations',
  scope: 'Cluster',
  spec: z.object({
    namespace: z.string().default('default').describe('For the objects that name none.'),
    deleteData: z
      .boolean()
      .default(false)
      .describe('Whether CRDs, Namespaces, claims and what Helm would keep are removed too.'),
  }),
});

function readFolder(folder: string): Manifest[] {
  const manifests = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.(ya?ml|json)$/i.test(file) && !file.startsWith('.'))
    .sort()
    .flatMap((file) => parseObjects(readFileSync(join(folder, file)), file));
  // An empty volume must not uninstall everything.
  if (manifests.length === 0) throw new Error(`the folder ${folder} has no manifests`);
  return manifests;
}

export function installer(folder: string) {
  const manifests = defineState('controller', () => readFolder(folder));
  const installations = defineController({
    name: 'installations',
    for: Installation,
    uses: 'dynamic',
    prune: true,
    conditions: 'standard',
    async reconcile({ spec: { namespace, deleteData } }, ctx) {
      await ctx.applyAll(ctx.state(manifests), {
        namespace,
        recreate: true,
        each: () => (deleteData ? { onDelete: 'delete' } : undefined),
      });
    },
  });
  // The folder may hold any kind. `bind` and `escalate` are for its roles and their bindings.
  const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete', 'bind', 'escalate'];
  return defineOperator({
    name: 'installer',
    controllers: [installations],
    rules: [{ apiGroups: ['*'], resources: ['*'], verbs }],
  });
}

export default installer(process.env.MANIFESTS ?? 'manifests');
