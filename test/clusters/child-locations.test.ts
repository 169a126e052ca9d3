import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { ownershipKeysOf } from '../../src/controller/children/ownership.js';
import {
  patchForLocations,
  locationId,
  locationOf,
  locationsOf,
} from '../../src/controller/children/child-location.js';

test('a parent has room for children of several kinds in a thousand clusters', () => {
  const marks = ownershipKeysOf('fleet', 'spread');
  const members = Array.from({ length: 1000 }, (_, at) => `production/eu-west-${at}`);
  const places = [ConfigMap, Secret, Service].flatMap((kind) =>
    [undefined, '', ...members].map((cluster) => locationOf(kind, { cluster, labelled: true })),
  );
  const parent = patchForLocations({ metadata: {} } as never, marks, places) as never;
  expect(JSON.stringify(parent).length).toBeLessThan(128 * 1024);
  expect(locationsOf(parent, marks).map(locationId).sort()).toEqual(places.map(locationId).sort());
  expect(patchForLocations(parent, marks, locationsOf(parent, marks))).toBeUndefined();
});
