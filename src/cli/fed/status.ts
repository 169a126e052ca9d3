import { isForbidden } from '../../client/errors.js';
import { stringifyJson } from '../../objects/json.js';
import { formatKey } from '../../objects/types.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { readStatus, type StatusReport } from '../../operators/federation/tools.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { readRules } from '../status/inputs.js';
import { defineCommand, expectWords } from './command.js';
import { dataOutputFlag, namespaceFlag } from './flags.js';
import { print, table } from './output.js';
import { findType } from './type-names.js';

export const status = defineCommand({
  summary: 'show each federated object in each cluster, with its health',
  usage: '[TYPE [NAME]]',
  example: 'deployments -n shop',
  flags: {
    namespace: { ...namespaceFlag, help: 'Only this namespace. Without it, all' },
    output: dataOutputFlag,
    'status-rules': { type: 'string', help: 'A YAML file of rules that judge kinds' },
  },
  async run({ host }, words, flags) {
    expectWords(words.slice(2));
    const [typeName, name] = words;
    const rules = await readRules(flags['status-rules']);
    const settings = await host.settings().catch((error: unknown) => {
      if (!isForbidden(error)) throw error;
      if (flags.namespace) return undefined;
      throw new KubeloopError(`${messageOf(error)}; as a tenant, name your namespace with -n`);
    });
    const namespace = flags.namespace || (settings?.isLimited ? host.namespace : undefined);
    const all = typeName
      ? [await findType(host, typeName, { forTenants: true })]
      : await host.visibleTypes();
    const types = all.filter((it) => typeName || !namespace || it.federated.scope === 'Namespaced');
    const report = await readStatus(host, types, { namespace, name, rules });
    const rows = report.objects;
    if (name && rows.length === 0)
      throw new KubeloopError(`the host has no ${types[0]!.federated.kind} ${name}`);
    if (flags.output === 'json') process.stdout.write(`${stringifyJson(rows, 2)}\n`);
    else if (flags.output) process.stdout.write(stringifyYaml([rows]));
    else print(...render(report));
  },
});

function render({ objects: rows, clusters: names }: StatusReport): string[] {
  if (rows.length === 0) return ['No federated objects.'];
  const lines = table([
    ['NAMESPACE', 'KIND', 'NAME', 'PROPAGATED', ...names],
    ...rows.map(({ namespace = '-', kind, name, propagation, clusters }) => {
      const cells = new Map(Object.entries(clusters));
      const shown = names.map((it) => cells.get(it)?.code ?? cells.get(it)?.health ?? '-');
      return [namespace, kind, name, propagation, ...shown];
    }),
  ]);
  const reasons = rows.flatMap((row) =>
    Object.entries(row.clusters).flatMap(([cluster, { reason }]) =>
      reason ? [`${row.kind} ${formatKey(row)} in ${cluster}: ${reason}`] : [],
    ),
  );
  return reasons.length > 0 ? [...lines, '', ...reasons] : lines;
}
