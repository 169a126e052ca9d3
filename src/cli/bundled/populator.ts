import { isDnsLabel } from '../../objects/names.js';
import { populatorOperator } from '../../operators/populator/index.js';
import { UsageError } from '../errors.js';
import type { Flags } from '../go-flags.js';
import type { Runnable } from '../runnable.js';
import { storageFlags, withMetricsPath } from './storage-flags.js';

const flags = {
  namespace: {
    type: 'string',
    deployment: 'derived',
    help: "Where prime claims and Pods live. Without it, in each claim's namespace",
  },
  'image-name': { type: 'string', help: 'The image of the Pods; its entry point is kubeloop' },
  'proxy-secret': {
    type: 'string',
    help: 'A Secret beside the Pods, with HTTPS_PROXY and perhaps HTTP_PROXY and NO_PROXY',
  },
  'keep-failed-pods': {
    type: 'boolean',
    default: false,
    help: 'Keep a failed Pod until it is deleted or its source changes',
  },
  mode: { type: 'string', choices: ['controller'], help: 'Accepted, with no effect' },
  ...storageFlags,
} as const satisfies Flags;

const defaultNamespace = 'populator-system';

export const runnable: Runnable<typeof flags> = {
  flags,
  // The image has no bearing on the CRDs or the roles.
  describe: ({ namespace }) =>
    populatorOperator({ image: 'kubeloop', namespace: checked(namespace) }),
  deployment(values, asked, image) {
    const namespace = asked ?? (values.namespace || defaultNamespace);
    if (values.namespace && values.namespace !== namespace)
      throw new UsageError('the populator works in the namespace that it runs in; give only one');
    return { namespace, args: [`--namespace=${namespace}`, `--image-name=${image}`] };
  },
  prepare(values, options) {
    const {
      'image-name': image,
      'keep-failed-pods': keepFailedPods,
      'proxy-secret': proxySecret,
    } = values;
    if (!image) {
      throw new UsageError(
        'say which image fills the volumes: --image-name registry.example.com/kubeloop:TAG',
      );
    }
    return {
      operator: populatorOperator({
        image,
        namespace: checked(values.namespace),
        keepFailedPods,
        proxySecret,
      }),
      options: withMetricsPath(options, values),
    };
  },
};

function checked(namespace: string | undefined): string | undefined {
  if (!namespace || isDnsLabel(namespace)) return namespace || undefined;
  throw new UsageError(`--namespace: ${JSON.stringify(namespace)} is not the name of a namespace`);
}
