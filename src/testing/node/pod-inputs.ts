import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  ConfigMap,
  PersistentVolumeClaim,
  Secret,
  type Container,
  type EnvVarSource,
  type Pod,
  type Volume,
} from '../../api/core/v1.js';
import type { ClusterReads } from '../../definition/cluster-context.js';
import { TerminalError } from '../../definition/errors.js';
import { KubeloopError } from '../../support/errors.js';
import { localText } from './command-line.js';
import type { StandInContainer } from './container.js';

/** The Pod needs something that is not there yet. The message names it. */
export class MissingInputError extends KubeloopError {}

export interface PodFolders {
  /** Holds the persistent volumes. */
  readonly folder: string;
  /** Holds all else of this Pod. */
  readonly scratch: string;
}

/** The local path of each of the Pod's volumes, by name. */
export async function volumesOf(
  { spec }: Pod,
  folders: PodFolders,
  ctx: ClusterReads,
): Promise<Map<string, string>> {
  const paths = new Map<string, string>();
  for (const volume of spec?.volumes ?? [])
    paths.set(volume.name, await pathOf(volume, folders, ctx));
  return paths;
}

async function pathOf(volume: Volume, folders: PodFolders, ctx: ClusterReads): Promise<string> {
  const { name, persistentVolumeClaim, secret, configMap, emptyDir } = volume;
  if (persistentVolumeClaim) {
    const { claimName } = persistentVolumeClaim;
    const claim = await ctx.get(PersistentVolumeClaim, claimName);
    if (claim?.status?.phase !== 'Bound' || claim.metadata.deletionTimestamp)
      throw new MissingInputError(`a bound PersistentVolumeClaim ${claimName}`);
    return join(folders.folder, claim.spec!.volumeName!);
  }
  // A server adds a projected volume for the account's token.
  if (!(secret ?? configMap ?? emptyDir ?? volume.projected))
    throw new TerminalError(
      `the stand-in kubelet cannot mount the volume "${name}"; use a claim, a Secret, a ConfigMap or an emptyDir`,
    );
  const path = join(folders.scratch, 'volumes', name);
  const files = secret
    ? await dataOf(Secret, { ...secret, name: secret.secretName }, ctx)
    : configMap && (await dataOf(ConfigMap, configMap, ctx));
  await mkdir(path, { recursive: true });
  for (const [key, value] of files ?? []) await writeFile(join(path, key), value);
  return path;
}

/** Throws if a Secret, a ConfigMap or a key that the Pod needs is missing. */
export async function checkInputs({ spec }: Pod, ctx: ClusterReads): Promise<void> {
  for (const { secret, configMap } of spec?.volumes ?? []) {
    if (secret) await dataOf(Secret, { ...secret, name: secret.secretName }, ctx);
    if (configMap) await dataOf(ConfigMap, configMap, ctx);
  }
  for (const { env = [], envFrom = [] } of [...(spec?.initContainers ?? []), ...spec!.containers]) {
    for (const { valueFrom } of env) await valueOf(valueFrom, ctx);
    for (const { secretRef, configMapRef } of envFrom) {
      if (secretRef) await dataOf(Secret, secretRef, ctx);
      if (configMapRef) await dataOf(ConfigMap, configMapRef, ctx);
    }
  }
}

/** `undefined` for an optional key that is missing, and for any source but a Secret or a ConfigMap. */
async function valueOf(
  source: EnvVarSource | undefined,
  ctx: ClusterReads,
): Promise<string | undefined> {
  const ref = source?.secretKeyRef ?? source?.configMapKeyRef;
  if (!ref) return undefined;
  const kind = source?.secretKeyRef ? Secret : ConfigMap;
  const found = (await dataOf(kind, ref, ctx)).get(ref.key);
  if (found || ref.optional) return found?.toString();
  throw new MissingInputError(`the key ${ref.key} of ${kind.kind} ${ref.name}`);
}

async function dataOf(
  kind: typeof Secret | typeof ConfigMap,
  { name = '', optional }: { readonly name?: string; readonly optional?: boolean },
  ctx: ClusterReads,
): Promise<Map<string, Buffer>> {
  const object = await ctx.get<Secret | ConfigMap>(kind, name);
  if (!object && !optional) throw new MissingInputError(`${kind.kind} ${name}`);
  return new Map([
    ...decoded(object?.data, kind === Secret ? 'base64' : 'utf8'),
    ...decoded((object as ConfigMap | undefined)?.binaryData, 'base64'),
  ]);
}

function decoded(data: ConfigMap['data'], encoding: BufferEncoding): [string, Buffer][] {
  return Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, encoding)]);
}

export async function containerOf(
  container: Container,
  volumes: ReadonlyMap<string, string>,
  messageFile: string,
  ctx: ClusterReads,
): Promise<Omit<StandInContainer, 'signal'>> {
  const { volumeMounts = [], volumeDevices = [], command = [], args = [] } = container;
  const localPath = (name: string): string => {
    const path = volumes.get(name);
    if (path !== undefined) return path;
    throw new TerminalError(
      `container "${container.name}" mounts "${name}", which is not among the Pod's volumes`,
    );
  };
  const mounts = new Map([
    [container.terminationMessagePath ?? '/dev/termination-log', messageFile],
    ...volumeMounts.map((it) => [it.mountPath, localPath(it.name)] as const),
    ...volumeDevices.map((it) => [it.devicePath, localPath(it.name)] as const),
  ]);
  const env: Record<string, string> = {};
  const resolve = (text: string): string => localText(text, env, mounts);
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const ref = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
    const found = ref ? await valueOf(valueFrom, ctx) : resolve(value);
    if (found !== undefined) env[name] = found;
  }
  return { command: command.map(resolve), args: args.map(resolve), env, mounts };
}
