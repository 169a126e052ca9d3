import type { RunOptions } from '../../runtime/options.js';
import type { Flags, FlagValues } from '../go-flags.js';
import { runFlags } from '../run-flags.js';
import { klogFlags } from './klog-flags.js';

/** The metrics flags of the Kubernetes storage programs. */
export const storageFlags = {
  'metrics-bind-address': { ...runFlags['metrics-bind-address'], aliases: ['http-endpoint'] },
  'metrics-path': { type: 'string', default: '/metrics', help: 'The path of the metrics' },
  ...klogFlags,
} as const satisfies Flags;

export function withMetricsPath(
  options: RunOptions,
  values: FlagValues<typeof storageFlags>,
): RunOptions {
  const { metrics } = options;
  return { ...options, metrics: metrics && { ...metrics, path: values['metrics-path'] } };
}
