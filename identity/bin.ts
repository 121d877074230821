#!/usr/bin/env node
// Imports nothing up front, so that an old Node gets this far.
const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
if (major < 22 || major === 23 || (major === 22 && minor < 22)) {
  process.stderr.write(`pin-stream: needs Node.js 22.22 or later (not 23), and this is ${process.version}\n`);
  process.exitCode = 1;
} else {
  if (process.argv[2] === 'run') boundHeap();
  process.getBuiltinModule('node:module').enableCompileCache();
  void import('./program.ts').then(({ program }) => program.parseAsync());
}

/**
 * On a large machine V8 lets a busy heap grow to several times what is alive, and its sizes can be set only at start-up.
 * So a worker replaces itself, keeping its process id, unless it has a parent's channel or such a flag already.
 */
function boundHeap(): void {
  const given = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  if (process.platform === 'win32' || process.send || /semi.space.size/.test(given)) return;
  const flags = [
    // Most of a batch's objects then die before a collection has copied them twice.
    '--max-semi-space-size=32',
    '--minor-gc-task-trigger=95',
    // They outlive one collection, which V8 would take for a sign that they last.
    '--no-allocation-site-pretenuring',
    '--heap-growing-percent=100',
  ];
  process.execve?.(
    process.execPath,
    [process.execPath, ...flags, ...process.execArgv, ...process.argv.slice(1)],
    // glibc would keep freed buffers in a pool for each thread.
    { MALLOC_ARENA_MAX: '1', ...process.env },
  );
}
