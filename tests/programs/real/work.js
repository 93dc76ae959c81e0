// For each number on a line: a worker, the thread pool, optimised code, WebAssembly that traps, and garbage.
const { Worker } = require("node:worker_threads");
const { promisify } = require("node:util");
const { once } = require("node:events");
const gzip = promisify(require("node:zlib").gzip);

// One function, which loads the word at the address that it is given.
const bytes = "0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b";
const load = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(bytes, "hex"))).exports.f;
const worker = new Worker(
  `const { parentPort } = require("node:worker_threads");
   parentPort.on("message", (n) => parentPort.postMessage(JSON.stringify(Array.from({ length: n * 3000 }, (_, i) => ({ i })))));`,
  { eval: true },
);

(async () => {
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    worker.postMessage(Number(line));
    const [text] = await once(worker, "message");
    let sum = 0;
    for (let i = 0; i < 50000; i++) sum += Math.hypot(i, Number(line)) | 0;
    try {
      load(1 << 20);
    } catch (error) {
      console.log(sum, (await gzip(text)).length, error.name);
    }
  }
  await worker.terminate();
  process.exitCode = 3;
})();
