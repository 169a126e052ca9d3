import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  ConfigMap,
  PersistentVolumeClaim,
  Secret,
  type Container,
  type Pod,
  type Volume,
} from '../../api/core/v1.js';
import type { ClusterReads } from '../../controller/context.js';
import { TerminalError } from '../../controller/errors.js';
import { expand, mapPaths } from './command-line.js';
import type { StandInContainer } from './container.js';

/** The Pod needs an object that is not there yet. */
export class NotReady extends Error {}

export interface Places {
  /** Holds the persistent volumes. */
  readonly folder: string;
  /** Holds all else of this Pod. */
  readonly scratch: string;
}

/** The local path of each of the Pod's volumes, by name. */
export async function volumesOf(
  { spec }: Pod,
  places: Places,
  ctx: ClusterReads,
): Promise<Map<string, string>> {
  const paths = new Map<string, string>();
  for (const volume of spec?.volumes ?? [])
    paths.set(volume.name, await pathOf(volume, places, ctx));
  return paths;
}

async function pathOf(volume: Volume, places: Places, ctx: ClusterReads): Promise<string> {
  const { name, persistentVolumeClaim, secret, configMap, emptyDir } = volume;
  if (persistentVolumeClaim) {
    const claim = await ctx.get(PersistentVolumeClaim, persistentVolumeClaim.claimName);
    if (claim?.status?.phase !== 'Bound' || claim.metadata.deletionTimestamp) throw new NotReady();
    return join(places.folder, claim.spec!.volumeName!);
  }
  // A server adds a projected volume for the account's token.
  if (!(secret ?? configMap ?? emptyDir ?? volume.projected))
    throw new TerminalError(`the stand-in kubelet cannot mount a volume like "${name}"`);
  const path = join(places.scratch, 'volumes', name);
  const files = secret
    ? await dataOf(Secret, { ...secret, name: secret.secretName }, ctx)
    : configMap && (await dataOf(ConfigMap, configMap, ctx));
  await mkdir(path, { recursive: true });
  for (const [key, value] of files ?? []) await writeFile(join(path, key), value);
  return path;
}

async function dataOf(
  kind: typeof Secret | typeof ConfigMap,
  { name = '', optional }: { readonly name?: string; readonly optional?: boolean },
  ctx: ClusterReads,
): Promise<Map<string, Buffer>> {
  const object = await ctx.get<Secret | ConfigMap>(kind, name);
  if (!object && !optional) throw new NotReady();
  const encoding = kind === Secret ? 'base64' : 'utf8';
  return new Map(
    Object.entries(object?.data ?? {}).map(([key, value]) => [key, Buffer.from(value, encoding)]),
  );
}

export async function containerOf(
  container: Container,
  volumes: ReadonlyMap<string, string>,
  messageFile: string,
  ctx: ClusterReads,
): Promise<Omit<StandInContainer, 'signal'>> {
  const { volumeMounts = [], volumeDevices = [], command = [], args = [] } = container;
  const mounts = new Map([
    [container.terminationMessagePath ?? '/dev/termination-log', messageFile],
    ...volumeMounts.map((it) => [it.mountPath, volumes.get(it.name)!] as const),
    ...volumeDevices.map((it) => [it.devicePath, volumes.get(it.name)!] as const),
  ]);
  const env: Record<string, string> = {};
  const resolve = (text: string): string => expand(mapPaths(text, mounts), env);
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const ref = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
    const kind = valueFrom?.secretKeyRef ? Secret : ConfigMap;
    const found = ref ? (await dataOf(kind, ref, ctx)).get(ref.key) : resolve(value);
    if (found !== undefined) env[name] = found.toString();
    else if (!ref?.optional) throw new NotReady();
  }
  return { command: command.map(resolve), args: args.map(resolve), env, mounts };
}
