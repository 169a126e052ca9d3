import { defineResource, type Condition } from '../../../index.js';
import { conditionsSchema } from '../../shared.js';
import { initialization, sourcesSchema, type Target } from '../engine/kinds.js';

export interface InitTarget extends Target {
  readonly spec: Target['spec'] & {
    /** An empty path means the target's own workspace. */
    readonly workspaceTypeRef: { readonly path: string; readonly name: string };
  };
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export const InitTarget = defineResource<InitTarget>({
  ...initialization,
  kind: 'InitTarget',
  plural: 'inittargets',
  description: 'Fills new workspaces of one type from InitTemplates.',
  spec: {
    type: 'object',
    required: ['sources', 'workspaceTypeRef'],
    properties: {
      sources: sourcesSchema,
      workspaceTypeRef: {
        type: 'object',
        required: ['name', 'path'],
        properties: {
          name: { type: 'string', description: 'The name of a WorkspaceType.' },
          path: { type: 'string', description: "The type's workspace. Empty for this one." },
        },
      },
    },
  },
  status: { type: 'object', properties: { conditions: conditionsSchema } },
  printerColumns: [
    { name: 'WSType Cluster', type: 'string', jsonPath: '.spec.workspaceTypeRef.path' },
    { name: 'WSType', type: 'string', jsonPath: '.spec.workspaceTypeRef.name' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
});
