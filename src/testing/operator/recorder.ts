import { inventoryKind, inventoryPrefix } from '../../controller/children/inventory.js';
import { createLogger, type Logger, type LogLevel } from '../../support/log.js';
import { isEvent, type OperatorRequest } from '../faults/requests.js';
import type { LogLine } from './types.js';

/** Records an operator's requests, writes and log lines, across its restarts. */
export class Recorder {
  readonly writes: OperatorRequest[] = [];
  readonly requests: OperatorRequest[] = [];
  readonly logs: LogLine[] = [];
  readonly log: Logger;
  #taken = 0;

  constructor(level: LogLevel = 'info', prints = false) {
    const write = (line: string): void => {
      this.logs.push(JSON.parse(line) as LogLine);
      if (prints) process.stderr.write(line);
    };
    this.log = createLogger({ level, format: 'json', output: { write } });
  }

  recordWrite(write: OperatorRequest): void {
    const isInventory =
      write.kind === inventoryKind.kind && write.name?.startsWith(inventoryPrefix);
    if (!isEvent(write) && !isInventory) this.writes.push(write);
  }

  takeWrites(): OperatorRequest[] {
    const writes = this.writes.slice(this.#taken);
    this.#taken = this.writes.length;
    return writes;
  }
}
