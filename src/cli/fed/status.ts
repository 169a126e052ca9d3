import { isForbidden } from '../../client/errors.js';
import { stringifyJson } from '../../objects/json.js';
import { formatKey } from '../../objects/types.js';
import { stringifyYaml } from '../../objects/yaml.js';
import {
  readStatus,
  type ObjectStatus,
  type StatusReport,
} from '../../operators/federation/tools.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { readRules } from '../status/inputs.js';
import { defineCommand, expectWords } from './command.js';
import { dataOutputFlag, namespaceFlag } from './flags.js';
import { print, table } from './output.js';
import { findTypes, splitName } from './type-names.js';

export const status = defineCommand({
  summary: 'show each propagated object in each cluster, with its health',
  usage: '[TYPE [NAME]]',
  example: 'deployments -n shop',
  flags: {
    namespace: { ...namespaceFlag, help: 'Only this namespace. Without it, all' },
    output: dataOutputFlag,
    'status-rules': { type: 'string', help: 'A YAML file of rules that judge kinds' },
  },
  async run({ host }, given, flags) {
    const words = splitName(given, 0);
    expectWords(words.slice(2));
    const [typeName, name] = words;
    const rules = await readRules(flags['status-rules']);
    const settings = await host.settings().catch((error: unknown) => {
      if (!isForbidden(error)) throw error;
      if (flags.namespace) return undefined;
      throw new KubeloopError(`${messageOf(error)}; as a tenant, name your namespace with -n`);
    });
    const namespace = flags.namespace || (settings?.isLimited ? host.namespace : undefined);
    const types = await findTypes(host, typeName, namespace);
    const report = await readStatus(host, types, {
      namespace,
      name,
      rules,
      isOfAnyKind: typeName === undefined,
    });
    const rows = report.objects;
    if (name && rows.length === 0)
      throw new KubeloopError(
        types.plain[0]
          ? `the host has no ${types.plain[0].kind} ${name} that is federated or that a policy places`
          : `the host has no ${types.federated[0]!.federated.kind} ${name}`,
      );
    if (flags.output === 'json') process.stdout.write(`${stringifyJson(rows, 2)}\n`);
    else if (flags.output) process.stdout.write(stringifyYaml([rows]));
    else for (const line of render(report, name !== undefined)) print(line);
  },
});

function render({ objects: rows, clusters: names }: StatusReport, isNamed: boolean): string[] {
  if (rows.length === 0) return ['No federated objects.'];
  const lines = table([
    ['NAMESPACE', 'KIND', 'NAME', 'PROPAGATED', ...names],
    ...rows.map(({ namespace = '-', kind, name, propagation, clusters }) => {
      const cells = new Map(Object.entries(clusters));
      const shown = names.map((it) => cells.get(it)?.code ?? cells.get(it)?.health ?? '-');
      return [namespace, kind, name, propagation, ...shown];
    }),
  ]);
  const reasons = rows.flatMap((row) => [
    ...(row.message ? [`${row.kind} ${formatKey(row)}: ${row.message}`] : []),
    ...Object.entries(row.clusters).flatMap(([cluster, { reason }]) =>
      reason ? [`${row.kind} ${formatKey(row)} in ${cluster}: ${reason}`] : [],
    ),
  ]);
  const parts = [lines, ...(isNamed ? rows.map(renderPlacement) : []), reasons];
  return parts.filter((it) => it.length > 0).flatMap((it, at) => (at > 0 ? ['', ...it] : it));
}

/** For an object that a policy places, a row for each member. */
function renderPlacement(row: ObjectStatus): string[] {
  if (!row.notChosen) return [];
  const copies = Object.entries(row.clusters).map(([name, copy]) => {
    const { replicas, readyReplicas = '?', health, code = '-', placement = '-' } = copy;
    const ready = replicas === undefined ? '-' : `${readyReplicas}/${replicas}`;
    return [name, ready, health, code, row.notChosen![name] ?? placement];
  });
  const others = Object.entries(row.notChosen)
    .filter(([name]) => !Object.hasOwn(row.clusters, name))
    .map(([name, reason]) => [name, '-', '-', '-', reason]);
  const rows = [...copies, ...others];
  return [
    `${row.kind} ${formatKey(row)} follows ${row.policy ?? 'the objects that need it'}`,
    ...(rows.length > 0 ? table([['CLUSTER', 'READY', 'HEALTH', 'CODE', 'WHY'], ...rows]) : []),
  ];
}
