import { PersistentVolumeClaim } from '../../api/core/v1.js';
import {
  defineController,
  defineOperator,
  type BaseContext,
  type GroupKind,
  type Operator,
} from '../../index.js';
import { VolumePopulator, volumePopulatorDefinition } from './kinds.js';

export interface DataSourceValidatorOptions {
  /** Claims that are checked at one time. Default 10. */
  readonly concurrency?: number;
}

const checks = {
  name: 'volume_data_source_validator_operation_count',
  help: 'Checks of the data source of a claim',
  labels: ['result'],
};

const builtIn = new Map([
  ['PersistentVolumeClaim', 'pvc'],
  ['VolumeSnapshot.snapshot.storage.k8s.io', 'snapshot'],
]);

const nameOf = ({ group, kind }: GroupKind): string => (group ? `${kind}.${group}` : kind);

/**
 * Warns about each claim whose source is of a kind that no populator has registered.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { dataSourceValidatorOperator } from 'kubeloop/populator';
 *
 * await run(dataSourceValidatorOperator({ concurrency: 4 }));
 * ```
 */
export function dataSourceValidatorOperator({
  concurrency = 10,
}: DataSourceValidatorOptions = {}): Operator {
  const validator = defineController({
    name: 'validator',
    // A claim's data source cannot change, so no edit needs another check.
    for: { kind: PersistentVolumeClaim, readOnly: true, wakeOn: () => false },
    uses: [
      {
        kind: VolumePopulator,
        readOnly: true,
        indexes: { source: ({ sourceKind }) => [nameOf(sourceKind)] },
      },
    ],
    concurrency,
    async reconcile(claim, ctx) {
      ctx.metrics.counter(checks).inc({ result: await check(claim, ctx) });
    },
    onError: (_error, _claim, ctx) => ctx.metrics.counter(checks).inc({ result: 'error' }),
  });
  return defineOperator({
    name: 'data-source-validator',
    controllers: [validator],
    resources: [volumePopulatorDefinition],
  });
}

async function check({ spec }: PersistentVolumeClaim, ctx: BaseContext): Promise<string> {
  const ref = spec?.dataSourceRef;
  if (!ref) return 'empty';
  const source = nameOf({ group: ref.apiGroup ?? '', kind: ref.kind });
  const known = builtIn.get(source);
  if (known) return known;
  if ((await ctx.list(VolumePopulator, { index: { source } })).length > 0) return 'populator';
  ctx.event({
    type: 'Warning',
    reason: 'UnrecognizedDataSourceKind',
    message: `no VolumePopulator is registered for ${source}; check the kind and group in dataSourceRef, or install its populator`,
    component: 'volume-data-source-validator',
  });
  return 'invalid';
}
