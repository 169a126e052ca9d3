import { defineResource, type ObjectOf } from 'kubeloop';
import { Quantity, ResourceRequirements } from 'kubeloop/schemas';
import { z } from 'zod';

export const Database = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Database',
  plural: 'databases',
  scope: 'Namespaced',
  spec: z.object({
    image: z.string().min(1).default('postgres:17'),
    replicas: z.int32().min(1).max(5).default(2).describe('One primary, and standbys.'),
    storage: Quantity.describe('The size of each volume. It can only grow.'),
    resources: ResourceRequirements.optional(),
    backup: z.int32().min(0).default(0).describe('Change it to take a backup.'),
  }),
  printerColumns: [{ name: 'Replicas', type: 'integer', jsonPath: '.spec.replicas' }],
});
export type Database = ObjectOf<typeof Database>;
