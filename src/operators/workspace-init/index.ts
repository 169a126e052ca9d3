import { workspaceInitOperator } from './workspaces/operator.js';

export { InitTemplate } from './engine/kinds.js';
export { NamespaceInitTarget } from './namespaces/kinds.js';
export { namespaceInitOperator } from './namespaces/operator.js';
export { renderTemplate, type TemplateOptions } from './template/index.js';
export { InitTarget } from './workspaces/kinds.js';
export { workspaceInitOperator, type WorkspaceInitOptions } from './workspaces/operator.js';

export default workspaceInitOperator();
