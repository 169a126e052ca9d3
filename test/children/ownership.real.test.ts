// What becomes of children on day two, on real servers with their garbage collectors.
import { describe } from 'vitest';
import { choosing } from './ownership/choosing.js';
import { copying } from './ownership/copying.js';
import { crashing } from './ownership/crashing.js';
import { deleting } from './ownership/deleting.js';
import { recording } from './ownership/recording.js';
import { renaming } from './ownership/renaming.js';
import { restoring } from './ownership/restoring.js';
import { useClusters } from './ownership/rig.js';
import { rights } from './ownership/rights.js';
import { upgrading } from './ownership/upgrading.js';

useClusters();

describe('copies', copying);
describe('restores', restoring);
describe('deletions', deleting);
describe('changes of ownership', choosing);
describe('renames', renaming);
describe('records', recording);
describe('rights', rights);
describe('crashes', crashing);
describe('upgrades', upgrading);
