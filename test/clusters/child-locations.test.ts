import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import {
  formatRecord,
  locationId,
  locationOf,
  parseRecord,
} from '../../src/controller/children/child-location.js';

test('a record has room for children of several kinds in a thousand clusters', () => {
  const members = Array.from({ length: 1000 }, (_, at) => `production/eu-west-${at}`);
  const locations = [ConfigMap, Secret, Service].flatMap((kind) =>
    [undefined, '', ...members].map((cluster) => locationOf(kind, { cluster, labelled: true })),
  );
  const text = formatRecord(locations, new Map([['Secret', new Set(['shop/login'])]]))!;
  expect(JSON.stringify(text).length).toBeLessThan(128 * 1024);
  const parsed = parseRecord(text)!;
  expect(parsed.locations.map(locationId).sort()).toEqual(locations.map(locationId).sort());
  expect(formatRecord(parsed.locations.toReversed(), parsed.names)).toBe(text);
});
