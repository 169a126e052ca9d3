export { admitDataSource } from '../../objects/data-source.js';
export type {
  DataSourceFault,
  DataSourceFields,
  DataSourceGates,
  DataSourceReference,
  DataSourceRequest,
  DataSourceVerdict,
} from '../../objects/data-source.js';
export { definePopulator } from './engine/define.js';
export type {
  CleanupRequest,
  PodRequest,
  PopulateRequest,
  PopulatorOptions,
  PopulatorPod,
  PopulatorProvider,
  ProviderRequest,
} from './engine/options.js';
export { VolumePopulator } from './kinds.js';
export { definePopulatorRegistration } from './registration.js';
export { HttpSource, PodSource, S3Source } from './sources/kinds.js';
export { populatorOperator, type PopulatorOperatorOptions } from './sources/operator.js';
export { dataSourceValidatorOperator, type ValidatorOptions } from './validator.js';
