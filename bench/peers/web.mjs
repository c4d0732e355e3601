// Warms onnxruntime-web up on one thread, in Node or in a page. Returns a function that times it,
// and gives the median nanoseconds of a call.
export async function warmTimer(ort, model, seconds, inputs) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(model);
  const feeds = {};
  for (const [name, type, shape] of inputs.map((each) => each.split("="))) {
    const sizes = shape.split("x").map(Number);
    const length = sizes.reduce((a, b) => a * b);
    const data =
      type === "int64" ? new BigInt64Array(length).fill(1n) : Float32Array.from({ length }, Math.random);
    feeds[name] = new ort.Tensor(type, data, sizes);
  }
  async function medianNs() {
    const samples = [];
    for (const end = performance.now() + 1000 * seconds; performance.now() < end || samples.length < 5; ) {
      const start = performance.now();
      await session.run(feeds);
      samples.push(performance.now() - start);
    }
    return 1e6 * samples.sort((a, b) => a - b)[samples.length >> 1];
  }
  // V8 optimises the hot functions on another thread, which shares our one core. Some functions
  // only become hot in the second warm-up.
  for (let warmUp = 0; warmUp < 2; warmUp++) {
    await medianNs();
    await new Promise((done) => setTimeout(done, 4000));
  }
  return medianNs;
}
