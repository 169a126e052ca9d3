import { existsSync, readFileSync } from 'node:fs';
import { parseObjects } from 'kubeloop/yaml';
import { describe, expect, test } from 'vitest';
import { crdsOf } from '../../src/deploy/crds.js';
import { policyKinds } from '../../src/operators/federation/api/policy.js';
import { refusalOf } from '../../src/operators/federation/policy/refusals.js';
import { applyOverrideRules } from '../../src/operators/federation/rules/overriders.js';

const upstream = new URL('../../../shared/upstream/karmada/', import.meta.url);
const page = readFileSync(new URL('../../docs/reference/policies.md', import.meta.url), 'utf8');

/** Each field's path, with what the schema accepts there. */
function fieldsOf(schema, path = 'spec') {
  const { type, default: given, minimum, minItems, minLength, maxLength, format } = schema;
  const [choices, required] = [schema.enum, schema.required].map((it) => it?.toSorted());
  const isOpen = schema['x-kubernetes-preserve-unknown-fields'];
  const limits = { minimum, minItems, minLength, maxLength, format };
  const inner = schema.items ?? schema.additionalProperties;
  return Object.assign(
    { [path]: { type, given, choices, required, isOpen, ...limits } },
    inner && fieldsOf(inner, `${path}[]`),
    ...Object.entries(schema.properties ?? {}).map(([name, it]) => fieldsOf(it, `${path}.${name}`)),
  );
}

// Our CRDs give an empty spec where Karmada's require one, if nothing in it is required.
const specOf = (crd) => ({
  ...crd.spec.versions[0].schema.openAPIV3Schema.properties.spec,
  default: undefined,
});

describe.each(policyKinds)('$kind', (kind) => {
  const [ours] = crdsOf([kind]);

  test("accepts what Karmada's CRD does", ({ skip }) => {
    skip(!existsSync(upstream), "Karmada's CRDs are not in ../shared/upstream");
    const [theirs] = parseObjects(
      readFileSync(new URL(`${kind.group}_${kind.plural}.yaml`, upstream)),
    );
    expect(fieldsOf(specOf(ours))).toEqual(fieldsOf(specOf(theirs)));
    const { scope, names } = theirs.spec;
    expect(ours.spec).toMatchObject({ scope, names: { shortNames: names.shortNames } });
  });

  test('has each of its fields in the table of the manual', () => {
    const rows = page.match(/^\|.*\| (Supported|Different|Refused) +\|/gm).join(' ');
    const listed = new Set(rows.match(/(?<=[`.])\w+(?=[`.])/g));
    const names = Object.keys(fieldsOf(specOf(ours)))
      .filter((path) => !path.includes('.labelSelector.'))
      .flatMap((path) => /\.(\w+)$/.exec(path)?.[1] ?? []);
    expect(names.length).toBeGreaterThan(50);
    expect(names.filter((name) => !listed.has(name))).toEqual([]);
  });
});

test('what the manual calls refused is refused', () => {
  const paths = [...page.matchAll(/^\| `([\w.]+)`.*\| Refused +\|/gm)].map(([, path]) => path);
  expect(paths).toHaveLength(6);
  for (const name of paths) {
    const path = name === 'statePreservation' ? `failover.cluster.${name}` : name;
    const given = path.split('.').reduceRight((value, field) => ({ [field]: value }), 'set');
    const spec = { resourceSelectors: [{ apiVersion: 'v1', kind: 'Secret' }], ...given };
    const policy = { kind: 'PropagationPolicy', metadata: { name: 'a' }, spec };
    expect(refusalOf(policy)).toContain(`spec.${path}: Forbidden: kubeloop does not support it`);
  }
});

test("the manual's override works", () => {
  const [policy] = parseObjects(/^```yaml\n(.*?)^```/ms.exec(page)[1]);
  const spec = { containers: [{ name: 'web', image: 'web:1' }] };
  const web = { apiVersion: 'apps/v1', kind: 'Deployment', spec: { template: { spec } } };
  expect(refusalOf(policy)).toBeUndefined();
  applyOverrideRules(web, policy.spec.overrideRules, { name: 'east', labels: { region: 'us' } });
  expect(spec.containers).toEqual([
    { name: 'web', image: 'us.registry.example.com/web:1', args: ['--cluster=east'] },
  ]);
});
