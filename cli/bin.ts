#!/usr/bin/env node
// Imports nothing up front, so that an old Node gets this far.
const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
if (major < 22 || major === 23 || (major === 22 && minor < 22)) {
  process.stderr.write(`pin-stream: needs Node.js 22.22 or later (not 23), and this is ${process.version}\n`);
  process.exitCode = 1;
} else {
  process.getBuiltinModule('node:module').enableCompileCache();
  void import('./main.ts').then(({ main }) => main(process.argv));
}
