import { namespaceInitOperator } from '../../operators/workspace-init/index.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';

export const runnable: Runnable = {
  flags: {
    'watch-namespace': {
      ...runFlags['watch-namespace'],
      refusal: 'each NamespaceInitTarget selects the namespaces that namespace-init fills',
    },
  },
  describe: namespaceInitOperator,
  prepare: (_flags, options) => ({ operator: namespaceInitOperator(), options }),
};
