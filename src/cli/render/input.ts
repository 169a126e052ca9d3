import { readLocalFile } from '../../client/local-file.js';
import { isRecord } from '../../objects/json.js';
import { parseYaml } from '../../objects/yaml.js';
import {
  namespaceTenant,
  templatesIn,
  workspaceTenant,
  type NamedTemplate,
  type Tenant,
} from '../../operators/workspace-init/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { labelOf } from '../manifest-files.js';

export interface TenantFlags {
  readonly namespace?: string;
  readonly label?: readonly string[];
  readonly annotation?: readonly string[];
  readonly clusterName?: string;
  readonly clusterPath?: string;
  readonly values?: string;
}

async function readText(path: string): Promise<string> {
  const text = await readLocalFile(path === '-' ? '/dev/stdin' : path, 'file');
  // As in the YAML block that a template becomes, any line ending is a newline.
  return text.replace(/\r\n?/g, '\n');
}

export async function readTemplates(path: string): Promise<NamedTemplate[]> {
  return templatesIn(await readText(path), labelOf(path));
}

function pairsOf(flag: string, pairs: readonly string[] = []): Record<string, string> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
      if (key === undefined) throw new UsageError(`--${flag} takes KEY=VALUE, not "${pair}"`);
      return [key, value!];
    }),
  );
}

export async function readTenant(flags: TenantFlags): Promise<Tenant> {
  const { namespace, label, annotation, clusterName, clusterPath, values } = flags;
  const ways = [namespace ?? label ?? annotation, clusterName ?? clusterPath, values];
  if (
    ways.filter((way) => way !== undefined).length !== 1 ||
    (ways[0] !== undefined && !namespace)
  ) {
    throw new UsageError(
      'give the context in one way: --namespace NAME, --cluster-path PATH with --cluster-name NAME, or --values FILE',
    );
  }
  if (namespace) {
    // The server gives every namespace this label.
    const labels = { ...pairsOf('label', label), 'kubernetes.io/metadata.name': namespace };
    return namespaceTenant({
      name: namespace,
      labels,
      annotations: pairsOf('annotation', annotation),
    });
  }
  if (values === undefined) {
    const name = clusterName ?? '0000000000000000';
    return workspaceTenant(name, clusterPath ?? name);
  }
  const [context, ...more] = parseYaml(await readText(values), values);
  if (!isRecord(context) || more.length > 0) {
    throw new KubeloopError(`${values} must hold one mapping, such as {Namespace: acme}`);
  }
  const home = typeof context.Namespace === 'string' ? context.Namespace : undefined;
  return { label: values, uid: '', context, namespace: home };
}
