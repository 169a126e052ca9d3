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
export type { PopulatorOperatorOptions } from './sources/download.js';
export { HttpSource, OciSource, PodSource, S3Source } from './sources/kinds.js';
export { populatorOperator } from './sources/operator.js';
export { dataSourceValidatorOperator, type DataSourceValidatorOptions } from './validator.js';
