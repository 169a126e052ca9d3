import { resolve, sep } from 'node:path';
import { nestsDeeperThan } from '../../objects/json.js';
import { maxDepth } from '../../objects/yaml-limits.js';
import { formatSize } from '../../support/size.js';
import type { ExecPlugin } from '../connection.js';
import { maxFileBytes } from '../local-file.js';
import type { ClusterEntry, ContextEntry, Kubeconfig, UserEntry } from './document.js';
import { Fields, kubeconfigError } from './fields.js';

export interface ParseOptions {
  /** Where the text came from, for messages: a path, or `in Secret fleet/east`. */
  readonly source: string;
  /** Lets the text name programs to run. Default false. */
  readonly allowExec?: boolean;
  /** Lets the text name local files, whose content then goes to its server. Default false. */
  readonly allowFiles?: boolean;
  /** What relative paths start from. Default: the working directory. */
  readonly directory?: string;
}

/** Reads YAML or JSON. The text is not trusted with this machine unless the options say so. */
export async function parseKubeconfig(text: string, options: ParseOptions): Promise<Kubeconfig> {
  const { source } = options;
  const root = new Fields(await parseDocument(text, source), source);
  if ((root.text('kind') ?? 'Config') !== 'Config') {
    throw root.error('kind', 'must be exactly Config; check that this is the right file');
  }
  return {
    source,
    currentContext: root.text('current-context'),
    clusters: named(root, 'cluster', (fields) => clusterEntry(fields, options)),
    users: named(root, 'user', (fields) => userEntry(fields, options)),
    contexts: named(root, 'context', contextEntry),
  };
}

/** Longer JSON is left to `parseYaml`, which measures it before it parses it. */
const maxQuickLength = 2 ** 18;

async function parseDocument(text: string, source: string): Promise<unknown> {
  if (text.length > maxFileBytes) {
    throw kubeconfigError(source, `it is larger than ${formatSize(maxFileBytes)}`);
  }
  try {
    const document: unknown =
      text.length < maxQuickLength && JSON.parse(text.replace(/^\uFEFF/, ''));
    if (document !== false && !nestsDeeperThan(maxDepth, document)) return document;
  } catch {
    // Not JSON, so the YAML parser is worth loading.
  }
  const { parseYaml } = await import('../../objects/yaml.js');
  const documents = parseYaml(text, `cannot use the kubeconfig ${source}`);
  if (documents.length <= 1) return documents[0];
  throw kubeconfigError(
    source,
    `it holds ${documents.length} YAML documents; keep each in a file of its own and list them in KUBECONFIG`,
  );
}

function named<T>(root: Fields, kind: string, read: (fields: Fields) => T): Map<string, T> {
  const entries = new Map<string, T>();
  for (const item of root.mappings(`${kind}s`)) {
    const name = item.text('name') ?? '';
    if (entries.has(name)) throw item.error('name', `repeats "${name}"; rename or remove one`);
    entries.set(name, read(item.mapping(kind)));
  }
  return entries;
}

function contextEntry(fields: Fields): ContextEntry {
  return {
    cluster: fields.text('cluster'),
    user: fields.text('user'),
    namespace: fields.text('namespace'),
  };
}

function clusterEntry(fields: Fields, options: ParseOptions): ClusterEntry {
  return {
    server: fields.text('server'),
    ca: fields.base64('certificate-authority-data'),
    caFile: localPath(fields, 'certificate-authority', options),
    serverName: fields.text('tls-server-name'),
    insecure: fields.flag('insecure-skip-tls-verify'),
    proxyUrl: fields.text('proxy-url'),
    disableCompression: fields.flag('disable-compression'),
    execConfig: fields
      .mappings('extensions')
      .find((item) => item.text('name') === 'client.authentication.k8s.io/exec')
      ?.raw('extension'),
  };
}

function userEntry(fields: Fields, options: ParseOptions): UserEntry {
  for (const name of ['exec', 'auth-provider']) {
    if (fields.raw(name) === undefined || options.allowExec) continue;
    throw fields.error(
      name,
      'could run a program here, which an untrusted kubeconfig may not do; use a token or a client certificate, or set allowExec',
    );
  }
  const extra = fields.mapping('as-user-extra');
  return {
    credentials: {
      token: fields.text('token'),
      tokenFile: localPath(fields, 'tokenFile', options),
      certificate: fields.base64('client-certificate-data'),
      key: fields.base64('client-key-data'),
      certificateFile: localPath(fields, 'client-certificate', options),
      keyFile: localPath(fields, 'client-key', options),
      username: fields.text('username'),
      password: fields.text('password'),
      exec: fields.raw('exec') === undefined ? undefined : plugin(fields.mapping('exec'), options),
    },
    impersonate: {
      user: fields.text('as'),
      uid: fields.text('as-uid'),
      groups: fields.texts('as-groups'),
      extra: extra.names.length
        ? Object.fromEntries(extra.names.map((name) => [name, extra.texts(name) ?? []]))
        : undefined,
    },
    authProvider: fields.mapping('auth-provider').text('name'),
  };
}

function plugin(fields: Fields, { directory = '.' }: ParseOptions): ExecPlugin {
  const command = fields.text('command') ?? '';
  const isPath = command.includes('/') || command.includes(sep);
  return {
    apiVersion: fields.text('apiVersion') ?? '',
    command: isPath ? resolve(directory, command) : command,
    args: fields.texts('args'),
    env: Object.fromEntries(
      fields.mappings('env').map((item) => [item.text('name') ?? '', item.text('value') ?? '']),
    ),
    installHint: fields.text('installHint'),
    // Checked with the rest of the plugin, if its context is chosen.
    interactiveMode: fields.text('interactiveMode') as ExecPlugin['interactiveMode'],
    provideClusterInfo: fields.flag('provideClusterInfo'),
  };
}

function localPath(fields: Fields, name: string, options: ParseOptions): string | undefined {
  const path = fields.text(name);
  if (path === undefined) return undefined;
  if (options.allowFiles) return resolve(options.directory ?? '.', path);
  const inline = name === 'tokenFile' ? 'token' : `${name}-data`;
  throw fields.error(
    name,
    `names a local file, which an untrusted kubeconfig may not do; use ${inline}, or set allowFiles`,
  );
}
