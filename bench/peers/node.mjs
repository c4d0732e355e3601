// The arguments are onnxruntime-web's folder, the model, the seconds to time, and the inputs.
// Once it is warm it prints "ready", and it times when its standard input closes.
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

import { warmTimer } from "./web.mjs";

const [folder, model, seconds, ...inputs] = process.argv.slice(2);
const ort = createRequire(`${folder}/package.json`)("onnxruntime-web");
const medianNs = await warmTimer(ort, model, Number(seconds), inputs);
console.log("ready");
await text(process.stdin);
console.log(await medianNs());
