// What `kubeloop render` needs, so that it shows exactly what the controllers would create.
export { describeObject, type Step, type Tenant } from './engine/plan.js';
export { namespaceTenant } from './namespaces/progress.js';
export { kindProviderOf, manifestToCreate, previewPlan } from './preview/preview-plan.js';
export { templatesIn, type NamedTemplate } from './preview/templates-in.js';
export { workspaceTenant } from './workspaces/tenant.js';
