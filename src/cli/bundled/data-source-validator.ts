import { dataSourceValidatorOperator } from '../../operators/populator/index.js';
import { UsageError } from '../errors.js';
import type { Flags } from '../go-flags.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';
import { storageFlags, withMetricsPath } from './storage-flags.js';

const flags = {
  'worker-threads': { type: 'number', default: 10, help: 'Claims that are checked at one time' },
  'leader-elect': { ...runFlags['leader-elect'], aliases: ['leader-election'] },
  'leader-election-id': {
    type: 'string',
    default: 'data-source-validator-leader',
    help: 'The name of the Lease',
  },
  'leader-elect-lease-duration': {
    ...runFlags['leader-elect-lease-duration'],
    aliases: ['leader-election-lease-duration'],
  },
  'leader-elect-renew-deadline': {
    ...runFlags['leader-elect-renew-deadline'],
    aliases: ['leader-election-renew-deadline'],
  },
  'leader-elect-retry-period': {
    ...runFlags['leader-elect-retry-period'],
    aliases: ['leader-election-retry-period'],
  },
  ...storageFlags,
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: () => dataSourceValidatorOperator(),
  prepare(values, options) {
    const concurrency = values['worker-threads'];
    if (!Number.isInteger(concurrency) || concurrency < 1)
      throw new UsageError('--worker-threads must be a whole number from 1 up');
    return {
      operator: dataSourceValidatorOperator({ concurrency }),
      options: withMetricsPath(options, values),
    };
  },
};
