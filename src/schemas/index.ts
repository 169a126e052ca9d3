export * from './built-in.generated.js';
export { IntOrString, ObjectMeta, Quantity, Time, type StructSchema } from './parts.js';
