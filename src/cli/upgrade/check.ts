import {
  crdChangesOf,
  schemaOf,
  storageOf,
  storedVersionsOf,
  versionIn,
  type Crd,
  type SchemaChange,
} from '../../deploy/crd-changes.js';
import type { CrdManifest } from '../../deploy/crds.js';
import { formatKey, type UnknownObject } from '../../objects/types.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { countOf, kindAt, sampleFor, withCluster, type ClusterFlags } from './cluster.js';
import { inCluster, inFiles, type Installed } from './installed.js';
import { brokenRules, judge } from './object-faults.js';

export interface CheckFlags extends ClusterFlags {
  readonly filename?: readonly string[];
  readonly all?: boolean;
}

interface Report {
  /** How many changes lose data or break clients. */
  readonly breaks: number;
  readonly lines: readonly string[];
  readonly isIncomplete?: boolean;
}

/** `kubeloop crds --check`. It throws if a change loses data or breaks clients, or may. */
export async function checkCrds(crds: readonly CrdManifest[], flags: CheckFlags): Promise<void> {
  if (flags.filename) return compare(crds, await inFiles(flags.filename), flags);
  return withCluster(flags, (client, label) => compare(crds, inCluster(client, label), flags));
}

async function compare(
  crds: readonly CrdManifest[],
  installed: Installed,
  flags: CheckFlags,
): Promise<void> {
  const reports: Report[] = [];
  const print = (name: string, report: Report): void => {
    const [head, ...rest] = report.lines;
    const lines = [`${name}: ${head}`, ...rest.map((it) => `  ${it}`)];
    process.stdout.write(`${lines.map(printable).join('\n')}\n`);
    reports.push(report);
  };
  for (const crd of crds) {
    const { name } = crd.metadata;
    const report = await reportOn(name, crd as unknown as Crd, installed, flags).catch(
      (error: unknown) => ({
        breaks: 0,
        lines: [`not checked: ${messageOf(error)}`],
        isIncomplete: true,
      }),
    );
    print(name, report);
  }
  const names = crds.map(({ metadata }) => metadata.name);
  // Files may hold other projects' CRDs too. Ours shares a group or a plural, unless nothing matches.
  const isUnrelated = !installed.released.some((it) => names.includes(it));
  const partsOf = (name: string): string[] => name.split(/\.(.*)/, 2);
  for (const name of installed.released.filter((it) => !names.includes(it))) {
    const isOurs = names.some((it) => partsOf(it).some((part, at) => part === partsOf(name)[at]));
    if (isOurs || isUnrelated)
      print(name, {
        breaks: 1,
        lines: ['is no longer defined, and deleting a CRD deletes its objects'],
      });
  }

  const breaks = reports.reduce((sum, it) => sum + it.breaks, 0);
  if (breaks > 0)
    throw new KubeloopError(
      `compared with ${installed.label}, ${countOf(breaks, 'change')} would lose data or break clients`,
    );
  if (reports.some(({ isIncomplete }) => isIncomplete))
    throw new KubeloopError(`the comparison with ${installed.label} is incomplete`);
}

async function reportOn(
  name: string,
  after: Crd,
  installed: Installed,
  flags: CheckFlags,
): Promise<Report> {
  const before = await installed.crd(name);
  if (!before) return { breaks: 0, lines: ['is new'] };
  const { breaks, schemas } = crdChangesOf(before, after);
  const lines = [...breaks];
  let count = breaks.length;
  for (const change of schemas) {
    const { from, to, narrowings } = change;
    const where =
      from.name === to.name
        ? from.name
        : `${from.name} written as ${to.name} with no conversion webhook`;
    lines.push(...narrowings.map((it) => `${where}: ${it.path || 'the object'} ${it.change}`));
    lines.push(...(await failingObjects(before, change, installed, flags)).map((it) => `  ${it}`));
    count += narrowings.length;
  }
  const managed = await managedInRemoved(before, after, installed, flags);
  lines.push(...managed);
  if (managed.length > 0) count++;
  const storage = storageOf(after).name;
  if (installed.client && storedVersionsOf(before).some((it) => it !== storage))
    lines.push(`new writes are stored as ${storage}; kubeloop migrate rewrites the older objects`);
  return {
    breaks: count,
    lines: [count === 0 ? 'is safe to apply' : countOf(count, 'breaking change'), ...lines],
  };
}

/** A server fails each server-side apply of an object whose `managedFields` name a removed version. */
async function managedInRemoved(
  before: Crd,
  after: Crd,
  installed: Installed,
  flags: CheckFlags,
): Promise<string[]> {
  const { group, versions } = before.spec;
  const removed = versions
    .filter(({ name }) => !versionIn(after, name))
    .map(({ name }) => `${group}/${name}`);
  const readable = [storageOf(before), ...versions].find(({ served }) => served);
  if (removed.length === 0 || !readable) return [];
  const sample = sampleFor(flags);
  for await (const objects of installed.objects(kindAt(before, readable))) {
    for (const { metadata } of objects)
      if (metadata.managedFields?.some(({ apiVersion = '' }) => removed.includes(apiVersion)))
        sample.add(formatKey(metadata));
  }
  if (sample.count === 0) return [];
  return [
    `${countOf(sample.count, 'object')} could no longer be applied, for managedFields of a removed version; set served: false on it first, and run kubeloop migrate:`,
    ...sample.lines.map((it) => `  ${it}`),
  ];
}

/** Lines on the objects that a change of schema would refuse, or take fields from. */
async function failingObjects(
  before: Crd,
  change: SchemaChange,
  installed: Installed,
  flags: CheckFlags,
): Promise<string[]> {
  const { from, to, narrowings } = change;
  // No object is in a version that is new, and none can be read in one that is not served.
  if (!versionIn(before, from.name)?.served) return [];
  const sample = sampleFor(flags);
  const note = ({ metadata }: UnknownObject, faults: readonly string[]): void => {
    if (faults.length > 0)
      sample.add(`${formatKey(metadata)}: ${faults.join('; ').slice(0, 1000)}`);
  };
  const hasRules = narrowings.some(({ effect }) => effect === 'rule');
  let untested = hasRules && !installed.client ? 'that needs a cluster' : undefined;
  let total = 0;
  try {
    for await (const objects of installed.objects(kindAt(before, from))) {
      total += objects.length;
      const judged = objects.map((it) => judge(it, change));
      const valid =
        hasRules && !untested ? judged.filter(({ refused }) => refused.length === 0) : [];
      const broken = await brokenRules(
        installed.client!,
        schemaOf(to),
        valid.map(({ kept }) => kept),
      ).catch((error: unknown) => {
        untested = messageOf(error);
        return [];
      });
      for (const [index, it] of judged.entries()) {
        const losses = it.lost.map((path) => `loses ${path}`);
        note(objects[index]!, [...losses, ...it.refused, ...(broken[valid.indexOf(it)] ?? [])]);
      }
    }
  } catch (error) {
    return [...sample.lines, `the objects could not be checked: ${messageOf(error)}`];
  }
  if (total === 0) return installed.client ? ['no object is stored'] : [];
  return [
    `${sample.count} of ${countOf(total, 'object')} would fail${sample.count > 0 ? ':' : ''}`,
    ...sample.lines,
    ...(untested ? [`the objects were not tested against CEL rules: ${untested}`] : []),
  ];
}
