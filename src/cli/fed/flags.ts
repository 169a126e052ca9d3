import { defaultNamespace } from '../../operators/federation/tools.js';
import { klogFlags } from '../bundled/klog-flags.js';
import type { Flags } from '../go-flags.js';

export const commonFlags = {
  kubeconfig: {
    type: 'string',
    help: 'The kubeconfig file. Without it: KUBECONFIG, ~/.kube/config',
  },
  'host-cluster-context': {
    type: 'string',
    help: "The host's context. Without it, the current one",
  },
  'kubefed-namespace': { type: 'string', default: defaultNamespace, help: 'The system namespace' },
  'dry-run': {
    type: 'boolean',
    default: false,
    help: 'Say what would be done, and change nothing',
  },
  ...klogFlags,
  v: { ...klogFlags.v, help: 'Accepted, with no effect' },
  help: { type: 'boolean', default: false, aliases: ['h'], help: 'Show this text' },
} as const satisfies Flags;

export const namespaceFlag = {
  type: 'string',
  aliases: ['n'],
  help: "The object's namespace. Without it, the context's",
} as const;

export const outputFlag = {
  type: 'string',
  aliases: ['o'],
  choices: ['yaml'],
  help: 'Print the objects, in place of creating them',
} as const;

export const dataOutputFlag = {
  type: 'string',
  aliases: ['o'],
  choices: ['json', 'yaml'],
  help: 'In place of a table',
} as const;
