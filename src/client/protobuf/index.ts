// What is loaded on demand, with the tables behind it.
export { decodeEvent, decodeObject } from './envelope.js';
export { layoutOfKind } from './layouts.js';
export { ListReader } from './list.js';
