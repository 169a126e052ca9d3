// The promises and rules of a controller, each under its own name, on one real server.
import { describe } from 'vitest';
import { applying } from './contract/applying.js';
import { callbacks } from './contract/callbacks.js';
import { deleting } from './contract/deleting.js';
import { promises } from './contract/promises.js';
import { reading } from './contract/reading.js';
import { running } from './contract/running.js';
import { scale } from './contract/scale.js';
import { status } from './contract/status.js';
import { useCluster } from './contract/world.js';

useCluster();

describe('promises', promises);
describe('reading', reading);
describe('callbacks and calls that fail', callbacks);
describe('applying', applying);
describe('status', status);
describe('deleting', deleting);
describe('running', running);
describe('with 200 Greetings', scale);
