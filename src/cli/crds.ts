import { operatorCrds, type CrdManifest } from '../deploy/crds.js';
import { checkedNamespace } from '../deploy/manifests.js';
import { stringifyYaml } from '../objects/yaml.js';
import { UsageError } from './errors.js';
import { findRunnable } from './load.js';
import { blamingFlags, passedFlags } from './manifests.js';
import { stopSignal } from './stop-signal.js';
import type { CheckFlags } from './upgrade/check.js';
import type { MigrateFlags } from './upgrade/migrate.js';

export interface CrdsFlags extends CheckFlags {
  readonly namespace?: string;
  readonly check?: boolean;
}

/** `kubeloop crds`. `args` are flags of `kubeloop run`. */
export async function crdsCommand(
  what: string,
  args: readonly string[],
  flags: CrdsFlags,
): Promise<void> {
  const { check, filename, kubeconfig, context, all } = flags;
  if (!check && (filename ?? kubeconfig ?? context ?? all))
    throw new UsageError('-f, --kubeconfig, --context and --all go with --check');
  if (filename && (kubeconfig ?? context))
    throw new UsageError('--check compares with files or with a cluster, and not with both');
  const crds = await crdsNamedBy(what, args, flags);
  if (check) await (await import('./upgrade/check.js')).checkCrds(crds, flags);
  else if (crds.length > 0) process.stdout.write(stringifyYaml(crds));
}

/** `kubeloop migrate`. */
export async function migrateCommand(what: string, flags: MigrateFlags): Promise<void> {
  const crds = await crdsNamedBy(what, [], {});
  await (await import('./upgrade/migrate.js')).migrateCrds(crds, flags, stopSignal());
}

async function crdsNamedBy(
  what: string,
  args: readonly string[],
  flags: { readonly namespace?: string },
): Promise<CrdManifest[]> {
  const runnable = await findRunnable(what);
  const { values } = passedFlags(runnable, args);
  const shaped = args.length > 0 ? runnable.deployment?.(values, flags.namespace, '') : undefined;
  const operator = shaped?.operator ?? (await runnable.describe(flags));
  // Without its conversion webhook, a CRD would lose the fields in which its versions differ.
  const namespace = blamingFlags(() => checkedNamespace(operator, flags));
  const crds = operatorCrds(operator, { namespace });
  if (crds.length === 0)
    process.stderr.write(`operator "${operator.name}" defines no kind of its own\n`);
  return crds;
}
