// The median nanoseconds of a call of onnxruntime-web on one thread, in Node or in a page.
export async function medianNs(ort, model, seconds, inputs) {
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
  let samples;
  for (const isWarmUp of [true, true, false]) {
    samples = [];
    for (const end = performance.now() + 1000 * seconds; performance.now() < end || samples.length < 5; ) {
      const start = performance.now();
      await session.run(feeds);
      samples.push(performance.now() - start);
    }
    // V8 then optimises the hot functions on another thread, which shares our one core. Some
    // functions only become hot in the second warm-up.
    if (isWarmUp) await new Promise((done) => setTimeout(done, 4000));
  }
  return 1e6 * samples.sort((a, b) => a - b)[samples.length >> 1];
}
