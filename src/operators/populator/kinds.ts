import { defineResource, type GroupKind, type KubernetesObject } from '../../index.js';

export interface VolumePopulator extends KubernetesObject {
  readonly sourceKind: GroupKind;
}

const volumePopulatorNames = {
  group: 'populator.storage.k8s.io',
  version: 'v1beta1',
  kind: 'VolumePopulator',
  plural: 'volumepopulators',
  scope: 'Cluster',
} as const;

/** Says that a kind has a populator. Its CRD comes with the validator. */
export const VolumePopulator = defineResource<VolumePopulator>({
  ...volumePopulatorNames,
  external: true,
});

export const volumePopulatorDefinition = defineResource<VolumePopulator>({
  ...volumePopulatorNames,
  description: 'Says that claims with a data source of some kind will be populated.',
  annotations: {
    'api-approved.kubernetes.io': 'https://github.com/kubernetes/enhancements/pull/2934',
  },
  fields: {
    sourceKind: {
      type: 'object',
      required: ['group', 'kind'],
      properties: { group: { type: 'string' }, kind: { type: 'string' } },
    },
  },
  validations: [{ rule: 'has(self.sourceKind)', message: 'sourceKind is required' }],
  printerColumns: [{ name: 'SourceKind', type: 'string', jsonPath: '.sourceKind' }],
  status: false,
  verbatim: true,
});

export interface ReferenceGrant extends KubernetesObject {
  readonly spec?: {
    readonly from?: readonly (GroupKind & { readonly namespace: string })[];
    readonly to?: readonly (GroupKind & { readonly name?: string })[];
  };
}

export const ReferenceGrant = defineResource<ReferenceGrant>({
  group: 'gateway.networking.k8s.io',
  version: 'v1beta1',
  kind: 'ReferenceGrant',
  plural: 'referencegrants',
  scope: 'Namespaced',
  external: true,
});
