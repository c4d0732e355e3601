// The worker of the wasm engine. It times `await session.run(feeds)`, as a web page calls it.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

import { integers, receive, send } from "./protocol.mjs";

// For each of ONNX's element types: its number, its name in JavaScript, and the array that holds it.
const TYPES = [
  [1, "float32", Float32Array],
  [2, "uint8", Uint8Array],
  [3, "int8", Int8Array],
  [4, "uint16", Uint16Array],
  [5, "int16", Int16Array],
  [6, "int32", Int32Array],
  [7, "int64", BigInt64Array],
  [8, "string", Array],
  [9, "bool", Uint8Array],
  [10, "float16", Uint16Array],
  [11, "float64", Float64Array],
  [12, "uint32", Uint32Array],
  [13, "uint64", BigUint64Array],
].map(([number, name, array]) => ({ number, name, array }));
const FLOAT16_EXPONENT = 0x7c00;
const SLEEPER = new Int32Array(new SharedArrayBuffer(4));
// In a shorter check, threads that only wait for a busy core would seem to have finished.
const IDLE_CHECK_NS = 50e6;
const LONGEST_IDLE_WAIT_NS = 15e9;

let ort, session;
let sets = []; // each has the session's `feeds`, and the `tensors` that the parent sent
let timedSets = 0;
let refills = false;
let feedback = []; // pairs of an output and the input that it feeds
let state = {};

const nowNs = () => performance.now() * 1e6;
const typeNamed = (name) => TYPES.find((type) => type.name === name);
const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

function cpuNs() {
  const { user, system } = process.cpuUsage();
  return (user + system) * 1000;
}

function sleep(ns) {
  Atomics.wait(SLEEPER, 0, 0, ns / 1e6);
}

// V8 optimises hot functions and frees garbage on other threads. On the cores to which a worker is
// confined, those would take turns with the timed runs, so they get time to finish.
function waitUntilIdle() {
  for (const end = nowNs() + LONGEST_IDLE_WAIT_NS; nowNs() < end; ) {
    const before = cpuNs();
    sleep(IDLE_CHECK_NS);
    if (cpuNs() - before < IDLE_CHECK_NS / 10) return;
  }
}

function makeTensor(feed) {
  const [tensor] = feed.messages("tensor");
  const type = TYPES.find(({ number }) => number === tensor?.integer("type"));
  if (!type || feed.integer("sequence") || feed.integer("map")) {
    throw new Error(`onnxruntime-web has no type for the input '${feed.text("name")}'`);
  }
  const [bytes] = tensor.all("bytes");
  const data = bytes ? new type.array(new Uint8Array(bytes).buffer) : tensor.texts("string");
  return { name: feed.text("name"), bytes, value: new ort.Tensor(type.name, data, tensor.integers("shape")) };
}

function countNonFinite({ type, data }) {
  if (type === "float16") {
    const bits = new Uint16Array(data.buffer, data.byteOffset, data.length);
    return bits.reduce((count, each) => count + ((each & FLOAT16_EXPONENT) === FLOAT16_EXPONENT), 0);
  }
  return type.startsWith("float") ? data.reduce((count, each) => count + !Number.isFinite(each), 0) : 0;
}

function describeOutput(tensor, withContents) {
  const contents = tensor.type === "string" ? { string: tensor.data } : { bytes: tensor.data };
  return {
    kind: "tensor",
    type: typeNamed(tensor.type).number,
    shape: integers(tensor.dims),
    non_finite: countNonFinite(tensor),
    ...(withContents ? contents : {}),
  };
}

function describePort({ name, isTensor, type, shape = [] }) {
  return {
    name,
    kind: isTensor ? "tensor" : "other",
    optional: 0,
    type: typeNamed(type)?.number ?? 0,
    shape: integers(shape.map((size) => (typeof size === "number" ? size : -1))),
    axis: shape.map((size) => (typeof size === "number" ? "" : size)),
  };
}

function feedsOf(index) {
  const { feeds, tensors } = sets[index];
  if (refills) {
    for (const { value, bytes } of tensors.filter((each) => each.bytes)) bytesOf(value.data).set(bytes);
  }
  return feedback.length ? { ...feeds, ...state } : feeds;
}

function keepState(outputs) {
  for (const [output, input] of feedback) state[input] = outputs[output];
}

const handlers = {
  async preload(request) {
    const start = nowNs();
    ort = createRequire(path.join(request.text("package"), "package.json"))("onnxruntime-web");
    ort.env.logLevel = "error";
    ort.env.wasm.numThreads = request.integer("threads");
    // The first session compiles the runtime and starts its threads, even if it has no valid model.
    await ort.InferenceSession.create(new Uint8Array(1)).catch(() => {});
    return { ns: nowNs() - start };
  },

  async open(request) {
    const model = request.text("model");
    const start = nowNs();
    const externalData = request.texts("beside").map((name) => ({
      path: name,
      data: fs.readFileSync(path.join(path.dirname(model), name)),
    }));
    session = await ort.InferenceSession.create(fs.readFileSync(model), { externalData });
    const loadNs = nowNs() - start;
    const clockStart = nowNs();
    for (let i = 0; i < 1000; i++) nowNs();
    return {
      version: ort.env.versions.web,
      load_ns: loadNs,
      clock_ns: (nowNs() - clockStart) / 1000,
      threads: ort.env.wasm.numThreads, // the library lowers this if it cannot start threads
      used: { key: "Node", value: process.versions.node },
      input: session.inputMetadata.map(describePort),
      output: session.outputMetadata.map(describePort),
    };
  },

  bind(request) {
    sets = request.messages("set").map((set) => {
      const tensors = set.messages("feed").map(makeTensor);
      return { tensors, feeds: Object.fromEntries(tensors.map(({ name, value }) => [name, value])) };
    });
    timedSets = sets.length - request.integer("spare");
    refills = Boolean(request.integer("refill"));
    feedback = request.messages("feedback").map((each) => [each.text("key"), each.text("value")]);
    state = {};
    return {};
  },

  reuse: () => ({}), // every run returns new tensors

  async probe(request) {
    const feeds = feedsOf(request.integer("set"));
    const start = nowNs();
    const outputs = await session.run(feeds);
    const ns = nowNs() - start;
    const withContents = request.integer("contents");
    return { ns, output: session.outputNames.map((name) => describeOutput(outputs[name], withContents)) };
  },

  async block(request) {
    const [mostRuns, mostNs, pauseNs] = ["runs", "ns", "pause_ns"].map((key) => request.integer(key));
    let next = request.integer("set");
    for (let run = request.integer("lead_in"); run > 0; run--) {
      keepState(await session.run(feedsOf(next++ % timedSets)));
    }
    const samples = [];
    let pauseCpuNs = 0;
    let elapsedNs = 0;
    const cpuBefore = cpuNs();
    const begin = nowNs();
    do {
      if (pauseNs) {
        const cpuBeforePause = cpuNs();
        sleep(pauseNs);
        pauseCpuNs += cpuNs() - cpuBeforePause;
      }
      const feeds = feedsOf(next++ % timedSets);
      const start = nowNs();
      const outputs = await session.run(feeds);
      const end = nowNs();
      keepState(outputs);
      samples.push(end - start);
      elapsedNs = end - begin;
    } while (samples.length < mostRuns && elapsedNs < mostNs);
    const times = { elapsed_ns: elapsedNs, cpu_ns: cpuNs() - cpuBefore - pauseCpuNs };
    return { samples: integers(samples), ...times, ...(pauseNs ? { pause_cpu_ns: pauseCpuNs } : {}) };
  },

  memory(request) {
    // Garbage is no memory that the model needs. Buffers are freed by the second collection.
    globalThis.gc();
    globalThis.gc();
    waitUntilIdle(); // the parent asks for memory between the warm-up and the timing
    const { rss, heapUsed, external } = process.memoryUsage();
    const reply = { resident_bytes: rss, private_bytes: rss, allocated_bytes: heapUsed + external };
    if (process.platform !== "linux") return { ...reply, peak_bytes: process.resourceUsage().maxRSS * 1024 };
    if (request.integer("reset_peak")) fs.writeFileSync("/proc/self/clear_refs", "5");
    const status = fs.readFileSync("/proc/self/status", "utf8");
    const bytes = (key) => 1024 * Number(status.match(new RegExp(`${key}:\\s*(\\d+)`))[1]);
    return { ...reply, peak_bytes: bytes("VmHWM"), private_bytes: bytes("RssAnon") };
  },
};

console.log = console.info = console.error; // standard output carries the replies
send({ pid: process.pid });
for (let request; (request = receive()); ) {
  try {
    const handler = handlers[request.text("op")];
    if (!handler) throw new Error(`this engine does not answer '${request.text("op")}' requests`);
    send(await handler(request));
  } catch (error) {
    send({ error: String(error?.message ?? error), code: "engine" });
  }
}
process.exit(0);
