import { createClient, type ConnectOptions } from '../../client/client.js';
import { stringifyYaml } from '../../objects/yaml.js';
import {
  describeObject,
  manifestToCreate,
  previewPlan,
  type Step,
  type Tenant,
} from '../../operators/workspace-init/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import { dryRun } from './dry-run.js';
import { readTemplates, readTenant, type TenantFlags } from './input.js';
import { isOfBuiltInGroup, knownScopeOf } from './scopes.js';

export interface RenderFlags extends TenantFlags {
  readonly dryRun?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
}

const note = (step: Step, text: string): void =>
  void process.stderr.write(`${printable(`${step.source}: ${describeObject(step)}: ${text}`)}\n`);

/** `kubeloop render`. */
export async function renderCommand(files: readonly string[], flags: RenderFlags): Promise<void> {
  const { dryRun: mode = 'client', kubeconfig, context } = flags;
  if (mode !== 'client' && mode !== 'server') throw new UsageError('--dry-run is client or server');
  const tenant = await readTenant(flags);
  const templates = (await Promise.all(files.map(readTemplates))).flat();
  const { steps, duplicates } = previewPlan(templates, tenant);
  for (const [step, first] of duplicates)
    note(step, `left out, as ${first.source} defines it first`);

  if (mode === 'server') await validate(steps, tenant, { kubeconfig, context });
  const objects = [];
  for (const step of steps) {
    const scope = await knownScopeOf(step, steps);
    if (scope === 'Namespaced' && !step.namespace) {
      throw new KubeloopError(
        `${step.source}: ${describeObject(step)} has no namespace; set metadata.namespace`,
      );
    }
    if (scope === undefined && mode === 'client' && (await isOfBuiltInGroup(step))) {
      note(
        step,
        `no such kind is known in ${step.manifest.apiVersion}; a tenant would wait for it`,
      );
    }
    objects.push(manifestToCreate(step, scope));
  }
  if (objects.length === 0) process.stderr.write('the templates give no objects\n');
  process.stdout.write(stringifyYaml(objects));
}

async function validate(
  steps: readonly Step[],
  tenant: Tenant,
  options: ConnectOptions,
): Promise<void> {
  const client = createClient(options);
  let refused = 0;
  try {
    for (const step of steps) {
      const { text, failed } = await dryRun(client, step, steps, tenant);
      note(step, text);
      if (failed) refused++;
    }
  } finally {
    client.close();
  }
  if (refused > 0)
    throw new KubeloopError(`${refused} of ${steps.length} objects would be refused`);
}
