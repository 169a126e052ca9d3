import type { Flags } from '../go-flags.js';

/** The logging flags of Go programs, so that their Deployments keep working. */
export const klogFlags = {
  v: {
    type: 'string',
    aliases: [
      'vmodule',
      'stderrthreshold',
      'log_backtrace_at',
      'log_dir',
      'log_file',
      'log_file_max_size',
    ],
    help: 'Accepted, with no effect; see --log-level',
  },
  logtostderr: {
    type: 'boolean',
    aliases: [
      'alsologtostderr',
      'add_dir_header',
      'one_output',
      'skip_headers',
      'skip_log_headers',
    ],
    help: 'Accepted, with no effect; logs go to standard error',
  },
} as const satisfies Flags;
