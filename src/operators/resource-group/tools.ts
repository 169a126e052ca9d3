// What `kubeloop status` needs, so that it judges objects exactly as the controller does.
export { groupRef } from './members.js';
export { readerTransforms, type Reader } from './observe.js';
export { readRows } from './read-rows.js';
export type { MemberRef } from './resource.js';
export { overallStatus, unready, type Row } from './tree.js';
