// What `kubeloop populate` needs of the populator. Every populator Pod loads this file at its start,
// so it must not import the controllers.
export { fillVolume, type ContentLocation } from './transfer/fill-volume.js';
export { formats, type FillOptions } from './transfer/fill.js';
export { PermanentError, type Open } from './transfer/request.js';
