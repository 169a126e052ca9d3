import { Event } from '../../api/core/v1.js';
import { stringifyJson } from '../../objects/json.js';
import { formatKey, type UnknownObject } from '../../objects/types.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { isNamespaceKind, type FederatedObject } from '../../operators/federation/api/federated.js';
import { managed } from '../../operators/federation/api/names.js';
import { noneIfNotInstalled } from '../../operators/federation/reads.js';
import { byText } from '../../operators/federation/rules/json.js';
import type { FederatedType } from '../../operators/federation/rules/type-config.js';
import { computeStatus } from '../../status.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { defineCommand, expectWords, namespaceFlag, print } from './command.js';
import type { Host, MemberAccess } from './host.js';
import { findType } from './type-names.js';

/** One object in one cluster. */
interface Cell {
  /** The propagation code, if there is one. */
  readonly code?: string;
  /** By kstatus; `NotFound` and `Unknown` too. */
  readonly health: string;
  readonly reason?: string;
}

interface Row {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  /** `True`, the reason why not, or `Pending` while the controller has not seen the last change. */
  readonly propagation: string;
  readonly clusters: Readonly<Record<string, Cell>>;
}

type Copies = Map<string, UnknownObject> | Error;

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
  async run(host, words, flags) {
    expectWords(words.slice(2));
    const [typeName, name] = words;
    const { isLimited } = await host.settings();
    const namespace = flags.namespace || (isLimited ? host.namespace : undefined);
    const all = typeName ? [await findType(host, typeName)] : await host.types();
    const types = all.filter((it) => typeName || !namespace || it.federated.scope === 'Namespaced');
    const members = await host.members();
    const found = await Promise.all(types.map((it) => rowsOf(host, it, members, namespace, name)));
    const rows = found
      .flat()
      .sort((a, b) => byText(a.namespace ?? '', b.namespace ?? '') || byText(a.kind, b.kind));
    if (name && rows.length === 0)
      throw new KubeloopError(`the host has no ${types[0]!.federated.kind} ${name}`);
    if (flags.output === 'json') process.stdout.write(`${stringifyJson(rows, 2)}\n`);
    else if (flags.output) process.stdout.write(stringifyYaml([rows]));
    else print(...render(rows, members));
  },
});

async function rowsOf(
  host: Host,
  { federated, target }: FederatedType,
  members: readonly MemberAccess[],
  namespace: string | undefined,
  name: string | undefined,
): Promise<Row[]> {
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  const objects = await host.client
    .list(federated, { namespace, fields })
    .catch(noneIfNotInstalled);
  if (!objects?.length) return [];
  const listCopies = async (member: MemberAccess): Promise<Copies> => {
    const copies = await (
      await member.client()
    ).list(target, { namespace, fields, labels: managed });
    return new Map(copies.map((copy) => [formatKey(copy.metadata), copy]));
  };
  const [warnings, ...copies] = await Promise.all([
    readWarnings(host, federated.kind, namespace),
    ...members.map((member) => listCopies(member).catch((error: Error) => error)),
  ]);
  const copiesIn = new Map(members.map((member, index) => [member.name, copies[index]!]));
  return objects.map((object) => {
    const { namespace, name, uid } = object.metadata;
    const key = isNamespaceKind(target) ? name : formatKey(object.metadata);
    const cells = (object.status?.clusters ?? []).map(({ name: cluster, status: code }) => {
      const cell = healthOf(copiesIn.get(cluster) ?? new Error('it is no member'), key);
      const warning = code && warnings.get(uid)?.findLast((it) => it.includes(`"${cluster}"`));
      return [cluster, { code, health: cell.health, reason: warning || cell.reason }] as const;
    });
    const clusters = Object.fromEntries(cells);
    return { kind: target.kind, namespace, name, propagation: propagationOf(object), clusters };
  });
}

/** The text of a failure is in Events alone. By the object's UID, the latest last. */
async function readWarnings(host: Host, kind: string, namespace: string | undefined) {
  const fields = { type: 'Warning', 'involvedObject.kind': kind };
  const events = await host.client.list(Event, { namespace, fields }).catch(() => []);
  const messages = new Map<string | undefined, string[]>();
  for (const event of events.toSorted((a, b) =>
    byText(a.lastTimestamp ?? '', b.lastTimestamp ?? ''),
  )) {
    const { uid } = event.involvedObject;
    if (!messages.get(uid)?.push(event.message ?? '')) messages.set(uid, [event.message ?? '']);
  }
  return messages;
}

function healthOf(copies: Copies, key: string): Cell {
  if (copies instanceof Error) return { health: 'Unknown', reason: copies.message };
  const copy = copies.get(key);
  if (!copy) return { health: 'NotFound' };
  try {
    const { status, message } = computeStatus(copy);
    return { health: status, reason: status === 'Current' ? undefined : message };
  } catch (error) {
    return { health: 'Unknown', reason: messageOf(error) };
  }
}

function propagationOf({ metadata, status }: FederatedObject): string {
  if (metadata.deletionTimestamp) return 'Deleting';
  const condition = status?.conditions?.find(({ type }) => type === 'Propagation');
  if (!condition || status?.observedGeneration !== metadata.generation) return 'Pending';
  return condition.reason || condition.status;
}

function render(rows: readonly Row[], members: readonly MemberAccess[]): string[] {
  if (rows.length === 0) return ['No federated objects.'];
  const names = members.map(({ name }) => name);
  const table = [
    ['NAMESPACE', 'KIND', 'NAME', 'PROPAGATED', ...names],
    ...rows.map(({ namespace = '-', kind, name, propagation, clusters }) => {
      const cells = new Map(Object.entries(clusters));
      const shown = names.map((it) => cells.get(it)?.code ?? cells.get(it)?.health ?? '-');
      return [namespace, kind, name, propagation, ...shown].map(printable);
    }),
  ];
  const widths = table[0]!.map((_title, at) =>
    table.reduce((most, cells) => Math.max(most, cells[at]!.length), 0),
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
