import { chartFiles } from '../../deploy/chart/chart.js';
import { checkImage } from '../../deploy/manifests.js';
import { fixedFlags } from '../../deploy/workload.js';
import type { Fields } from '../../objects/json.js';
import { formatDuration } from '../../support/duration.js';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import type { Flag, Flags } from '../go-flags.js';
import { findRunnable } from '../load.js';
import { blamingFlags, installationOf, passedFlags, type ManifestFlags } from '../manifests.js';
import { declaredValue } from '../operator-flags.js';
import { runFlags, watchNamespacesOf } from '../run-flags.js';
import { writeChart } from './write-chart.js';

export type ChartFlags = Omit<ManifestFlags, 'namespace' | 'createNamespace' | 'members'>;

/** `kubeloop chart`. `args` are flags of `kubeloop run`, and become the defaults of the values. */
export async function chartCommand(
  what: string,
  folder: string,
  args: readonly string[],
  flags: ChartFlags,
): Promise<void> {
  if (folder === '' || folder.startsWith('-'))
    throw new UsageError('say which folder to write, such as: kubeloop chart ./operator.ts chart');
  const { image } = flags;
  if (image !== undefined) blamingFlags(() => checkImage(image));
  const runnable = await findRunnable(what);
  const all: Flags = { ...runFlags, ...runnable.flags };
  const { values, given } = passedFlags(runnable, args);
  const valueOf = (name: string): unknown => (values as Fields)[name];
  const settable = Object.entries(all).filter(
    ([name, flag]) => !fixedFlags.has(name) && !flag.deployment && name !== 'watch-namespace',
  );
  const required = settable.filter(([, flag]) => flag.isRequired).map(([name]) => name);
  // A required flag may be left to whoever installs the chart.
  if (required.every((name) => given.has(name))) runnable.check?.(values);
  for (const [name, spelled] of given) {
    if (all[name]!.deployment === 'derived')
      throw new UsageError(`--${spelled} cannot be passed on: it follows from the release`);
  }
  const fixed = [...given.keys()]
    .filter((name) => all[name]!.deployment)
    .map((name) => `--${name}=${String(valueOf(name))}`);

  const files = await chartFiles({
    name: (await runnable.describe({})).name,
    defaults: {
      image: image ?? '',
      watchNamespaces: watchNamespacesOf(values) ?? [],
      flags: Object.fromEntries(
        settable
          .filter(([name]) => given.has(name))
          .map(([name, flag]) => [name, chartValue(name, flag, valueOf(name))]),
      ),
    },
    flagSchemas: Object.fromEntries(settable.map(([name, flag]) => [name, schemaOf(flag)])),
    requiredFlags: required,
    watchRefusal: all['watch-namespace']!.refusal,
    objectsOf({ replicas, ...placement }) {
      const placed = {
        ...flags,
        ...placement,
        replicas: replicas?.toString() ?? flags.replicas,
        createNamespace: false,
      };
      return installationOf(what, runnable, fixed, placed, { isChart: true });
    },
  });
  const problems = await writeChart(folder, files);
  for (const problem of problems) process.stderr.write(`kubeloop: ${printable(problem)}\n`);
  if (problems.length > 0) process.exitCode = 1;
  else process.stderr.write(`the chart in ${printable(folder)} is up to date\n`);
}

function chartValue(name: string, flag: Flag, value: unknown): unknown {
  if (flag.schema) return declaredValue(name, flag.schema, value);
  return flag.type === 'duration' ? formatDuration(value as number) : value;
}

function schemaOf({ type, help, choices, schema }: Flag): Fields {
  const duration = { type: 'string', pattern: '^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$' };
  const plain = type === 'duration' ? duration : { type, enum: choices };
  return { description: help, ...(schema ? portable(schema) : plain) };
}

/** The keywords that every Helm reads as JavaScript does. The operator checks the rest as it starts. */
function portable(schema: Fields): Fields {
  const known = /^(type|enum|(min|max)(imum|Length|Items)|exclusiveM(in|ax)imum)$/;
  const kept = Object.fromEntries(Object.entries(schema).filter(([key]) => known.test(key)));
  // A comma would part one item into two.
  return schema.items
    ? { ...kept, items: { ...portable(schema.items as Fields), pattern: '^[^,]*$' } }
    : kept;
}
