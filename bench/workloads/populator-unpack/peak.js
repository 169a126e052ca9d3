// Loaded into the command, to print its peak memory in kilobytes as it ends.
import { writeSync } from 'node:fs';
import { peakKilobytes } from '../../lib/measure.js';

process.on('exit', () => writeSync(1, String(peakKilobytes())));
