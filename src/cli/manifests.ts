import {
  ManifestOptionError,
  manifestsOf,
  memberManifestsOf,
  type ManifestOptions,
} from '../deploy/manifests.js';
import { fixedFlags } from '../deploy/workload.js';
import type { Manifest } from '../objects/manifests.js';
import { stringifyYaml } from '../objects/yaml.js';
import { bundled } from './bundled/index.js';
import { UsageError } from './errors.js';
import { parseFlags } from './go-flags.js';
import { findRunnable } from './load.js';
import { runFlags, watchNamespacesOf, type RunValues } from './run-flags.js';
import type { Runnable } from './runnable.js';

export interface ManifestFlags extends Partial<
  Omit<ManifestOptions, 'command' | 'args' | 'replicas' | 'secureMetrics' | 'watchNamespaces'>
> {
  readonly replicas?: string;
  readonly metricsSecure?: boolean;
  readonly members?: boolean;
}

/** `kubeloop manifests`. `args` are passed on to `kubeloop run`. */
export async function manifestsCommand(
  what: string,
  args: readonly string[],
  flags: ManifestFlags,
): Promise<void> {
  const { image, members } = flags;
  if (image === undefined && !members) {
    throw new UsageError(
      'say which image runs the operator: --image registry.example.com/NAME:TAG',
    );
  }
  const runnable = await findRunnable(what);
  const { values } = passedFlags(runnable, args);
  if (!members) runnable.check?.(values);
  const watchNamespaces = watchNamespacesOf(values);
  const objects = await installationOf(what, runnable, args, { ...flags, watchNamespaces });
  process.stdout.write(stringifyYaml(objects));
}

/** Reads the flags after `--`. A mistake is better found here than in a Pod that cannot start. */
export function passedFlags(
  runnable: Runnable,
  args: readonly string[],
): { values: RunValues; given: ReadonlyMap<string, string> } {
  const { values, words, given } = parseFlags({ ...runFlags, ...runnable.flags }, args);
  const [stray] = words;
  if (stray !== undefined) throw new UsageError(`unexpected argument "${stray}"`);
  for (const [name, spelled] of given) {
    if (!fixedFlags.has(name)) continue;
    throw new UsageError(`--${spelled} cannot be passed on: other manifests depend on that flag`);
  }
  return { values, given };
}

/** The objects that `manifests` prints, and that a chart is made of. */
export async function installationOf(
  what: string,
  runnable: Runnable,
  args: readonly string[],
  flags: ManifestFlags & Pick<ManifestOptions, 'watchNamespaces'>,
  { isChart = false } = {},
): Promise<Manifest[]> {
  const { image, members, replicas, metricsSecure: secureMetrics } = flags;
  const { values } = passedFlags(runnable, args);
  const more = runnable.deployment?.(values, flags.namespace, image ?? '') ?? {};
  const { namespace = flags.namespace } = more;
  const selfCreated = isChart ? more.selfCreated : undefined;
  if (selfCreated?.refusal) throw new UsageError(selfCreated.refusal);
  const objects = more.objects?.filter(({ kind }) => !selfCreated?.kinds.includes(kind)) ?? [];
  const operator = more.operator ?? (await runnable.describe({ namespace }));
  const options = {
    ...flags,
    image: image ?? '',
    // A module's image knows where its module is. One image serves every bundled controller.
    command: bundled.has(what) ? ['run', what] : [],
    namespace,
    args: [...(selfCreated?.args ?? []), ...(more.args ?? []), ...args],
    replicas: replicas === undefined ? undefined : Number(/^\d+$/.exec(replicas)?.[0]),
    secureMetrics,
  };
  const manifests = blamingFlags(() =>
    (members ? memberManifestsOf : manifestsOf)(operator, options),
  );
  // Other objects go before the webhook configurations, whose server is not running yet.
  const hooks = manifests.filter(({ webhooks }) => webhooks);
  const rest = manifests.filter(({ webhooks }) => !webhooks);
  return [...rest, ...(members ? [] : objects), ...hooks];
}

/** Reports an option that `derive` refuses as wrong usage, since it came from the command line. */
export function blamingFlags<T>(derive: () => T): T {
  try {
    return derive();
  } catch (error) {
    throw error instanceof ManifestOptionError ? new UsageError(error.message) : error;
  }
}
