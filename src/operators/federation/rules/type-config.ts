import {
  defineResource,
  type KubernetesObject,
  type ObjectMeta,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import type { FederatedServiceStatus, FederatedTypeConfig, TypeReference } from '../api/core.js';
import { isNamespaceKind, typeNameOf, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { flagIn } from './annotations.js';
import { FieldErrors, isSubdomain, switches } from './field-errors.js';

/** A FederatedTypeConfig that has been checked. */
export interface FederatedType {
  readonly name: string;
  readonly target: Resource<UnknownObject>;
  readonly federated: Resource<FederatedObject>;
  readonly statusKind: Resource<FederatedServiceStatus> | undefined;
  readonly propagates: boolean;
  readonly collectsStatus: boolean;
  readonly retainFields: readonly string[];
  /** These three are defaults for the type's objects, and absent where the type does not say. */
  readonly propagateAnnotations: boolean | undefined;
  readonly followHost: boolean | undefined;
  readonly overwrite: boolean | undefined;
}

type Config = Pick<FederatedTypeConfig, 'spec' | 'status'> & { readonly metadata: ObjectMeta };

/** Throws if the FederatedTypeConfig is invalid. */
export function typeOf(config: Config): FederatedType {
  const { metadata } = config;
  const { name = '' } = metadata;
  const { targetType } = config.spec;
  const group = targetType.group || name.split('.').slice(1).join('.');
  const spec = { ...config.spec, targetType: { ...targetType, group } };
  checkTypeConfig({ metadata, spec });
  return {
    name,
    target: kindOf(spec.targetType),
    federated: kindOf(spec.federatedType),
    statusKind: spec.statusType && kindOf(spec.statusType),
    propagates: spec.propagation === 'Enabled',
    collectsStatus: spec.statusCollection === 'Enabled',
    retainFields: retainedFields(metadata),
    propagateAnnotations: flagIn(metadata, kubeloopAnnotations.propagateAnnotations),
    followHost: flagIn(metadata, kubeloopAnnotations.followHost),
    overwrite: flagIn(metadata, kubeloopAnnotations.overwrite),
  };
}

export function checkTypeConfig({ metadata, spec }: Config): void {
  const errors = new FieldErrors();
  const { targetType, federatedType, statusType } = spec;
  const name = typeNameOf({ group: targetType.group, plural: targetType.pluralName });
  errors.check(metadata.name === name, 'metadata.name', metadata.name, `must be "${name}"`);
  checkReference(errors, 'spec.targetType', targetType, { isCustom: false });
  checkReference(errors, 'spec.federatedType', federatedType, { isCustom: true });
  if (statusType) checkReference(errors, 'spec.statusType', statusType, { isCustom: true });
  const scope = isNamespaceKind(targetType) ? 'Namespaced' : targetType.scope;
  const given = federatedType.scope;
  errors.check(given === scope, 'spec.federatedType.scope', given, `must be ${scope}`);
  errors.oneOf('spec.propagation', spec.propagation, switches);
  if (spec.statusCollection !== undefined)
    errors.oneOf('spec.statusCollection', spec.statusCollection, switches);
  checkAnnotations(errors, metadata);
  errors.throwIfAny(`FederatedTypeConfig ${metadata.name}`);
}

export function checkTypeStatus({ metadata, status }: Config): void {
  const errors = new FieldErrors();
  for (const field of ['propagationController', 'statusController'] as const) {
    if (status?.[field] !== undefined)
      errors.oneOf(`status.${field}`, status[field], ['Running', 'NotRunning']);
  }
  errors.throwIfAny(`FederatedTypeConfig ${metadata.name}`);
}

function checkReference(
  errors: FieldErrors,
  path: string,
  { group = '', version, kind, pluralName, scope }: TypeReference,
  { isCustom }: { isCustom: boolean },
): void {
  if (group || (isCustom && errors.required(`${path}.group`, group))) {
    const holds = isSubdomain(group) && (!isCustom || group.includes('.'));
    const rule = `must be a DNS subdomain${isCustom ? ' with at least one dot' : ''}`;
    errors.check(holds, `${path}.group`, group, rule);
  }
  for (const [name, value] of Object.entries({ version, kind, pluralName })) {
    if (!errors.required(`${path}.${name}`, value)) continue;
    const label = new RegExp('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$', name === 'kind' ? 'i' : '');
    errors.check(label.test(value), `${path}.${name}`, value, 'must be a DNS-1035 label');
  }
  errors.oneOf(`${path}.scope`, scope, ['Cluster', 'Namespaced']);
}

function checkAnnotations(errors: FieldErrors, metadata: ObjectMeta): void {
  for (const pointer of retainedFields(metadata)) {
    errors.check(
      /^\/(?!(apiVersion|kind|metadata(\/labels)?)?$)/.test(pointer),
      `metadata.annotations[${kubeloopAnnotations.retainFields}]`,
      pointer,
      'must be the JSON pointer of one field, such as /spec/paused',
    );
  }
  for (const name of ['propagateAnnotations', 'followHost', 'overwrite'] as const) {
    try {
      flagIn(metadata, kubeloopAnnotations[name]);
    } catch (error) {
      errors.add('metadata.annotations', messageOf(error));
    }
  }
}

function retainedFields({ annotations }: ObjectMeta): string[] {
  return annotations?.[kubeloopAnnotations.retainFields]?.split(/[\s,]+/).filter(Boolean) ?? [];
}

function kindOf<T extends KubernetesObject>(reference: TypeReference): Resource<T> {
  const { group = '', version, kind, pluralName: plural } = reference;
  const scope = reference.scope as Resource['scope'];
  return defineResource<T>({ group, version, kind, plural, scope, external: true });
}
