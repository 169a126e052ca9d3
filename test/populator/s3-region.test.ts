import { request } from 'node:http';
import { expect, test } from 'vitest';
import { fillFromS3 } from '../../src/operators/populator/transfer/fill.js';
import { folder } from '../support/command.js';
import { filesIn, optionsWith, serve } from './rig.js';

/** Sends every request to one listener on loopback, whatever its host, and notes the host and the region signed for. */
async function copy(location: object, listener) {
  const asked: string[] = [];
  const origin = await serve((incoming, response) => {
    const region = incoming.headers.authorization!.split('/')[2];
    asked.push(`${incoming.headers.host}${incoming.url!.split('?')[0]} ${region}`);
    listener({ ...incoming.headers, region, url: incoming.url }, response);
  });
  const options = optionsWith({
    secretDir: folder({ AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'key' }),
    open: (url, { headers }) =>
      request(origin + url.pathname + url.search, { headers: { ...headers, host: url.host } }),
  });
  await fillFromS3({ bucket: 'data', ...location }, options);
  expect(filesIn(options.path)).toEqual({ a: 'text' });
  return asked;
}

const listing = '<ListBucketResult><Contents><Key>a</Key></Contents></ListBucketResult>';
const moved = { 'x-amz-bucket-region': 'eu-west-1' };
function amazon({ host, region, url }, response) {
  if (!host.includes('eu-west-1') || region !== 'eu-west-1') response.writeHead(301, moved).end();
  else response.end(url.includes('?') ? listing : 'text');
}

test("a bucket of Amazon's is followed to its region, once", async () => {
  expect(await copy({ prefix: '' }, amazon)).toEqual([
    'data.s3.us-east-1.amazonaws.com/ us-east-1',
    'data.s3.eu-west-1.amazonaws.com/ eu-west-1',
    'data.s3.eu-west-1.amazonaws.com/a eu-west-1',
  ]);
  expect(await copy({ key: 'a', endpoint: 'https://s3.amazonaws.com' }, amazon)).toEqual([
    's3.amazonaws.com/data/a us-east-1',
    's3.eu-west-1.amazonaws.com/data/a eu-west-1',
  ]);
});

test('another store keeps its endpoint, and is signed for the region that it names', async () => {
  const store = ({ region }, response) =>
    region === 'north'
      ? response.end('text')
      : response.writeHead(400).end('<Error><Region>north</Region></Error>');
  const location = { key: 'a', endpoint: 'https://store.example', addressing: 'host' };
  expect(await copy(location, store)).toEqual([
    'data.store.example/a us-east-1',
    'data.store.example/a north',
  ]);
  await expect(copy(location, amazon)).rejects.toThrow(
    'HTTP 301; the bucket is in the region eu-west-1',
  );
  await expect(copy({ ...location, endpoint: 'http://127.0.0.1' }, store)).rejects.toThrow(
    'a DNS name',
  );
});

test('a region that is no name cannot move a request', async () => {
  const odd = (_, response) =>
    response.writeHead(301, { 'x-amz-bucket-region': 'other.example/' }).end();
  await expect(copy({ key: 'a' }, odd)).rejects.toThrow(/us-east-1.amazonaws.com\/a: HTTP 301$/);
});
