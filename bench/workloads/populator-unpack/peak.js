// Loaded into the command, to print its peak memory in kilobytes as it ends.
import { writeSync } from 'node:fs';

process.on('exit', () => writeSync(1, String(process.resourceUsage().maxRSS)));
