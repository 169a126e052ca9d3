export { admitDataSource } from '../../objects/data-source.js';
export type {
  DataSourceFault,
  DataSourceFields,
  DataSourceGates,
  DataSourceReference,
  DataSourceRequest,
  DataSourceVerdict,
} from '../../objects/data-source.js';
