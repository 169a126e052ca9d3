import { BaseSequencer, type TestSpecification } from 'vitest/node';

const slow = [
  'federation/fleet.real',
  'federation/convergence.slow',
  'package/installed.real',
  'federation/guide.real',
  'children/ownership.real',
  'inspect/truth.slow',
  'federation/policy-model.slow',
  'federation/removal-model.slow',
  'federation/pull.real',
  'deploy/chart.real',
  'cache/outages.real',
  'plan/shipped.real',
  'controller/contract.real',
  'cli/demo.real',
  'apply/apply.real',
  'pods/pods.real',
  'fake/differential.real',
  'federation/sync.slow',
  'runtime-services/processes.real',
  'fake/contract.real',
  'populator/convergence.slow',
  'testing-kit/convergence.slow',
  'bench.slow',
  'control-plane/lifecycle.real',
];

/**
 * On a fresh clone Vitest starts the largest files first. Some of the slowest are among the
 * smallest, and would run at the end beside idle workers.
 */
export class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => {
      const at = slow.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
      return at < 0 ? slow.length : at;
    };
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
