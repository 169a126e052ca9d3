import { readdirSync, readFileSync } from 'node:fs';
import type { Draft, ObjectOf, Resource } from 'kubeloop';
import { Deployment, type StatefulSet } from 'kubeloop/api/apps/v1';
import type { Namespace, PodSpec } from 'kubeloop/api/core/v1';
import { Role as RoleByFullName } from 'kubeloop/api/rbac.authorization.k8s.io/v1';
import { Role } from 'kubeloop/api/rbac/v1';
import { StorageVersionMigration as Migration } from 'kubeloop/api/storagemigration/v1';
import { StorageVersionMigration as OldMigration } from 'kubeloop/api/storagemigration/v1alpha1';
import { expect, expectTypeOf, test } from 'vitest';

test('a kind is a descriptor and a type', () => {
  expect(Deployment).toMatchObject({
    apiVersion: 'apps/v1',
    plural: 'deployments',
    scope: 'Namespaced',
    subresources: ['scale', 'status'],
  });
  expectTypeOf<ObjectOf<typeof Deployment>>().toEqualTypeOf<Deployment>();
  expectTypeOf<Deployment['metadata']['namespace']>().toEqualTypeOf<string>();
  expectTypeOf<Namespace['metadata']['namespace']>().toEqualTypeOf<string | undefined>();
  expectTypeOf<PodSpec['restartPolicy']>().toEqualTypeOf<
    'Always' | 'Never' | 'OnFailure' | undefined
  >();
  type Claim = NonNullable<NonNullable<StatefulSet['spec']>['volumeClaimTemplates']>[number];
  expectTypeOf<{ metadata: { name: 'data' } }>().toExtend<Claim>();
  expectTypeOf<Deployment>().toExtend<Draft<Deployment>>();
});

test('every group can be imported by its full name too', async () => {
  expect(RoleByFullName).toBe(Role);
  const { exports } = JSON.parse(
    readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
  );
  const api = new URL('../../src/api/', import.meta.url);
  for (const folder of readdirSync(api)) {
    const [file] = readdirSync(new URL(folder, api));
    const [kind] = Object.values<Resource>(await import(new URL(`${folder}/${file}`, api).href));
    if (!kind?.group.includes('.')) continue;
    expect(exports[`./api/${kind.group}/*`], kind.group).toBe(`./dist/api/${folder}/*.js`);
  }
});

test('the types span Kubernetes 1.34 to 1.38', () => {
  expect([OldMigration.version, Migration.version]).toEqual(['v1alpha1', 'v1']);
  // Only 1.35 has the first of these, and only 1.36 and later the second.
  expectTypeOf<PodSpec>().toHaveProperty('workloadRef');
  expectTypeOf<PodSpec>().toHaveProperty('schedulingGroup');
});
