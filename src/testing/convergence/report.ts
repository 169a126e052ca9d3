import { KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import type { ConvergenceReport, ConvergenceRun } from './types.js';

const verdicts: Partial<Record<ConvergenceRun['outcome'], string>> = {
  differs: "its final state differs from the clean run's",
  restless: 'it never goes quiet',
  threw: 'the scenario threw',
};
const maxProblems = 10;
const maxSteps = 30;

export function hasFailed({ outcome }: ConvergenceRun): boolean {
  return outcome in verdicts;
}

/** Some runs of a convergence check went wrong. */
export class ConvergenceError extends KubeloopError {
  override name = 'ConvergenceError';
  declare readonly report: ConvergenceReport;

  /** @internal */
  constructor(operator: string | undefined, report: ConvergenceReport) {
    const { seed, runs } = report;
    const failed = runs.filter(hasFailed);
    const head = `operator "${operator}" does not converge: ${failed.length} of ${runs.length} runs went wrong`;
    super([head, ...failed.map((run) => describe(run, seed))].join('\n\n'));
    // Not enumerable, or test runners would print every step of every run.
    Object.defineProperty(this, 'report', { value: report });
  }
}

function describe(run: ConvergenceRun, seed: number): string {
  const { id, description, outcome, problems, steps } = run;
  return [
    `${id} (${description}): ${verdicts[outcome]}`,
    ...shortened(problems, maxProblems).map((line) => `  ${line}`),
    '  steps:',
    ...shortened(steps.length > maxSteps ? aroundFaults(steps) : steps, maxSteps).map(
      (line) => `    ${line}`,
    ),
    `  replay it with { seed: ${seed}, only: '${id}' }`,
    ...adviceFor(id),
  ]
    .map(printable)
    .join('\n');
}

function adviceFor(id: string): string[] {
  const [, family] = /^((?:restore|replace).*)-\d+$/.exec(id) ?? [];
  if (!family) return [];
  return [`  if the operator need not survive this, leave it out with { skip: ['${family}'] }`];
}

/** Keeps the steps and faults, with the writes next to them. Writes are the indented lines. */
function aroundFaults(steps: readonly string[]): string[] {
  const isKept = (at: number): boolean =>
    steps.slice(Math.max(0, at - 3), at + 2).some((line) => !line.startsWith(' '));
  return steps.flatMap((line, at) => (isKept(at) ? line : isKept(at - 1) ? '  ...' : []));
}

function shortened(lines: readonly string[], max: number): readonly string[] {
  if (lines.length <= max) return lines;
  return [...lines.slice(0, max), `and ${lines.length - max} more, in the error's report`];
}
