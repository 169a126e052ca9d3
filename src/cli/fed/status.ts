import { stringifyJson } from '../../objects/json.js';
import { formatKey } from '../../objects/types.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { readStatus, type StatusReport } from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag } from './flags.js';
import { print } from './output.js';
import { findType } from './type-names.js';

export const status = defineCommand({
  summary: 'show each federated object in each cluster, with its health',
  usage: '[TYPE [NAME]]',
  example: 'deployments -n shop',
  flags: {
    namespace: { ...namespaceFlag, help: 'Only this namespace. Without it, all' },
    output: {
      type: 'string',
      aliases: ['o'],
      choices: ['json', 'yaml'],
      help: 'In place of a table',
    },
  },
  async run({ host }, words, flags) {
    expectWords(words.slice(2));
    const [typeName, name] = words;
    const { isLimited } = await host.settings();
    const namespace = flags.namespace || (isLimited ? host.namespace : undefined);
    const all = typeName ? [await findType(host, typeName)] : await host.types();
    const types = all.filter((it) => typeName || !namespace || it.federated.scope === 'Namespaced');
    const report = await readStatus(host, types, { namespace, name });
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
  const table = [
    ['NAMESPACE', 'KIND', 'NAME', 'PROPAGATED', ...names],
    ...rows.map(({ namespace = '-', kind, name, propagation, clusters }) => {
      const cells = new Map(Object.entries(clusters));
      const shown = names.map((it) => cells.get(it)?.code ?? cells.get(it)?.health ?? '-');
      return [namespace, kind, name, propagation, ...shown].map(printable);
    }),
  ];
  const widths = table[0]!.map((_title, at) =>
    table.reduce((max, cells) => Math.max(max, cells[at]!.length), 0),
  );
  const lines = table.map((cells) =>
    cells
      .map((it, at) => it.padEnd(widths[at]!))
      .join('  ')
      .trimEnd(),
  );
  const reasons = rows.flatMap((row) =>
    Object.entries(row.clusters).flatMap(([cluster, { reason }]) =>
      reason ? [`${row.kind} ${formatKey(row)} in ${cluster}: ${reason}`] : [],
    ),
  );
  return reasons.length > 0 ? [...lines, '', ...reasons] : lines;
}
