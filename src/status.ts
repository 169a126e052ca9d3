export {
  findCondition,
  formatTime,
  isConditionTrue,
  mergeConditions,
  type Condition,
} from './objects/conditions.js';
export { computeStatus } from './objects/kstatus/compute.js';
export type { ComputeOptions, StatusRule, StatusVerdict } from './objects/kstatus/options.js';
export type { Status, StatusResult } from './objects/kstatus/result.js';
export { readStatusRules } from './objects/kstatus/rule-file.js';
