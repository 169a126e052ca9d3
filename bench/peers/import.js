// Prints the milliseconds that importing the named package takes.
const started = performance.now();
await import(process.argv[2]);
console.log(performance.now() - started);
