import { defineResource } from 'kubeloop';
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

const names = {
  group: 'a.example',
  version: 'v1',
  kind: 'A',
  plural: 'as',
  scope: 'Cluster',
} as const;

test.each([
  ['a built-in kind', Job, /installed; use a version that the server has/],
  ['a kind with a schema', defineResource({ ...names, spec: {} }), /its CRD: kubeloop crds WHAT /],
  ['a kind with no schema', defineResource(names), /its CRD from the project that defines it/],
  [
    'an external kind',
    defineResource({ ...names, external: true }),
    /its CRD, or use a version[^:]*$/,
  ],
])('%s that is not served gets a fix that fits it', (_what, kind, fix) => {
  expect(refusal(404, '', { verb: 'list', kind }, 'cannot list').message).toMatch(fix);
});
