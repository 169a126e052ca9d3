import { readLocalFile } from '../../client/local-file.js';
import { field, isRecord } from '../../objects/json.js';
import { parseObjects, parseYaml } from '../../objects/yaml.js';
import { InitTemplate } from '../../operators/workspace-init/engine/kinds.js';
import type { Tenant } from '../../operators/workspace-init/engine/plan.js';
import { namespaceTenant } from '../../operators/workspace-init/namespaces/progress.js';
import { workspaceTenant } from '../../operators/workspace-init/workspaces/initializer.js';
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

/** Judged from the text, since a bare template need not be YAML before it is rendered. */
function holdsTemplates(text: string): boolean {
  if (/\bkind["']?\s*:\s*["']?InitTemplate\b/.test(text)) return true;
  return text.includes(InitTemplate.apiVersion) && !text.includes('InitTarget');
}

/** The templates of a file, by the names that messages give them: its InitTemplates, or else its text. */
export async function readTemplates(path: string): Promise<[source: string, text: string][]> {
  const text = await readText(path);
  const file = labelOf(path);
  if (!holdsTemplates(text)) return [[file, text]];
  const objects = parseObjects(text, file);
  for (const { apiVersion, kind } of objects) {
    if (apiVersion !== InitTemplate.apiVersion || /^Init(Template|Target)$/.test(kind)) continue;
    throw new KubeloopError(`${file}: ${apiVersion} has no kind "${kind}"; write InitTemplate`);
  }
  const templates = objects.filter(({ kind }) => kind === InitTemplate.kind);
  if (templates.length === 0) return [[file, text]];
  return templates.map(({ metadata, spec }) => {
    const source = `InitTemplate ${metadata.name}`;
    const template = field(spec, 'template');
    if (typeof template === 'string') return [source, template];
    throw new KubeloopError(`${file}: ${source} has no text in spec.template`);
  });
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
