import { defineMutatingWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { CronJob } from './api.js';
import { timesAround } from './schedule.js';

/** A Job's name has at most 63 characters, and eleven are kept for its time. */
const maxNameLength = 52;

export const defaulting = defineMutatingWebhook({
  for: CronJob,
  mutate({ spec }) {
    // The schema is checked after this, and will refuse an object with no spec.
    if (!spec) return;
    spec.concurrencyPolicy ??= 'Allow';
    spec.suspend ??= false;
    spec.successfulJobsHistoryLimit ??= 3;
    spec.failedJobsHistoryLimit ??= 1;
  },
});

export const validation = defineValidatingWebhook({
  for: CronJob,
  validate({ metadata, spec }) {
    if (metadata.name.length > maxNameLength)
      throw new Error(`metadata.name must have at most ${maxNameLength} characters`);
    timesAround(spec.schedule, new Date());
  },
});
