import { Job } from 'kubeloop/api/batch/v1';
import { expect, test } from 'vitest';
import { refusal } from '../../src/client/errors.js';

test('a refusal that quotes a long value keeps the reason that follows it', () => {
  const cause = `Invalid value: {"a":"${'x'.repeat(5000)}"}: field is immutable`;
  const status = { message: `spec.template: ${cause}`, details: { causes: [{ message: cause }] } };
  const { message } = refusal(422, status, { verb: 'update', kind: Job }, 'cannot update');
  expect(message).toMatch(
    /^cannot update: spec.template: Invalid value.{0,600}field is immutable$/,
  );
});
