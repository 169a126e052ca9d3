import { namespaceInit } from '../../controllers/workspace-init/index.js';
import type { Runnable } from '../runnable.js';

export const runnable: Runnable = {
  flags: {},
  describe: namespaceInit,
  prepare: (_flags, options) => ({ operator: namespaceInit(), options }),
};
