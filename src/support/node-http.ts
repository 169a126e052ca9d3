/**
 * `node:http`, for code that every operator loads. From Node 22, an `import` of it reads all its
 * exports, and so loads the whole of `fetch` and `WebSocket`.
 */
export const http = process.getBuiltinModule('node:http');
