import { namespaceInitOperator } from '../../operators/workspace-init/index.js';
import type { Runnable } from '../runnable.js';

export const runnable: Runnable = {
  flags: {},
  describe: namespaceInitOperator,
  prepare: (_flags, options) => ({ operator: namespaceInitOperator(), options }),
};
