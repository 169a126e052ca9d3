import { defineResource, type ObjectOf } from 'kubeloop';
import { JobTemplateSpec, ObjectReference, Time } from 'kubeloop/schemas';
import { z } from 'zod';

export const CronJob = defineResource({
  group: 'batch.tutorial.kubebuilder.io',
  version: 'v1',
  kind: 'CronJob',
  plural: 'cronjobs',
  // To kubectl, `cronjobs` is the built-in kind.
  shortNames: ['kcj'],
  scope: 'Namespaced',
  spec: z.object({
    schedule: z.string().describe('Five cron fields, in UTC.'),
    startingDeadlineSeconds: z
      .int()
      .min(0)
      .optional()
      .describe('A run that is later than this is skipped.'),
    concurrencyPolicy: z.enum(['Allow', 'Forbid', 'Replace']).optional(),
    suspend: z.boolean().optional(),
    jobTemplate: JobTemplateSpec,
    successfulJobsHistoryLimit: z.int32().min(0).optional(),
    failedJobsHistoryLimit: z.int32().min(0).optional(),
  }),
  status: z.object({ active: z.array(ObjectReference), lastScheduleTime: Time }),
  printerColumns: [
    { name: 'Schedule', type: 'string', jsonPath: '.spec.schedule' },
    { name: 'Last', type: 'date', jsonPath: '.status.lastScheduleTime' },
  ],
});
export type CronJob = ObjectOf<typeof CronJob>;
