import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { marksOf } from '../../src/controller/children/ownership.js';
import {
  patchForPlaces,
  placeId,
  placeOf,
  placesOf,
} from '../../src/controller/children/child-location.js';

test('a parent has room for children of several kinds in a thousand clusters', () => {
  const marks = marksOf('fleet', 'spread');
  const members = Array.from({ length: 1000 }, (_, at) => `production/eu-west-${at}`);
  const places = [ConfigMap, Secret, Service].flatMap((kind) =>
    [undefined, '', ...members].map((cluster) => placeOf(kind, { cluster, labelled: true })),
  );
  const parent = patchForPlaces({ metadata: {} } as never, marks, places) as never;
  expect(JSON.stringify(parent).length).toBeLessThan(128 * 1024);
  expect(placesOf(parent, marks).map(placeId).sort()).toEqual(places.map(placeId).sort());
  expect(patchForPlaces(parent, marks, placesOf(parent, marks))).toBeUndefined();
});
