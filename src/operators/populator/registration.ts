import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { defineController, type Controller, type Resource } from '../../index.js';
import { unlessNotInstalled } from './engine/inputs.js';
import { VolumePopulator } from './kinds.js';

/**
 * A controller that keeps a VolumePopulator for a source kind, whenever the cluster knows both
 * kinds. The source's CRD owns it, so the two are removed together.
 *
 * @example
 * ```ts
 * import { defineOperator } from 'kubeloop';
 * import { definePopulatorRegistration, HttpSource } from 'kubeloop/populator';
 *
 * export default defineOperator({
 *   name: 'registration',
 *   controllers: [definePopulatorRegistration(HttpSource)],
 * });
 * ```
 */
export function definePopulatorRegistration({ group, kind, plural }: Resource): Controller {
  const name = `${plural}.${group}`;
  return defineController({
    name: `${kind.toLowerCase()}-registration`,
    for: { kind: CustomResourceDefinition, fields: { 'metadata.name': name }, readOnly: true },
    uses: [VolumePopulator],
    async reconcile(_definition, ctx) {
      const known = await unlessNotInstalled(ctx.list(VolumePopulator));
      const hasAnother = known?.some(
        ({ metadata, sourceKind }) =>
          metadata.name !== name && sourceKind.group === group && sourceKind.kind === kind,
      );
      if (!known || hasAnother) return;
      const registration = { metadata: { name }, sourceKind: { group, kind } };
      await ctx.apply(VolumePopulator, registration, { adopt: true });
    },
  });
}
