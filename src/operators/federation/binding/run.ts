import type { Context, UnknownObject } from '../../../index.js';
import type { JobEndings } from '../sync/job-runs.js';
import { suspendOrders } from '../sync/pulled-members.js';
import { recorderOf } from '../sync/report.js';
import { leaveCopies } from './dependents.js';
import { propagateBound } from './propagate.js';
import type { BindingSetup } from './setup.js';
import { readStep, type Step } from './step.js';
import { dropBinding, isNewFault, writeSpec, writeStopped } from './store.js';
import { writeSummedStatus } from './summed-status.js';
import { release, unbind } from './unbind.js';
import { awaitReports, settleWorks } from './works.js';

/** One run for a template. It carries out what `readStep` has decided. */
export async function bind(
  setup: BindingSetup,
  template: UnknownObject,
  ctx: Context<UnknownObject>,
  endings: JobEndings | undefined,
): Promise<void> {
  let step = await readStep(setup, template, ctx);
  if (setup.pulls && step.action === 'propagate') {
    const reports = await awaitReports(setup, step.plan, ctx);
    if (reports === 'awaited') {
      // What the template needs stays in the members while a binding says so.
      const { key, stored, spec } = step.plan;
      await writeSpec(ctx, key, stored, { ...spec, schedule: { clusters: [] } });
      return;
    }
    // A report may have come after the schedule was decided.
    if (reports === 'complete') step = await readStep(setup, template, ctx);
  }
  if (step.action === 'wait') {
    // A binding that was lost is made again at once, or its dependencies would go meanwhile.
    if (!step.stored && step.spec.dependencies)
      await writeSpec(ctx, step.key, undefined, step.spec);
    return;
  }
  await carryOut(setup, template, step, ctx, endings);
  // The next run makes a deleted binding again, from the copies that its Works show.
  const isRemade = step.action === 'drop' && step.stored.metadata.deletionTimestamp;
  if (setup.pulls && !isRemade) await settleWorks(setup, template.metadata, ctx);
}

async function carryOut(
  setup: BindingSetup,
  template: UnknownObject,
  step: Step,
  ctx: Context<UnknownObject>,
  endings: JobEndings | undefined,
): Promise<void> {
  if (step.action === 'none' || step.action === 'wait') return;
  const record = recorderOf(setup.type, ctx);
  switch (step.action) {
    case 'yield':
      if (step.isSelected) record('Normal', 'Federated', step.message);
      return step.stored && leaveCopies(ctx, step.stored);
    case 'drop':
      return dropBinding(ctx, step.stored);
    case 'unbind':
      return unbind(setup, template.metadata, ctx);
    case 'release':
      return release(setup, template.metadata, step.stored, step.members, ctx);
    case 'stop': {
      const { key, stored, spec, fault, isOwn } = step;
      if (isNewFault(stored, fault)) record('Warning', fault.reason, fault.message);
      const binding = await writeSpec(ctx, key, stored, spec);
      await suspendOrders(setup, template.metadata, ctx);
      // No member is read from now on, so the last sum must not stand.
      if (setup.aggregatesStatus) await writeSummedStatus(template, [], false, ctx);
      return writeStopped(ctx, binding, fault, isOwn || !stored ? binding.metadata.uid : undefined);
    }
    case 'propagate': {
      const { fault } = step.plan.scheduled;
      if (fault && isNewFault(step.plan.stored, fault))
        record(fault.reason === 'Moving' ? 'Normal' : 'Warning', fault.reason, fault.message);
      return propagateBound(setup, step.plan, ctx, endings);
    }
  }
}
