import { resourceGroupOperator } from '../../operators/resource-group/index.js';
import type { Flags } from '../go-flags.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';
import { readRules } from '../status/inputs.js';
import { klogFlags } from './klog-flags.js';

const ignoredHelp = 'Accepted for the sake of existing Deployments; it has no effect';

const flags = {
  'ready-condition': {
    type: 'boolean',
    default: false,
    help: 'Add a Ready condition, true when all members at any depth are Current',
  },
  'status-rules': { type: 'string', help: 'A YAML file of rules that judge kinds' },
  'kstatus-only': {
    type: 'boolean',
    default: false,
    help: 'Judge as kstatus does, with no conventions or built-in rules',
  },
  'wait-for-jobs': { type: 'boolean', default: false, help: 'A Job is InProgress until it ends' },
  'wait-for-first-status': {
    type: 'boolean',
    default: false,
    help: 'A custom resource with no status is InProgress at any age',
  },
  'check-condition-generation': {
    type: 'boolean',
    default: false,
    help: 'Your rules and --kstatus-only also distrust an outdated condition',
  },
  'metrics-bind-address': {
    ...runFlags['metrics-bind-address'],
    default: ':8080',
    aliases: ['metrics-addr'],
  },
  'leader-elect': { ...runFlags['leader-elect'], aliases: ['enable-leader-election'] },
  'leader-election-id': {
    type: 'string',
    default: '413d8c8e.gke.io',
    help: 'The name of the Lease',
  },
  'enable-pprof': { type: 'boolean', default: false, help: ignoredHelp },
  'pprof-port': { type: 'number', help: ignoredHelp },
  ...klogFlags,
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: () => resourceGroupOperator(),
  async prepare(values, options) {
    if (values['enable-pprof']) {
      options.log?.warn('--enable-pprof has no effect; profile with node --cpu-prof or --inspect');
    }
    const operator = resourceGroupOperator({
      readyCondition: values['ready-condition'],
      rules: await readRules(values['status-rules']),
      kstatusOnly: values['kstatus-only'],
      waitForJobs: values['wait-for-jobs'],
      waitForFirstStatus: values['wait-for-first-status'],
      checkConditionGeneration: values['check-condition-generation'],
    });
    return { operator, options };
  },
};
